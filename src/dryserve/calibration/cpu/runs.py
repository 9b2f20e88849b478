"""Spare Cores' measurements on CPUs, as scenarios. The table is share-alike, and is not shipped."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from dryserve.catalog.tables import read_rows

TABLE = "cpu/runs.csv"
_GGUF_MODELS = {  # Checkpoints of the same shapes.
    "SmolLM-135M.Q4_K_M.gguf": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "llama-7b.Q4_K_M.gguf": "meta-llama/Llama-2-7b-hf",
    "Llama-3.3-70B-Instruct-Q4_K_M.gguf": "meta-llama/Llama-3.3-70B-Instruct",
}
# By a part of the processor's name. Those after a device's own are of the same generation.
_DEVICES = {
    "Xeon-8375C": ("8375C", "8370C"),
    "Xeon-8488C": ("8488C", "8481C", "8473C"),
    "Xeon-8559C": ("8559C", "8581C", "8573C"),
    "Xeon-6975P-C": ("6975P", "6985P", "6973P"),
    "EPYC-7R13": ("7R13",),
    "EPYC-9R14": ("9R14", "9V74"),
    "EPYC-9R45": ("9R45", "9V45"),
    "Graviton3": ("Graviton3",),
    "Graviton4": ("Graviton4",),
    "Graviton5": ("Graviton5",),
}
_WAVES = 3  # Of a full server's requests, so that the median one has others before and after it.


class CpuRun(Struct, frozen=True, kw_only=True):
    engine: str
    version: str
    instance: str
    cpu: str
    numa_nodes: int
    cores: int
    read_bw_gbs: float
    model: str
    weight_bytes: int = 0
    load: str  # llama-bench's pp or tg; GuideLLM's synchronous or throughput.
    prompt_tokens: int
    output_tokens: int
    tokens_per_s: float
    tp: int = 1
    dp: int = 1
    max_num_seqs: int = 1
    max_num_batched_tokens: int = 2048
    ttft_p50_ms: float = 0.0
    itl_p50_ms: float = 0.0

    @property
    def device(self) -> str:
        """Empty if the catalogue has none of its generation."""
        found = (name for name, parts in _DEVICES.items() if any(p in self.cpu for p in parts))
        return next(found, "")

    @property
    def engine_name(self) -> str:
        return self.engine.lower()

    @property
    def model_name(self) -> str:
        return _GGUF_MODELS.get(self.model, self.model)

    @property
    def concurrency(self) -> int:
        return self.max_num_seqs if self.load == "throughput" else 1

    @property
    def lengths(self) -> tuple[int, int]:
        return max(1, self.prompt_tokens), max(1, self.output_tokens)

    def measured_ms(self) -> dict[str, float]:
        """A full server's TTFT is the load generator's backlog, which was not recorded."""
        if self.load == "pp":
            return {"ttft": 1000 * self.prompt_tokens / self.tokens_per_s}
        if self.load == "tg":
            return {"tpot": 1000 / self.tokens_per_s}
        if self.load == "throughput":
            return {"tpot": self.itl_p50_ms}
        return {"ttft": self.ttft_p50_ms, "tpot": self.itl_p50_ms}

    def scenario(self) -> dict[str, Any]:
        """Of one of its `dp` replicas. A lone request has its NUMA node's bandwidth to itself."""
        sharing = self.dp if self.load == "throughput" else min(self.dp, self.numa_nodes)
        cpu = {
            "cores": self.cores // self.dp,
            "memory_gb_per_s": self.read_bw_gbs / sharing,
            "numa_nodes": max(1, self.numa_nodes // self.dp),
        }
        engine = {
            "name": self.engine_name,
            "version": self.version,
            "max_num_seqs": self.max_num_seqs,
            "max_num_batched_tokens": self.max_num_batched_tokens,
            "max_model_len": sum(self.lengths) + 1,
        }
        return {
            "model": self.model_name,
            "workload": closed_loop(self.concurrency, *self.lengths),
            "deployment": {
                "device": self.device,
                "tp": self.tp,
                "weight_dtype": "q4_k_m" if self.weight_bytes else None,
                "cpu": cpu,
                "engine": engine,
            },
        }


def closed_loop(concurrency: int, input_tokens: int, output_tokens: int) -> dict[str, int]:
    return {
        "concurrency": concurrency,
        "requests": _WAVES * concurrency if concurrency > 1 else 1,
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
    }


def cpu_runs(folder: Path) -> tuple[CpuRun, ...]:
    return read_rows(TABLE, CpuRun, folder)
