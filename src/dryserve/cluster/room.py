"""How much a replica may hold before its pool overflows."""

from msgspec import Struct
from msgspec.structs import asdict

from dryserve.engine.settings import EngineSettings
from dryserve.scenario.buying import Overflow
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import NEVER

# Both assumed. The rest of a latency target is left for the request's own work.
_SHARE_OF_TARGET = 0.5
_WAIT_MS = 1000.0
_KV_USAGE = 0.8  # Where llm-d calls a replica saturated. The rest is for answers to grow into.


class Room(Struct, frozen=True):
    """The first two are the gateway's own counts, which are never stale."""

    in_flight: int = NEVER
    pending_tokens: int = NEVER
    kv_usage: float = 1.0  # As last scraped.
    note: str = ""  # On the defaults that were taken.


def room_of(
    keys: Overflow, place: str, scenario: Scenario, engine: EngineSettings, tokens_per_s: float
) -> Room:
    """`tokens_per_s` is a replica's full prefill rate."""
    in_flight, wait_ms = keys.in_flight or engine.max_num_seqs, keys.wait_ms
    # Prompts that go token by token, each in a slot of its own, do not wait for each other.
    if wait_ms is None and not keys.in_flight and engine.long_prefill_token_threshold != 1:
        wait_ms = _usual_wait_ms(scenario)
    tokens, limits = NEVER, f"{in_flight:,} in flight"
    if wait_ms is not None:
        tokens = min(NEVER, int(wait_ms / 1000 * tokens_per_s))
        limits += f", or over {wait_ms:,g} ms of prompts ({tokens:,} tokens) to work through"
    kv_usage = 1.0
    if not keys.in_flight and _may_run_out_of_cache(engine):
        kv_usage = _KV_USAGE
        limits += f", or over {kv_usage:.0%} of its KV cache in use"
    note = f"Requests overflow to {keys.pool} when each replica has {limits}. Set {place}.overflow."
    return Room(in_flight, tokens, kv_usage, "" if keys.in_flight else note)


def _may_run_out_of_cache(engine: EngineSettings) -> bool:
    """Before it runs out of slots."""
    return 0 < engine.capacity_tokens < engine.max_num_seqs * engine.max_model_len


def _usual_wait_ms(scenario: Scenario) -> float:
    limits_ms: list[float] = [
        limit_ms
        for _, stream in scenario.streams()
        for key, limit_ms in asdict(stream.slo or scenario.slo).items()
        if limit_ms is not None and key.startswith(("ttft", "e2e"))
    ]
    return _SHARE_OF_TARGET * min(limits_ms) if limits_ms else _WAIT_MS
