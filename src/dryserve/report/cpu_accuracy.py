"""The recorded errors on CPUs, as tables for `dryserve validate`."""

from rich.console import Console
from rich.text import Text

from dryserve.report.accuracy import error_table
from dryserve.results.cpu_trust import CpuAccuracy


def show_cpu_accuracy(found: CpuAccuracy, console: Console) -> None:
    console.print(
        "\nCPUs, against Spare Cores' measurements (CC BY-SA 4.0). They are not shipped, so these "
        "errors were recorded by `make fit`. TTFT is prefill and TPOT is decode."
    )
    for title, groups in (
        ("CPU runs, all of which were fitted on", found.fitted),
        ("Each family of CPUs left out of the fit in turn", found.family_left_out),
        ("Each model left out of the CPU fit in turn", found.model_left_out),
        ("The same harness on GPUs: no constant was fitted on it", found.small_gpus),
    ):
        console.print(Text(f"\n{title}", "bold"))
        console.print(error_table(groups.items(), ["ttft", "tpot"]))
    bandwidth = found.bandwidth
    console.print(
        f"\nThose CPU runs were given their measured bandwidth. The one that is assumed without it "
        f"is off by {bandwidth.median_pct:.1f} / {bandwidth.p90_pct:.0f}% on {bandwidth.runs} "
        f"instances. Not counted: {found.runs_without_device} runs on a generation of CPU that the "
        "catalogue lacks."
    )
