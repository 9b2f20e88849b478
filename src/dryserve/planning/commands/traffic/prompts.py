"""The dataset for made-up prompts, chosen by what they share."""

import math

from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.random_dataset import add_random
from dryserve.planning.commands.traffic.spread import Spread, spread_of, uneven
from dryserve.workload.prompts import lengths_of


def add_prompts(draft: StreamDraft, count: int) -> None:
    stream = draft.stream
    inputs, outputs = lengths_of(stream)
    shared, groups = (stream.prefix.tokens, stream.prefix.groups) if stream.prefix else (0, 1)
    whole, own, answers = spread_of(inputs), spread_of(inputs, shared), spread_of(outputs)
    pool = min(stream.distinct_prompts or count, count)
    # Only one kind of reuse can be had: the one that saves more tokens.
    if (count - pool) * whole.mean > max(0, count - groups) * shared:
        _add_repeats(draft, count, pool, whole.tokens, uneven(0, whole.sd), answers)
        unshared = f", and do not share their first {shared:,} tokens" if shared else ""
        draft.notes.append(f"the distinct prompts come in random order, not in turn{unshared}.")
        return
    if pool < count:
        draft.notes.append(f"prompts share their prefix, but do not repeat after {pool:,}.")
    if shared and groups > 1:
        _add_repeats(draft, count, groups, shared, own, answers)
    else:
        add_random(draft, count, shared, own, answers, "are log-normal, with")


def _add_repeats(
    draft: StreamDraft, count: int, groups: int, shared: int, own: Spread, answers: Spread
) -> None:
    """This dataset sends each prefix equally often, and drops the remainder."""
    if groups > count:  # As many as random draws would come upon.
        met = -groups * math.expm1(count * math.log1p(-1 / groups))
        asked, groups = groups, count // round(count / met)
        draft.notes.append(
            f"the benchmark needs a request for each prefix, so it has {groups:,} prefixes, "
            f"not {asked:,}."
        )
    total = round(count / groups) * groups
    if total != count:
        draft.notes.append(
            f"it sends {total:,} requests, not {count:,}: the same number for each prefix."
        )
    # Unlike `random`, it leaves no room for the tokenizer's first token, which joins the prefix.
    is_full = shared + own.tokens + answers.tokens == draft.context_tokens
    prefix_tokens = shared - 1 if is_full and shared + own.tokens > 1 else shared
    draft.words += ["--num-prompts", total, "--dataset-name", "prefix_repetition"]
    draft.words += ["--prefix-repetition-num-prefixes", groups]
    draft.words += ["--prefix-repetition-prefix-len", prefix_tokens]
    draft.words += ["--prefix-repetition-suffix-len", own.tokens]
    draft.words += ["--prefix-repetition-output-len", answers.tokens]
    draft.longest_tokens = shared + own.tokens + answers.tokens
    for what, spread, offset in (("prompt", own, shared), ("answer", answers, 0)):
        if spread.sd:
            draft.notes.append(
                f"every {what} has the mean of {offset + spread.tokens:,} tokens, where the "
                f"simulated ones vary with an sd of {spread.sd:,.0f}. The dataset with several "
                "prefixes has fixed lengths."
            )
