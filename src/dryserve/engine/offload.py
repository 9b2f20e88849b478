"""Copies of KV blocks in host memory and on disk (vLLM's OffloadingConnector)."""

from mypy_extensions import i64

from dryserve.engine.free_queue import FreeQueue
from dryserve.engine.prefix_cache import Extent, PrefixCache


class Store:
    """One tier. It evicts the least recently used blocks, and a prompt's tail before its head.

    Its loads run one after another. Writing to it is taken to hold nothing up.
    """

    def __init__(self, blocks: i64, us_per_block: float) -> None:
        self.queue = FreeQueue(blocks, True)
        self.cache = PrefixCache(1)
        self.us_per_block = us_per_block
        self.free_us: i64 = 0
        self.busy_us: i64 = 0

    def reach(self, extents: list[Extent], most: i64) -> i64:
        """How many of the leading blocks it has, up to `most`."""
        hit = self.cache.longest_hit(extents, 0, most)
        return hit[-1].end if hit else i64(0)

    def keep(self, extents: list[Extent], blocks: i64) -> None:
        """The leading blocks become the latest used, as many as there is room for."""
        runs = self.cache.longest_hit(extents, 0, blocks)
        for run in runs:
            self.queue.reference(run)
        position = runs[-1].end if runs else i64(0)
        end = min(blocks, position + self.queue.blocks)
        self.queue.take(end - position)
        for extent in extents:
            stop = min(end, extent.end)
            if position < stop:
                runs.append(self.cache.new_run(extent.key, position, stop))
                position = stop
        for run in reversed(runs):
            self.queue.dereference(run)

    def read(self, blocks: i64, now_us: i64, there_us: i64) -> i64:
        """When blocks that are asked for now have been read, if they are there by `there_us`."""
        if not blocks:
            return there_us
        took_us = i64(float(blocks) * self.us_per_block) + 1
        self.free_us = max(self.free_us, now_us) + took_us
        self.busy_us += took_us
        return max(self.free_us, there_us + took_us)


class Offload:
    """Every prompt is written to both tiers. What comes from disk passes through host memory."""

    def __init__(self, host: Store | None, disk: Store | None) -> None:
        self.host = host
        self.disk = disk
        self.stores = [store for store in (host, disk) if store is not None]
        # Of the latest search: the blocks that follow the device's hit.
        self.host_blocks: i64 = 0
        self.disk_blocks: i64 = 0

    def find(self, extents: list[Extent], on_device: i64, most: i64, dropped: i64) -> i64:
        """How many blocks would be loaded. A hit is without its last `dropped`."""
        on_host = on_disk = on_device
        if self.host is not None:
            on_host = on_disk = max(on_device, self.host.reach(extents, most) - dropped)
        if self.disk is not None:
            on_disk = max(on_host, self.disk.reach(extents, most) - dropped)
        self.host_blocks, self.disk_blocks = on_host - on_device, on_disk - on_host
        return on_disk - on_device

    def load(self, now_us: i64) -> i64:
        """When the blocks of the latest search are on the device."""
        ready_us = now_us
        if self.disk is not None:
            ready_us = self.disk.read(self.disk_blocks, now_us, now_us)
        if self.host is not None:
            ready_us = self.host.read(self.host_blocks + self.disk_blocks, now_us, ready_us)
        return ready_us

    def keep(self, extents: list[Extent], blocks: i64) -> None:
        for store in self.stores:
            store.keep(extents, blocks)
