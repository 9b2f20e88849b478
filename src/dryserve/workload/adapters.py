"""Gives a stream's requests their LoRA adapters."""

from collections.abc import Iterator
from itertools import accumulate
from random import Random

from dryserve.scenario.mechanisms import MAX_ADAPTERS, Lora
from dryserve.workload.request import Adapter, Request


def with_adapters(
    requests: Iterator[Request], keys: Lora, stream_index: int, seed: str
) -> Iterator[Request]:
    """No two streams share an adapter. The turns of a trace's session keep that of its first."""
    random = Random(f"{seed}/adapters")
    numbers = range(1, keys.adapters + 1)
    weights = list(accumulate(number**-keys.skew for number in numbers))
    adapters: dict[int, Adapter] = {}
    of_sessions: dict[str, int] = {}
    for request in requests:
        (number,) = random.choices(numbers, cum_weights=weights)
        if request.session:
            number = of_sessions.setdefault(request.session, number)
        if number not in adapters:
            adapters[number] = Adapter(stream_index * MAX_ADAPTERS + number, keys.rank)
        request.adapter = adapters[number]
        yield request
