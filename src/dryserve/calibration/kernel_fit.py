"""Reduces the tables of kernel timings to a few figures for each GPU."""

import csv
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dryserve.calibration.runs import DATA
from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.catalog.model import BYTES_PER_WEIGHT
from dryserve.hardware.gpu.constants import Kernels
from dryserve.hardware.gpu.experts import (
    experts_touched,
    moved_bytes_per_row,
    padded_rows,
)
from dryserve.hardware.gpu.formats import UNPACKED, WIDE
from dryserve.hardware.gpu.layers import NARROWING_BYTES
from dryserve.hardware.gpu.link import TIMED_BYTES
from dryserve.hardware.gpu.roof import EXPERT_SHARPNESS, GEMM_SHARPNESS

Array = NDArray[np.float64]
Columns = dict[str, Array]
Figures = dict[str, float]

_TIMED_DTYPES = {WIDE: "bf16", "8-bit": "fp8", "4-bit": "nvfp4", UNPACKED: "mxfp4"}
_KV_FORMATS = {"bf16": WIDE, "fp8": "8-bit"}
_TEXT_COLUMNS = ("gpu", "format", "kv_dtype", "source", "us")
# Smaller weights and caches stay in L2 between timed calls, as they never do in a model.
_LEAST_WEIGHTS = 4e6
_CACHED_KV_BYTES = (2**21, 2**26)
_STREAMING_EFFICIENCY = 0.85


def fit_kernels() -> dict[str, Kernels]:
    found: dict[str, dict[str, Any]] = {}
    for part, fit in _FITS.items():
        for (name, kind), columns in _series(part):
            figures = fit(find_gpu(name), kind, columns)
            found.setdefault(name, {}).setdefault(part, {})[kind] = figures
            if part == "gemm" and kind == WIDE and columns["inputs"].min() <= 128:
                tiny = (columns["inputs"] <= 128) & (columns["size"] <= 16)
                found[name]["smallest_us"] = _rounded(np.median(columns["us"][tiny]))
    typical = _median(list(found.values()))  # Links differ too much to have one.
    for row in _rows("all_reduce"):
        timed_us = dict(_points(row))
        curve = np.maximum.accumulate([timed_us[size] for size in TIMED_BYTES])
        found[row["gpu"]].setdefault("all_reduce_us", {})[int(row["gpus"])] = curve.tolist()

    return msgspec.convert({"median": typical, **found}, dict[str, Kernels])


def _gemm(gpu: Gpu, kind: str, timed: Columns) -> Figures:
    least_us = timed["us"].min()
    timed = _where(timed, timed["outputs"] * timed["inputs"] >= _LEAST_WEIGHTS)
    weights = timed["outputs"] * timed["inputs"]
    compute_us = 2 * weights * timed["size"] / _flops_per_us(gpu, kind)
    memory_us = weights * BYTES_PER_WEIGHT[_TIMED_DTYPES[kind]] / _bytes_per_us(gpu)
    narrowed = 0 if kind == WIDE else timed["size"] * timed["inputs"]
    moving_us = NARROWING_BYTES * narrowed / _bytes_per_us(gpu) / _STREAMING_EFFICIENCY
    return _solve(
        lambda fixed_us, flops, bandwidth: (
            fixed_us + moving_us + _roof(compute_us / flops, memory_us / bandwidth, GEMM_SHARPNESS)
        ),
        timed["us"],
        fixed_us=(min(least_us, 2.0), 100),
        flops=(0.05, 1),
        bandwidth=(0.05, 1),
    )


def _experts(gpu: Gpu, kind: str, timed: Columns) -> Figures:
    width = timed["width"] / timed["tp"]
    weights = 3 * timed["hidden"] * width
    rows = timed["size"] * timed["per_token"]
    touched = np.vectorize(experts_touched)(timed["count"], timed["per_token"], timed["size"])
    compute_us = 2 * weights * np.vectorize(padded_rows)(rows, touched) / _flops_per_us(gpu, kind)
    memory_us = touched * weights * BYTES_PER_WEIGHT[_TIMED_DTYPES[kind]] / _bytes_per_us(gpu)
    moved = rows * np.vectorize(moved_bytes_per_row)(timed["hidden"], width)
    moving_us = moved / _bytes_per_us(gpu) / _STREAMING_EFFICIENCY
    return _solve(
        lambda fixed_us, flops, bandwidth: (
            fixed_us
            + moving_us
            + _roof(compute_us / flops, memory_us / bandwidth, EXPERT_SHARPNESS)
        ),
        timed["us"],
        fixed_us=(10, 200),  # It takes several kernels.
        flops=(0.05, 1),
        bandwidth=(0.05, 1),
    )


def _decode_attention(gpu: Gpu, kind: str, timed: Columns) -> Figures:
    heads = timed["batch"] * timed["kv_heads"]
    kv_bytes = heads * timed["size"] * 2 * timed["head_dim"] * (2 if kind == WIDE else 1)
    keep = (kv_bytes < _CACHED_KV_BYTES[0]) | (kv_bytes > _CACHED_KV_BYTES[1])
    heads, memory_us = heads[keep], kv_bytes[keep] / _bytes_per_us(gpu)
    return _solve(
        lambda fixed_us, ns_per_kv_head, bandwidth: (
            fixed_us + heads * ns_per_kv_head / 1000 + memory_us / bandwidth
        ),
        timed["us"][keep],
        fixed_us=(5, 100),
        ns_per_kv_head=(0, 200),
        bandwidth=(0.05, 1),
    )


def _prefill_attention(gpu: Gpu, kind: str, timed: Columns) -> Figures:
    tokens = timed["batch"] * timed["size"]
    us_per_key = tokens * 4 * timed["heads"] * timed["head_dim"] / _flops_per_us(gpu, WIDE)
    return _solve(
        lambda fixed_us, flops, wasted_keys: (
            fixed_us + us_per_key * ((timed["size"] + 1) / 2 + wasted_keys) / flops
        ),
        timed["us"],
        fixed_us=(5, 100),
        flops=(0.05, 1),
        wasted_keys=(0, 2000),
    )


_FITS: dict[str, Callable[[Gpu, str, Columns], Figures]] = {
    "gemm": _gemm,
    "experts": _experts,
    "decode_attention": _decode_attention,
    "prefill_attention": _prefill_attention,
}


def _solve(predict: Callable[..., Array], us: Array, **bounds: tuple[float, float]) -> Figures:
    """The loss is robust, since single timings can be far out."""
    low, high = np.array(list(bounds.values())).T

    def residuals(values: Array) -> Array:
        return np.log(predict(*values) / us)

    best = least_squares(
        residuals,
        x0=np.sqrt(np.maximum(low, high / 10) * high),
        bounds=(low, high),
        x_scale=high,
        loss="soft_l1",
        f_scale=0.05,
    )
    return {name: _rounded(value) for name, value in zip(bounds, best.x, strict=True)}


def _roof(compute: Array, memory: Array, sharpness: float) -> Array:
    return np.asarray((compute**sharpness + memory**sharpness) ** (1 / sharpness))


def _flops_per_us(gpu: Gpu, kind: str) -> float:
    narrow = {"8-bit": gpu.fp8_tflops, "4-bit": gpu.fp4_tflops}
    return (narrow.get(kind) or gpu.fp16_tflops) * 1e6


def _bytes_per_us(gpu: Gpu) -> float:
    return gpu.memory_gb_per_s * 1e3


def _median(values: list[Any]) -> Any:
    """Of each figure, over the GPUs that have it."""
    if not isinstance(values[0], dict):
        return _rounded(median(values))
    keys = dict.fromkeys(key for value in values for key in value)
    return {key: _median([value[key] for value in values if key in value]) for key in keys}


def _rounded(value: float | np.floating[Any]) -> float:
    return float(f"{round(value, 3):.3g}")


def _where(columns: Columns, keep: NDArray[np.bool_]) -> Columns:
    return {name: column[keep] for name, column in columns.items()}


def _series(part: str) -> Iterator[tuple[tuple[str, str], Columns]]:
    """Each GPU's and format's timings, a column for each size."""
    groups: dict[tuple[str, str], list[dict[str, float]]] = {}
    for row in _rows(part):
        shape = {name: float(cell) for name, cell in row.items() if name not in _TEXT_COLUMNS}
        kind = row.get("format") or _KV_FORMATS[row["kv_dtype"]]
        points = groups.setdefault((row["gpu"], kind), [])
        points += [shape | {"size": size, "us": us} for size, us in _points(row)]
    for key, points in groups.items():
        yield key, {name: np.array([point[name] for point in points]) for name in points[0]}


def _points(row: dict[str, str]) -> list[tuple[float, float]]:
    """The `us` column holds size:microseconds pairs."""
    pairs = (point.split(":") for point in row["us"].split())
    return [(float(size), float(us)) for size, us in pairs]


def _rows(part: str) -> list[dict[str, str]]:
    with (DATA / f"{part}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
