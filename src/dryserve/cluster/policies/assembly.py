"""Makes the policies that a scenario chose."""

from collections.abc import Callable
from random import Random

from dryserve.cluster.policies import scorers
from dryserve.cluster.policies.admission import Admission, SaturationShedding, TokenBucket
from dryserve.cluster.policies.approximate_index import ApproximateIndex
from dryserve.cluster.policies.filters import Filter, PrefixFilter, SessionFilter
from dryserve.cluster.policies.ordering import EarliestExpiry, Ordering, SloDeadline
from dryserve.cluster.policies.precise_index import PreciseIndex
from dryserve.cluster.policies.prefix_index import PrefixIndex
from dryserve.cluster.policies.python import (
    UserAdmission,
    UserCode,
    UserOrdering,
    UserRouter,
    UserScorer,
)
from dryserve.cluster.policies.routing import LeastLoaded, Profile, RoundRobin, Router, Uniform
from dryserve.cluster.policies.saturation import ConcurrencyDetector, Detector, UtilizationDetector
from dryserve.cluster.policies.slo_aware import Guard, SloAware
from dryserve.cluster.policies.view import Watcher
from dryserve.errors import InputError
from dryserve.scenario.buying_rules import overflow_chain
from dryserve.scenario.choices import Choice
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.scenario.schema import Scenario
from dryserve.workload.inputs import ttft_target

_SCORERS: dict[str, Callable[[Choice], scorers.Scorer]] = {
    "prefix-cache-scorer": scorers.PrefixScorer,
    "queue-scorer": scorers.CountScorer,
    "kv-cache-utilization-scorer": scorers.KvScorer,
    "running-requests-size-scorer": scorers.CountScorer,
    "load-aware-scorer": scorers.LoadScorer,
    "active-request-scorer": scorers.ActiveScorer,
    "token-load-scorer": scorers.TokenScorer,
    "no-hit-lru-scorer": scorers.NoHitScorer,
    "session-affinity-scorer": scorers.SessionScorer,
    "lora-affinity-scorer": scorers.AdapterScorer,
}
_ORDERINGS = {"fcfs": Ordering, "edf": EarliestExpiry, "slo-deadline": SloDeadline}


class Assembly:
    """Collects in `watchers` those that must hear what becomes of requests."""

    def __init__(self, setup: GatewaySetup, seed: int, profile: str = "routing") -> None:
        self.setup = setup
        self.random = Random(f"{seed}/{profile}")
        self.watchers: list[Watcher] = []
        self.detector = _detector(setup.saturation)

    def router(self) -> Router:
        setup = self.setup
        if setup.routing.code:
            return UserRouter(self._user_code(setup.routing))
        if setup.routing.name == "round-robin":
            return RoundRobin()
        if setup.routing.name != "llm-d":
            return (Uniform if setup.routing.name == "random" else LeastLoaded)(self.random)
        filters = [self._filter(choice) for choice in setup.filters]
        weighted = [self._scorer(choice) for choice in setup.scorers]
        self.watchers += [*filters, *weighted]
        return Profile(filters, weighted, setup.picker.name, self.random)

    def index(self, engine_block_size: int) -> PrefixIndex:
        choice = self.setup.prefix_index
        if choice.name == "precise":
            return PreciseIndex(choice.settings)
        return ApproximateIndex(choice.settings, engine_block_size)

    def admission(self, scenario: Scenario, usual_tokens_per_s: float) -> Admission:
        choice = self.setup.admission
        if choice.code:
            return UserAdmission(self._user_code(choice))
        if choice.name == "token-bucket":
            rate = choice.settings.tokens_per_s or usual_tokens_per_s
            burst = choice.settings.burst_tokens or rate
            return TokenBucket(rate, burst, choice.settings.per_stream)
        if choice.name == "saturation":
            return SaturationShedding(self.detector)
        if choice.name == "slo-aware":
            policy = SloAware(choice.settings, _guards(scenario))
            self.watchers.append(policy)
            return policy
        return Admission()

    def ordering(self, choice: Choice) -> Ordering:
        return UserOrdering(self._user_code(choice)) if choice.code else _ORDERINGS[choice.name]()

    def _scorer(self, choice: Choice) -> scorers.Scorer:
        if choice.code:
            return UserScorer(choice, self._user_code(choice))
        return _SCORERS[choice.name](choice)

    def _filter(self, choice: Choice) -> Filter:
        if choice.name == "prefix-cache-affinity-filter":
            return PrefixFilter(choice.settings, self.random)
        return SessionFilter() if choice.name == "session-affinity-filter" else _detector(choice)

    def _user_code(self, choice: Choice) -> UserCode:
        code = UserCode(choice)
        self.watchers.append(code)
        return code


def _detector(choice: Choice) -> Detector:
    if choice.name == "concurrency-detector":
        return ConcurrencyDetector(choice.settings)
    return UtilizationDetector(choice.settings)


def _guards(scenario: Scenario) -> dict[str, Guard]:
    """For each pool, the strictest target of the protected streams that can reach it."""
    targets: dict[str, list[tuple[float, float]]] = {}
    for _, stream in scenario.streams():
        target = ttft_target(scenario, stream)
        if target and (stream.priority or 0) >= 0:
            pools = overflow_chain(scenario, stream.pool) if stream.pool else scenario.pool_names()
            for pool in pools:
                targets.setdefault(pool, []).append(target)
    if not targets:
        raise InputError(
            "gateway.admission: slo-aware protects a TTFT target, and no stream of priority 0 or "
            "more has one. Set one, as in slo.ttft_p99_ms."
        )
    return {pool: Guard(*min(found)) for pool, found in targets.items()}
