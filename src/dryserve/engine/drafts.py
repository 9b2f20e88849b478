"""Speculative decoding, as the scheduler sees it.

A sequence's `computed` and `pending` count only the token that a step is sure to yield. Its
drafts take budget and blocks beside that, and move it on when they are accepted.
"""

from random import Random

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.sequence import Sequence
from dryserve.engine.tally import Tally
from dryserve.scenario.mechanisms import Speculative


class Drafts:
    def __init__(self, keys: Speculative, max_model_len: int, random: Random, tally: Tally) -> None:
        self.tokens: i64 = keys.tokens
        self.acceptance: float = keys.acceptance
        self.lookahead: i64 = 0 if keys.drafts_by == "ngram" else keys.tokens  # The drafter's KV.
        self.spare: i64 = int(keys.drafts_by == "draft_model")  # Of the budget, for each sequence.
        self.max_model_len: i64 = max_model_len
        self.random = random
        self.tally = tally

    def offer(self, sequence: Sequence, most_tokens: i64) -> None:
        """To one that is about to be scheduled: as many as fit, once it has sampled a token."""
        target = sequence.known + sequence.pending
        fitting = min(most_tokens - 1, self.max_model_len - 1 - target - sequence.drafts_in_flight)
        has_sampled = target > sequence.request.input_tokens and not sequence.is_prefilling()
        sequence.drafts = max(i64(0), min(self.tokens, fitting)) if has_sampled else i64(0)

    def slots_for(self, sequence: Sequence, length: i64) -> i64:
        """Those of a step that takes it to `length`, if every draft should be accepted."""
        beyond = sequence.drafts_in_flight + sequence.drafts + self.lookahead
        return min(length + beyond, self.max_model_len)

    def close(self, batch: Batch) -> None:
        """Once no sequence can be withdrawn from it."""
        batch.drafts = [sequence.drafts for sequence in batch.sequences]
        for sequence in batch.sequences:
            batch.shape.add_drafts(sequence.drafts)
            sequence.drafts_in_flight += sequence.drafts
            sequence.drafts = 0
            samples = sequence.last_partial_step != batch.step
            if samples and sequence.known + sequence.pending < sequence.final_length:
                batch.shape.proposes = True

    def verify(self, batch: Batch) -> None:
        """Accepted tokens reach the client in one chunk, with the token that follows them."""
        tally = self.tally
        for index in range(i64(len(batch.drafts))):
            sequence, drafts = batch.sequences[index], batch.drafts[index]
            if not drafts or sequence.gone:
                continue
            accepted = self._accepted(drafts)
            tally.steps_with_drafts += 1
            tally.drafted_tokens += drafts
            tally.accepted_tokens += accepted
            accepted = min(accepted, sequence.final_length - sequence.known - 1)
            sequence.drafts_in_flight -= drafts
            sequence.known += accepted
            if sequence.running:
                sequence.computed += accepted

    def _accepted(self, drafts: i64) -> i64:
        draw: float = self.random.random()
        chance = self.acceptance  # That one more is accepted, with all before it.
        accepted: i64 = 0
        while accepted < drafts and draw < chance:
            accepted += 1
            chance *= self.acceptance
        return accepted


def tokens_per_step(keys: Speculative | None) -> float:
    """On average, with room for all drafts."""
    return sum([keys.acceptance**n for n in range(keys.tokens + 1)]) if keys else 1.0
