"""The benchmark of an embedding model or a reranker: one input a request, and no answers."""

import math
from statistics import fmean, pstdev

from dryserve.catalog.model import Model
from dryserve.planning.commands.traffic.arrivals import add_load, add_measured_arrivals
from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.spread import Spread, spread_of, uneven
from dryserve.workload.prompts import lengths_of

_RERANKING = (0, 11, 1)
_SHORTEST = 8  # Assumed: room for a tokenizer's special tokens, a query and a document.
_SHORTEST_IN_RANGE = 3


def add_inputs(draft: StreamDraft, encoder: Model) -> None:
    count, lengths = _add_arrivals(draft)
    if encoder.pooling == "score":
        words = ["--backend", "vllm-rerank", "--endpoint", "/v1/rerank"]
        words += ["--dataset-name", "random-rerank"]
        if not draft.has(_RERANKING):
            draft.notes.append("this release cannot benchmark a reranker. Use a newer client.")
    else:
        words = ["--backend", "openai-embeddings", "--endpoint", "/v1/embeddings"]
        words += ["--dataset-name", "random"]
    tokens = max(_SHORTEST, lengths.tokens)
    if tokens != lengths.tokens:
        draft.notes.append(f"inputs have {tokens} tokens, to leave room for the special ones.")
    draft.words += [*words, "--num-prompts", count, "--random-input-len", tokens]
    _add_range(draft, tokens, lengths, is_pair=encoder.pooling == "score")
    draft.words += ["--percentile-metrics", "e2el", "--metric-percentiles", "50,90,95,99"]


def _add_arrivals(draft: StreamDraft) -> tuple[int, Spread]:
    """Returns the number of requests, and their lengths."""
    stream = draft.stream
    if not stream.trace:
        return add_load(draft), spread_of(lengths_of(stream)[0])
    lengths = [int(request.input_tokens) for request in draft.sent()]
    draft.notes.append("the benchmark cannot replay a trace to an encoder.")
    if stream.rate or stream.concurrency or stream.stages:
        add_load(draft, len(lengths))
    else:
        add_measured_arrivals(draft)
    return len(lengths), uneven(fmean(lengths), pstdev(lengths))


def _add_range(draft: StreamDraft, tokens: int, lengths: Spread, is_pair: bool) -> None:
    """A pair's query is drawn once for the whole run, so a range would move the mean."""
    room = min(draft.context_tokens - tokens, tokens - _SHORTEST_IN_RANGE - 1)
    ratio = 0.0 if is_pair else lengths.ratio(room / tokens)
    half = round(tokens * ratio)
    if half:
        draft.words += ["--random-range-ratio", ratio]
    if lengths.sd and not (
        lengths.is_uniform and math.isclose(half, lengths.half_width, abs_tol=1)
    ):
        sent = f"uniform from {tokens - half:,} to {tokens + half:,}" if half else f"all {tokens:,}"
        draft.notes.append(
            f"inputs are {sent} tokens. The simulated ones have the same mean and an sd of "
            f"{lengths.sd:,.0f}."
        )
    if tokens > draft.context_tokens:
        draft.notes.append(
            f"inputs are longer than max_model_len ({draft.context_tokens:,}). The benchmark has "
            "the server cut them short, where the simulation rejects them."
        )
