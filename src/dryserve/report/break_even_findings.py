"""What a range of rates comes to, in plain words. The terminal and the page say the same."""

import math
from itertools import groupby

from dryserve.planning.answers import BreakEven, Curve, Plan, Point
from dryserve.report.break_even_bands import bands_of, hardware_bands_of, rate_text, span
from dryserve.report.findings import Findings, Headline
from dryserve.results.figures import counted

KINDS = {"gpu": "GPU", "cpu": "CPU", "pim": "PIM"}
_PLURALS = {"gpu": "GPUs", "cpu": "CPUs", "pim": "PIM systems"}
_MOST_IN_HEADLINE = 3
_MOST_CAVEATS = 2


def break_even_headline(answer: BreakEven) -> Headline:
    over = f"from {rate_text(answer.rates[0])} to {rate_text(answer.rates[-1])} req/s"
    if not answer.cheapest:
        return Headline("Nothing holds the SLO", f" at any rate {over}.", "red")
    kinds = {curve.device: _PLURALS[curve.kind] for curve in answer.curves}
    by_kind = [
        (kind, list(own)) for kind, own in groupby(answer.cheapest, lambda p: kinds[p.device])
    ]
    bands = bands_of(answer)
    reach = answer.cheapest[-1].rate
    ends = f" Nothing holds above {rate_text(reach)} req/s." * (reach < answer.rates[-1])
    if len(answer.curves) == 1:  # There is no other to be cheaper than.
        held = (
            f"from {bands[0].rates} req/s"
            if len(answer.cheapest) > 1
            else f"at {bands[0].rates} req/s"
        )
        return Headline(
            "Cost against load:",
            f" {bands[0].device} holds {held}.{ends}",
            "yellow" if ends else "green",
        )
    if len(bands) == 1 and not ends:
        return Headline("No break-even:", f" {bands[0].device} is the cheapest {over}.", "green")
    if 1 < len(by_kind) <= _MOST_IN_HEADLINE:
        rest = _in_turn(by_kind, "are")
    elif len(bands) <= _MOST_IN_HEADLINE:
        rest = _in_turn(list(bands), "is")
    else:
        rest = (
            f"{_in_turn([bands[0]], 'is')}. The cheapest then changes "
            f"{counted(len(bands) - 1, 'time')}, and is {bands[-1].device} from "
            f"{rate_text(bands[-1].points[0].rate)}"
        )
    return Headline("Break-even:", f" {rest}.{ends}", "yellow" if ends else "green")


def held_to(plan: Plan) -> str:
    """What every point of the range had to hold."""
    if (shown := plan.best or plan.closest) is None:
        return ""
    limits = "; ".join(f"{target.name} within {target.limit_ms:,g} ms" for target in shown.targets)
    return f"The SLO is {limits}." if limits else "With no SLO, a deployment need only keep up."


def break_even_findings(answer: BreakEven) -> Findings:
    if not answer.cheapest:
        return {}
    findings = {
        **_kinds_that_never_win(answer),
        "Never holds": _never_hold(answer),
        "One device": _one_device(answer),
        "Caveat": _caveats(answer),
        "Trust": _trust(answer),
        "Grain": (
            f"Changes are located to {answer.grain:.0%}. Other seeds can move one by a tenth, and "
            "a deployment has no headroom where it gives way."
        )
        * (len(hardware_bands_of(answer)) > 1 or bool(answer.changes)),
    }
    return {label: text for label, text in findings.items() if text}


def times_cheapest(answer: BreakEven, curve: Curve) -> list[float]:
    """At each of its points."""
    least = {point.rate: point.usd_per_hour for point in answer.cheapest}
    return [
        point.usd_per_hour / least[point.rate]
        if least[point.rate]
        else (math.inf if point.usd_per_hour else 1.0)
        for point in curve.points
    ]


def ranked_curves(answer: BreakEven) -> list[Curve]:
    """Those with a point: the winners in turn, and then the rest by how near they come."""
    turn = list(dict.fromkeys(point.device for point in answer.cheapest))
    curves = {curve.device: curve for curve in answer.curves if curve.points}
    rest = (curve for device, curve in curves.items() if device not in turn)
    return [
        *(curves[device] for device in turn if device in curves),
        *sorted(rest, key=lambda curve: min(times_cheapest(answer, curve))),
    ]


def best_of_each_kind(answer: BreakEven) -> list[str]:
    return list({curve.kind: curve.device for curve in reversed(ranked_curves(answer))}.values())


def _kinds_that_never_win(answer: BreakEven) -> Findings:
    winners = {point.device for point in answer.cheapest}
    findings = {}
    for kind in KINDS:
        curves = [curve for curve in answer.curves if curve.kind == kind]
        if not curves or any(curve.device in winners for curve in curves):
            continue
        near = [
            pair for c in curves for pair in zip(times_cheapest(answer, c), c.points, strict=True)
        ]
        findings[_PLURALS[kind]] = "None was found to hold at any of these rates."
        if near:
            times, point = min(near, key=lambda pair: pair[0])
            dearer = f" costs {times:.3g} times as much" if math.isfinite(times) else " is dearer"
            findings[_PLURALS[kind]] = (
                f"Never the cheapest. At best, {point.label}{dearer}, at "
                f"{rate_text(point.rate)} req/s."
            )
    return findings


def _never_hold(answer: BreakEven) -> str:
    """They have no row and no line. A kind of which none holds has a finding of its own."""
    kinds = {curve.kind for curve in answer.curves if curve.points}
    names = [curve.device for curve in answer.curves if curve.kind in kinds and not curve.points]
    return f"Nothing was found to hold on {', '.join(names)}." * bool(names)


def _caveats(answer: BreakEven) -> str:
    spans: dict[str, list[str]] = {}
    for text, points in groupby(answer.cheapest, lambda point: point.caveat):
        rates = [rate_text(point.rate) for point in points]
        spans.setdefault(text, []).append(span(rates[0], rates[-1]))
    said = [f"At {' and '.join(own)} req/s: {text}" for text, own in spans.items() if text]
    more = len(said) - _MOST_CAVEATS
    return " ".join(said[:_MOST_CAVEATS]) + f" --json has {more:,} more." * (more > 0)


def _trust(answer: BreakEven) -> str:
    """The plan below speaks only for its own device."""
    unbuilt = [curve.device for curve in answer.curves if curve.kind == "pim" and curve.points]
    built = (point for point in answer.cheapest if point.device not in unbuilt)
    doubted = dict.fromkeys(point.device for point in built if point.trust.level == "extrapolated")
    sentences = [f"The figures for {', '.join(doubted)} are extrapolated."] * bool(doubted)
    sentences += [f"{name} is unbuilt hardware, checked against a simulator." for name in unbuilt]
    return " ".join(sentences)


def _one_device(answer: BreakEven) -> str:
    """For a buyer who will not change devices as the load grows."""
    worst = {c.device: max(times_cheapest(answer, c)) for c in answer.curves if not c.gaps}
    if not worst or len(bands_of(answer)) == 1:
        return ""
    device = min(worst, key=lambda name: worst[name])
    if math.isinf(worst[device]):
        return ""
    return (
        f"To keep to one, {device} costs at most {worst[device]:.3g} times the cheapest at the "
        f"{len(answer.rates)} rates that were compared."
    )


def _in_turn(stretches: list[tuple[str, list[Point]]], verb: str) -> str:
    (first, points), *later = stretches
    then = "".join(f", then {name} from {rate_text(own[0].rate)}" for name, own in later)
    return f"{first} {verb} the cheapest up to {rate_text(points[-1].rate)} req/s{then}"
