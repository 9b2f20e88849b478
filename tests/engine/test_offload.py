"""KV offload against an LRU of blocks and hand arithmetic, and the sizes of compressed KV."""

from collections import OrderedDict

import pytest
from hypothesis import given, settings, strategies as st

from dryserve.workload.request import NEVER

from cluster.parts import at
from support import detailed, refusal, shared, simulate

KV_BYTES = 32 * 8 * 128 * 2 * 2  # Of one token of Llama 8B.
PROMPT = {"input_tokens": 1025, "output_tokens": 1, "prefix": {"tokens": 1024}}
ONE_PROMPT = {"num_gpu_blocks_override": 70, "block_size": 16, "max_model_len": 1100}


def gib(tokens):
    return tokens * KV_BYTES / 2**30


def replayed(tmp_path, prompts, **keys):
    """Each prompt is its blocks of 512 tokens, and one token more. They come 10 s apart."""
    rows = [
        f'{{"timestamp": {10_000 * n}, "input_length": {512 * len(ids) + 1}, '
        f'"output_length": 1, "hash_ids": {[*ids, 10**6 + n]}}}\n'
        for n, ids in enumerate(prompts)
    ]
    (tmp_path / "trace.jsonl").write_text("".join(rows))
    return detailed({"trace": tmp_path / "trace.jsonl", "trace_time_unit": "ms"}, **keys)


def test_on_mooncake_offload_raises_the_hit_rate_towards_its_bound():
    trace = shared("formats/traces/mooncake_conversation_first5000.jsonl")
    bound = 22_170_900 / 65_330_959  # Every block that an earlier prompt had.
    keys = {"num_gpu_blocks_override": 10_000, "block_size": 16, "max_model_len": 131_072}

    def hits(tiers):
        kv = simulate({"trace": trace, "rate_scale": 0.2}, kv_offload=tiers, **keys).kv
        assert sum(kv.tier_hit_rates.values()) == pytest.approx(kv.prefix_hit_rate * bool(tiers))
        return kv.prefix_hit_rate

    host = {"host": {"gib": 256}}
    rates = list(map(hits, [None, host, host | {"disk": {"gib": 1024}}, {"host": {"gib": 10**5}}]))
    assert rates == sorted(set(rates))
    assert rates[0] < bound / 4
    assert 0.99 * bound < rates[-1] <= bound


@pytest.mark.parametrize(
    ("tiers", "tier", "seconds_per_gb"),
    [
        ({"host": {"gib": 1}}, "host", 1 / 25),
        ({"host": {"gib": 1, "gb_per_s": 2}}, "host", 1 / 2),
        ({"disk": {"gib": 1}}, "disk", 1 / 5),
        ({"host": {"gib": gib(1024)}, "disk": {"gib": 1}}, "disk", 1 / 5 + 1 / 25),
    ],
)
def test_an_evicted_prompt_comes_back_at_its_tiers_bandwidth(tmp_path, tiers, tier, seconds_per_gb):
    done = replayed(tmp_path, [[1, 2], [3, 4], [1, 2]], kv_offload=tiers, **ONE_PROMPT)
    again, left = done.requests[-1], 4 * 16  # Of its 69 blocks, the second prompt took 65.
    assert again.cached_tokens == 1024
    took_s = (again.load.end_us - again.load.start_us) / 1e6
    assert took_s == pytest.approx((1024 - left) * KV_BYTES / 1e9 * seconds_per_gb, rel=0.001)
    assert again.first_token_us > again.load.end_us
    rates = done.result.kv.tier_hit_rates
    assert (rates["device"], rates[tier]) == pytest.approx((left / 3075, (1024 - left) / 3075))


def test_a_tier_that_is_nearly_always_read_is_near_saturation():
    def is_warned(share):
        """Two prompts take turns in a cache for one, and each loads 960 tokens a second."""
        stream = PROMPT | {"rate": 0.5, "burstiness": float("inf"), "requests": 100}
        pause = [{"rate": 0, "duration_s": 1}, {"rate": 0.5, "duration_s": 200}]
        later = stream | {"rate": None, "requests": None, "stages": pause}
        disk = {"gib": 1, "gb_per_s": 960 * KV_BYTES / 1e9 / share}
        overlapping = at(0.001, input_tokens=8)  # Or it would pass for a closed loop.
        result = simulate([stream, later, overlapping], kv_offload={"disk": disk}, **ONE_PROMPT)
        return any("Near saturation" in warning for warning in result.warnings)

    assert (is_warned(0.7), is_warned(0.9)) == (False, True)


def test_the_load_of_a_request_that_timed_out_wakes_nobody_later():
    """A replica that stalls sleeps until the next load ends, which must not be in the past."""
    twice = {"rate": 0.1, "requests": 2, "burstiness": float("inf"), "timeout_s": 1, **PROMPT}
    others = [at(time_s, input_tokens=1025, output_tokens=1) for time_s in (5, 30)]
    slow = {"disk": {"gib": 1, "gb_per_s": 0.02}}
    done = detailed([twice, *others], kv_offload=slow, **ONE_PROMPT)
    assert [request.reason for request in done.requests if request.load] == ["timeout"]
    assert done.pools[0].pods[0].replica.connectors[0].next_us == NEVER


def test_loads_from_one_tier_take_turns():
    twice = {"rate": 0.1, "requests": 2, "burstiness": float("inf"), **PROMPT}
    evicting = at(5, "evicting", input_tokens=4410, output_tokens=1)
    streams = [twice | {"name": "a"}, twice | {"name": "b"}, evicting]
    keys = {"num_gpu_blocks_override": 277, "block_size": 16, "max_model_len": 4416}
    done = detailed(streams, kv_offload={"host": {"gib": 8, "gb_per_s": 1}}, **keys)
    first, second = (request.load for request in done.requests if request.load)
    assert second.start_us < first.end_us
    assert second.end_us - first.end_us == pytest.approx(1024 * KV_BYTES / 1e3, abs=2)


@settings(max_examples=60)
@given(
    prompts=st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=2), min_size=2, max_size=12),
    host_blocks=st.integers(1, 6),
)
def test_a_tier_is_an_lru_that_drops_a_prompts_tail_first(tmp_path_factory, prompts, host_blocks):
    lru, expected, chains = OrderedDict(), [], []
    for prompt in prompts:
        chain = [int("".join(str(n + 1) for n in prompt[: k + 1])) for k in range(len(prompt))]
        chains.append(chain)
        expected.append(next((k for k, b in enumerate(chain) if b not in lru), len(chain)))
        for block in reversed(chain[:host_blocks]):
            lru[block] = lru.pop(block, None)
        while len(lru) > host_blocks:
            lru.popitem(last=False)
    tiers = {"host": {"gib": gib(512 * host_blocks) * 1.001}}
    keys = {"block_size": 512, "num_gpu_blocks_override": 4, "max_model_len": 1100}
    folder = tmp_path_factory.mktemp("lru")
    with_tier = replayed(folder, chains, kv_offload=tiers, **keys).requests
    on_device = replayed(folder, chains, **keys).requests
    assert [r.cached_tokens for r in with_tier] == [
        max(512 * blocks, r.cached_tokens) for blocks, r in zip(expected, on_device, strict=True)
    ]


@pytest.mark.parametrize("tier", ["host", "disk"])
def test_the_precise_index_finds_a_prefix_that_only_a_tier_has(tmp_path, tier):
    seen = []

    def first_replica(request, candidates):
        seen.append((candidates[0].matched_tokens, candidates[0].host_tokens))
        return [float(not index) for index in range(len(candidates))]

    gateway = {"prefix_index": "precise", "scorers": {first_replica: 1}}
    keys = ONE_PROMPT | {"replicas": 2, "gateway": gateway}
    replayed(tmp_path, [[1, 2], [3, 4], [1, 2]], **keys)
    replayed(tmp_path, [[1, 2], [3, 4], [1, 2]], kv_offload={tier: {"gib": 1}}, **keys)
    assert (seen[2], seen[5]) == ((64, 0), (1024, 960 * (tier == "host")))


@pytest.mark.parametrize(
    ("dtype", "token_bytes"),
    [
        ("fp8", 32 * 256),
        ("nvfp4", 32 * 2 * (64 + 8)),
        ("int4_per_token_head", 32 * 2 * (64 + 4)),
        # vLLM's slots for a head of 128 are 196, 134, 118 and 102 bytes. Four layers stay in bf16.
        ("turboquant_k8v4", 28 * 196 + 4 * 512),
        ("turboquant_4bit_nc", 28 * 134 + 4 * 512),
        ("turboquant_k3v4_nc", 28 * 118 + 4 * 512),
        ("turboquant_3bit_nc", 28 * 102 + 4 * 512),
    ],
)
def test_a_compressed_cache_holds_what_its_bytes_allow(dtype, token_bytes):
    keys = {"kv_cache_memory_bytes": 2**33, "max_model_len": 2048, "block_size": 16}
    result = simulate(device="B200", kv_cache_dtype=dtype, **keys)
    assert result.kv.capacity_tokens == pytest.approx(2**33 / (8 * token_bytes), abs=16)
    assert any("not validated" in warning for warning in result.warnings) == (dtype != "fp8")


def test_a_compressed_cache_is_quicker_to_read():
    asked = {"concurrency": 32, "requests": 32, "input_tokens": 8000, "output_tokens": 200}
    wide, narrow = (
        simulate(asked, kv_cache_dtype=dtype).itl_ms.p50 for dtype in ("fp8", "int4_per_token_head")
    )
    assert narrow < 0.9 * wide


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"kv_offload": {}}, "kv_offload has no tier"),
        ({"kv_offload": {"host": {"gb_per_s": 5}}}, "kv_offload.host.gib is missing"),
        ({"kv_offload": {"disk": {"gib": 0.001}}}, "cannot hold one block"),
        ({"kv_cache_dtype": "nvfp4", "version": "0.27.1"}, "no kernel for nvfp4 on H100"),
        ({"kv_cache_dtype": "turboquant_k8v4", "version": "0.18.0"}, "0.27 and later"),
    ],
)
def test_bad_keys_are_named(keys, named):
    assert named in refusal(**keys)
