"""How much a replica may hold before its pool overflows."""

from msgspec import Struct
from msgspec.structs import asdict

from dryserve.scenario.buying import Overflow
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import NEVER

# Both assumed. The rest of a latency target is left for the request's own work.
_SHARE_OF_TARGET = 0.5
_WAIT_MS = 1000.0


class Room(Struct, frozen=True):
    """In the gateway's own counts, which are never stale."""

    in_flight: int = NEVER
    pending_tokens: int = NEVER
    note: str = ""  # On the defaults that were taken.


def room_of(
    keys: Overflow, place: str, scenario: Scenario, slots: int, prefill_tokens_per_s: float
) -> Room:
    in_flight = keys.in_flight or slots
    if keys.in_flight and keys.wait_ms is None:
        return Room(in_flight)
    wait_ms = _usual_wait_ms(scenario) if keys.wait_ms is None else keys.wait_ms
    tokens = min(NEVER, int(wait_ms / 1000 * prefill_tokens_per_s))
    note = (
        f"Requests overflow to {keys.pool} when each replica has {in_flight:,} in flight, or over "
        f"{wait_ms:,g} ms of prompts ({tokens:,} tokens) to work through. Set {place}.overflow."
    )
    return Room(in_flight, tokens, "" if keys.in_flight else note)


def _usual_wait_ms(scenario: Scenario) -> float:
    limits_ms: list[float] = [
        limit_ms
        for _, stream in scenario.streams()
        for key, limit_ms in asdict(stream.slo or scenario.slo).items()
        if limit_ms is not None and key.startswith(("ttft", "e2e"))
    ]
    return _SHARE_OF_TARGET * min(limits_ms) if limits_ms else _WAIT_MS
