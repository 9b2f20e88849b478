"""Whether the server kept up: from its backlog, and from the work that it was given."""

import math
from bisect import bisect_right
from itertools import accumulate
from typing import Final

from dryserve.results.work_floor import ClusterFloor
from dryserve.workload.request import EXPIRED, NEVER, TIMEOUT, US_PER_S, Request

_POINTS: Final = 100
_MOST_STRETCHES: Final = 8
_FEWEST_IN_STRETCH: Final = 1000  # Chance then moves a rate by about 3%.
_FEWEST_ARRIVALS: Final = 10  # Fewer have no rate to speak of.


class Pressure:
    """At exactly full load, chance alone moves a backlog by about the root of the arrivals."""

    def __init__(self, requests: list[Request], floor: ClusterFloor) -> None:
        chance = math.sqrt(len(requests))
        waiting = backlog(requests, floor.batch_wait_us, floor.slot_replicas)

        # A large batch can swallow a short run's backlog, so the work is weighed as well. An
        # opening burst has no rate, and is left out. Time-outs hide a backlog too, so they count.
        start_us = requests[0].arrival_us
        later = [
            r for r in requests if r.arrival_us > start_us and (r.completed or r.reason == TIMEOUT)
        ]
        sending_s = float(requests[-1].arrival_us - start_us) / US_PER_S
        too_much_work = len(later) >= _FEWEST_ARRIVALS and (
            floor.least_time_s(later) > sending_s * (1 + 1 / math.sqrt(len(later)))
        )

        self.sending_s = sending_s
        self.arrivals = len(requests)
        self.serving_s = float(max([r.end_us for r in requests]) - start_us) / US_PER_S
        self.completed = sum([r.completed for r in requests])
        self.peak_backlog = max(waiting)
        # A backlog at the gateway stops growing when its oldest requests expire.
        second_half = requests[len(requests) // 2 :]
        expired = sum([r.replica < 0 and r.reason in (TIMEOUT, EXPIRED) for r in second_half])
        growing = too_much_work or _growth(waiting) > chance or expired > chance
        rose = self.peak_backlog - waiting[0] > chance
        counts = (
            (growing or rose) and len(requests) >= _FEWEST_ARRIVALS and not _is_closed(requests)
        )
        self.overloaded = growing and counts
        self.fell_behind = rose and counts


def overloaded_as_clients_see(requests: list[Request]) -> bool:
    """Those of `Pressure`'s tests of overload that need no knowledge of the server."""
    if len(requests) < _FEWEST_ARRIVALS:
        return False
    second_half = requests[len(requests) // 2 :]
    expired = sum([r.reason == TIMEOUT and r.first_token_us == NEVER for r in second_half])
    return max(_growth(backlog(requests)), float(expired)) > math.sqrt(len(requests))


def _growth(waiting: list[int]) -> float:
    """To the lowest point of the last tenth, so that one closing burst does not count."""
    early = waiting[: _POINTS // 2]
    return min(waiting[-_POINTS // 10 :]) - sum(early) / len(early)


def peak_load(requests: list[Request], floor: ClusterFloor) -> float:
    """The least time that a stretch of arrivals needs, over how long it lasts, at its highest.

    It is 0 for a closed loop, whose clients wait for the server.
    """
    if len(requests) < _FEWEST_ARRIVALS or _is_closed(requests):
        return 0.0
    stretches = max(1, min(_MOST_STRETCHES, len(requests) // _FEWEST_IN_STRETCH))
    peak = 0.0
    for index in range(stretches):
        first, last = [(len(requests) - 1) * n // stretches for n in (index, index + 1)]
        start_us, end_us = requests[first].arrival_us, requests[last].arrival_us
        served = [r for r in requests[first : last + 1] if r.completed and r.arrival_us > start_us]
        if len(served) >= _FEWEST_ARRIVALS:
            least_s = max(floor.least_time_s(served), floor.least_stay_s(served))
            peak = max(peak, least_s * US_PER_S / float(end_us - start_us))
    return peak


def _is_closed(requests: list[Request]) -> bool:
    """Whether no more are ever in flight than at the start, as in a closed loop or its replay."""
    clients = sum([r.arrival_us == requests[0].arrival_us for r in requests])
    ends_us = sorted([int(r.end_us) for r in requests])
    return all(r.arrival_us >= end for r, end in zip(requests[clients:], ends_us, strict=False))


def backlog(
    requests: list[Request], batch_wait_us: int = 0, slot_replicas: frozenset[int] = frozenset()
) -> list[int]:
    """Requests with no first token yet, at the first arrival and at each hundredth of them.

    An encoder's inputs count until they enter a batch, less the time that it may hold them for.
    On `slot_replicas` a prompt takes as long in any load, so requests count until they get a slot.
    """
    last = len(requests) - 1
    times_us = [int(requests[last * point // _POINTS].arrival_us) for point in range(_POINTS + 1)]
    changes = [0] * (_POINTS + 2)
    point = 0
    for request in requests:
        while times_us[point] < request.arrival_us:
            point += 1
        answered_us = min(request.first_token_us, request.end_us)
        if not request.output_tokens:
            answered_us = min(request.scheduled_us, answered_us) - batch_wait_us
        elif slot_replicas and request.replica in slot_replicas:
            answered_us = min(request.scheduled_us, answered_us)
        if answered_us > times_us[point]:
            changes[point] += 1
            changes[bisect_right(times_us, answered_us - 1)] -= 1
    return list(accumulate(changes[:-1]))
