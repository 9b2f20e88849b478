"""A replica on CPU cores, looked up and started."""

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.cpus import Cpu
from dryserve.catalog.model import Model
from dryserve.catalog.rental import Rental
from dryserve.engine.cpu.host import host_costs
from dryserve.engine.cpu.llama_cpp import start_llama_cpp
from dryserve.engine.cpu.memory import Started
from dryserve.engine.cpu.probed import probed_share
from dryserve.engine.cpu.share import Share, find_share
from dryserve.engine.cpu.vllm import start_vllm
from dryserve.engine.host import HostCosts
from dryserve.engine.host_factors import least_added_ms, scale_host
from dryserve.engine.releases import nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.startup import with_formats
from dryserve.errors import InputError
from dryserve.hardware.cpu.constants import EngineConstants, cpu_constants
from dryserve.hardware.cpu.speeds import BUSY_SHARE_OF_TDP, IDLE_SHARE_OF_TDP, Speeds, speeds_of
from dryserve.hardware.cpu.step_time import CpuTimer
from dryserve.hardware.cpu.work import Work, work_of
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.scenario.cpu import CpuShare
from dryserve.scenario.factors import AT_PEAK, DEFAULTS, LEAST_FACTOR, Factors
from dryserve.scenario.schema import Deployment, Prices

_STARTERS = {"vllm": start_vllm, "llama.cpp": start_llama_cpp}
CPU_ENGINES = tuple(_STARTERS)
MEASURED_FORMATS = {"vllm": "bf16", "llama.cpp": "q4_k_m"}


class CpuServer(Struct, frozen=True, kw_only=True):
    """`AnyServer` says what its methods are for. The GPUs' `table` plays no part."""

    model: Model
    share: Share
    layout: Layout
    started: Started
    work: Work
    fitted: EngineConstants
    slowdown: float
    was_fp16: bool  # The checkpoint, which is served in bf16.
    factors: Factors = DEFAULTS

    @property
    def device(self) -> Cpu:
        return self.share.machine.cpu

    @property
    def device_count(self) -> int:
        return 1

    @property
    def label(self) -> str:
        return self.share.label

    @property
    def settings(self) -> EngineSettings:
        return self.started.settings

    @property
    def purchase_usd(self) -> float | None:
        return None

    def rental(self, prices: Prices, spot: bool) -> Rental | None:
        return self.share.rental(self.started.least_gib, prices, spot)

    def assumptions(self, table: Constants) -> list[str]:
        cpu, engine, dtype = self.device, self.settings.name, self.model.weight_dtype
        title = nearest_release(None, engine).title
        notes = self.share.assumptions() + self.started.assumptions()
        notes.append(
            f"No CPU's power was measured. The cores draw {IDLE_SHARE_OF_TDP:.0%} of their share "
            f"of {self.share.whole_power} at rest and {BUSY_SHARE_OF_TDP:.0%} in a step."
        )
        if (like := self.fitted.measured_isa(cpu.isa)) != cpu.isa:
            notes.append(f"{title} was not measured on {cpu.isa}, and takes {like}'s constants.")
        if dtype != MEASURED_FORMATS[engine] and self.factors == DEFAULTS:
            notes.append(
                f"{title} was measured on CPUs in {MEASURED_FORMATS[engine]} only. In {dtype}, "
                "just the bytes and the peak rate differ."
            )
        if self.was_fp16:
            notes.append("vLLM is told to serve bf16, which CPUs multiply faster than fp16.")
        if engine == "llama.cpp" and self.factors == DEFAULTS:
            notes.append("llama.cpp runs at the speed of b4753, of early 2025, with no --numa.")
        if engine == "llama.cpp" and self.settings.enable_prefix_caching:
            notes.append(
                "Slots share one prompt cache. The real server computes a prefix once for each "
                "slot that holds it, and may keep fewer old prompts."
            )
        return notes

    def timer(self, table: Constants | None = None) -> CpuTimer:
        speeds = self._speeds(self.factors)
        return CpuTimer(self.work, speeds, self.started.pass_tokens, self.slowdown)

    def host(self, table: Constants | None = None) -> HostCosts:
        threads = self.share.machine.threads(self.settings.name)
        costs = host_costs(
            self.model, self.settings.version, threads, self.fitted.host, self.slowdown
        )
        scale_host(costs, self.factors)
        return costs

    def least_factors(self, table: Constants | None = None) -> Factors:
        """Those at which it reaches the datasheet's peaks."""
        usual, peak = self._speeds(DEFAULTS), self._speeds(AT_PEAK)
        return Factors(
            compute=peak.flop_s / usual.flop_s,
            decode_compute=peak.flop_s / usual.flop_s,
            # Unpacking takes as long as reading on few cores, and no datasheet limits it.
            memory=peak.read_byte_s / (usual.read_byte_s + usual.unpack_byte_s),
            prefill_attention=peak.attention_flop_s / usual.attention_flop_s,
            decode_attention=peak.attention_flop_s / usual.attention_flop_s,
            overhead=LEAST_FACTOR,
            host=LEAST_FACTOR,
            added_request_ms=least_added_ms(replace(self, factors=DEFAULTS).host()),
        )

    def _speeds(self, factors: Factors) -> Speeds:
        machine, engine = self.share.machine, self.settings.name
        return speeds_of(machine, self.work, engine, self.layout.tp, self.fitted, factors)


def start_cpu_server(model: Model, cpu: Cpu, deployment: Deployment) -> tuple[CpuServer, list[str]]:
    """With warnings. Raises where the real one would not start."""
    flags = deployment.engine
    _check(model, cpu, deployment)
    share = (probed_share if cpu.is_probed else find_share)(cpu, deployment.cpu or CpuShare())
    was_fp16 = (flags.name, model.weight_dtype, deployment.weight_dtype) == ("vllm", "fp16", None)
    model = replace(model, weight_dtype="bf16") if was_fp16 else model
    if deployment.weight_dtype not in (None, model.weight_dtype):  # Its cache's scales go too.
        model = replace(model, kv_dtype="16-bit")
    model = with_formats(model, deployment)
    started = _STARTERS[flags.name](model, share, deployment.tp, flags)
    server = CpuServer(
        model=model,
        share=share,
        layout=Layout(deployment.tp),
        started=started,
        work=work_of(model, deployment.tp),
        fitted=cpu_constants().engines[flags.name],
        slowdown=deployment.slowdown,
        was_fp16=was_fp16,
    )
    return server, share.warnings() + started.warnings


def _check(model: Model, cpu: Cpu, deployment: Deployment) -> None:
    if deployment.engine.name not in CPU_ENGINES:
        raise InputError(
            f"deployment.engine.name: {deployment.engine.name} is not modelled on CPUs such as "
            f"{cpu.name}. Use {' or '.join(CPU_ENGINES)}."
        )
    for key in ("pp", "ep"):
        if getattr(deployment, key) > 1:
            raise InputError(f"deployment.{key} above 1 is not modelled on CPUs.")
    if model.latent and model.latent.indexer:
        raise InputError(
            f"deployment.device: the sparse attention of {model.name} is not modelled on CPUs."
        )
