"""Conversations and agent loops: each turn's prompt is the last one, its answer, and more."""

from random import Random

from mypy_extensions import i64

from dryserve.scenario.schema import Lengths, Seconds, Session, Workload
from dryserve.workload.prompts import LengthDraw, lengths_of
from dryserve.workload.request import US_PER_S, Request, Segment


class Script:
    """A session's turns. They are drawn at its start, so every deployment gets the same ones."""

    def __init__(self, prefix: tuple[Segment, ...], segment: int) -> None:
        self.prefix = prefix
        self.segment = segment  # All that follows the prefix, which grows from turn to turn.
        self.turns: list[tuple[i64, i64, i64]] = []  # Think time, tokens added, answer.

    def name_tokens(self, request: Request) -> None:
        tokens = int(request.input_tokens + request.output_tokens)
        own = tokens - sum([length for _, length in self.prefix])
        request.segments = (*self.prefix, (self.segment, own))


class Sessions:
    def __init__(self, stream: Workload, session: Session, seed: str, place: str) -> None:
        inputs, outputs = lengths_of(stream)
        # By default a turn adds what the first prompt has beyond the prefix.
        self.not_added = stream.prefix.tokens if stream.prefix and not session.added_tokens else 0
        added = session.added_tokens or inputs
        self.added = LengthDraw(added, self.not_added, Random(f"{seed}/added"), place)
        self.answers = LengthDraw(outputs, 0, Random(f"{seed}/answers"), place)
        self.turns = LengthDraw(session.turns, 0, Random(f"{seed}/turns"), place)
        self.think_us = LengthDraw(_in_us(session.think_s), 0, Random(f"{seed}/think"), place)
        self.first_segment = stream.prefix.groups if stream.prefix else 0
        self.opened = 0
        self.scripts: dict[str, Script] = {}

    def open(self, request: Request) -> None:
        """Makes the request a first turn."""
        request.session = f"{request.stream_name}-{self.opened}"
        script = Script(request.segments, self.first_segment + self.opened)
        self.opened += 1
        for _ in range(self.turns.draw() - 1):
            added = self.added.draw() - self.not_added
            script.turns.append((self.think_us.draw(), added, self.answers.draw()))
        script.name_tokens(request)
        self.scripts[request.session] = script

    def next_turn(self, answered: Request) -> Request | None:
        """A session ends with its last turn, or with one that gets no whole answer."""
        script = self.scripts[answered.session]
        if not script.turns or not answered.completed:
            del self.scripts[answered.session]
            return None
        think_us, added, output_tokens = script.turns.pop()
        turn = Request(answered.input_tokens + answered.served_tokens + added, output_tokens)
        turn.arrival_us = answered.end_us + think_us
        turn.session = answered.session
        turn.adapter = answered.adapter
        turn.follows_up = True
        script.name_tokens(turn)
        return turn


def _in_us(seconds: float | Seconds) -> int | Lengths:
    if not isinstance(seconds, Seconds):
        return round(seconds * US_PER_S)
    if seconds.mean is not None:
        return Lengths(mean=seconds.mean * US_PER_S, sd=(seconds.sd or 0.0) * US_PER_S)
    lowest, highest = (round((s or 0.0) * US_PER_S) for s in (seconds.min, seconds.max))
    return Lengths(min=lowest, max=highest)
