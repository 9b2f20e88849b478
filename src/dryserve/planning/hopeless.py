"""Tells when a run can no longer hold its SLO, so that the rest of it need not be simulated."""

import math
from typing import Final

from mypy_extensions import i64

from dryserve.cluster.cluster import Cluster
from dryserve.workload.request import NEVER, Request

_TTFT: Final = 0
_TPOT: Final = 1
_ITL: Final = 2
_E2E: Final = 3
_METRICS: Final = ("ttft", "tpot", "itl", "e2e")
_GAPS_MARGIN: Final = 1.5  # On the gaps still to come, which are told from the answers so far.


class Allowance:
    """What one target can take over a whole run: so many misses, or for a mean so much time."""

    def __init__(self, key: str, limit_ms: float, streams: list[int], most_requests: float) -> None:
        metric, statistic, _ = key.split("_")
        self.key = key
        self.metric: i64 = _METRICS.index(metric)
        self.is_mean = statistic == "mean"
        self.limit_us = limit_ms * 1000
        # Of each sample, on average.
        self.each = self.limit_us if self.is_mean else 1 - float(statistic[1:]) / 100
        self.streams = streams
        self.most_requests = most_requests
        self.spent = 0.0  # By the requests that have ended, and of those:
        self.gaps = 0.0
        self.requests = 0.0
        self.names: set[str] = set()

    def is_used_up(self, ended: list[Request], going: list[Request], cluster: Cluster) -> bool:
        # A replica may lag until the next scrape, so that is how far all of them have come.
        now_us = cluster.clock.now_us - cluster.gateway.scrape_us
        for request in ended:
            if request.stream_index in self.streams:
                self.spent += self._cost(request, request.end_us)
                self.gaps += float(request.output_tokens - 1)
                self.requests += 1
                self.names.add(request.stream_name)
        spent, gaps, requests = self.spent, self.gaps, self.requests
        for request in going:
            if request.stream_index in self.streams:
                spent += self._cost(request, now_us)
                gaps += float(request.output_tokens - 1)
                requests += 1
        samples = self.most_requests
        if self.metric == _ITL:
            samples *= _GAPS_MARGIN * gaps / max(1.0, requests)
            if not self.is_mean:
                tables = [table for name, table in cluster.fleet.gaps.items() if name in self.names]
                spent = float(sum([table.count_over(int(self.limit_us)) for table in tables]))
        return spent > self.each * samples + 1

    def _cost(self, request: Request, now_us: i64) -> float:
        """The least that it can come to."""
        if request.rejected or request.failed:
            return math.inf if self.is_mean else 1.0
        first_us = min(request.first_token_us, now_us)
        if self.metric == _TTFT:
            least_us = float(first_us - request.arrival_us)
        elif self.metric == _E2E:
            least_us = float(now_us - request.arrival_us)
        elif self.metric == _TPOT:
            least_us = float(now_us - first_us) / float(max(1, request.output_tokens - 1))
        else:
            least_us = float(now_us - first_us)  # All its gaps.
        return least_us if self.is_mean else float(least_us > self.limit_us)


class Lookout:
    def __init__(self, allowances: list[Allowance], most_waiting: float, warm_after: float) -> None:
        self.allowances = allowances
        self.most_waiting = most_waiting  # A longer queue than this is not down to chance.
        self.warm_after = warm_after  # Requests, until which cold caches can explain one too.
        self._waiting = 0
        self._going: list[Request] = []
        self._seen = 0

    def lost_cause(self, sent: list[Request], cluster: Cluster) -> str:
        """The key of a target that is missed for certain, `overload`, or nothing."""
        requests = self._going + sent[self._seen :]
        self._seen = len(sent)
        ended = [request for request in requests if request.end_us != NEVER]
        self._going = [request for request in requests if request.end_us == NEVER]
        for allowance in self.allowances:
            if allowance.is_used_up(ended, self._going, cluster):
                return allowance.key
        waiting = len([request for request in self._going if request.scheduled_us == NEVER])
        is_growing, self._waiting = waiting > self._waiting, waiting
        is_backlog = is_growing and waiting > self.most_waiting and len(sent) > self.warm_after
        return "overload" if is_backlog else ""
