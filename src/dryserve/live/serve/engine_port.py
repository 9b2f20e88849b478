"""The engine's side of the ring: it claims slots in order, and publishes their tokens."""

from zlib import crc32

from dryserve.engine.blink.ring import PREFILL_PENDING, SchedulerSide
from dryserve.live.serve.memory import HEAD_WORDS, LAST, Payload, RingMemory, tag_of


class EnginePort:
    def __init__(self, memory: RingMemory) -> None:
        self.memory = memory
        self.ring = SchedulerSide(memory.states)
        self._epochs = [0] * memory.slots
        self._tags = [0] * memory.slots
        self._held: set[int] = set()
        self._next_ticket = 1
        self._seen_cancels = b""

    def claim(self) -> list[tuple[int, Payload]]:
        """New requests and their slots, in the order of their tickets."""
        by_ticket = {}
        states = self.memory.states.tobytes()
        slot = -1
        while (slot := states.find(PREFILL_PENDING, slot + 1)) >= 0:
            if found := self._payload_of(slot):
                by_ticket[found[0]] = (slot, found[1])
        claimed = []
        # A scan can miss one and see a later one, which then waits for the next scan.
        while self._next_ticket in by_ticket:
            slot, payload = by_ticket[self._next_ticket]
            self._next_ticket += 1
            self.ring.claim(slot)
            self._epochs[slot] += 1
            self._tags[slot] = tag_of(self._epochs[slot])
            self._held.add(slot)
            if self.memory.cancels[slot] == self._epochs[slot]:  # Before it was ever seen.
                self._seen_cancels = b""
            claimed.append((slot, payload))
        return claimed

    def cancelled(self) -> list[int]:
        """The slots whose clients have left. The caller must `complete` each."""
        cancels, epochs = self.memory.cancels, self._epochs
        seen = cancels.tobytes()
        if seen == self._seen_cancels:
            return []
        self._seen_cancels = seen
        return [slot for slot in self._held if cancels[slot] == epochs[slot]]

    def publish(self, slot: int, tokens: int) -> None:
        self.memory.counts[slot] = self._tags[slot] + tokens

    def complete(self, slot: int, tokens: int, cached_tokens: int, queued_us: int) -> None:
        """From any state that the engine owns. The slot is then the front end's."""
        memory, tag = self.memory, self._tags[slot]
        memory.cached_tokens[slot] = tag + cached_tokens
        memory.queued_us[slot] = tag + queued_us
        memory.counts[slot] = tag + LAST + tokens
        self._held.remove(slot)
        self.ring.cancel(slot)

    def _payload_of(self, slot: int) -> tuple[int, Payload] | None:
        """With its ticket. None if only part of it can be seen yet."""
        payloads, slot_words = self.memory.payloads, self.memory.slot_words
        start = slot * slot_words
        length = min(HEAD_WORDS + payloads[start + HEAD_WORDS - 1], slot_words)
        # A copy, so that what is checked is what is used.
        words = memoryview(payloads[start : start + length].tobytes()).cast("q")
        if crc32(words[1:]) != words[0]:
            return None
        _, ticket, arrival_us, input_tokens, output_tokens, priority, _ = words[:HEAD_WORDS]
        return ticket, Payload(
            arrival_us=arrival_us,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            priority=priority,
            pieces=words[HEAD_WORDS:].tolist(),
        )
