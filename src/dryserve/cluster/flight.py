"""A request's way through the cluster, and what its stream asks of the gateway."""

from __future__ import annotations

from mypy_extensions import i64

from dryserve.cluster.pod import Pod
from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.cluster.pool import Pool
from dryserve.cluster.spillway import Spillway
from dryserve.engine.prefix_cache import segment_key
from dryserve.engine.sequence import Sequence
from dryserve.workload.request import NEVER, Request


class Lane:
    """The pools that some streams may use: one and those that it overflows into, or all."""

    def __init__(self, name: str, pools: list[Pool]) -> None:
        self.name = name  # Empty for all.
        self.pools = pools
        self.endpoints: list[Endpoint] = []  # Those that take requests.
        self.since_us: i64 = 0  # When it last went from having none to having some, or back.
        self.queued: dict[int, Flight] = {}  # At the gateway, by request id.
        self.spillway: Spillway | None = None

    def refresh(self, open_pods: list[Pod]) -> None:
        names = {pool.name for pool in self.pools}
        self.endpoints = [pod.endpoint for pod in open_pods if pod.endpoint.pool in names]
        if self.spillway is not None:
            self.spillway.refresh(self.endpoints)

    def offer(self, now_us: i64) -> list[Endpoint]:
        """Those that the next request may go to."""
        return self.endpoints if self.spillway is None else self.spillway.offer(now_us)

    def holds_in_reserve(self, pool: Pool) -> bool:
        """Whether its requests reach that pool only by overflowing."""
        return self.spillway is not None and pool.name in self.spillway.reserves

    @property
    def has_future(self) -> bool:
        return any(pool.wanted or pool.keys.autoscaling for pool in self.pools)


class Tenant:
    def __init__(self, lane: Lane, timeout_us: i64, ttft_target_ms: float) -> None:
        self.lane = lane
        self.timeout_us = timeout_us  # NEVER for none.
        self.ttft_target_ms = ttft_target_ms


class Flight:
    def __init__(self, request: Request, tenant: Tenant) -> None:
        self.request = request
        self.lane = tenant.lane
        query = Query(request.input_tokens, request.arrival_us)
        query.priority = request.priority
        query.stream = request.stream_name
        query.session = request.session
        query.adapter = request.cache_salt
        query.pool = query.rota = tenant.lane.name
        query.ttft_target_ms = tenant.ttft_target_ms
        query.deadline_us = min(i64(NEVER), request.arrival_us + tenant.timeout_us)
        self.query = query
        self.queued_us: i64 = NEVER  # While it waits at the gateway.
        self.pod: Pod | None = None
        self.sequence: Sequence | None = None
        self.pending_tokens: i64 = 0  # Its part of its endpoint's.
        self.retries: i64 = 0

    def show_prefix(self) -> None:
        """Only as far as the prompt goes: a session's segments would give its answer away."""
        key = self.request.cache_salt
        tokens: i64 = 0
        prompt = self.request.input_tokens
        for segment, length in self.request.segments:
            if tokens < prompt:
                key = segment_key(key, tokens, segment)
                tokens = min(prompt, tokens + length)
                self.query.prefix.append((key, tokens))
