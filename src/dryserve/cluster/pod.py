"""A replica from when it is asked for until it is given back, and the order of their steps."""

from mypy_extensions import i64

from dryserve.cluster.policies.view import Endpoint
from dryserve.engine.replica import Replica
from dryserve.engine.tally import Tally
from dryserve.workload.request import NEVER


class Pod:
    def __init__(self, endpoint: Endpoint, start_us: i64) -> None:
        self.endpoint = endpoint
        self.replica: Replica | None = None  # From when it is ready until it ends.
        self.tally = Tally(False)
        self.start_us = start_us
        self.ready_us: i64 = NEVER
        self.used_us: i64 = -NEVER  # When it was last sent a request.
        self.closed_us: i64 = NEVER  # When it stopped taking requests.
        self.end_us: i64 = NEVER
        self.wake_us: i64 = NEVER  # While it is on the agenda.

    @property
    def is_open(self) -> bool:
        return self.replica is not None and self.closed_us == NEVER

    def scrape(self, time_us: i64) -> None:
        replica, endpoint = self.replica, self.endpoint
        assert replica is not None
        endpoint.scraped_us = time_us
        endpoint.waiting = replica.shown_waiting
        endpoint.running = replica.shown_running
        usable = float(replica.scheduler.pool.usable)
        endpoint.kv_usage = 1 - float(replica.shown_free_blocks) / usable


class Agenda:
    """The pods that have a step to come: a heap, written out since heapq would box each key."""

    def __init__(self) -> None:
        self.pods: list[Pod] = []
        self.next_us: i64 = NEVER

    def add(self, pod: Pod, wake_us: i64) -> None:
        """Or moves it earlier, if it is there: an input can fill the batch that it is holding."""
        pods = self.pods
        position: i64 = len(pods)
        if pod.wake_us == NEVER:
            pods.append(pod)
        else:
            position = pods.index(pod)
        pod.wake_us = wake_us
        self.next_us = min(self.next_us, wake_us)
        while position:
            parent = pods[(position - 1) >> 1]
            if parent.wake_us <= wake_us:
                break
            pods[position] = parent
            position = (position - 1) >> 1
        pods[position] = pod

    def move_first(self, wake_us: i64) -> None:
        """To its next step, or off the agenda if that is NEVER."""
        pods = self.pods
        pod = pods[0]
        pod.wake_us = wake_us
        if wake_us == NEVER:
            pod = pods.pop()
            if not pods:
                self.next_us = NEVER
                return
        count: i64 = len(pods)
        position: i64 = 0
        while (left := 2 * position + 1) < count:
            if left + 1 < count and pods[left + 1].wake_us < pods[left].wake_us:
                left += 1
            child = pods[left]
            if child.wake_us >= pod.wake_us:
                break
            pods[position] = child
            position = left
        pods[position] = pod
        self.next_us = pods[0].wake_us
