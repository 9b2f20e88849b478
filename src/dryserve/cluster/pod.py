"""A replica from when it is asked for until it is given back, and the order of their steps."""

from mypy_extensions import i64

from dryserve.cluster.policies.precise_index import Event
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
        # Its KV events since they were last published: of host memory, and of the device and disk.
        self.host_events: list[Event] = []
        self.events: list[Event] = []

    @property
    def is_open(self) -> bool:
        return self.replica is not None and self.closed_us == NEVER

    def scrape(self, time_us: i64) -> None:
        replica, endpoint = self.replica, self.endpoint
        assert replica is not None
        endpoint.scraped_us = time_us
        endpoint.waiting = replica.shown_waiting
        endpoint.running = replica.shown_running
        usable = float(replica.scheduler.usable_blocks)
        endpoint.kv_usage = 1 - float(replica.shown_free_blocks) / usable
        if endpoint.max_adapters:
            self._scrape_adapters(replica)

    def listen(self, replica: Replica) -> None:
        for rank in replica.scheduler.ranks():
            rank.pool.cache.events = self.events
            offload = None if rank.connector is None else rank.connector.offload
            if offload is not None:
                for store in offload.stores:
                    store.cache.events = self.host_events if store is offload.host else self.events

    def _scrape_adapters(self, replica: Replica) -> None:
        endpoint = self.endpoint
        endpoint.running_adapters, endpoint.waiting_adapters = set(), set()
        for rank in replica.scheduler.ranks():
            if rank.adapters is not None:
                running, waiting = rank.adapters.shown(rank.running)
                endpoint.running_adapters.update(running)
                endpoint.waiting_adapters.update(waiting)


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
