"""The headlines of CENT's paper as `dryserve validate` works them out, and why they differ."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from dryserve.calibration.cent.headlines import (
    MEASURED,
    PHYSICAL,
    QUIRKS,
    SIMULATED_GPUS,
    Headlines,
)
from dryserve.calibration.cent.paper import Figures
from dryserve.results.figures import dollars, figure

_TITLES = {
    "throughput": "Throughput",
    "latency": "Lower latency",
    "tokens_per_joule": "Tokens per joule",
    "tokens_per_dollar": "Tokens per dollar",
    "long_context": "Decoding at 32K, 70B",
    "prefill": "Slower prefill, 70B",
}
_PCIE, _SXM = SIMULATED_GPUS
_GPUS = {MEASURED: "Measured\nA100s", _PCIE: "Our A100\nPCIe", _SXM: "Our A100\nSXM"}
_CENTS = {QUIRKS: "CENT,\nquirks on", PHYSICAL: "CENT,\nphysical"}


def show(found: Headlines, console: Console) -> None:
    console.print(Text("\nCENT: its paper's headlines, from our model of it", "bold"))
    console.print(
        "Each is a ratio to the GPUs named above it. The first four are geometric means over "
        "Llama 2 7B, 13B and 70B. CENT has not been built."
    )
    console.print(_ratios_table(found))
    console.print(Text("\nWhat the ratios come from", "bold"))
    console.print(_figures_table(found))
    console.print(Text("\nWhy they differ", "bold"))
    reasons = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
    for topic, reason in _reasons(found).items():
        reasons.add_row(topic, reason)
    console.print(reasons)


def _table(headings: list[str]) -> Table:
    columns = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    return Table("", *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def _ratios_table(found: Headlines) -> Table:
    table = _table(["Published", *_GPUS.values()])
    for key, headline in found.headlines.items():
        quirks, physical = ([f"{headline.ratios[way][n]:.2f}" for n in _GPUS] for way in _CENTS)
        title = _TITLES[key] + ", quirks on" * (quirks != physical)
        table.add_row(title, f"{headline.published:g}", *quirks)
        if quirks != physical:
            table.add_row("  physical, the default", "", *physical)
    return table


def _figures_table(found: Headlines) -> Table:
    names = _CENTS | _GPUS
    table, each = _table(list(names.values())), [found.figures[name] for name in names]
    sizes = [model.split("-")[-2].upper() for model in found.models]
    for field, unit in (
        ("tokens_per_s", "tokens/s"),
        ("latency_s", "s a query"),
        ("tokens_per_joule", "tokens/J"),
    ):
        for index, size in enumerate(sizes):
            table.add_row(f"{size} {unit}", *(figure(getattr(own, field)[index]) for own in each))
    last = sizes[-1]
    table.add_row(f"{last} watts", *(figure(own.watts[-1]) for own in each))
    table.add_row(f"{last} an hour", *(dollars(found.usd_per_hour[name]) for name in names))
    table.add_row(f"{last} prefill, s", *(figure(own.prefill_s) for own in each))
    table.add_row("32K tokens/s", *(figure(own.long_decode_tokens_per_s) for own in each))
    return table


def _reasons(found: Headlines) -> dict[str, str]:
    quirks, physical, measured, pcie, sxm = (found.figures[name] for name in _CENTS | _GPUS)
    return {
        "Latency": (
            "These are means over every 128th context, as in the authors' scripts, which leans to "
            "long ones. Their 4.6 is over every context."
        ),
        "Energy": (
            "The authors count the standby power of one channel in 32, and leave out idle devices "
            "and the embeddings. The physical figures count them."
        ),
        "Dollars": (
            "The paper's own prices and power come to "
            f"{dollars(found.usd_per_hour[QUIRKS])} an hour for CENT, and it states $0.73."
        ),
        "32K": (
            "This needs chips of twice the size that the paper prices, and even those hold only "
            f"{physical.long_queries} of its {quirks.long_queries} queries. Our GPUs decode the "
            f"{sxm.long_queries} that fit {_span(pcie, sxm, measured)} times as fast as the paper "
            "reports. Its figure is near its own runs' rate with their prefill included."
        ),
        "GPUs": (
            "The paper's cards stay near 300 W, as the PCIe card does. On one GPU both of our "
            "cards are close to them. On four, the link decides throughput and prefill: the "
            "measurements lie between our PCIe and our NVLink. Our vLLM is also newer."
        ),
    }


def _span(slow: Figures, fast: Figures, measured: Figures) -> str:
    rate = measured.long_decode_tokens_per_s
    return " to ".join(f"{own.long_decode_tokens_per_s / rate:.1f}" for own in (slow, fast))
