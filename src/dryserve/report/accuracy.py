"""What `dryserve validate` found, as tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.calibration.runs import METRICS
from dryserve.calibration.sweep_scores import GOOD_PCT, SweepScores
from dryserve.calibration.validation import Errors, Split, Validation
from dryserve.results.schema import ErrorSeen

_HEADINGS = {"power": "Power", "ttft_p99": "P99 TTFT"}
_GROUPINGS = {"source": "Source", "gpu": "GPU", "engine": "Engine", "kind": "Kind of model"}


def show(found: Validation, console: Console) -> None:
    def section(title: str, table: Table) -> None:
        console.print(Text(f"\n{title}", "bold"))
        console.print(table)

    console.print("Each cell is the median / P90 of the absolute error in a mean, in percent.")
    for title, split in (
        ("Open runs: no constant was fitted on them", found.open),
        ("Fitted runs", found.fit),
    ):
        if split.all:
            section(title, _split_table(split))
    if found.blis_evaluation:
        rows = found.blis_evaluation.items()
        table = error_table(rows, list(found.blis_evaluation["BLIS"]))
        section("BLIS's evaluation set, beside the predictions that its authors published", table)
    if found.left_out_tpot:
        rows = {name: {"tpot": error} for name, error in found.left_out_tpot.items()}.items()
        title = "Each model left out of the fit in turn (recorded by `make fit`; blis, inferencex)"
        section(title, error_table(rows, ["tpot"]))
    if found.prompt_lengths:
        lengths = ", ".join(f"{n} for {name}" for name, n in found.assumed_input_tokens.items())
        table = empty_table("Prompts", ["Open runs' power error", "Predicted power moves by"])
        for row in found.prompt_lengths:
            table.add_row(f"x {row.scale:g}", _cell(row.error), f"{row.median_change_pct:+.1f}%")
        section(f"Runs with power give no prompt length. Assumed tokens: {lengths}", table)
    bad, aggregates = found.not_counted["bad"], found.not_counted["aggregate"]
    console.print(
        f"\nNot counted: {bad} runs flagged as bad or overloaded, and, except in BLIS's set, "
        f"{aggregates} that only sum up other runs."
    )


def show_sweeps(scores: SweepScores, console: Console) -> None:
    title = "Calibrated on two or three points of each sweep (recorded by `make sweeps`)"
    console.print(Text(f"\n{title}", "bold"))
    console.print("The median sweep's median error on its other points: in E2E, or else in TPOT.")
    table = empty_table("", ["Sweeps", "Before", "After", f"Halved, or under {GOOD_PCT:g}%"])
    for name, row in scores.by_group.items():
        cells = (f"{row.before_pct:.1f}%", f"{row.after_pct:.1f}%", f"{row.improved}")
        table.add_row(name, f"{row.sweeps}", *cells)
    console.print(table)


def _split_table(split: Split) -> Table:
    rows: list[tuple[str, Errors]] = [("All", split.all)]
    for grouping, groups in split.by.items():
        rows += [(_GROUPINGS[grouping], {}), *((f"  {name}", own) for name, own in groups.items())]
    return error_table(rows, [metric for metric in METRICS if metric in split.all])


def error_table(rows: Iterable[tuple[str, Errors]], metrics: Sequence[str]) -> Table:
    table = empty_table(
        "", ["Runs", *(_HEADINGS.get(metric, metric.upper()) for metric in metrics)]
    )
    for name, errors in rows:
        if errors:
            runs = max(error.runs for error in errors.values())
            table.add_row(name, f"{runs:,}", *(_cell(errors.get(metric)) for metric in metrics))
        else:
            table.add_row(Text(name, "dim"))
    return table


def empty_table(first: str, others: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _cell(error: ErrorSeen | None) -> str:
    return f"{error.median_pct:.1f} / {error.p90_pct:3.0f}" if error else "-"
