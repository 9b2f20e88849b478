"""The CPU runs' harness on GPUs, which checks the other side of "CPU or GPU?". It fits nothing."""

from pathlib import Path

from msgspec import Struct

from dryserve.calibration.cpu.runs import closed_loop
from dryserve.calibration.cpu.scores import Signed, by_group, simulated_errors
from dryserve.calibration.replay import on_all_cores
from dryserve.calibration.validation import Errors
from dryserve.catalog.tables import read_rows

TABLE = "gpu/small_gpu_runs.csv"
_DEVICES = {  # The others are named as in the catalogue.
    "A100 80GB PCIe": "A100-PCIe-80GB",
    "A100-SXM4-40GB": "A100-SXM-40GB",
    "A100-SXM4-80GB": "A100-SXM-80GB",
    "H100 80GB HBM3": "H100-SXM",
    "H100 NVL": "H100-NVL",
}


class SmallGpuRun(Struct, frozen=True, kw_only=True):
    version: str
    gpu: str
    gpus: int
    tp: int
    model: str
    max_num_batched_tokens: int
    load: str
    prompt_tokens: int
    output_tokens: int
    tokens_per_s: float
    ttft_p50_ms: float
    itl_p50_ms: float

    @property
    def is_alone(self) -> bool:
        return self.load == "synchronous"

    @property
    def group(self) -> str:
        return f"{self.model.partition('/')[2]}, {'one request' if self.is_alone else 'under load'}"


def small_gpu_errors(folder: Path) -> dict[str, Errors]:
    """With spare GPUs, a run under load had an unknown number of replicas, and is left out."""
    rows = read_rows(TABLE, SmallGpuRun, folder)
    runs = [run for run in rows if run.is_alone or run.gpus == run.tp]
    errors = on_all_cores(replay_on_gpu, runs, lambda *_: None)
    return by_group(zip((run.group for run in runs), errors, strict=True))


def replay_on_gpu(run: SmallGpuRun) -> Signed:
    """Under load, as many clients as were decoding at once, by Little's law."""
    clients, measured = 1, {"ttft": run.ttft_p50_ms, "tpot": run.itl_p50_ms}
    if not run.is_alone:
        clients = max(1, round(run.tokens_per_s * run.itl_p50_ms / 1000))
        del measured["ttft"]
    name = run.gpu.removeprefix("NVIDIA ")
    engine = {
        "version": run.version,
        "max_num_batched_tokens": run.max_num_batched_tokens,
        "max_model_len": run.prompt_tokens + run.output_tokens + 1,
    }
    scenario = {
        "model": run.model,
        "workload": closed_loop(clients, run.prompt_tokens, run.output_tokens),
        "deployment": {"device": _DEVICES.get(name, name), "tp": run.tp, "engine": engine},
    }
    return simulated_errors(scenario, measured)
