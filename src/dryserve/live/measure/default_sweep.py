"""The loads that calibrate a server: each leans on a cost that the others hardly feel."""

from dataclasses import dataclass, replace

from dryserve.live.measure.pace import Pace

BUDGET_S = 150.0
_MOST_ROUNDS = 12  # In a round, each client has one answer.
_LONG_ANSWER, _SHORT_ANSWER, _SHORTEST_ANSWER = 128, 16, 8
_BATCH_PROMPT = 128
_SEVERAL = 8


@dataclass(frozen=True)
class _Shape:
    clients: int
    input_tokens: int
    output_tokens: int


def sweep_loads(pace: Pace, budget_s: float) -> dict[str, dict[str, int]]:
    """By name, the keys of each load's stream."""
    short, long = min(pace.prefill_s), max(pace.prefill_s)
    many = max(pace.step_s)
    several = max(2, min(_SEVERAL, many // 2))
    batch_prompt = max(short, min(_BATCH_PROMPT, long // 4))
    medium = max(long // 4, min(2 * short, long))
    # Each load's shape, its share of the time (the warm-up has the rest), and its fewest rounds.
    wishes = {
        "short-prompt": (_Shape(1, short, _LONG_ANSWER), 0.08, 3),
        "medium-prompt": (_Shape(1, medium, _SHORT_ANSWER), 0.08, 3),
        "long-prompt": (_Shape(1, long, _LONG_ANSWER // 2), 0.2, 3),
        "several-clients": (_Shape(several, batch_prompt, _LONG_ANSWER), 0.12, 2),
        "many-clients": (_Shape(max(many, 2), batch_prompt, _LONG_ANSWER), 0.16, 2),
        "long-contexts": (_Shape(several, max(short, long // 2), _LONG_ANSWER), 0.18, 2),
    }
    loads: dict[_Shape, tuple[str, dict[str, int]]] = {}  # On a small server some coincide.
    for name, (wanted, share, fewest) in wishes.items():
        share_s = share * budget_s
        shape = _within(_that_fits(wanted, pace), pace, share_s / fewest)
        rounds = max(fewest, min(_MOST_ROUNDS, int(share_s / _round_s(shape, pace))))
        stream = {
            "concurrency": shape.clients,
            "requests": shape.clients * rounds,
            "input_tokens": shape.input_tokens,
            "output_tokens": shape.output_tokens,
        }
        loads.setdefault(shape, (name, stream))
    return dict(loads.values())


def _that_fits(shape: _Shape, pace: Pace) -> _Shape:
    """One token is left spare, since llama.cpp stops an answer that fills its slot."""
    room = pace.context_tokens // (shape.clients if pace.shares_context else 1) - 1
    spare = max(room - shape.input_tokens, room // 4, 1)
    output_tokens = min(shape.output_tokens, spare)
    input_tokens = max(1, min(shape.input_tokens, room - output_tokens))
    return _Shape(shape.clients, input_tokens, output_tokens)


def _within(shape: _Shape, pace: Pace, limit_s: float) -> _Shape:
    """Shortens the prompt or the answer, whichever takes longer, until a round is quick enough."""
    short = min(pace.prefill_s)
    while (whole_s := _round_s(shape, pace)) > limit_s:
        less_input = replace(shape, input_tokens=_less(shape.input_tokens, short))
        less_output = replace(shape, output_tokens=_less(shape.output_tokens, _SHORTEST_ANSWER))
        prefills_most = 2 * _round_s(replace(shape, output_tokens=0), pace) > whole_s
        choices = (less_input, less_output) if prefills_most else (less_output, less_input)
        smaller = next((choice for choice in choices if choice != shape), None)
        if smaller is None:
            break
        shape = smaller
    return shape


def _less(tokens: int, least: int) -> int:
    return min(tokens, max(least, tokens * 3 // 4))


def _round_s(shape: _Shape, pace: Pace) -> float:
    return pace.round_s(shape.clients, shape.input_tokens, shape.output_tokens)
