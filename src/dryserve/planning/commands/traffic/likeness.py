"""Random traffic that resembles sessions, or a trace that cannot be replayed."""

from statistics import fmean, pstdev

from dryserve.planning.commands.traffic.arrivals import add_load, add_measured_arrivals
from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.random_dataset import add_random
from dryserve.planning.commands.traffic.spread import uneven
from dryserve.workload.request import Request


def add_likeness(draft: StreamDraft) -> None:
    """From the requests that the simulation sent."""
    stream, sent = draft.stream, draft.sent()
    if stream.session:
        keeps_load = bool(stream.concurrency) and not stream.session.think_s
        draft.notes.append("the benchmark has no sessions. Each turn is a request of its own.")
    else:
        keeps_load = bool(stream.rate or stream.concurrency or stream.stages)
        draft.notes.append(
            "the benchmark cannot replay this trace. From 0.27.1 it replays JSON lines with "
            "hash_ids for every token and sorted times from 0, and only from the first line."
        )
    if keeps_load:
        add_load(draft, len(sent))
    else:
        add_measured_arrivals(draft)

    reused = _reused_tokens(sent)
    shared = round(fmean(reused))
    if shared:
        draft.notes.append(
            f"a prompt repeats {shared:,} tokens of earlier ones on average. One prefix of "
            "that length stands in for them, which takes less cache and hits on every replica."
        )
    prompts = [int(request.input_tokens) for request in sent]
    answers = [int(request.output_tokens) for request in sent]
    add_random(
        draft,
        len(sent),
        shared,
        uneven(fmean(prompts) - shared, pstdev(prompts)),
        uneven(fmean(answers), pstdev(answers)),
        "have",
    )


def _reused_tokens(requests: list[Request]) -> list[int]:
    """For each prompt, the leading tokens that an endless cache would already hold."""
    known: dict[tuple[int, int], list[int]] = {}  # (parent, segment id) to [node, most tokens].
    counts = []
    for request in requests:
        parent, reused, matches = -1, 0, True
        for segment, tokens in request.segments:
            node = known.setdefault((parent, segment), [len(known), 0])
            if matches:
                reused += min(tokens, node[1])
            matches = matches and tokens <= node[1]
            parent, node[1] = node[0], max(tokens, node[1])
        counts.append(min(reused, request.input_tokens))
    return counts
