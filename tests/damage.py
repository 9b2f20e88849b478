"""Ways to spoil a sound file or request, and to run the command where it cannot hog the machine."""

import copy
import gzip
import json
import math
import os
import resource
import subprocess
import sys

from hypothesis import settings, strategies as st

_ODD = [None, True, 0, 1, -1, 0.5, 2**24, 2**31, 2**62, 2**63, -(2**64), 10**400]
_ODD += [1e308, 1e18, 5e-324, math.inf, -math.inf, math.nan]
_ODD += ["", "inf", "1e999", "8k", "1,5", "²", "\ud800", "\0", "9" * 5000, "5:0", "[/b]"]
_ODD += ["0001-01-01 00:00:00+23:59", "9999-12-31 23:59:59", "31.2.2024 25:00"]
_ODD += [[], {}, [[]], [None], [10**400], {"mean": 1e308}]
_MARKS = [bytes([byte]) for byte in b"\"',;:.-#[]{}\\ \t\r\n\0\xff"] + [b"e9", b"9" * 20]


def examples(count):
    """DRYSERVE_FUZZ multiplies them, for a long search."""
    return settings(max_examples=count * int(os.environ.get("DRYSERVE_FUZZ", 1)))


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def mutated(draw, document):
    """With a few values replaced by odd ones, or their keys taken out."""
    document = copy.deepcopy(document)
    places = list(_places(document))
    for index in draw(st.lists(st.sampled_from(range(len(places))), min_size=1, max_size=3)):
        container, key = places[index]
        container[key] = copy.deepcopy(draw(st.sampled_from(_ODD)))
        if isinstance(container, dict) and draw(st.integers(0, 9)) == 9:
            del container[key]
    return document


@st.composite
def damaged(draw, data):
    """With a few stretches of bytes replaced."""
    for _ in range(draw(st.integers(1, 3))):
        start, length = draw(st.integers(0, len(data))), draw(st.sampled_from([0, 1, 3, 40]))
        junk = draw(st.sampled_from(_MARKS) | st.binary(max_size=3))
        data = data[:start] + junk + data[start + length :]
    return data


def spoilt(document, write=json.dumps):
    """The bytes of a document that is mutated or damaged."""

    def as_bytes(value):
        return write(value).encode(errors="surrogatepass")

    return mutated(document).map(as_bytes) | damaged(as_bytes(document))


def expanding(start, repeated, mib, end=""):
    """Gzip that holds about `mib` MiB of `repeated`. Its members are alike, so it is made fast."""
    middle = gzip.compress(repeated.encode() * max(1, 2**20 // len(repeated)), 1)
    return gzip.compress(start.encode()) + middle * mib + gzip.compress(end.encode())


def refusal_under_caps(*args, mib=1024, cpu_s=20, cwd=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))
        if sys.platform == "linux":  # macOS has no cap on memory.
            resource.setrlimit(resource.RLIMIT_AS, (mib * 2**20, mib * 2**20))

    command = [sys.executable, "-m", "dryserve", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, preexec_fn=cap)
    outcome = (done.returncode, done.stdout, done.stderr.count("Error: "))
    assert outcome == (2, "", 1), done.stderr[-2000:]
    return done.stderr
