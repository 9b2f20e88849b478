"""What `dryserve calibrate` read and found."""

from msgspec.structs import asdict
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.own.calibrate import Report, by_reason
from dryserve.calibration.own.case import METRICS
from dryserve.report.accuracy import empty_table
from dryserve.report.terminal import show_notes
from dryserve.scenario.factors import CPU_ONLY

_MEANINGS = {
    "compute": "matrix products",
    "decode_compute": "matrix products in decoding",
    "memory": "reading weights",
    "prefill_attention": "attention in prompts",
    "decode_attention": "attention and the KV cache in decoding",
    "overhead": "small kernels and waits",
    "host": "scheduling, sampling and launches",
}


def show_calibration(report: Report, console: Console) -> None:
    server, count = report.calibration.server, len(report.runs)
    hardware = f"{server.tp * server.pp} x {server.device}"
    if server.cpu_cores:
        hardware = f"{server.cpu_cores} core{'s' * (server.cpu_cores > 1)} of {server.device}"
    title = (
        f"Fitted to {count} run{'s' * (count > 1)} of {server.model} in {server.weight_dtype}, "
        f"with {server.engine} {server.version} on {hardware}"
    )
    console.print(Text(title, "bold"), soft_wrap=True)
    after = "when the run is left out" if report.left_out else "after the fit"
    console.print(f"\nError in percent: with the defaults > {after}")
    console.print(_errors(report))
    console.print()
    console.print(_factors(report))
    _show_rejected(report.rejected, console)
    show_notes("Warning: ", report.warnings, console, "yellow")
    show_notes("Assumed: ", report.assumptions, console, "dim")


def show_observations(runs: list[Observation], console: Console) -> None:
    table = empty_table("Run", ["Done", "In", "Out", *(f"{m.upper()} ms" for m in METRICS)])
    for run in runs:
        means = (run.input_tokens, run.output_tokens, run.ttft_ms, run.tpot_ms, run.e2e_ms)
        cells = ("-" if mean is None else f"{mean:,.{2 * (mean < 100)}f}" for mean in means)
        table.add_row(Text(run.name), f"{run.completed:,}", *cells)
    console.print(table)
    _show_rejected({run.name: run.fault for run in runs if run.fault}, console)
    lacks = [f"{run.name} does not record {', '.join(run.lacks)}." for run in runs if run.lacks]
    show_notes("Note: ", lacks, console)


def _show_rejected(reasons: dict[str, str], console: Console) -> None:
    show_notes("Rejected ", by_reason(reasons), console, "yellow")


def _errors(report: Report) -> Table:
    table = empty_table("Run", [metric.upper() for metric in report.before])
    for run in report.runs:
        after = run.left_out_pct or run.fitted_pct
        cells = {m: f"{before:+.1f} > {after[m]:+5.1f}" for m, before in run.before_pct.items()}
        table.add_row(Text(run.name), *(cells.get(metric, "-") for metric in report.before))
    if report.left_out:
        pairs = zip(report.before.values(), report.left_out.values(), strict=True)
        medians = (f"{old.median_pct:.1f} > {new.median_pct:5.1f}" for old, new in pairs)
        table.add_row("Median, without its sign", *medians, style="bold")
    return table


def _factors(report: Report) -> Table:
    factors = report.calibration.factors
    table = empty_table("Time spent on", ["Factor", "Against the default"])
    for name, meaning in _MEANINGS.items():
        if report.calibration.server.cpu_cores or name not in CPU_ONLY:
            table.add_row(meaning, name, f"x {asdict(factors)[name]:.2f}")
    table.add_row(
        "network and front end", "added_request_ms", f"{factors.added_request_ms:+.1f} ms"
    )
    return table
