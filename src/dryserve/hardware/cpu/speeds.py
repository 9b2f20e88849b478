"""How fast one process of an engine does each kind of work on its share of a machine."""

import math

from msgspec import Struct

from dryserve.hardware.cpu.constants import Crossing, EngineConstants
from dryserve.hardware.cpu.machine import Machine
from dryserve.hardware.cpu.work import Work
from dryserve.scenario.factors import DEFAULTS, Factors

_NO_CROSSING = Crossing(memory=0.0, compute=0.0, waiting=0.0)
# Assumed: an all-reduce through shared memory, of which a layer has two.
_EXCHANGE_S = 50e-6
_EXCHANGE_BYTES_PER_S = 10e9
# Assumed, as no power was measured: shares of the TDP, at rest and in a step.
IDLE_SHARE_OF_TDP = 0.3
BUSY_SHARE_OF_TDP = 0.9


class Speeds(Struct, frozen=True, kw_only=True):
    """Seconds for one unit of work, with all threads at it."""

    flop_s: float
    unpack_byte_s: float
    read_byte_s: float
    attention_flop_s: float
    input_s: float
    pass_s: float  # Starting operations and waiting for threads.
    exchange_s: float  # For each pass.
    exchange_byte_s: float
    sharpness: float
    threads: int
    idle_watts: float
    watts_above_idle: float
    # As shares of `flop_s`, `attention_flop_s` and `read_byte_s`. Only a calibration gives any.
    decode_extra: float = 0.0
    decode_attention_extra: float = 0.0
    kv_read_extra: float = 0.0


def speeds_of(
    machine: Machine,
    work: Work,
    engine: str,
    tp: int,
    table: EngineConstants,
    factors: Factors = DEFAULTS,
) -> Speeds:
    """llama.cpp has one process on all the cores. vLLM has one on each of `tp` NUMA nodes."""
    cpu, shared, nodes = machine.cpu, table.shared, machine.numa_nodes
    kernels = table.kernels[table.measured_isa(cpu.isa)]
    crossing = table.crossing or _NO_CROSSING
    threads, used_share, read_gb_per_s = machine.threads(engine), 1.0, machine.read_gb_per_s
    peak = cpu.int8_per_cycle if work.in_int8 else cpu.bf16_per_cycle
    attention_peak, vector_share, extra_cycles = cpu.bf16_per_cycle, 0.0, kernels.cycles_per_flop
    if engine == "vllm":
        used_share, read_gb_per_s = tp / nodes, read_gb_per_s / nodes
        extra_cycles *= cpu.bf16_per_cycle / peak  # Assumed: int8 gets bf16's share of its peak.
    else:  # It has tile kernels for Q8_0 and the K-formats, and none for attention or experts.
        attention_peak = cpu.fp32_per_cycle
        peak = peak if work.in_int8 else cpu.fp32_per_cycle
        if cpu.isa == "amx":
            tiled_share = (1 - work.weights.fallback_share) * (1 - work.routed_flops / work.flops)
            vector_share = 1 - tiled_share if work.in_int8 else 1.0
    vectors = table.kernels[table.measured_isa("avx512")]
    flop_cycles = (1 - vector_share) * extra_cycles
    flop_cycles += 1 / peak + vector_share * vectors.cycles_per_flop

    cycle_s = 1e-9 / machine.ghz
    shared_cycle_s = cycle_s / threads * nodes**crossing.compute
    serial_cycles = kernels.serial_cycles_per_input * nodes**crossing.compute
    layer_us = kernels.layer_us + shared.layer_us_per_thread * threads
    watts = cpu.tdp_watts * machine.sockets
    byte_s = 1e-9 * nodes**crossing.memory / (shared.bandwidth_share * read_gb_per_s)
    attention_flop_s = (1 / attention_peak + kernels.cycles_per_attention_flop) * shared_cycle_s
    input_s = shared.cycles_per_value * shared_cycle_s + serial_cycles * cycle_s
    # No factor takes a rate beyond the datasheet: full turbo, and every channel of its sockets.
    least_cycle_s = 1e-9 / max(cpu.max_ghz, machine.ghz) / threads
    peak_gb_per_s = max(machine.read_gb_per_s, cpu.memory_gb_per_s * math.ceil(machine.sockets))
    least_byte_s = min(byte_s, 1e-9 / peak_gb_per_s * (nodes if engine == "vllm" else 1))
    flop_s, decode_flop_s = (
        max(flop_cycles * shared_cycle_s * factor, least_cycle_s / peak)
        for factor in (factors.compute, factors.decode_compute)
    )
    pair_flop_s, decode_pair_flop_s = (
        max(attention_flop_s * factor, least_cycle_s / attention_peak)
        for factor in (factors.prefill_attention, factors.decode_attention)
    )
    read_byte_s, kv_byte_s = (
        max(byte_s * factor, least_byte_s) for factor in (factors.memory, factors.decode_attention)
    )
    return Speeds(
        flop_s=flop_s,
        unpack_byte_s=kernels.cycles_per_byte * shared_cycle_s * factors.memory,
        read_byte_s=read_byte_s,
        attention_flop_s=pair_flop_s,
        input_s=input_s * factors.compute,
        pass_s=1e-6 * work.layers * layer_us * nodes**crossing.waiting * factors.overhead,
        exchange_s=2 * work.layers * _EXCHANGE_S * (tp > 1) * factors.overhead,
        exchange_byte_s=1 / _EXCHANGE_BYTES_PER_S,
        sharpness=shared.sharpness,
        threads=threads,
        idle_watts=IDLE_SHARE_OF_TDP * watts,
        watts_above_idle=(BUSY_SHARE_OF_TDP - IDLE_SHARE_OF_TDP) * watts * used_share,
        decode_extra=decode_flop_s / flop_s - 1,
        decode_attention_extra=decode_pair_flop_s / pair_flop_s - 1,
        kv_read_extra=kv_byte_s / read_byte_s - 1,
    )
