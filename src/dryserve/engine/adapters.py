"""LoRA, as the scheduler sees it: which adapters may share a batch, and loading them."""

from heapq import heappop, heappush

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.engine.tally import Tally
from dryserve.workload.request import Adapter

Queue = list[tuple[i64, i64, Sequence]]  # A heap, as the scheduler's `waiting` is.


class Adapters:
    """A request whose adapter has no slot is passed over, and keeps its place in the queue.

    vLLM walks past it in every step. Here it is set aside until its adapter could get a slot.
    """

    def __init__(
        self,
        settings: EngineSettings,
        host_us_per_rank: float,
        disk_us_per_rank: float,
        tally: Tally,
    ) -> None:
        self.slots: i64 = settings.max_loras
        self.host_slots: i64 = settings.max_cpu_loras
        self.lists_all: bool = settings.release.lists_all_adapters
        self.host_us_per_rank = host_us_per_rank
        self.disk_us_per_rank = disk_us_per_rank
        self.tally = tally
        self.requests: dict[int, int] = {}  # In the engine, by the adapter's id.
        self._active: set[int] = set()  # Those of running requests.
        self._aside: dict[int, Queue] = {}
        # Each from the least recently used.
        self._on_device: dict[int, None] = {}
        self._on_host: dict[int, None] = {}

    def count(self, sequence: Sequence, change: int) -> None:
        """As it enters or leaves the engine."""
        if (adapter := sequence.request.adapter) is not None:
            left = self.requests.pop(adapter.id, 0) + change
            if left:
                self.requests[adapter.id] = left

    def shown(self, running: list[Sequence]) -> tuple[list[int], list[int]]:
        """What vllm:lora_requests_info names as running, and as waiting."""
        if self.lists_all:
            return list(self.requests), list(self.requests)
        counts: dict[int, int] = {}
        for sequence in running:
            if (adapter := sequence.request.adapter) is not None:
                counts[adapter.id] = counts.get(adapter.id, 0) + 1
        return list(counts), [key for key, n in self.requests.items() if n > counts.get(key, 0)]

    def note_running(self, running: list[Sequence]) -> None:
        self._active.clear()
        for sequence in running:
            if (adapter := sequence.request.adapter) is not None:
                self._active.add(adapter.id)

    def has_slot(self, sequence: Sequence) -> bool:
        adapter = sequence.request.adapter
        return adapter is None or len(self._active) < self.slots or adapter.id in self._active

    def take_slot(self, sequence: Sequence, waiting: Queue) -> None:
        if (adapter := sequence.request.adapter) is not None:
            self._active.add(adapter.id)
            self._bring_back(adapter.id, waiting)

    def put_next_first(self, waiting: Queue, batch: Batch) -> None:
        """Leaves at the head of the queue the first request that has a slot, if any has."""
        if self._aside and len(self._active) < self.slots:
            self._bring_back_first(waiting)
        while waiting and not (waiting[0][2].queued and self.has_slot(waiting[0][2])):
            entry = heappop(waiting)
            if entry[2].queued and (adapter := entry[2].request.adapter) is not None:
                heappush(self._aside.setdefault(adapter.id, []), entry)
        if self._aside and len(self._active) == self.slots:
            batch.short_of_slots = True

    def load(self, batch: Batch) -> None:
        """The step waits for each adapter that is not on the device (LRUCacheWorkerLoRAManager)."""
        needed: dict[int, Adapter] = {}
        for index in range(i64(len(batch.sequences))):
            sequence = batch.sequences[index]
            if (adapter := sequence.request.adapter) is not None:
                needed[adapter.id] = adapter
                batch.shape.adapted_tokens += sequence.scheduled_tokens
                batch.shape.adapted_tokens += batch.drafts[index] if batch.drafts else i64(0)
        batch.shape.adapters = len(needed)
        load_us = 0.0
        for key, wanted in needed.items():
            if _use(self._on_device, key):
                _use(self._on_host, key)
                continue
            load_us += wanted.rank * self.host_us_per_rank
            if _use(self._on_host, key):
                self.tally.adapters_from_host += 1
            else:
                self.tally.adapters_from_disk += 1
                load_us += wanted.rank * self.disk_us_per_rank
        _trim(self._on_device, self.slots)
        _trim(self._on_host, self.host_slots)
        batch.load_us = i64(load_us)

    def _bring_back_first(self, waiting: Queue) -> None:
        """The requests of the adapter that has waited longest, unless the head is before them."""
        first, first_key = waiting[0] if waiting else None, 0
        for key, queue in list(self._aside.items()):
            while queue and not queue[0][2].queued:
                heappop(queue)
            if not queue:
                del self._aside[key]
            elif first is None or first[2].yields_to(queue[0][2]):
                first, first_key = queue[0], key
        self._bring_back(first_key, waiting)

    def _bring_back(self, key: int, waiting: Queue) -> None:
        if key in self._aside:
            for entry in self._aside.pop(key):
                if entry[2].queued:
                    heappush(waiting, entry)


def _use(recent: dict[int, None], key: int) -> bool:
    """Makes it the latest, and says whether it was there."""
    was_there = key in recent
    if was_there:
        del recent[key]
    recent[key] = None
    return was_there


def _trim(recent: dict[int, None], most: i64) -> None:
    while len(recent) > most:
        del recent[next(iter(recent))]
