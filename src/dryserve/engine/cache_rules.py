"""How vLLM's releases differ over windows, recurrent state and pipelines."""

import re

from msgspec import Struct
from msgspec.structs import replace


class CacheRules(Struct, frozen=True, kw_only=True):
    # Start-up.
    pads_similar_groups: bool = False  # 12 and 13 layers make two groups of 13, not three of 12.
    frees_old_chunks: bool = False  # Otherwise chunked attention is kept like full attention.
    can_cache_states: bool = False
    caches_states_by_default: bool = False
    logs_whole_requests: bool = False  # Its logged capacity is concurrency times max_model_len.
    # Scheduling.
    keeps_windows_in_flight: bool = False  # A window moves when its step returns, not before.
    caches_only_checkpoints: bool = False  # Of windows and states: where prompts end or diverge.
    overlaps_pipelines: bool = False  # Async scheduling queues a batch beyond one for each stage.
    spreads_prefills: bool = False  # A small backlog of prompts is cut to fill a pipeline.


_V11 = CacheRules()
_V19 = replace(_V11, pads_similar_groups=True, frees_old_chunks=True, can_cache_states=True)
_V27 = replace(_V19, logs_whole_requests=True, keeps_windows_in_flight=True)
_V35 = replace(
    _V27,
    caches_states_by_default=True,
    caches_only_checkpoints=True,
    overlaps_pipelines=True,
    spreads_prefills=True,
)
_BY_MINOR_VERSION = {35: _V35, 27: _V27, 19: _V19, 11: _V11}


def cache_rules(engine: str, version: str) -> CacheRules:
    """Those of the nearest release that was read. Other engines take the newest."""
    match = re.match(r"0\.(\d+)", version)
    if engine != "vllm" or not match:
        return _V35
    minor = int(match[1])
    return _BY_MINOR_VERSION[min(_BY_MINOR_VERSION, key=lambda read: abs(read - minor))]
