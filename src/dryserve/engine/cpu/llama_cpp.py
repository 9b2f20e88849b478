"""How llama.cpp's server starts: a number of slots, each with a context of its own."""

from msgspec.structs import asdict, replace

from dryserve.catalog.model import GGUF_FORMATS, Model
from dryserve.engine.cpu.memory import Started, longest_that_fits, plan_memory
from dryserve.engine.cpu.share import Share
from dryserve.engine.encoder import start_encoder
from dryserve.engine.kv_groups import FULL_ATTENTION, KvLayout
from dryserve.engine.refusals import check_limits
from dryserve.engine.releases import nearest_release
from dryserve.engine.sizing import settings_from
from dryserve.errors import InputError
from dryserve.scenario.schema import Engine

_KEY = "deployment.engine"
_FORMATS = (*GGUF_FORMATS, "bf16", "fp16", "mxfp4")
_KEYS = (
    "max_num_seqs",
    "max_num_batched_tokens",
    "ubatch_size",
    "max_model_len",
    "enable_prefix_caching",
)
TRUE_OF_IT = {"async_scheduling": False, "enable_chunked_prefill": True}  # With no flag.
OLD_BUILD = "b4753"
PROMPT_CACHE_BYTES = 8 * 2**30  # Later builds keep idle slots' prompts in this much more memory.
_SLOTS = {"b9222": 4, OLD_BUILD: 1}
_MOST_SLOTS = 256
_BATCH, _UBATCH = 2048, 512
_BLOCK_SIZE = 16  # It has no blocks. This is how finely the simulation matches prefixes.


def start_llama_cpp(model: Model, share: Share, tp: int, flags: Engine) -> Started:
    _check(model, tp, flags)
    release = nearest_release(flags.version, flags.name)
    warnings = []
    if flags.version and flags.version != release.version:
        warnings.append(
            f"llama.cpp {flags.version} is simulated with the defaults of {release.version}, the "
            "nearest build that dryserve knows."
        )
    slots = flags.max_num_seqs or _SLOTS[release.version]
    if model.pooling:
        return _start_encoder(model, share, replace(flags, max_num_seqs=slots), warnings)

    batch = flags.max_num_batched_tokens or _BATCH
    ubatch = min(flags.ubatch_size or _UBATCH, batch)
    if ubatch < (flags.ubatch_size or 0):
        warnings.append(f"llama.cpp lowers ubatch_size to max_num_batched_tokens, {batch:,}.")
    if (flags.max_model_len or 0) > model.context:
        warnings.append(
            f"max_model_len is above the {model.context:,} tokens that {model.name} was trained "
            "for. Recent builds of llama.cpp cut a slot's context to that."
        )
    if model.recurrent and flags.enable_prefix_caching is not False:
        warnings.append(
            "llama.cpp's checkpoints of recurrent state are not modelled: no prompt hits."
        )
    memory = plan_memory(share, model, "llama.cpp", tp, ubatch)
    room = memory.spare
    if flags.max_model_len is None and release.version != OLD_BUILD:
        room -= min(PROMPT_CACHE_BYTES, room / 2)

    def cache_bytes(length: int) -> int:
        return slots * _slot_bytes(model, length, ubatch)

    length, shortened = longest_that_fits(
        memory,
        flags,
        lambda length: not memory.is_known or cache_bytes(length) <= room,
        f"the KV cache of {slots} slot{'s' * (slots > 1)}",
        "With a lower max_num_seqs, each slot has more.",
    )
    cache = KvLayout(
        block_size=_BLOCK_SIZE,
        block_bytes=0,
        groups=FULL_ATTENTION,
        prefix_caching=flags.enable_prefix_caching is not False and not model.recurrent,
    )
    blocks = slots * -(-length // _BLOCK_SIZE) + 1  # No slot can run short, so none is preempted.
    settings = settings_from(flags, release, cache, (batch, slots, length), blocks)
    check_limits(settings)
    return Started(
        settings=settings,
        memory=memory,
        cache_bytes=cache_bytes(length),
        is_cache_asked_for=flags.max_model_len is not None,
        pass_tokens=ubatch,
        warnings=warnings + shortened,
    )


def _start_encoder(model: Model, share: Share, flags: Engine, warnings: list[str]) -> Started:
    """An input cannot be cut, so the server makes its two batch sizes one."""
    sizes = {flags.max_num_batched_tokens, flags.ubatch_size} - {None}
    if len(sizes) > 1:
        raise InputError(
            f"{_KEY}.ubatch_size and {_KEY}.max_num_batched_tokens differ, and for an encoder "
            "llama.cpp needs them equal. Remove one."
        )
    flags = replace(flags, max_num_batched_tokens=flags.max_num_batched_tokens or flags.ubatch_size)
    settings, idle_keys = start_encoder(model, flags, (_UBATCH, _MOST_SLOTS))
    batch = settings.max_num_batched_tokens
    memory = plan_memory(share, model, "llama.cpp", 1, batch)
    warnings = warnings + idle_keys
    return Started(settings=settings, memory=memory, pass_tokens=batch, warnings=warnings)


def _check(model: Model, tp: int, flags: Engine) -> None:
    if tp > 1:
        raise InputError(
            f"deployment.tp cannot be {tp}: llama.cpp is one process on all the cores."
        )
    if model.weight_dtype not in _FORMATS or (model.weight_dtype == "mxfp4" and not model.experts):
        raise InputError(
            f"deployment.weight_dtype: llama.cpp cannot load {model.name} in {model.weight_dtype}. "
            "Set it to q4_k_m, q8_0, bf16 or fp16."
        )
    unset, own = asdict(Engine()), (*_KEYS, "name", "version", "max_batch_wait_ms")
    for key, value in asdict(flags).items():
        if key not in own and value not in (unset[key], TRUE_OF_IT.get(key, unset[key])):
            raise InputError(
                f"{_KEY}.{key} is not modelled in llama.cpp. Its keys are {', '.join(_KEYS)}."
            )
    if (flags.max_num_seqs or 0) > _MOST_SLOTS:
        raise InputError(
            f"{_KEY}.max_num_seqs is {flags.max_num_seqs:,}, but llama.cpp has at most "
            f"{_MOST_SLOTS} slots."
        )


def _slot_bytes(model: Model, length: int, ubatch: int) -> int:
    window, state = model.window, model.recurrent
    tokens = model.attention_layers * length
    if window:
        tokens -= window.layers * max(0, length - window.tokens - ubatch)
    return tokens * model.layer_kv_bytes() + (state.layers * state.state_bytes() if state else 0)
