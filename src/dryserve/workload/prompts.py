"""Made-up requests: lengths, shared prefixes and prompt pools."""

import math
from collections.abc import Iterator
from random import Random

from mypy_extensions import i64

from dryserve.errors import InputError
from dryserve.scenario.schema import Lengths, Workload
from dryserve.workload.draws import Draws
from dryserve.workload.request import Request, Segment

# Those of `vllm bench serve`.
DEFAULT_INPUT_TOKENS = 1024
DEFAULT_OUTPUT_TOKENS = 128
_DEFAULTS = (DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS)

# Prompts, then answers. docs/traffic.md gives the sources.
PRESETS = {
    "chat": (Lengths(mean=1155, sd=1109), Lengths(mean=211, sd=163)),
    "code": (Lengths(mean=2048, sd=1974), Lengths(mean=28, sd=60)),
    "rag": (Lengths(mean=6000, sd=2000), Lengths(mean=300, sd=150)),
    "reasoning": (Lengths(mean=500, sd=400), Lengths(mean=4000, sd=3000)),
    "summarising": (Lengths(mean=2540, sd=973), Lengths(mean=313, sd=573)),
}


class LengthDraw:
    """Draws lengths. `shared` tokens are part of every one, so only the rest varies."""

    def __init__(self, lengths: int | Lengths, shared: int, random: Random, place: str) -> None:
        if isinstance(lengths, int):
            lengths = Lengths(min=lengths, max=lengths)
        self.random = random
        self._draws = Draws(random)
        self.shared = shared
        self.lowest = lengths.min or 0
        self.highest = lengths.max or 0
        self.log_normal = lengths.mean is not None
        self.mu = 0.0
        self.sigma = 0.0
        if lengths.mean is None:
            if self.lowest < shared:
                raise InputError(
                    f"{place}.prefix.tokens ({shared}) is part of input_tokens, which can be as "
                    f"low as {self.lowest}. Raise input_tokens to include it."
                )
        else:
            own_mean = lengths.mean - shared
            if own_mean <= 0:
                raise InputError(
                    f"{place}.prefix.tokens ({shared}) is part of input_tokens, so it must be "
                    f"below their mean ({lengths.mean:g})."
                )
            variance = math.log(1 + ((lengths.sd or 0.0) / own_mean) ** 2)
            self.mu = math.log(own_mean) - variance / 2
            self.sigma = math.sqrt(variance)

    def draw(self) -> i64:
        if self.log_normal:
            own = math.exp(self.mu + self._draws.normal() * self.sigma)
            return max(1, self.shared + round(own))
        if self.lowest == self.highest:
            return self.lowest
        return self.lowest + self._draws.below(self.highest - self.lowest + 1)


def lengths_of(stream: Workload) -> tuple[int | Lengths, int | Lengths]:
    """Of prompts and of answers: the stream's own, or else its preset's."""
    inputs, outputs = _DEFAULTS if stream.preset is None else PRESETS[stream.preset]
    return stream.input_tokens or inputs, stream.output_tokens or outputs


def synthetic_requests(stream: Workload, seed: str, place: str) -> Iterator[Request]:
    """Without end. Each concern has its own random numbers, so changing one leaves the others."""
    shared = stream.prefix.tokens if stream.prefix else 0
    groups = stream.prefix.groups if stream.prefix else 0
    inputs, outputs = lengths_of(stream)
    input_draw = LengthDraw(inputs, shared, Random(f"{seed}/input"), place)
    output_draw = LengthDraw(outputs, 0, Random(f"{seed}/output"), place)
    group_draws = Draws(Random(f"{seed}/prefix"))
    pool_size = stream.distinct_prompts or 0
    pool: list[Request] = []

    while not pool_size or len(pool) < pool_size:
        tokens = input_draw.draw()
        segments: tuple[Segment, ...] = ()
        if shared:
            segments = ((group_draws.below(groups), shared),)
        if pool_size:
            if tokens > shared:
                segments = (*segments, (groups + len(pool), tokens - shared))
            pool.append(Request(tokens, 0, segments))
        yield Request(tokens, output_draw.draw(), segments)
    while True:
        for prompt in pool:
            yield Request(prompt.input_tokens, output_draw.draw(), prompt.segments)
