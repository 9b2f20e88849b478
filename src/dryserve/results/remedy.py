"""What would stop a GPU waiting for its host: the cure for the largest loss of time."""

import math

from dryserve.engine.blink.startup import blink_obstacle
from dryserve.engine.host_threads import INTAKE, STREAM
from dryserve.engine.server import Server
from dryserve.results.host_usage import HostUsage, ThreadUse

_SATURATED = 0.8
_QUEUES = 0.5  # Below this utilisation, a job seldom waits long for another.
_GRAPH_TOKENS = 512
_NOTABLE = 0.25  # Of a thread's busy time.
_RELIES_ON_PREFIXES = 0.1  # Above this hit rate, Blink's lack of a prefix cache may cost more.


def remedy(usage: HostUsage, prefix_hit_rate: float) -> str:
    pool, threads = usage.pool, usage.threads.values()
    keys, host = pool.keys, f"{pool.place}.host"
    if keys.host.control == "blink":
        return f"The DPU's cores cannot keep up. Raise {host}.dpu.cores, or add replicas."
    # Streaming has only the time of the steps to keep up in.
    limits = {INTAKE: _SATURATED, STREAM: _SATURATED * usage.in_steps}
    in_front = any(use.busy > limits.get(use.role, math.inf) for use in threads)
    in_front |= 2 * usage.share("starved_us") > usage.gpu_wait_share
    culprit = max(
        (use for use in threads if (use.role in (INTAKE, STREAM)) == in_front),
        key=lambda use: use.busy,
    )
    own_work = _of_front_end(usage, culprit) if in_front else _of_engine(usage)
    suits_blink = prefix_hit_rate < _RELIES_ON_PREFIXES and _starts_on_blink(usage)
    if cure := _of_contention(usage, culprit, suits_blink):
        return cure if in_front else cure + _smaller_steps(usage)
    return own_work


def _of_contention(usage: HostUsage, use: ThreadUse, suits_blink: bool) -> str:
    costs, host = usage.pool.host, f"{usage.pool.place}.host"
    machine = costs.machine
    # One for each thread that spins, and as many as the front end keeps busy.
    front_end = sum(u.on_core for u in usage.threads.values() if u.role in (INTAKE, STREAM))
    wanted = int(costs.spinning_threads) + min(
        int(costs.intake_threads + costs.stream_threads), math.ceil(front_end) + 1
    )
    away = [
        "move the neighbours away",
        *["use control: blink (a research prototype)"] * suits_blink,
    ]
    more = f" with {host}.cores above that" * (wanted >= machine.cores)
    reserve = f"Set {host}.reserved_cores to {wanted}{more}"
    # Neighbours who come for a short while hardly show in the whole run's busy time.
    busy = min(use.busy, usage.share("crowded_us") or use.busy)
    is_crowded = use.off_core > _NOTABLE * busy
    if is_crowded and use.role in (INTAKE, STREAM) and usage.pool.keys.host.priority == "engine":
        cures = _any_of(f"Set {host}.priority to all", f"set reserved_cores to {wanted}{more}")
        return f"The real-time engine goes first, and the front end waits for a core. {cures}"
    if is_crowded and machine.neighbours and not machine.reserved_cores:
        return f"Its threads wait for cores that the neighbours hold. {_any_of(reserve, *away)}"
    is_stretched = use.stretched > _NOTABLE * busy
    if machine.own_cores < wanted and (is_crowded or (is_stretched and machine.smt)):
        cure = reserve if machine.reserved_cores else f"Raise {host}.cores to {wanted}"
        return f"Its threads take turns on too few cores. {cure}."
    if is_stretched and machine.neighbours:
        if machine.smt and not machine.reserved_cores:
            return f"The neighbours slow its cores. {_any_of(reserve, *away)}"
        return f"Its caches are polluted. {_any_of(f'Set {host}.cache_partitioning', *away)}"
    return ""


def _smaller_steps(usage: HostUsage) -> str:
    """It costs no money, and helps where the waits are for the kernels of large steps."""
    settings = usage.pool.server.settings
    has_graph = settings.name == "vllm" and not settings.enforce_eager
    has_graph &= settings.max_num_seqs * 2 >= _GRAPH_TOKENS and not usage.pool.server.model.pooling
    if not has_graph or 2 * usage.share("launch_wait_us") < usage.gpu_wait_share:
        return ""
    key = f"{usage.pool.place}.engine.max_num_batched_tokens"
    return f" With {key} at {_GRAPH_TOKENS}, every step fits a CUDA graph and waits far less."


def _starts_on_blink(usage: HostUsage) -> bool:
    server = usage.pool.server
    return isinstance(server, Server) and not blink_obstacle(
        server.model, server.gpu, server.layout, usage.pool.keys.engine, usage.pool.keys.host
    )


def _any_of(*cures: str) -> str:
    return f"{', '.join(cures[:-1])}, or {cures[-1]}."


def _of_front_end(usage: HostUsage, use: ThreadUse) -> str:
    engine = f"{usage.pool.place}.engine"
    if usage.pool.server.settings.tokenizer_mode == "slow":
        return f"The slow tokenizer holds up the front end. Set {engine}.tokenizer_mode to auto."
    if use.role == INTAKE and use.busy < _QUEUES:
        return "Each prompt takes long to tokenise. Use a faster tokenizer, or faster cores."
    job = "reading and tokenising requests" if use.role == INTAKE else "streaming tokens"
    return f"The front end falls behind in {job}. Raise {engine}.api_server_count."


def _of_engine(usage: HostUsage) -> str:
    settings, engine = usage.pool.server.settings, f"{usage.pool.place}.engine"
    cause = max(("gap_us", "launch_wait_us", "logits_us"), key=usage.share)
    if cause == "logits_us":
        return "Steps wait for the Python logits processor. Drop it, or run it on the GPU."
    if cause == "launch_wait_us" and settings.enforce_eager:
        cure = f"Turn {engine}.enforce_eager off, which helps the steps that fit a CUDA graph."
        return f"Kernels are launched one by one. {cure}"
    if cause == "launch_wait_us":
        return "Steps that fit no CUDA graph are launched kernel by kernel. Use faster cores."
    can_overlap = settings.pipeline_parallel_size == 1 and not usage.pool.server.model.pooling
    if can_overlap and not settings.async_scheduling:
        return f"The GPU idles while each step is prepared. Turn {engine}.async_scheduling on."
    return "Preparing a step takes longer than it can hide. Use faster cores, or more replicas."
