"""Runs traffic through a replica or a cluster, one event at a time."""

from abc import abstractmethod

from mypy_extensions import i64

from dryserve.workload.request import NEVER, Request
from dryserve.workload.traffic import Traffic


class Service:
    """Call `submit` in order of arrival and `step` at `wake_us`; both add to `finished`."""

    def __init__(self) -> None:
        self.wake_us: i64 = NEVER
        self.finished: list[Request] = []

    @abstractmethod
    def submit(self, request: Request) -> None: ...

    @abstractmethod
    def step(self) -> None: ...


def advance(traffic: Traffic, service: Service, events: i64) -> bool:
    """Handles up to `events` arrivals and steps, and says whether more remain.

    At one instant steps go first, so that a client's next request replays in the same place.
    Returning now and then lets the caller show progress, and lets Python notice Ctrl-C.
    """
    while events:
        events -= 1
        if service.wake_us <= traffic.next_us and service.wake_us != NEVER:
            service.step()
        elif traffic.next_us != NEVER:
            service.submit(traffic.send())
        else:
            return False
        if service.finished:
            for request in service.finished:
                traffic.answer(request)
            service.finished.clear()
    return True
