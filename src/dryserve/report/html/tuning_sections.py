"""How a tuning went, and whether its gain holds on seeds that it never saw."""

from dryserve.planning.answers import Score, Tuning
from dryserve.report.findings import as_text
from dryserve.report.html.axes import axis, linear_axis, named_axis
from dryserve.report.html.colours import BLUE, GREEN, GREY, RED
from dryserve.report.html.parts import Cell, Chart, Section, Table, cells
from dryserve.report.html.plot import plot
from dryserve.report.html.traces import Dot, Spec, line, marks
from dryserve.report.html.words import sentence
from dryserve.report.sweep_findings import tuning_findings
from dryserve.results.figures import counted, figure


def tuning_sections(tuning: Tuning) -> list[Section]:
    charts = []
    if any(trial.mean is not None for trial in tuning.trials):
        charts = [_progress(tuning), *(_against(tuning, key) for key in tuning.ranges)]
    return [
        Section("As given against tuned", charts=_held_out(tuning), facts=tuning_findings(tuning)),
        Section("The search", charts=charts),
        Section("Every trial", tables=[_table(tuning)] if tuning.trials else []),
    ]


def best_so_far(tuning: Tuning) -> list[float | None]:
    """After each trial. One that fails does not count, however good its figure."""
    better = max if tuning.maximise else min
    best, bests = None, []
    for trial in tuning.trials:
        if trial.mean is not None and not trial.why_not:
            best = trial.mean if best is None else better(best, trial.mean)
        bests.append(best)
    return bests


def _best_index(tuning: Tuning) -> int | None:
    bests = best_so_far(tuning)
    return None if bests[-1] is None else bests.index(bests[-1])


def _trial_marks(tuning: Tuning, places: list[float]) -> list[Spec]:
    def dot(index: int, symbol: str) -> Dot:
        trial = tuning.trials[index]
        values = "\n".join(f"{key}={as_text(value)}" for key, value in trial.values.items())
        hover = f"Trial {index + 1}: {figure(trial.mean)}\n{values}\n{trial.why_not or ''}"
        return Dot(places[index], trial.mean, hover.strip(), symbol)

    scored = [(index, trial) for index, trial in enumerate(tuning.trials) if trial.mean is not None]
    best = _best_index(tuning)
    return [
        marks("Holds", [dot(i, "circle") for i, trial in scored if not trial.why_not], BLUE, 7),
        marks("Fails", [dot(i, "x") for i, trial in scored if trial.why_not], RED, 7),
        marks("Best", [] if best is None else [dot(best, "star")], GREEN, 14),
    ]


def _metric_axis(tuning: Tuning) -> Spec:
    return axis(tuning.metric, [trial.mean for trial in tuning.trials], log_beyond=10)


def _progress(tuning: Tuning) -> Chart:
    count, best = len(tuning.trials), _best_index(tuning)
    steps = [Dot(index + 1, mean, "") for index, mean in enumerate(best_so_far(tuning))]
    so_far = line("Best so far", [d for d in steps if d.y is not None], GREY, shape="hv")
    traces = [so_far | {"hoverinfo": "skip"}, *_trial_marks(tuning, [d.x for d in steps])]
    x = linear_axis("Trial", 0.5, count + 0.5) | {"dtick": 1 + count // 12}
    title = "No trial holds" if best is None else f"The best was trial {best + 1:,} of {count:,}"
    return Chart(title, plot(traces, x, _metric_axis(tuning)))


def _against(tuning: Tuning, key: str) -> Chart:
    places = [float(trial.values[key]) for trial in tuning.trials]
    best, name = _best_index(tuning), key.rpartition(".")[2]
    title = f"No {name} that was tried holds"
    if best is not None:
        title = f"The best trial has {name} {as_text(tuning.trials[best].values[key])}"
    x = axis(name, tuning.ranges[key], log_beyond=10)
    return Chart(title, plot(_trial_marks(tuning, places), x, _metric_axis(tuning)))


def _held_out(tuning: Tuning) -> list[Chart]:
    given, tuned, seeds = tuning.baseline, tuning.tuned, tuning.held_out_seeds
    if given is None or tuned is None or (given.mean is None and tuned.mean is None):
        return []

    def bars(name: str, score: Score, colour: str) -> Spec:
        dots = [Dot(i, value, f"{name}: {figure(value)}") for i, value in enumerate(score.by_seed)]
        trace = marks(name, dots, colour)
        return trace | {"type": "bar", "marker": {"color": colour}}

    pairs = zip(given.by_seed, tuned.by_seed, strict=False)
    gains = [new - old for old, new in pairs if old is not None and new is not None]
    wins = sum(gain > 0 if tuning.maximise else gain < 0 for gain in gains)
    title = f"The tuned values do better on {wins} of {counted(len(gains), 'seed')} held out"
    figure_ = plot(
        [bars("As given", given, GREY), bars("Tuned", tuned, BLUE)],
        named_axis("Seed", {index: str(seed) for index, seed in enumerate(seeds)})
        | {"showgrid": False},
        axis(tuning.metric, [0, *given.by_seed, *tuned.by_seed]),
    )
    caption = (
        f"{'Higher' if tuning.maximise else 'Lower'} is better. Each seed draws other traffic."
    )
    return [Chart(title if gains else "Only one of the two could be run", figure_, caption)]


def _table(tuning: Tuning) -> Table:
    best = _best_index(tuning)
    rows = []
    for index, trial in enumerate(tuning.trials):
        values = (as_text(trial.values[key]) for key in tuning.ranges)
        verdict = Cell("Holds: the best", "good") if index == best else Cell("Holds")
        if trial.why_not:
            verdict = Cell(sentence(trial.why_not), "bad")
        rows.append([*cells(str(index + 1), *values, figure(trial.mean)), verdict])
    headings = ["Trial", *tuning.ranges, tuning.metric, "Verdict"]
    return Table(headings, rows, range(1, len(headings) - 1))
