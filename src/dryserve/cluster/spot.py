"""The terms of a spot pool, and what they come to in the long run."""

import math

from dryserve.scenario.buying import Spot
from dryserve.scenario.schema import Deployment
from dryserve.workload.request import US_PER_S

_INTERRUPTIONS_PER_HOUR = 0.05  # Assumed: a replica lasts 20 hours on average.
_NOTICE_S = 30.0  # Google's. Assumed for the others.
# Of the time. Half of what a P99 lets through, since a backlog outlasts the outage that made it.
_RARE = 0.005


class SpotTerms:
    def __init__(self, keys: Deployment, place: str, cold_start_us: int) -> None:
        given = keys.spot or Spot()
        rate, notice_s = given.interruptions_per_hour, given.notice_s
        self.interruptions_per_hour = _INTERRUPTIONS_PER_HOUR if rate is None else rate
        self.notice_us = round((_NOTICE_S if notice_s is None else notice_s) * US_PER_S)
        is_steady = given.outages == "steady"
        self.interrupts = bool(self.interruptions_per_hour) and not is_steady
        restarting = self.interruptions_per_hour * cold_start_us / US_PER_S / 3600
        self.share_down = restarting / (1 + restarting)  # Of a replica's time.
        self.kept_out = most_down(keys.first_replicas, self.share_down) if is_steady else 0

        self.assumptions = []
        if rate is None or (notice_s is None and self.interrupts):
            notice = f", with {self.notice_us / US_PER_S:g} s of notice" * self.interrupts
            self.assumptions.append(
                f"A spot replica is interrupted {self.interruptions_per_hour:g} times an hour"
                f"{notice}, and another is always to be had. Set {place}.spot."
            )
        if is_steady:
            down = "No spot replica is interrupted. In the long run, all are up for at least"
            if self.kept_out:
                down = (
                    f"In place of random interruptions, {self.kept_out} of {keys.first_replicas} "
                    f"spot replicas {'is' if self.kept_out == 1 else 'are'} down throughout. In "
                    "the long run, no more than that are down for"
                )
            self.assumptions.append(
                f"{down} {1 - _RARE:.1%} of the time ({place}.spot.outages)."
                + f" So {place}.spot.notice_s has no effect." * (notice_s is not None)
            )


def most_down(replicas: int, share_down: float) -> int:
    """A binomial quantile: more than this many are only rarely down at once."""
    if not share_down:
        return 0
    log_chance, so_far = replicas * math.log1p(-share_down), 0.0
    for down in range(replicas):
        so_far += math.exp(log_chance)
        if so_far >= 1 - _RARE:
            return down
        log_chance += math.log((replicas - down) / (down + 1) * share_down / (1 - share_down))
    return replicas
