"""What a replica notes down as it runs."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from dryserve.engine.cores import Thread
from dryserve.engine.host_threads import INTAKE
from dryserve.engine.offload import Store
from dryserve.hardware.step import LIMIT_NAMES, BatchShape

_LONG_GAP_US: Final = 65_536


class Gaps:
    """How often each gap between two tokens occurred, in microseconds."""

    def __init__(self) -> None:
        self._short: list[int] = []  # Indexed by the gap, which misses the cache less than a dict.
        self._long: dict[int, int] = {}
        # A step gives most of its sequences the same gap, so its repeats are counted first.
        self.latest_us: i64 = 0
        self.repeats: i64 = 0

    def start(self, gap_us: i64) -> None:
        self.add(gap_us, 1)

    def add(self, gap_us: i64, times: i64) -> None:
        if gap_us != self.latest_us:
            self._count(self.latest_us, self.repeats)
            self.latest_us, self.repeats = gap_us, 0
        self.repeats += times

    def counts(self) -> dict[int, int]:
        """In order of the gaps."""
        self._count(self.latest_us, self.repeats)
        self.repeats = 0
        counts = {gap_us: count for gap_us, count in enumerate(self._short) if count}
        counts.update({gap_us: count for gap_us, count in sorted(self._long.items()) if count})
        return counts

    def count_over(self, limit_us: int) -> int:
        """Without the latest repeats."""
        long = sum([count for gap_us, count in self._long.items() if gap_us > limit_us])
        return long + sum(self._short[limit_us + 1 :])

    def take_back(self, token_times_us: list[int]) -> None:
        """Those of a request that did not complete, which no latency counts."""
        for index in range(1, len(token_times_us)):
            self._count(token_times_us[index] - token_times_us[index - 1], -1)

    def _count(self, gap_us: i64, times: i64) -> None:
        if gap_us >= _LONG_GAP_US:
            self._long[gap_us] = self._long.get(gap_us, 0) + int(times)
            return
        if gap_us >= len(self._short):
            self._short.extend([0] * (gap_us + 1 - len(self._short)))
        self._short[gap_us] = self._short[gap_us] + int(times)  # Compiled, `+=` is slower.


@mypyc_attr(acyclic=True)
class Step:
    """One step on the device, for the timeline."""

    def __init__(self, shape: BatchShape, limit: i64, start_us: i64, end_us: i64) -> None:
        self.shape = shape
        self.limit = limit
        self.start_us = start_us
        self.end_us = end_us
        self.graph_tokens: i64 = 0
        self.waiting: i64 = 0
        self.preempted: i64 = 0
        self.kv_usage = 0.0
        # When the engine began and ended preparing it.
        self.scheduled_us: i64 = 0
        self.prepared_us: i64 = 0
        # How long the device waited for the host: just before the step, and within it.
        self.gap_us: i64 = 0
        self.stalled_us: i64 = 0
        self.logits_us: i64 = 0  # Of the latter. The rest was for launches.
        self.stream_us: i64 = 0  # To send its tokens.


class StepTime:
    def __init__(self) -> None:
        self.with_prefill_us: i64 = 0
        self.decode_only_us: i64 = 0

    @property
    def total_us(self) -> i64:
        return self.with_prefill_us + self.decode_only_us


class Tally:
    def __init__(self, keep_steps: bool) -> None:
        self.gaps: dict[str, Gaps] = {}  # By the stream's name.
        self.steps: list[Step] | None = [] if keep_steps else None
        self.threads: list[Thread] = []
        self.joules_above_idle = 0.0
        # The time of all steps, by what took most of each, and by what kept a request waiting.
        self.by_limit = [StepTime() for _ in LIMIT_NAMES]
        self.short_of_blocks_us: i64 = 0
        self.batch_full_us: i64 = 0
        # How long the device waited for the host: with no request tokenised, between steps, for
        # launches within a step, and for a logits processor.
        self.starved_us: i64 = 0
        self.gap_us: i64 = 0
        self.launch_wait_us: i64 = 0
        self.logits_us: i64 = 0
        # The time of steps beside neighbours, and how long the device waited for the host in those.
        self.crowded_us: i64 = 0
        self.crowded_wait_us: i64 = 0
        self.unspun_us = 0.0  # The time of steps for which a spinning thread was off its core.
        self.steps_with_drafts: i64 = 0  # One for each sequence that had any.
        self.drafted_tokens: i64 = 0
        self.accepted_tokens: i64 = 0
        self.adapters_from_host: i64 = 0
        self.adapters_from_disk: i64 = 0
        self.adapter_load_us: i64 = 0
        self.stores: list[Store] = []
        self.link_busy_us: i64 = 0  # With KV on its way to or from another replica; of all ranks.

    @property
    def front_end_us(self) -> i64:
        """The time that the busiest API process spent on new requests."""
        return max([0] + [int(t.busy_us) for t in self.threads if t.role == INTAKE])

    @property
    def host_wait_us(self) -> i64:
        return self.starved_us + self.gap_us + self.launch_wait_us + self.logits_us

    def gaps_of(self, stream_name: str) -> Gaps:
        gaps = self.gaps.get(stream_name)
        if gaps is None:
            gaps = self.gaps[stream_name] = Gaps()
        return gaps
