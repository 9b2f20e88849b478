"""A request while it is inside the engine."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from dryserve.engine.block_list import BlockList
from dryserve.engine.prefix_cache import Extent, Run
from dryserve.engine.tally import Gaps
from dryserve.workload.request import NEVER, Request

_NO_LISTS: Final[list[BlockList]] = []  # Shared, so that most sequences make no list.


@mypyc_attr(acyclic=True)
class Sequence:
    """Prefill and decode are one thing: a step moves `computed` towards `known`."""

    def __init__(self, request: Request, max_model_len: i64, gaps: Gaps) -> None:
        # What each step touches comes first, and so shares cache lines.
        self.known: i64 = request.input_tokens  # The prompt and the tokens generated so far.
        self.computed: i64 = 0  # Tokens whose KV exists, or is scheduled.
        self.pending: i64 = 0  # Tokens that scheduled steps will yield.
        self.final_length: i64 = min(request.input_tokens + request.output_tokens, max_model_len)
        self.scheduled_tokens: i64 = 0  # In the latest step that it was part of.
        self.last_partial_step: i64 = -1  # The latest step that left part of its prompt to do.
        self.slots: i64 = 0  # The length that it can reach with no change to its blocks.
        self.next_full_at: i64 = NEVER  # The length at which one more block can be cached.
        self.last_token_us: i64 = NEVER
        self.leaves_at: i64 = NEVER  # While it is in a `Cruise`, by that one's count of steps.
        self.gaps: Final = gaps
        self.running = False
        self.queued = False
        self.gone = False  # It has finished, or been aborted.
        self.was_preempted = False

        # With full attention only.
        self.cached_blocks: i64 = 0
        self.shared_blocks: i64 = 0  # Its leading positions that another prompt could match.
        self.runs: list[Run] = []  # Its leading blocks, which are cached.
        self.extent_index: i64 = 0
        # With windows or states. The counts are as of its latest admission.
        self.block_lists = _NO_LISTS
        self.prompt_blocks: i64 = 0  # That its prompt fills.
        self.resend_blocks: i64 = 0  # That the same prompt could hit, short of its last token.
        self.junction: i64 = 0  # Blocks that full attention found: there it leaves other prompts.

        self.request: Final = request
        self.extents: list[Extent] = []
        self.urgency: i64 = 0  # vLLM's sign: smaller goes first.
        self.order: i64 = request.id  # Of arrival at this engine.
        self.ready_us: i64 = 0  # When it reaches the scheduler.
        self.token_times_us: list[int] | None = None  # Kept if it may be aborted.

        self.drafts: i64 = 0  # For the step that is being scheduled.
        self.drafts_in_flight: i64 = 0
        self.rank: i64 = 0  # With data-parallel attention.
        self.prefilled = False  # Another replica has its prompt's KV.
        self.hands_over = False  # It keeps its blocks at its end, for another replica to read.
        self.parked = False  # It holds blocks and is not running. Their KV may still be `loading`.
        self.loading = False

    def gain_token(self, now_us: i64) -> bool:
        """False if `note_new_gap` must follow. With no call in it, the compiler inlines it."""
        self.known += 1
        if now_us - self.last_token_us != self.gaps.latest_us:
            return False
        self.last_token_us = now_us
        self.gaps.repeats += 1
        return True

    def note_new_gap(self, now_us: i64) -> bool:
        """True if there is none, since the token is the first."""
        last_us, self.last_token_us = self.last_token_us, now_us
        if last_us != NEVER:
            self.gaps.start(now_us - last_us)
        return last_us == NEVER

    def is_prefilling(self) -> bool:
        """Whether it has some of its prompt to compute, or its answer to compute again."""
        if self.computed < self.known - 1:
            return True
        return self.computed < self.request.input_tokens and not self.prefilled

    def yields_to(self, other: "Sequence") -> bool:
        """Whether it is the less urgent, or of two equals the later."""
        if self.urgency != other.urgency:
            return self.urgency > other.urgency
        return self.order > other.order


def take_out(sequences: list[Sequence], sequence: Sequence) -> i64:
    """Says where it was. `list.remove` would spend ten times as long on comparing."""
    position: i64 = 0
    for other in sequences:
        if other is sequence:
            break
        position += 1
    sequences.pop(position)
    return position
