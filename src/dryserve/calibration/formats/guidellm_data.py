"""What GuideLLM's `--data` says of the prompts, beyond their lengths."""

import json
from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.load import NO_PREFIX_RECORDED, Load

_SAMPLES_2025 = 1000  # `SyntheticDatasetConfig.samples`: it made that many prompts, then cycled.


class _Bucket(Struct):
    bucket_weight: Whole = 100
    prefix_count: Whole = 1
    prefix_tokens: Whole = 0


class _Synthetic(Struct):
    turns: Whole = 1
    samples: Whole = _SAMPLES_2025
    prefix_tokens: Whole | None = None
    prefix_count: Whole | None = None
    prefix_buckets: list[_Bucket] | None = None


def describe_prompts(name: str, data: Any, is_2025: bool, load: Load) -> None:
    sources = [_as_keys(source) for source in (data if isinstance(data, list) else [data])]
    if any(source.get("kind") in ("synthetic_image", "synthetic_video") for source in sources):
        load.cannot_replay("images or video")
    if len(sources) != 1 or "prompt_tokens" not in sources[0]:
        load.notes.append(NO_PREFIX_RECORDED)
        return
    synthetic = Document(f"{name}, data", sources[0]).as_a(_Synthetic)
    if synthetic.turns > 1:
        load.cannot_replay("conversations of several turns")
    if is_2025:
        load.prompt_pool(synthetic.samples)
    buckets = [bucket for bucket in synthetic.prefix_buckets or () if bucket.bucket_weight]
    if not buckets:
        load.prefix(synthetic.prefix_tokens or 0, synthetic.prefix_count or 1)
        return
    weight = sum(bucket.bucket_weight for bucket in buckets)
    tokens = round(sum(bucket.prefix_tokens * bucket.bucket_weight for bucket in buckets) / weight)
    load.prefix(tokens, sum(bucket.prefix_count for bucket in buckets if bucket.prefix_tokens))
    if len(buckets) > 1:
        load.notes.append(
            f"Its {len(buckets)} kinds of prefix all get their mean length, {tokens}."
        )


def _as_keys(source: Any) -> dict[str, Any]:
    """A source is an object, or the flag's text: JSON, `key=value,…` or a data set's name."""
    if isinstance(source, str):
        try:
            source = json.loads(source)
        except (ValueError, RecursionError):
            pairs = (pair.partition("=") for pair in source.split(","))
            return {key.strip(): value.strip() for key, equals, value in pairs if equals}
    return source if isinstance(source, dict) else {}
