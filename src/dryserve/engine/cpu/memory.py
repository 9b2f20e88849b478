"""What a CPU replica's memory must hold, and what is left of it for the KV cache."""

from bisect import bisect_left
from collections.abc import Callable

from msgspec import Struct

from dryserve.catalog.model import Model
from dryserve.engine.cpu.share import Share
from dryserve.engine.settings import EngineSettings
from dryserve.engine.sizing import SHORTEST_MODEL_LEN
from dryserve.errors import InputError
from dryserve.hardware.cpu.weights import weight_bytes
from dryserve.hardware.gpu.footprint import layer_peak_bytes
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.memory import GIB
from dryserve.scenario.schema import Engine

# Assumed: the operating system, and the engine's code and libraries.
_RUNTIME_BYTES = {"vllm": 2 * GIB, "llama.cpp": GIB}
_SHORT_CONTEXT = 2048


class Memory(Struct, frozen=True, kw_only=True):
    """Bytes of one process."""

    share: Share
    model: Model
    total: float
    weights: float
    overhead: float
    parts: int  # The machine has this many times `total`.

    @property
    def is_known(self) -> bool:
        return self.share.memory_gib is not None

    @property
    def spare(self) -> float:
        return self.total - self.weights - self.overhead

    def refusal(self, problem: str = "", advice: str = "") -> InputError:
        where = "a NUMA node's" if self.parts > 1 else "its"
        key = "instance" if self.share.instance else "memory_gib"
        problem = problem or f"deployment.cpu.{key}: {self.model.name} does not fit"
        return InputError(
            f"{problem} on {self.share.label}: of {where} {self.total / GIB:,.1f} GiB, weights "
            f"take {self.weights / GIB:,.1f} and buffers and the system {self.overhead / GIB:.1f}. "
            f"{advice or 'Use more memory, or narrower weights.'}"
        )


class Started(Struct, frozen=True, kw_only=True):
    """What an engine has worked out."""

    settings: EngineSettings
    memory: Memory
    cache_bytes: float = 0.0
    is_cache_asked_for: bool = False  # A key sets its size, so a smaller one would not do.
    pass_tokens: int  # The most that go through the weights at once.
    warnings: list[str]

    @property
    def least_gib(self) -> float:
        """Of a machine that could start."""
        memory, cache_bytes = self.memory, self.cache_bytes * self.is_cache_asked_for
        return memory.parts * (memory.weights + memory.overhead + cache_bytes) / GIB

    def assumptions(self) -> list[str]:
        memory = self.memory
        if memory.is_known:
            return []
        held = f"{memory.weights / GIB:,.1f} GiB of weights"
        if self.cache_bytes:
            held += f" and a KV cache of {self.cache_bytes / GIB:,.1f} GiB"
        note = f"Memory is taken to hold {held}. Set deployment.cpu.memory_gib or instance."
        if self.cache_bytes > memory.spare and not self.is_cache_asked_for:
            note += " A listed price covers the cache only if max_model_len is set."
        return [note]


def plan_memory(share: Share, model: Model, engine: str, tp: int, pass_tokens: int) -> Memory:
    """A process of vLLM is bound to the memory of one NUMA node."""
    parts = share.machine.numa_nodes if engine == "vllm" else 1
    weights = weight_bytes(model, tp).total
    activations = 2 * layer_peak_bytes(model, Layout(tp), pass_tokens, _SHORT_CONTEXT)  # In fp32.
    overhead = _RUNTIME_BYTES[engine] + activations
    gib = share.memory_gib or share.likely_gib(parts * (weights + overhead) / GIB)
    memory = Memory(
        share=share,
        model=model,
        total=gib * GIB / parts,
        weights=weights,
        overhead=overhead,
        parts=parts,
    )
    if memory.is_known and memory.spare <= 0:
        raise memory.refusal()
    return memory


def longest_that_fits(
    memory: Memory, flags: Engine, fits: Callable[[int], bool], cache: str, advice: str
) -> tuple[int, list[str]]:
    """The max_model_len to run with, and a warning if it is less than the model's own."""
    model = memory.model
    wanted = flags.max_model_len or model.context
    if fits(wanted):
        return wanted, []
    lengths = range(SHORTEST_MODEL_LEN, wanted)
    fitting = bisect_left(lengths, True, key=lambda length: not fits(length))
    if not fitting:
        raise memory.refusal(
            f"deployment.engine: there is no room for a request in {cache}", advice
        )
    longest = lengths[fitting - 1]
    if flags.max_model_len:
        raise memory.refusal(
            f"deployment.engine.max_model_len is {wanted:,}, too long for {cache}",
            f"Lower it to {longest:,} or less. {advice}",
        )
    return longest, [
        f"The model's context of {wanted:,} tokens is too long for {cache}, so max_model_len is "
        f"{longest:,}. The real server will need to be told so."
    ]
