"""Draws predictions against measurements, for the manual."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from dryserve.calibration.replay import Outcome

_TITLES = {
    "e2e": "Mean E2E, ms",
    "tpot": "Mean TPOT, ms",
    "ttft": "Mean TTFT, ms",
    "power": "Power, W",
}
_COLOURS = {
    "aiconfigurator": "#E69F00",
    "mlenergy": "#999999",
    "inferencex": "#0072B2",
    "gpustack": "#CC79A7",
    "blis": "#009E73",
}
_BAND = 1.2


def draw(outcomes: list[Outcome], path: Path) -> None:
    figure = Figure(figsize=(9, 9.4), layout="constrained")
    panels = figure.subplots(2, 2).flatten()
    for axes, (metric, title) in zip(panels, _TITLES.items(), strict=True):
        values: list[float] = []
        for source, colour in _COLOURS.items():
            own = [o for o in outcomes if o.run.source == source and metric in o.run.measured()]
            measured = [outcome.run.measured()[metric] for outcome in own]
            predicted = [outcome.predicted[metric] for outcome in own]
            axes.scatter(measured, predicted, s=9, c=colour, alpha=0.7, lw=0, label=source)
            values += measured + predicted
        ends = [min(value for value in values if value) / _BAND, max(values) * _BAND]
        low, high = [end / _BAND for end in ends], [end * _BAND for end in ends]
        axes.fill_between(ends, low, high, color="black", alpha=0.07, lw=0, label="within 20%")
        axes.plot(ends, ends, color="black", lw=0.6)
        axes.set(title=title, xlabel="measured", ylabel="predicted", xscale="log", yscale="log")
        axes.set(xlim=ends, ylim=ends)
        for axis in (axes.xaxis, axes.yaxis):
            is_narrow = ends[1] < 1000 * ends[0]
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_formatter(NullFormatter())
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=6, markerscale=2.5, frameon=False)
    figure.suptitle("Each run is predicted by a fit that never saw its model")
    figure.savefig(path, dpi=100, metadata={"Software": None})
