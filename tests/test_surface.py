"""Nothing that was released goes away. Additions pass, and are pinned at the next release."""

import pytest
import surface
from msgspec import Struct, structs

import dryserve

from support import scenario


@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_released_is_removed_or_renamed(part):
    released = surface.released(part)
    assert released
    gone = sorted(released - set(surface.PARTS[part]()))
    assert not gone, (
        "This breaks users: their programs and files rely on these lines of tests/surface.txt. "
        "Keep the old name working beside the new one.\n" + "\n".join(gone)
    )


def missing(answer, data):
    """The declared keys, at any depth, that `to_dict` left out."""
    if isinstance(answer, Struct):
        for field in structs.fields(answer):
            if field.encode_name in data:
                yield from missing(getattr(answer, field.name), data[field.encode_name])
            elif field.name != "tier_hit_rates":  # It is there only with tiers.
                yield field.encode_name
    elif isinstance(answer, dict):
        for key, value in answer.items():
            yield from missing(value, data[key])
    elif isinstance(answer, list):
        for pair in zip(answer, data, strict=True):
            yield from missing(*pair)


def test_to_dict_has_every_declared_key():
    keys = scenario({"rate": 1, "requests": 20, "input_tokens": 16, "output_tokens": 2})
    keys |= {"slo": {"ttft_p50_ms": 100}, "search": {"devices": ["L4"], "tp": [1], "pp": [1]}}
    ranges = {"deployment.engine.max_num_seqs": (1, 8)}
    for answer in (
        dryserve.plan(keys, processes=1),  # It holds a capacity, and results.
        dryserve.sweep(keys, {"seed": [1]}, processes=1),
        dryserve.tune(keys, ranges, minimise="ttft_ms.p50", trials=2, processes=1),
    ):
        assert list(missing(answer, answer.to_dict())) == [], "This breaks users."
