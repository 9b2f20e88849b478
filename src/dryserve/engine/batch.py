"""The work of one step."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from dryserve.engine.sequence import Sequence
from dryserve.hardware.step import BatchShape

_NO_DRAFTS: Final[list[i64]] = []  # Shared, so that most batches make no list.


@mypyc_attr(acyclic=True)
class Batch:
    def __init__(self, step: i64, budget: i64) -> None:
        self.step = step
        self.budget = budget  # Tokens that may still be added.
        self.sequences: list[Sequence] = []
        self.shape = BatchShape()
        self.preempted: tuple[Sequence, ...] = ()
        # Why a request was kept waiting, if one was.
        self.short_of_blocks = False
        self.short_of_slots = False
        self.graph_tokens: i64 = 0
        self.end_us: i64 = 0
        self.drafts = _NO_DRAFTS  # Of each sequence.
        self.load_us: i64 = 0  # Of adapters, before it can run.
        self.of_ranks: tuple[Batch, ...] = ()

    def add(self, sequence: Sequence, tokens: i64) -> None:
        self.sequences.append(sequence)
        self.budget -= tokens
        sequence.scheduled_tokens = tokens
        sequence.computed += tokens
        self.shape.add(tokens, sequence.computed)
        if sequence.computed == sequence.known + sequence.pending:
            sequence.pending += 1
        else:
            sequence.last_partial_step = self.step

    def add_decodes(self, sequences: list[Sequence], context: i64) -> None:
        """Sequences that have already been moved on by one token, and the sum of their lengths."""
        count: i64 = len(sequences)
        self.budget -= count
        self.shape.add_decodes(count, context)
        if self.sequences:
            self.sequences.extend(sequences)
        else:
            self.sequences = sequences

    def join(self, rank: "Batch") -> None:
        """Takes in the batch of the next data-parallel rank. Only each rank's own is priced."""
        self.of_ranks = (*self.of_ranks, rank)
        self.sequences.extend(rank.sequences)
        self.preempted = (*self.preempted, *rank.preempted)
        self.budget = min(self.budget, rank.budget)
        self.load_us = max(self.load_us, rank.load_us)
        self.short_of_blocks |= rank.short_of_blocks
        self.short_of_slots |= rank.short_of_slots
        self.shape.join(rank.shape)

    def measure_local(self, reach: i64, chunked: bool) -> None:
        """A pass of its own, so that models with no window pay nothing for it."""
        for sequence in self.sequences:
            self.shape.add_local(sequence.scheduled_tokens, sequence.computed, reach, chunked)

    def log_tokens(self, now_us: i64) -> None:
        """So that their gaps can be taken back. Also a pass of its own."""
        for sequence in self.sequences:
            if sequence.last_token_us == now_us and not sequence.gone:
                if sequence.token_times_us is None:
                    sequence.token_times_us = []
                sequence.token_times_us.append(now_us)

    def withdraw(self, sequence: Sequence) -> None:
        self.sequences.remove(sequence)
        self.budget += sequence.scheduled_tokens
        self.shape = BatchShape()
        for other in self.sequences:
            self.shape.add(other.scheduled_tokens, other.computed)


def add_input(shape: BatchShape, tokens: i64, window: i64) -> None:
    """An encoder's: each token sees all the others, or half of a window on each side of it."""
    shape.tokens += tokens
    shape.sequences += 1
    shape.prefills += 1
    shape.prefill_context += tokens
    shape.prefill_pairs += tokens * tokens
    if window:
        side = min(window // 2, tokens - 1)
        shape.local_prefill_context += tokens
        shape.local_prefill_pairs += tokens * (2 * side + 1) - side * (side + 1)
