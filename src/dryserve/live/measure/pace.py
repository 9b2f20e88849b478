"""Roughly how long a load would take on this server, from the warm-up."""

from dataclasses import dataclass

import numpy as np

from dryserve.live.measure.target import Limits
from dryserve.live.measure.warm_up import RefusedError, WarmUp

LONGEST_PROMPT_TOKENS = 8192
MOST_CLIENTS = 64
ANSWER_ROOM_TOKENS = 32
_GROWTH = 4
_PROMPT_SHARE, _BATCH_SHARE = 0.06, 0.04  # Of the budget, for the largest of each that is tried.


@dataclass(frozen=True)
class Pace:
    """Each table ends with the largest size that the sweep may use."""

    prefill_s: dict[int, float]  # By a prompt's tokens.
    step_s: dict[int, float]  # By clients.
    context_tokens: int  # That a prompt and its answer may take.
    shares_context: bool  # All the clients' tokens together may have to fit in it.

    def round_s(self, clients: int, input_tokens: int, output_tokens: int) -> float:
        """In which each client has one answer."""
        prefill_s, step_s = _between(self.prefill_s, input_tokens), _between(self.step_s, clients)
        # All requests have one fixed latency at the same time, which a short prompt shows.
        fixed_s = min(min(self.prefill_s.values()), _between(self.step_s, 1))
        return fixed_s + clients * (prefill_s - fixed_s) + output_tokens * step_s


async def find_pace(warm_up: WarmUp, limits: Limits, most_clients: int, budget_s: float) -> Pace:
    """Grows the prompt, and then the batch, while either is quick enough for the whole budget."""
    prompt_s, batch_s = _PROMPT_SHARE * budget_s, _BATCH_SHARE * budget_s
    short = warm_up.short_tokens
    alone = await warm_up.wave()
    prefill_s, step_s = {short: alone.ttft_s}, {1: alone.tpot_s}

    context = limits.context_tokens
    longest = LONGEST_PROMPT_TOKENS
    if context:
        longest = min(longest, context - max(ANSWER_ROOM_TOKENS, context // 8))
    tokens = short
    while (larger := _next(tokens, longest, prefill_s[tokens], prompt_s)) is not None:
        try:
            prefill_s[larger] = (await warm_up.wave(1, larger, 1)).ttft_s
            tokens = larger
        except RefusedError as refused:
            if not refused.is_too_long:
                raise
            longest, context = larger // 2, None  # It is shorter than it said, if it did.
    # Of a server that does not say, no more is asked than it was seen to take.
    context = context or tokens

    clients, took_s = 1, alone.duration_s
    if limits.slots:
        most_clients = min(most_clients, context // (short + ANSWER_ROOM_TOKENS))
    while (more := _next(clients, most_clients, took_s, batch_s)) is not None:
        try:
            wave = await warm_up.wave(more)
        except RefusedError:
            break  # It sheds load, so the sweep stays below that.
        clients, took_s = more, wave.duration_s
        step_s[clients] = max(wave.tpot_s, alone.tpot_s)
    return Pace(prefill_s, step_s, context, limits.slots is not None)


def _next(size: int, most: int, took_s: float, limit_s: float) -> int | None:
    """The next size to try. Time is taken to grow in proportion, and a small gain is not tried."""
    larger = min(size * _GROWTH, most, int(size * limit_s / max(took_s, 1e-6)))
    return larger if larger >= 1.5 * size else None


def _between(table: dict[int, float], size: int) -> float:
    """Beyond its end, in proportion."""
    return float(np.interp(size, list(table), list(table.values()))) * max(1, size / max(table))
