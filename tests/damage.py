"""Ways to spoil a sound file or request, and to run the command where it cannot hog the machine."""

import gzip
import json
import os
import resource
import subprocess
import sys

from fuzz.mutations import mutated
from hypothesis import settings, strategies as st

_MARKS = [bytes([byte]) for byte in b"\"',;:.-#[]{}\\ \t\r\n\0\xff"] + [b"e9", b"9" * 20]


def examples(count):
    """DRYSERVE_FUZZ multiplies them, for a long search that draws them afresh."""
    times = int(os.environ.get("DRYSERVE_FUZZ", "1"))
    return settings(max_examples=count * times, derandomize=times == 1)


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

    return mutated([document]).map(as_bytes) | damaged(as_bytes(document))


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
