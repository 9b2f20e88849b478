"""llama-bench's rows, as JSON, JSON lines or CSV. Each times the model alone, on one stream."""

from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.checks import Claims
from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.figures import Spread, differ, is_positive
from dryserve.calibration.formats.load import Load
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.formats.verdict import judged
from dryserve.errors import quoted
from dryserve.scenario.values import Text

TOOL = "llama-bench"
# How `model_type` ends, by `llama_model_ftype_name`.
_DTYPES = {
    "Q4_K - Medium": "q4_k_m",
    "Q8_0": "q8_0",
    "F16": "fp16",
    "BF16": "bf16",
    "MXFP4 MoE": "mxfp4",
}
_ALL_LAYERS = 99
_MAX_SD_SHARE = 0.25


class _Row(Struct, kw_only=True):
    build_number: Whole = 0
    cpu_info: str = ""
    gpu_info: str = ""
    model_filename: Text
    model_type: str = ""  # It may be as vague as "llama ?B".
    model_size: Whole | None = None
    model_n_params: Whole | None = None
    n_batch: Whole | None = None
    n_ubatch: Whole | None = None
    n_threads: Whole | None = None
    type_k: str = "f16"
    type_v: str = "f16"
    n_gpu_layers: int = _ALL_LAYERS
    devices: str = "auto"
    embeddings: bool = False
    n_prompt: Whole
    n_gen: Whole
    n_depth: Whole = 0  # Tokens in the cache before the clock starts.
    avg_ns: float  # Of the whole test.
    stddev_ns: float = 0.0
    avg_ts: float | None = None
    samples_ns: list[float] | None = None

    @property
    def gpus(self) -> list[str]:
        """Those that held the model. A build with a GPU names it even when it is not used."""
        if not self.n_gpu_layers or self.devices == "none":
            return []
        return [name.strip() for name in self.gpu_info.split(",") if name.strip()]

    @property
    def weight_dtype(self) -> str | None:
        described = self.model_type.removesuffix(" (guessed)")
        return next((_DTYPES[end] for end in _DTYPES if described.endswith(f" {end}")), None)


def recognises(data: dict[str, Any]) -> bool:
    return "avg_ns" in data and "n_prompt" in data


def read(document: Document) -> list[Observation]:
    row, load = document.as_a(_Row), Load()
    _check_timing(row, load)
    _check_settings(row, load)
    _replay(row, load)
    test_ms = row.avg_ns / 1e6
    run = Observation(
        name=f"{document.name} ({_test_name(row)})",
        tool=TOOL,
        workload={},
        keys=_keys(row),
        completed=1 if row.samples_ns is None else len(row.samples_ns),
        ttft_ms=test_ms if row.n_prompt and not row.n_gen else None,
        tpot_ms=test_ms / row.n_gen if row.n_gen and not row.n_prompt else None,
        e2e_ms=test_ms if row.n_prompt and row.n_gen else None,
        has_server=False,
        model_params=row.model_n_params,
        model_bytes=row.model_size,
    )
    return [judged(run, load, Claims())]


def _test_name(row: _Row) -> str:
    """As in its own table."""
    parts = [f"{kind}{count}" for kind, count in (("pp", row.n_prompt), ("tg", row.n_gen)) if count]
    return ("+".join(parts) or "no test") + (f" @ d{row.n_depth}" if row.n_depth else "")


def _replay(row: _Row, load: Load) -> None:
    load.closed_loop(1)
    load.count(1, 0)
    if row.n_prompt and row.n_depth:
        load.prefix(row.n_depth, 1)
        load.notes.append("Its depth is a prefix that is in the cache before the clock starts.")
    # Each of `n_gen` is a decode step. A server's first token comes from the prefill.
    inputs, outputs = max(1, row.n_depth + row.n_prompt), row.n_gen + 1
    load.lengths(Spread(inputs, 0), Spread(outputs, 0))


def _keys(row: _Row) -> dict[str, Any]:
    # A BLAS library is listed as if it were a processor, before the real one.
    cpu = row.cpu_info.rpartition(",")[2]
    device = ", ".join(dict.fromkeys(row.gpus)) or cpu
    return {
        "model": row.model_filename,
        "deployment.device": " ".join(device.split()),  # Processors' names come padded.
        "deployment.weight_dtype": row.weight_dtype,
        "deployment.cpu.cores": None if row.gpus else row.n_threads,
        "deployment.engine.name": "llama.cpp",
        # A build from a shallow clone, as conda-forge's is, has the number 0 or 1.
        "deployment.engine.version": f"b{row.build_number}" if row.build_number > 1 else None,
        "deployment.engine.max_num_batched_tokens": row.n_batch,
        "deployment.engine.ubatch_size": row.n_ubatch,
    }


def _check_timing(row: _Row, load: Load) -> None:
    if not is_positive(row.avg_ns):
        return
    if row.stddev_ns > _MAX_SD_SHARE * row.avg_ns:
        load.faults.append(
            f"Its repetitions vary by {row.stddev_ns / row.avg_ns:.0%}, so something else was "
            "using the machine."
        )
    tokens_per_s = (row.n_prompt + row.n_gen) * 1e9 / row.avg_ns
    if row.avg_ts is not None and differ(row.avg_ts, tokens_per_s, _MAX_SD_SHARE):
        load.faults.append(
            f"It reports {row.avg_ts:,.1f} tokens a second, but its time gives {tokens_per_s:,.1f}."
        )


def _check_settings(row: _Row, load: Load) -> None:
    for used, what in (
        (row.model_type and not row.weight_dtype, f"the weights of {quoted(row.model_type)}"),
        ({row.type_k, row.type_v} - {"f16", "bf16"}, "a KV cache that is not of 16 bits"),
        (row.gpus, "a GPU"),
        (row.embeddings, "embeddings"),
    ):
        if used:
            load.faults.append(f"It used {what}, which dryserve does not model in llama.cpp.")
