"""Random traffic that resembles sessions, or a trace that cannot be replayed."""

from statistics import fmean, pstdev

from dryserve.planning.commands.traffic.arrivals import add_load, add_measured_arrivals
from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.random_dataset import add_random
from dryserve.planning.commands.traffic.spread import uneven
from dryserve.workload.reuse import EndlessCache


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

    reused = list(map(EndlessCache().add, sent))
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
