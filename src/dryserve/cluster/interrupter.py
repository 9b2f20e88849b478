"""Takes spot replicas back at random, with notice."""

import math
from functools import partial
from random import Random

from dryserve.cluster.fleet import Fleet
from dryserve.cluster.pod import Pod
from dryserve.errors import InputError
from dryserve.scenario.values import MAX_REPLICAS, MAX_SECONDS
from dryserve.workload.request import NEVER, US_PER_S


class Interrupter:
    """Each replica draws its time from a stream of its own, so that no other draw moves it."""

    def __init__(self, fleet: Fleet, seed: int) -> None:
        self.fleet, self.clock, self.seed = fleet, fleet.clock, seed

    def watch(self, pod: Pod) -> None:
        """From when it is ready."""
        terms = self.fleet.pools[pod.endpoint.pool].spot
        if terms is None or not terms.interrupts:
            return
        draw = Random(f"{self.seed}/spot/{pod.endpoint.name}").random()
        lasts_s = -math.log(1 - draw) * 3600 / terms.interruptions_per_hour
        if lasts_s < MAX_SECONDS:
            time_us = self.clock.now_us + math.ceil(lasts_s * US_PER_S)
            self.clock.at(time_us, partial(self._give_notice, pod, terms.notice_us))

    def _give_notice(self, pod: Pod, notice_us: int) -> None:
        if pod.end_us != NEVER:
            return
        pool = self.fleet.pools[pod.endpoint.pool]
        pool.interruptions += 1
        if pool.interruptions > MAX_REPLICAS:
            raise InputError(
                f"{pool.place}.spot.interruptions_per_hour takes back over {MAX_REPLICAS:,} "
                "replicas in this run. Lower it, or shorten the run."
            )
        self.fleet.evict(pod)
        self.clock.at(self.clock.now_us + notice_us, partial(self._take_back, pod))

    def _take_back(self, pod: Pod) -> None:
        if pod.end_us == NEVER:
            self.fleet.lose(pod, False)
