"""What the scheduler asks of the paged KV cache (vLLM's KVCacheManager)."""

from abc import abstractmethod

from mypy_extensions import i64

from dryserve.engine.free_queue import FreeQueue
from dryserve.engine.prefix_cache import PrefixCache
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings


class Pool:
    """To admit a sequence: `find_prefix`, then `admission_needs`, `attach` and `grow`.

    The scheduler calls `grow` only for a length above the sequence's `slots`, and
    `cache_full_blocks` only from its `next_full_at` on. The pool sets both.
    """

    def __init__(self, settings: EngineSettings, unhashed_to_front: bool) -> None:
        self.block_size: i64 = settings.block_size
        self.caching: bool = settings.enable_prefix_caching
        self.usable: i64 = settings.usable_blocks
        self.queue = FreeQueue(self.usable, unhashed_to_front)
        self.cache = PrefixCache(1)  # With several groups, that of the first.
        self.cuts_chunks = False  # Whether `cut` can shorten anything.
        # A draft head's KV depends on the next token: a hash covers it, or a hit drops a block.
        self.hashes_ahead: i64 = int(settings.has_draft_head and settings.release.hashes_next_token)
        self.drops: i64 = int(settings.has_draft_head) - self.hashes_ahead

    @property
    def free(self) -> i64:
        return self.queue.blocks

    @abstractmethod
    def find_prefix(self, sequence: Sequence) -> i64:
        """Its cached leading tokens, short of the last. The hit is kept until the next search."""

    @abstractmethod
    def admission_needs(self, tokens: i64) -> i64:
        """The free blocks that the sequence with that hit may take on its way to `tokens`."""

    @abstractmethod
    def still_needs(self, sequence: Sequence, tokens: i64) -> i64:
        """The free blocks that a running sequence may take on its way to `tokens`."""

    @abstractmethod
    def attach(self, sequence: Sequence) -> None:
        """Gives it the blocks of its hit."""

    @abstractmethod
    def grow(self, sequence: Sequence, tokens: i64) -> bool:
        """Gives it room for `tokens` in all, if there are enough free blocks."""

    @abstractmethod
    def cache_full_blocks(self, sequence: Sequence, tokens: i64) -> None:
        """Makes the blocks that lie within its first `tokens` findable."""

    @abstractmethod
    def release(self, sequence: Sequence) -> None:
        """Last block first, so that a prompt's tail is evicted before its head."""

    def receive(self, sequence: Sequence, tokens: i64) -> i64:
        """Gives it the blocks that a load of its first `tokens` fills, and says how many."""
        free = self.free
        self.grow(sequence, tokens)
        return free - self.free

    def cut(self, sequence: Sequence, start: i64, tokens: i64) -> i64:
        """How much of a chunk of `tokens` from `start` may run in one step. It can be none."""
        return tokens
