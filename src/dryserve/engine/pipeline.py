"""Keeps a pipeline's stages busy when there are few prompts (PPMicrobatchCap in vLLM)."""

from typing import Final

from mypy_extensions import i64

from dryserve.engine.sequence import Sequence

_SMALLEST_CHUNK: Final = 4096  # The default of pp_microbatch_min_tokens.


def spread_budget(
    budget: i64, stages: i64, running: list[Sequence], waiting: list[tuple[i64, i64, Sequence]]
) -> i64:
    """A step's budget: the decodes, and one stage's share of the prompt tokens still to do."""
    if budget <= _SMALLEST_CHUNK:
        return budget
    backlog: i64 = 0
    decodes: i64 = 0
    for sequence in running:
        if sequence.is_prefilling():
            backlog += sequence.known - sequence.computed
        elif sequence.known + sequence.pending < sequence.final_length:
            decodes += 1
    for _, _, sequence in waiting:
        if backlog >= budget * stages:
            break
        if not sequence.gone:
            backlog += sequence.known
    if not backlog:
        return budget
    return min(budget, decodes + max(i64(_SMALLEST_CHUNK), (backlog + stages - 1) // stages))
