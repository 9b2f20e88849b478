"""The front end's side of the ring: it submits, cancels, reads tokens and frees slots."""

from array import array
from zlib import crc32

from dryserve.engine.blink.ring import DECODE_COMPLETED, FrontEndSide
from dryserve.live.serve.memory import LAST, VALUE_MASK, Payload, RingMemory, tag_of


class Lease:
    """One use of a slot, and what has been read from it."""

    def __init__(self, slot: int, epoch: int, ticket: int) -> None:
        self.slot = slot
        self.epoch = epoch
        self.ticket = ticket
        self.tag = tag_of(epoch)
        self.tokens = 0
        self.ended = False  # The slot is given back, and the next two are known.
        self.cached_tokens = 0
        self.queued_us = 0


class FrontPort:
    def __init__(self, memory: RingMemory) -> None:
        self.memory = memory
        self.leases: dict[int, Lease] = {}  # By slot.
        self._ring = FrontEndSide(memory.states)
        self._epochs = [0] * memory.slots
        self._tickets = 0
        self._seen_counts = b""

    @property
    def is_full(self) -> bool:
        return len(self.leases) == self.memory.slots

    def submit(self, payload: Payload) -> Lease:
        """The ring must not be full."""
        memory = self.memory
        head = [self._tickets + 1, payload.arrival_us, payload.input_tokens, payload.output_tokens]
        words = array("q", [*head, payload.priority, len(payload.pieces), *payload.pieces])
        assert not self.is_full
        assert len(words) < memory.slot_words
        slot = self._ring.find_empty()
        start = slot * memory.slot_words
        memory.payloads[start + 1 : start + 1 + len(words)] = memoryview(words)
        memory.payloads[start] = crc32(words)
        self._ring.submit(slot)
        self._tickets += 1
        self._epochs[slot] += 1
        lease = self.leases[slot] = Lease(slot, self._epochs[slot], self._tickets)
        return lease

    def cancel(self, lease: Lease) -> None:
        """It still ends through `read`, once the engine has let go of it."""
        if not lease.ended:
            self.memory.cancels[lease.slot] = lease.epoch

    def read(self) -> list[Lease]:
        """Those that have new tokens, or have ended."""
        counts = self.memory.counts
        seen = counts.tobytes()
        if seen == self._seen_counts:
            return []
        self._seen_counts = seen
        news = []
        for slot, lease in self.leases.items():
            count = counts[slot] - lease.tag
            if count == lease.tokens or not 0 <= count <= VALUE_MASK:
                continue
            if count < LAST:
                lease.tokens = count
                news.append(lease)
            elif self._read_ending(lease):
                lease.tokens = count - LAST
                news.append(lease)
            else:
                self._seen_counts = b""  # The rest of its ending is on the way: look again.
        for lease in news:
            if lease.ended:
                self._ring.release(lease.slot)
                del self.leases[lease.slot]
        return news

    def _read_ending(self, lease: Lease) -> bool:
        cached_tokens = self.memory.cached_tokens[lease.slot] - lease.tag
        queued_us = self.memory.queued_us[lease.slot] - lease.tag
        are_fresh = 0 <= cached_tokens <= VALUE_MASK and 0 <= queued_us <= VALUE_MASK
        if are_fresh and self._ring.state(lease.slot) == DECODE_COMPLETED:
            lease.cached_tokens, lease.queued_us, lease.ended = cached_tokens, queued_us, True
        return lease.ended
