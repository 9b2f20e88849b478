"""Where a request's time went, for the typical request and for the slow tail."""

import math
from itertools import pairwise

from dryserve.report.html.axes import linear_axis
from dryserve.report.html.colours import BLUE, GREEN, INK, ORANGE, PINK, SKY
from dryserve.report.html.parts import Chart
from dryserve.report.html.plot import plot
from dryserve.report.html.traces import Spec
from dryserve.report.html.words import METRICS, duration, sentence
from dryserve.results.latency import US_PER_MS
from dryserve.workload.request import Request

Split = dict[str, float]  # A phase, and its mean in ms.

PHASES = {"gateway": PINK, "waiting": ORANGE, "prefill": BLUE, "handover": GREEN, "decode": SKY}
EXPLANATION = (
    "A request is held at the gateway, waits for a place in a replica's batch, has its prompt "
    "read (prefill), and then its answer written (decode), if it has one."
)
HANDOVER = (
    " After a prefill on another replica, the handover lasts until the decode replica has the KV "
    "and has run its first step."
)
_TYPICAL = (0.4, 0.6)  # Of the requests, from the fastest.
_SLOWEST = (0.99, 1.0)


def time_split_charts(requests: list[Request]) -> list[Chart]:
    """Decode dwarfs the rest, so the time to the first token has a chart of its own."""
    if not any(request.completed for request in requests):
        return []
    if not requests[0].output_tokens:
        return [_chart("e2e", *splits(requests, with_decode=False))]
    return [
        _chart("ttft", *splits(requests, with_decode=False)),
        _chart("e2e", *splits(requests, with_decode=True)),
    ]


def splits(requests: list[Request], *, with_decode: bool) -> tuple[Split, Split]:
    """Of the typical and the slowest completed requests, ranked by the time that is split."""
    ranked = sorted(
        (request for request in requests if request.completed),
        key=lambda request: request.e2e_us if with_decode else request.ttft_us,
    )
    phases = list(PHASES)[: None if with_decode else -1]
    is_split = any(request.prefill for request in ranked)

    def mean(start: float, end: float) -> Split:
        band = ranked[math.floor(start * len(ranked)) : math.ceil(end * len(ranked))]
        totals_us = map(sum, zip(*map(_phases_us, band), strict=True))
        split = {p: us / len(band) / US_PER_MS for p, us in zip(phases, totals_us, strict=False)}
        return {phase: ms for phase, ms in split.items() if is_split or phase != "handover"}

    return mean(*_TYPICAL), mean(*_SLOWEST)


def _phases_us(r: Request) -> list[int]:
    leg = r.prefill or r
    prefilled_us = r.prefill.end_us if r.prefill else r.first_token_us
    moments = (
        r.arrival_us,
        leg.routed_us,
        leg.scheduled_us,
        prefilled_us,
        r.first_token_us,
        r.end_us,
    )
    return [end - start for start, end in pairwise(moments)]


def _largest(split: Split) -> str:
    phase = max(split, key=lambda name: split[name])
    return f"{'the ' * (phase == 'gateway')}{phase} is {split[phase] / sum(split.values()):.0%}"


def _chart(metric: str, typical: Split, slowest: Split) -> Chart:
    rows = {"Slowest 1%": slowest, "Typical": typical}
    labels = [f"{name}<br><b>{duration(sum(split.values()))}</b>" for name, split in rows.items()]
    figure = plot(
        [
            _bars(phase, list(rows.values()))
            for phase in typical
            if typical[phase] or slowest[phase]
        ],
        linear_axis(f"Share of {metric.upper()}, %", 0, 100),
        {"tickvals": [0, 1], "ticktext": labels, "showgrid": False, "ticklabelstandoff": 6},
        barmode="stack",
        uniformtext={"mode": "hide", "minsize": 11},
    )
    title = (
        f"{METRICS[metric]}: typically {_largest(typical)}; for the slowest, {_largest(slowest)}"
    )
    caption = f"Means of the middle fifth and the slowest 1% of requests, by {metric.upper()}."
    return Chart(title, figure, caption, "short")


def _bars(phase: str, rows: list[Split]) -> Spec:
    times = [duration(split[phase]) for split in rows]
    return {
        "type": "bar",
        "orientation": "h",
        "name": sentence(phase),
        "showlegend": True,
        "x": [100 * split[phase] / sum(split.values()) for split in rows],
        "y": list(range(len(rows))),
        "text": times,
        "textposition": "inside",
        "textangle": 0,
        "insidetextanchor": "middle",
        "textfont": {"color": "#fff" if PHASES[phase] == BLUE else INK},
        "hovertext": [f"{sentence(phase)}: {time}" for time in times],
        "hoverinfo": "text",
        "marker": {"color": PHASES[phase]},
    }
