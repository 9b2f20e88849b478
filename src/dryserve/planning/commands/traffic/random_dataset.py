"""The `random` dataset: one prefix, and uniform lengths."""

import math

from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.spread import Spread

_TWO_RATIOS = (0, 27, 1)


def add_random(
    draft: StreamDraft, count: int, shared: int, own: Spread, answers: Spread, shape: str
) -> None:
    """The prefix is added to --random-input-len, and only the latter varies."""
    # The tokenizer's first token counts towards the length, and one more must remain.
    tokens = own.tokens if shared else max(2, own.tokens)
    if tokens != own.tokens:
        draft.notes.append("prompts have 2 tokens, the fewest that every tokenizer allows.")
    ratios = {
        "input": own.ratio() if shared else own.ratio(1 - 1.01 / (tokens - 1)),
        "output": answers.ratio(),
    }
    has_one_ratio = not draft.has(_TWO_RATIOS)
    if has_one_ratio:
        ratios["output"] = ratios["input"]
    draft.words += ["--num-prompts", count, "--dataset-name", "random"]
    if shared:
        draft.words += ["--random-prefix-len", shared]
    draft.words += ["--random-input-len", tokens, "--random-output-len", answers.tokens]
    if any(ratios.values()):
        is_same = ratios["input"] == ratios["output"]
        draft.words += ["--random-range-ratio", ratios["input"] if is_same else ratios]

    for what, spread, offset, ratio in (
        ("prompts", own, shared, ratios["input"]),
        ("answers", answers, 0, ratios["output"]),
    ):
        mean, half = offset + spread.tokens, round(spread.tokens * ratio)
        draft.longest_tokens += mean + half
        if half:
            sent = f"{what} are uniform from {max(1, mean - half):,} to {mean + half:,} tokens"
        else:
            sent = f"{what} are all {mean:,} tokens"
        if not spread.is_uniform:
            draft.notes.append(
                f"{sent}, with an sd of {half / math.sqrt(3):,.0f} and no long tail. The "
                f"simulated ones {shape} the same mean and an sd of {spread.sd:,.0f}."
            )
        elif has_one_ratio and abs(half - spread.half_width) > 1 + spread.mean / 1000:
            low, high = (offset + spread.mean + side * spread.half_width for side in (-1, 1))
            draft.notes.append(
                f"{sent}, not {low:,.0f} to {high:,.0f}: this release has one range ratio for "
                "prompts and answers."
            )
