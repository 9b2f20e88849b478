"""The `random` dataset: one prefix, and uniform lengths."""

import math
from collections.abc import Callable

from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.spread import Spread

_TWO_RATIOS = (0, 27, 1)
_Ratios = dict[str, float]  # Of "input" and "output".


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
    if not draft.has(_TWO_RATIOS):
        ratios["output"] = ratios["input"]

    def longest(ratios: _Ratios) -> int:
        """The dataset rounds each bound up (get_sampling_params)."""
        prompt = shared + max(1, math.ceil(tokens * (1 + ratios["input"])))
        return prompt + math.ceil(answers.tokens * (1 + ratios["output"]))

    wanted, ratios = ratios, _narrowed(ratios, lambda r: longest(r) <= draft.context_tokens)
    draft.longest_tokens = longest(ratios)
    draft.words += ["--num-prompts", count, "--dataset-name", "random"]
    if shared:
        draft.words += ["--random-prefix-len", shared]
    draft.words += ["--random-input-len", tokens, "--random-output-len", answers.tokens]
    if any(ratios.values()):
        is_same = ratios["input"] == ratios["output"]
        draft.words += ["--random-range-ratio", ratios["input"] if is_same else ratios]

    _note_lengths(draft, shared, own, answers, shape, ratios, ratios != wanted)


def _note_lengths(
    draft: StreamDraft,
    shared: int,
    own: Spread,
    answers: Spread,
    shape: str,
    ratios: _Ratios,
    is_narrowed: bool,
) -> None:
    if is_narrowed:
        draft.notes.append(
            f"the lengths vary less, to stay within max_model_len ({draft.context_tokens:,}). The "
            "server refuses a longer request, where the simulation cuts its answer short."
        )
    is_changed = is_narrowed or not draft.has(_TWO_RATIOS)
    cause = "" if is_narrowed else ": this release has one range ratio for prompts and answers"
    for what, spread, offset, ratio in (
        ("prompts", own, shared, ratios["input"]),
        ("answers", answers, 0, ratios["output"]),
    ):
        mean, half = offset + spread.tokens, round(spread.tokens * ratio)
        if half:
            sent = f"{what} are uniform from {max(1, mean - half):,} to {mean + half:,} tokens"
        else:
            sent = f"{what} are all {mean:,} tokens"
        if not spread.is_uniform:
            draft.notes.append(
                f"{sent}, with an sd of {half / math.sqrt(3):,.0f} and no long tail. The "
                f"simulated ones {shape} the same mean and an sd of {spread.sd:,.0f}."
            )
        elif is_changed and abs(half - spread.half_width) > 1 + spread.mean / 1000:
            low, high = (offset + spread.mean + side * spread.half_width for side in (-1, 1))
            draft.notes.append(f"{sent}, not {low:,.0f} to {high:,.0f}{cause}.")


def _narrowed(ratios: _Ratios, fits: Callable[[_Ratios], bool]) -> _Ratios:
    """As wide as fits, in the same proportion. Unchanged if even the means do not fit."""
    for thousandths in range(1000, -1, -1):
        scaled = {key: round(r * 1e4) * thousandths // 1000 / 1e4 for key, r in ratios.items()}
        if fits(scaled):
            return scaled
    return ratios
