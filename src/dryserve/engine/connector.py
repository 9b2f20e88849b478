"""KV that comes from outside the device: from a prefill replica, or from an offload tier.

While it loads, a sequence holds its blocks, takes no slot, and cannot be preempted (vLLM's
WAITING_FOR_REMOTE_KVS).
"""

from heapq import heappop, heappush

from mypy_extensions import i64

from dryserve.engine.offload import Offload
from dryserve.engine.pool import Pool
from dryserve.engine.sequence import Sequence
from dryserve.workload.request import NEVER, Load


class Connector:
    def __init__(self, pool: Pool, block_bytes: float, offload: Offload | None) -> None:
        self.pool = pool
        self.block_bytes = block_bytes  # On all of its GPUs.
        self.offload = offload
        self.parked: list[Sequence] = []  # Loading or loaded, in the order that they began.
        # Transfers for the cluster to start, with their bytes. The reader clears it.
        self.pulls: list[tuple[Sequence, float]] = []
        self._from_tiers: list[tuple[i64, i64, Sequence]] = []  # A heap, by when each is loaded.
        self._loads: i64 = 0

    @property
    def next_us(self) -> i64:
        return self._from_tiers[0][0] if self._from_tiers else i64(NEVER)

    def find(self, sequence: Sequence, cached: i64) -> i64:
        """How many of its leading tokens it can have without computing, `cached` among them."""
        if sequence.prefilled:
            return sequence.known
        if self.offload is None:
            return cached
        pool = self.pool
        most = (sequence.known - 1) // pool.block_size
        blocks = self.offload.find(sequence.extents, cached // pool.block_size, most, pool.drops)
        return cached + blocks * pool.block_size

    def start(self, sequence: Sequence, tokens: i64, now_us: i64) -> None:
        """Loads what `find` gave. There must be enough free blocks."""
        pool, request, load = self.pool, sequence.request, Load(now_us)
        pool.attach(sequence)
        load.size_bytes = float(pool.receive(sequence, tokens)) * self.block_bytes
        sequence.computed = min(tokens, sequence.known - 1)  # The last token is run to sample.
        sequence.parked = sequence.loading = True
        self.parked.append(sequence)
        if not sequence.was_preempted:
            request.load = load
        if sequence.prefilled or self.offload is None:
            self.pulls.append((sequence, load.size_bytes))
            return
        load.end_us = self.offload.load(now_us)
        load.host_tokens = self.offload.host_blocks * pool.block_size
        load.disk_tokens = self.offload.disk_blocks * pool.block_size
        if not sequence.was_preempted:
            request.cached_tokens = tokens
        heappush(self._from_tiers, (load.end_us, self._loads, sequence))
        self._loads += 1

    def catch_up(self, now_us: i64) -> None:
        while self.next_us <= now_us:
            heappop(self._from_tiers)[2].loading = False

    def unpark(self, sequence: Sequence) -> None:
        sequence.parked = False
        self.parked.remove(sequence)

    def note_prefilled(self, sequence: Sequence) -> None:
        """Only prompts are offloaded, as by default in vLLM (offload_prompt_only)."""
        if self.offload is not None:
            blocks = sequence.request.input_tokens // self.pool.block_size
            self.offload.keep(sequence.extents, blocks)
