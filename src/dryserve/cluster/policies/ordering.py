"""The order within one of flow control's queues."""

from mypy_extensions import i64

from dryserve.cluster.policies.view import Query


class Ordering:
    """By itself it is `fcfs`."""

    def rank(self, query: Query, expiry_us: i64) -> float:
        """The smallest goes first, and of equals the earliest."""
        return float(query.arrival_us)


class EarliestExpiry(Ordering):
    def rank(self, query: Query, expiry_us: i64) -> float:
        return float(min(expiry_us, query.deadline_us))


class SloDeadline(Ordering):
    def rank(self, query: Query, expiry_us: i64) -> float:
        return float(query.arrival_us) + query.ttft_target_ms * 1000
