"""The catalogue's devices: a row for each, and a table for each kind."""

from typing import Any

from rich import box
from rich.table import Table

from dryserve.catalog.cpus import Cpu, cpus, instances
from dryserve.catalog.devices import Gpu, gpus, mig_slices
from dryserve.catalog.pim_design import design_of
from dryserve.catalog.pims import Pim, pims
from dryserve.catalog.prices import lowest_price
from dryserve.scenario.pim import PimSystem

Row = dict[str, Any]

# Every row has these, whatever its kind.
_SHARED = ("name", "memory_gib", "memory_gb_per_s", "fp16_tflops", "usd_per_hour", "provider")
_COLUMNS = {
    "gpu": _SHARED,
    "cpu": ("name", "isa", "cores", "memory_gb_per_s", "instance", "usd_per_hour"),
    "pim": _SHARED[:4],
}
_HEADINGS = {
    "memory_gib": "GiB",
    "memory_gb_per_s": "GB/s",
    "fp16_tflops": "TFLOP/s",
    "usd_per_hour": "$ an hour",
    "instance": "cheapest",
}
_TEXTS = ("name", "provider", "isa", "instance")


def device_rows() -> list[Row]:
    rows = [*map(_gpu_row, gpus()), *map(_cpu_row, cpus()), *map(_pim_row, pims())]
    return [dict.fromkeys(_SHARED) | row for row in rows]


def _gpu_row(gpu: Gpu) -> Row:
    price = lowest_price(gpu.name)
    return {
        "name": gpu.name,
        "kind": "gpu",
        "memory_gib": round(gpu.memory_mib / 1024),
        "memory_gb_per_s": round(gpu.memory_gb_per_s),
        "fp16_tflops": round(gpu.fp16_tflops),
        "usd_per_hour": round(price.usd_per_gpu_hour, 2) if price else None,
        "provider": price.provider if price else None,
        "mig_slices": [one.name for one in mig_slices() if one.card == gpu.name],
    }


def _cpu_row(cpu: Cpu) -> Row:
    listed = instances(cpu.name)
    return {
        "name": cpu.name,
        "kind": "cpu",
        "memory_gb_per_s": round(cpu.memory_gb_per_s),
        "usd_per_hour": round(listed[0].usd_per_hour, 2) if listed else None,
        "provider": listed[0].provider if listed else None,
        "isa": cpu.isa,
        "cores": cpu.cores,
        "instance": listed[0].name if listed else None,
        "instances": [instance.name for instance in listed],
    }


def _pim_row(pim: Pim) -> Row:
    """At its peak, every bank multiplies a burst in each column cycle."""
    design = design_of(pim, PimSystem())
    memory, timing = design.memory, design.timing
    per_ns = memory.channels * memory.banks * memory.burst_values / (timing.t_ccd * timing.cycle_ns)
    return {
        "name": pim.name,
        "kind": "pim",
        "memory_gib": round(memory.device_bytes / 2**30),
        "memory_gb_per_s": round(2 * per_ns),
        "fp16_tflops": round(2 * per_ns / 1000),
    }


def device_tables(rows: list[Row]) -> list[Table]:
    cards = [row["name"] for row in rows if row.get("mig_slices")]
    titles = {
        "gpu": ("GPUs", f"MIG slices, as H100-SXM/1g.10gb: {', '.join(cards)}."),
        "cpu": ("CPUs, a socket each", "--json lists all their cloud instances."),
        "pim": ("Processing-in-memory", "Unbuilt hardware. The figures are one device's."),
    }
    tables = []
    for kind, (title, caption) in titles.items():
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, title=title)
        table.caption, table.title_justify, table.caption_justify = f"{caption}\n", "left", "left"
        for key in _COLUMNS[kind]:
            heading = _HEADINGS.get(key, key)
            table.add_column(heading, justify="left" if key in _TEXTS else "right", overflow="fold")
        for row in rows:
            if row["kind"] == kind:
                table.add_row(*(_cell(row[key]) for key in _COLUMNS[kind]))
        tables += [table] * bool(table.rows)
    return tables


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return "-" if value is None else str(value)
