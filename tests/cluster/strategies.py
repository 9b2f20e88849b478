"""Random clusters, with every mechanism in any combination that is modelled."""

from hypothesis import strategies as st

from dryserve.scenario.load import load

from support import LLAMA_8B


def one_of(*values):
    return st.sampled_from(values)


def sections(**keys):
    return st.fixed_dictionaries(keys)


streams = st.builds(
    dict.__or__,
    one_of({"rate": 3}, {"rate": 300}, {"rate": 40, "burstiness": 0.2}, {"concurrency": 7}),
    sections(
        requests=st.integers(1, 50),
        input_tokens=one_of(64, {"min": 40, "max": 300}),
        output_tokens=one_of(1, 150, {"min": 1, "max": 120}),
        prefix=one_of(None, {"tokens": 39, "groups": 3}),
        priority=st.integers(-1, 1),
        timeout_s=one_of(None, None, 0.004, 0.3, 2),
        session=one_of(None, None, {"turns": 3, "think_s": 0.2, "added_tokens": 9}),
    ),
)
engines = sections(
    max_model_len=st.just(256),
    num_gpu_blocks_override=one_of(70, 400),
    max_num_seqs=one_of(2, 16),
    max_num_batched_tokens=one_of(48, 512),
    async_scheduling=st.booleans(),
    scheduling_policy=one_of("fcfs", "priority"),
    api_server_count=one_of(1, 1, 3),
)
CROWDED = {"cores": 4, "neighbours": 12}
hosts = one_of(
    *[None] * 3,
    CROWDED,
    CROWDED | {"neighbours_window": {"start_s": 0.1, "duration_s": 0.5}, "priority": "engine"},
    {"cores": 1, "smt": True, "logits_processor_us": 300, "spin_wait": False},
    {"control": "blink"},
    {"control": "blink", "dpu": {"cores": 1}},
)
SCALING = {"max_replicas": 4, "queue_length": 1, "period_s": 0.1, "scale_down_window_s": 0.2}
SPOTS = [{"interruptions_per_hour": 3600, "notice_s": notice_s} for notice_s in (0, 0.1, 30)]
pools = sections(
    device=one_of("H100-SXM", "L40S"),
    pp=one_of(1, 1, 2),
    replicas=st.integers(1, 3),
    engine=engines,
    host=hosts,
    autoscaling=one_of(None, None, SCALING, SCALING | {"min_replicas": 0}),
    cold_start=sections(provision_s=one_of(0, 0.5), weights_gb_per_s=st.just(1000)),
    losses=st.lists(sections(at_s=one_of(0, 0.05, 0.4, 2), replaced=st.booleans()), max_size=3),
    spot=one_of(None, None, *SPOTS),
)
overflows = one_of(None, {}, {"in_flight": 1}, {"in_flight": 3, "wait_ms": 0})
gateways = sections(
    routing=one_of("llm-d", "llm-d", "round-robin", "random", "least-loaded"),
    prefix_index=one_of(None, "precise", {"name": "precise", "speculative_indexing": True}),
    admission=one_of(
        "always", "saturation", "slo-aware", {"name": "token-bucket", "tokens_per_s": 2000}
    ),
    saturation=one_of(None, None, {"name": "concurrency-detector", "max_concurrency": 3}),
    flow_control=one_of(None, True, {"ttl_s": 0.2, "max_requests": 9, "fairness": "round-robin"}),
    retries=st.integers(0, 2),
)


@st.composite
def plain_keys(draw):
    deployment = draw(st.lists(pools, min_size=1, max_size=3))
    workload = draw(st.lists(streams, min_size=1, max_size=3))
    workload[0]["priority"] = 0
    for pool in deployment:
        if (pool["host"] or {}).get("control"):
            pool["pp"] = 1
            pool["engine"] |= {"scheduling_policy": "fcfs", "api_server_count": 1}
    if len(deployment) > 1:
        workload[-1]["pool"] = draw(one_of(None, "pool-1"))
    for index, pool in enumerate(deployment[1:], 1):
        if (limits := draw(overflows)) is not None:
            pool["overflow"] = {"pool": f"pool-{draw(st.integers(0, index - 1))}", **limits}
    keys = {"workload": workload, "deployment": deployment, "gateway": draw(gateways)}
    model = draw(one_of(LLAMA_8B, LLAMA_8B, "google/gemma-2-2b-it"))
    return {"model": model, "slo": {"ttft_p99_ms": 100}, **keys}


DRAFTS = sections(
    tokens=one_of(1, 3, 7),
    acceptance=one_of(0, 0.7, 1),
    method=one_of("eagle", "mtp", "ngram", "draft_model"),
)
TIERS = [{"gib": 0.05}, {"gib": 4, "gb_per_s": 0.5}]
OFFLOADS = [{"host": TIERS[0]}, {"disk": TIERS[1]}, {"host": TIERS[0], "disk": TIERS[1]}]
MIXTURE, WINDOWED = "Qwen/Qwen3-30B-A3B", "google/gemma-2-2b-it"
RECURRENT = "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"


def _add_mechanisms(draw, pool, model, shared):
    """Each where it is modelled."""
    engine = pool["engine"]
    if (pool["host"] or {}).get("control"):
        pool["host"] = None
    engine |= shared | {
        "block_size": draw(one_of(16, 16, 64)),
        "num_gpu_blocks_override": draw(one_of(40, 70, 400)),
        "max_num_batched_tokens": draw(one_of(20, 48, 512)),
        "long_prefill_token_threshold": draw(one_of(0, 0, 9)),
    }
    if engine["name"] == "vllm":
        engine["scheduler_reserve_full_isl"] = draw(one_of(None, None, False))
    pool["network"] = {"gbit_per_s": draw(one_of(400, 1)), "gpus_per_node": draw(one_of(8, 1))}
    if model in (MIXTURE, RECURRENT):
        pool["device"] = "H200"
        if pool["pp"] == 1:
            pool["dp"] = pool["ep"] = draw(one_of(1, 2, 3))
    if model == RECURRENT:
        return
    if model != WINDOWED:
        pool["kv_offload"] = draw(one_of(None, *OFFLOADS))
        engine["num_gpu_blocks_override"] = draw(one_of(18, 30, 400))
    engine["max_loras"] = draw(one_of(None, 1, 2))
    if pool["pp"] == 1 and (drafts := draw(st.none() | DRAFTS)):
        drafts |= {} if engine["name"] == "vllm" else {"method": "eagle"}
        is_own = drafts["method"] == "draft_model"
        engine["speculative"] = drafts | {"model": "Qwen/Qwen3-0.6B" if is_own else None}
        if drafts["method"] == "eagle" and engine["name"] == "vllm":
            engine["version"] = draw(one_of(None, "0.27.1"))


@st.composite
def keys_with_mechanisms(draw, may_split=True):
    keys = draw(plain_keys())
    model = keys["model"] = draw(one_of(LLAMA_8B, LLAMA_8B, MIXTURE, MIXTURE, WINDOWED, RECURRENT))
    deployment, gateway = keys["deployment"], keys["gateway"]
    if may_split and draw(st.booleans()):
        for pool in draw(st.lists(pools, min_size=1, max_size=2)):
            scaling = pool["autoscaling"] and SCALING
            deployment.append(pool | {"role": "prefill", "autoscaling": scaling})
        deployment[0]["role"] = "decode"
        gateway["disaggregation"] = {"non_cached_tokens": draw(one_of(16, 16, 100))}
        if gateway["admission"] == "slo-aware":
            gateway["admission"] = "always"
    name = draw(one_of("vllm", "vllm", "sglang", "trtllm")) if model == LLAMA_8B else "vllm"
    dtype = draw(one_of("auto", "auto", "int4_per_token_head")) if name == "vllm" else "auto"
    for pool in deployment:
        _add_mechanisms(draw, pool, model, {"name": name, "kv_cache_dtype": dtype})
    for stream in keys["workload"] if model != RECURRENT else ():
        stream["lora"] = draw(one_of(None, {"adapters": 5}, {"adapters": 2, "rank": 8}))
    gateway["scorers"] = draw(one_of(None, {"lora-affinity-scorer": 2, "prefix-cache-scorer": 1}))
    return keys


def clusters(may_split=True):
    return (plain_keys() | keys_with_mechanisms(may_split)).map(load)


@st.composite
def cruising_clusters(draw):
    """With nothing that would keep sequences from cruising, and little room."""
    keys = draw(plain_keys()) | {"model": LLAMA_8B}
    for stream in keys["workload"][draw(one_of(0, 0, 1)) :]:
        stream["timeout_s"] = None
    if draw(one_of(False, False, True)):
        keys["deployment"].append(draw(pools) | {"role": "prefill"})
        keys["deployment"][0]["role"] = "decode"
        keys["gateway"]["admission"] = "always"
    for pool in keys["deployment"]:
        pool |= {"pp": 1, "losses": [], "spot": None, "autoscaling": None}
        pool |= {"host": draw(one_of(None, CROWDED)), "kv_offload": draw(one_of(None, *OFFLOADS))}
        size = draw(one_of(16, 16, 1, 48))
        pool["engine"] |= {
            "block_size": size,
            "num_gpu_blocks_override": draw(one_of(340, 700, 6000)) // size,
            "max_num_batched_tokens": draw(one_of(16, 48, 512)),
            "enable_prefix_caching": draw(one_of(True, True, bool(pool["kv_offload"]))),
            "version": draw(one_of(None, "0.11.0")),
        }
    return load(keys)
