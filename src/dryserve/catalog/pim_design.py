"""Every parameter of a processing-in-memory device, and a scenario's changes to them."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import fields

from dryserve.catalog.pims import Pim
from dryserve.errors import InputError, did_you_mean
from dryserve.scenario.keys import checked_value
from dryserve.scenario.pim import Devices, PimSystem

KEY = "deployment.pim"
VALUE_BYTES = 2  # The processing units compute in BF16 only.

# JEDEC's, which an architect may well look for. The nearest key would be a wrong suggestion.
_UNUSED_TIMINGS = {
    "t_ras": "a row is taken to close as soon as its work is done",
    **dict.fromkeys(("t_cl", "t_rcd_read"), "reads are bound by the dispatcher, not by latency"),
    **dict.fromkeys(("t_refi", "t_rfc"), "as in the authors' simulator, DRAM is never refreshed"),
}

_Few = Annotated[int, Meta(ge=1, le=1024)]
_Many = Annotated[int, Meta(ge=1, le=2**20)]
_Cycles = Annotated[float, Meta(ge=0, le=100_000)]
_Rate = Annotated[float, Meta(ge=0.001, le=1000)]
_Amount = Annotated[float, Meta(ge=0, le=1_000_000)]
_Usd = Annotated[float, Meta(ge=0, le=10**12)]


class Memory(Struct, frozen=True):
    channels: _Few  # Of a device.
    bank_groups: _Few  # Of a channel.
    banks_per_group: Annotated[int, Meta(ge=3, le=1024)]  # Two are multiplied into a third.
    rows_per_bank: Annotated[int, Meta(ge=1, le=2**24)]
    row_values: _Many  # A channel's global buffer holds as many.
    burst_values: _Few  # A bank's processing unit has a multiplier for each.
    accumulators: Annotated[int, Meta(ge=2, le=1024)]  # Of a processing unit.

    @property
    def banks(self) -> int:
        """Of a channel."""
        return self.bank_groups * self.banks_per_group

    @property
    def channel_bytes(self) -> int:
        return self.banks * self.rows_per_bank * self.row_values * VALUE_BYTES

    @property
    def device_bytes(self) -> int:
        return self.channels * self.channel_bytes


class Timing(Struct, frozen=True):
    """In cycles, under their JEDEC names. A device dispatches one instruction a cycle."""

    cycle_ns: _Rate
    t_ccd: Annotated[float, Meta(ge=1, le=100_000)]
    t_bl: _Cycles
    t_rp: _Cycles
    t_rtp: _Cycles
    t_wr: _Cycles
    t_cwl: _Cycles
    t_mod: _Cycles  # Between a channel's register mode and its bank mode.
    t_rcd_write: _Cycles
    t_rcd_mac: _Cycles
    t_rcd_ewmul: _Cycles
    t_copy: _Cycles  # Opening both rows of a copy from bank to bank.
    t_open_table: _Cycles  # Opening the row that holds the activation function.


class NearMemory(Struct, frozen=True):
    clock_ghz: _Rate
    units: _Few  # Of each kind: adders, reduction trees and exponent units.
    lanes: _Few
    cores: _Few  # RISC-V.
    exponent_cycles: _Cycles
    norm_cycles: _Cycles
    head_cycles: _Cycles  # Softmax's last reduction and its reciprocal.
    rope_cycles: _Cycles  # For a core to repack one value.


class Cxl(Struct, frozen=True):
    max_devices: Devices
    switch_lanes: _Many  # Shared evenly by the devices.
    lane_gib_per_s: _Rate
    flit_bytes: _Many
    flit_values: _Many
    latency_ns: _Amount


class Host(Struct, frozen=True):
    sampling_us: _Amount


class Power(Struct, frozen=True):
    """Of a channel, unless marked."""

    activate_mw: _Amount  # Of a bank.
    activate_ns: _Amount
    read_mw: _Amount
    write_mw: _Amount
    burst_ns: _Amount
    mac_mw: _Amount  # Of a bank.
    open_standby_mw: _Amount
    closed_standby_mw: _Amount
    pin_pj_per_bit: _Amount
    command_pj: _Amount  # In the controller, for any command.
    transaction_pj: _Amount  # On top of that, for one with data.
    logic_mw: _Amount  # Of a device.
    core_mw: _Amount  # Of a RISC-V core.


class Cost(Struct, frozen=True):
    host_usd: _Usd
    switch_usd: _Usd
    dram_usd_per_gib: _Usd
    # The controller's die.
    logic_mm2: Annotated[float, Meta(ge=0.001, le=1_000_000)]
    channel_mm2: _Amount
    wafer_usd: _Usd
    wafer_mm: Annotated[float, Meta(ge=1, le=1000)]
    defects_per_mm2: Annotated[float, Meta(ge=0, le=1)]
    defect_clustering: Annotated[float, Meta(ge=0.1, le=20)]
    package_share: Annotated[float, Meta(ge=0, lt=1)]  # Of die and package together.
    # Its engineering, which is paid once, times `inflation`, and spread over `volume` controllers.
    masks_usd: _Usd
    staff_usd: _Usd
    tools_usd: _Usd
    licences_usd: _Usd
    board_usd: _Usd
    inflation: _Rate
    volume: Annotated[int, Meta(ge=1, le=10**12)]


class Design(Struct, frozen=True):
    memory: Memory
    timing: Timing
    near_memory: NearMemory
    cxl: Cxl
    host: Host
    power: Power
    cost: Cost


def design_of(pim: Pim, keys: PimSystem | None = None) -> Design:
    sections = {}
    for section in fields(Design):
        given = getattr(keys, section.name) if keys else {}
        sections[section.name] = _section(
            section.type, pim.design[section.name], given, f"{KEY}.{section.name}"
        )
    design = Design(**sections)
    _check(design)
    return design


def changes(pim: Pim, design: Design) -> list[str]:
    """The keys below `pim` in which it differs from the catalogue's."""
    return [
        f"{section}.{name}"
        for section, values in pim.design.items()
        for name, value in values.items()
        if getattr(getattr(design, section), name) != value
    ]


def _section(kind: Any, listed: dict[str, float], given: dict[str, Any], place: str) -> Any:
    for name in given:
        if kind is Timing and name in _UNUSED_TIMINGS:
            raise InputError(f"{place}.{name} is not modelled: {_UNUSED_TIMINGS[name]}.")
        if name not in listed:
            hint = did_you_mean(name, listed) or f" The keys there are {', '.join(listed)}."
            raise InputError(f"{place}.{name} is not a key.{hint}")
    values = listed | {name: value for name, value in given.items() if value is not None}
    return kind(*(checked_value(values[f.name], f.type, f"{place}.{f.name}") for f in fields(kind)))


def _check(design: Design) -> None:
    memory, cxl, power = design.memory, design.cxl, design.power
    if memory.row_values % memory.burst_values:
        raise InputError(
            f"{KEY}.memory.row_values ({memory.row_values}) must be a multiple of burst_values "
            f"({memory.burst_values})."
        )
    if cxl.flit_values * VALUE_BYTES > cxl.flit_bytes:
        raise InputError(
            f"{KEY}.cxl.flit_values ({cxl.flit_values}) do not fit in flit_bytes "
            f"({cxl.flit_bytes}): a value takes {VALUE_BYTES}."
        )
    if power.open_standby_mw < power.closed_standby_mw:
        raise InputError(
            f"{KEY}.power.open_standby_mw ({power.open_standby_mw:g}) is below closed_standby_mw "
            f"({power.closed_standby_mw:g}), but an open row cannot save power."
        )
