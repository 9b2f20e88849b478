"""The floor on time where every token, of a prompt too, takes a round of a pipeline of slots."""

from mypy_extensions import i64

from dryserve.engine.settings import EngineSettings
from dryserve.hardware.step import BatchShape, Timer
from dryserve.workload.request import Request


def least_rounds_s(engine: EngineSettings, timer: Timer, requests: list[Request]) -> float:
    """A request holds its slot, and room for all of its tokens, from its first round on."""
    longest: i64 = engine.max_model_len
    tokens = contexts = room = 0.0
    for request in requests:
        # One that timed out before its first token is taken at what it asked for.
        asked = min(request.output_tokens, longest - request.input_tokens)
        length = float(request.input_tokens + max(i64(1), request.served_tokens or asked) - 1)
        received = 0.0 if request.prefill is None else float(request.input_tokens - 1)
        tokens += length - received
        contexts += (length * (length + 1) - received * (received + 1)) / 2
        room += (length - received) * length
    # With no sequences it is no real step, and is priced as the mean of any that could be.
    mean = BatchShape()
    mean.tokens = 1
    mean.prefill_pairs = i64(contexts / tokens)
    return max(tokens / engine.max_num_seqs, room / engine.usable_blocks) * timer.price(mean, 0)[0]
