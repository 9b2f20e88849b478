"""One replica's command, while it is being written."""

from typing import Any

from msgspec.structs import asdict

from dryserve.catalog.devices import Gpu
from dryserve.catalog.pims import Pim
from dryserve.engine.adapter_setup import with_adapter_slots
from dryserve.engine.any_server import start_any_server
from dryserve.engine.host_setup import HOST_FLAGS
from dryserve.engine.releases import nearest_release
from dryserve.errors import InputError
from dryserve.planning.commands.command import find_checkpoint
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import Engine, Scenario

_EAGLE = "./eagle-head"
_ENCODER_KEYS = (
    "max_model_len",
    "max_num_seqs",
    "max_num_batched_tokens",
    "ubatch_size",
    "scheduling_policy",
    "performance_mode",
    *HOST_FLAGS,
)


class ReplicaDraft:
    """An engine's writer takes from `keys` those that it has a flag for."""

    def __init__(self, scenario: Scenario, pool: int = 0) -> None:
        self.deployment = scenario.pools()[pool][1]
        self.server, _ = start_any_server(scenario, pool)
        self.role = ""
        if is_split(scenario):
            self.role = "prefill" if self.deployment.role == "prefill" else "decode"
        self.nodes = self.server.layout.nodes if isinstance(self.server.device, Gpu) else 1
        if isinstance(self.server.device, Pim):
            raise InputError(f"{self.server.device.name} is not built, so no command starts it.")
        self.settings = self.server.settings
        if self.settings.control == "blink":
            raise InputError("Blink has no public code, so no command starts it.")
        self.checkpoint = find_checkpoint(scenario.model)
        engine = with_adapter_slots(scenario, pool)
        self.release = nearest_release(engine.version, engine.name)
        version = (engine.version or self.release.version).removeprefix("v")
        self.title = f"{self.release.title} {version}"
        self.notes = list(self.checkpoint.notes)
        if version != self.release.version:
            self.notes.append(
                f"The flags are those of {self.release.title} {self.release.version}, the nearest "
                "release that dryserve knows."
            )
        unset = asdict(Engine())
        self.keys: dict[str, Any] = {"max_model_len": self.settings.max_model_len} | {
            key: value
            for key, value in asdict(engine).items()
            if value != unset[key] and key not in ("name", "version")
        }
        if self.server.model.pooling:
            self._keep_encoder_keys()
        if self.settings.max_loras and engine.name != "sglang":  # Which says how.
            self.notes.append("Add your adapters, by the names that requests ask for.")

    def _keep_encoder_keys(self) -> None:
        """The result has warned of those that are left out."""
        if self.keys.pop("max_batch_wait_ms", None):
            self.notes.append(
                f"{self.title} starts a batch as soon as it is idle. To wait max_batch_wait_ms for "
                "a larger one, gather requests in front of it."
            )
        self.keys = {key: value for key, value in self.keys.items() if key in _ENCODER_KEYS}
        self.keys["max_num_batched_tokens"] = self.settings.max_num_batched_tokens
        if self.release.engine in ("sglang", "trtllm"):  # Only vLLM turns these off by itself.
            self.keys |= {"enable_chunked_prefill": False, "enable_prefix_caching": False}

    def flags(self, **names: str) -> list[object]:
        """For the keys that are set and only need another name."""
        given = [key for key in names if key in self.keys]
        return [word for key in given for word in (names[key], self.keys.pop(key))]

    def drafter(self) -> str | None:
        """Its checkpoint, unless it has none of its own."""
        keys = self.deployment.engine.speculative
        if keys and keys.model:
            return find_checkpoint(keys.model).argument
        if keys and keys.drafts_by == "eagle":
            self.notes.append(f"{_EAGLE} stands for the checkpoint of the model's EAGLE head.")
            return _EAGLE
        return None

    def sizes(self, tp: str, pp: str, ep: str = "") -> list[object]:
        """Engines that take a size for `ep` count the GPUs of all ranks in `tp`."""
        layout = self.server.layout
        words: list[object] = [tp, layout.expert_gpus if ep else layout.tp]
        if layout.pp > 1:
            words += [pp, layout.pp]
        if ep and layout.ep > 1:
            words += [ep, layout.ep]
        return words

    def even_nodes(self) -> int:
        """For --nnodes, which gives every node as many GPUs. The simulation fills each in turn."""
        gpus, tp = self.server.layout.gpus, self.server.layout.tp
        each = next(
            n for n in range(gpus // self.nodes, 0, -1) if not gpus % n and not (n % tp and tp % n)
        )
        if gpus // each != self.nodes:
            self.notes.append(
                f"{self.title} takes as many GPUs from every node, so the command has "
                f"{gpus // each} nodes of {each}, where {self.nodes} nodes were simulated."
            )
        return gpus // each

    def cache_tokens(self) -> int | None:
        """For engines that size the cache in tokens."""
        sizes = [
            self.keys.pop(key, 0) for key in ("num_gpu_blocks_override", "kv_cache_memory_bytes")
        ]
        if not any(sizes):
            return None
        self.notes.append(
            f"{self.title} takes the KV cache's size as a cap in tokens. It allocates less if its "
            "memory fraction leaves less."
        )
        return self.settings.usable_tokens

    def graph_batch(self) -> int | None:
        """The simulation has a CUDA graph for every decode batch, and these engines do not."""
        if self.deployment.engine.max_num_seqs is None:
            self.notes.append(
                f"By default {self.title} has CUDA graphs only for smaller batches than were "
                "simulated. Set deployment.engine.max_num_seqs, and the command covers them all."
            )
        return self.deployment.engine.max_num_seqs
