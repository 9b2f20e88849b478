from collections import OrderedDict

import pytest
from hypothesis import given, settings, strategies as st

from cluster.parts import assembly, at, endpoints, query
from support import detailed, shared, simulate

BLOCK = 64


def hashes(tokens, segments, unique):
    """One for each block, as llm-d has it: all the tokens up to the block's end."""
    text = [(segment, index) for segment, length in segments for index in range(length)]
    text += [("own", unique)] * (tokens - len(text))
    return [hash(tuple(text[:end])) for end in range(BLOCK, tokens + BLOCK, BLOCK)]


prompts = st.tuples(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from([30, 64, 100, 192, 300])), max_size=3),
    st.sampled_from([0, 0, 1, 70, 200]),
    st.integers(0, 2),
).filter(lambda prompt: prompt[0] or prompt[1])


@settings(max_examples=300)
@given(st.lists(prompts, max_size=30), st.sampled_from([3, 8, 40]), st.sampled_from([4, 2048]))
def test_the_approximate_index_equals_an_lru_of_block_hashes(sent, capacity, most_blocks):
    keys = {"name": "approximate", "max_prefix_tokens_to_match": most_blocks * BLOCK}
    index, candidates = assembly(prefix_index=keys).index(16), endpoints(3, blocks=capacity)
    lrus = [OrderedDict() for _ in candidates]
    for unique, (segments, own, target) in enumerate(sent):
        tokens = own + sum(length for _, length in segments)
        blocks, expected = hashes(tokens, segments, unique)[:most_blocks], [0] * len(lrus)
        for block in blocks:
            if not any(block in lru for lru in lrus):
                break
            expected = [n + BLOCK * (block in lru) for n, lru in zip(expected, lrus, strict=True)]
        request = query(tokens, segments)
        index.look_up(request, candidates, 0)
        assert [endpoint.matched_tokens for endpoint in candidates] == expected
        holders = sorted(endpoint.index for endpoint in request.holders)
        assert holders == [number for number, tokens in enumerate(expected) if tokens]
        assert request.indexed_tokens == len(blocks) * BLOCK

        index.note_routed(request, candidates[target])
        for block in blocks:
            lrus[target][block] = None
            lrus[target].move_to_end(block)
            if len(lrus[target]) > capacity:
                lrus[target].popitem(last=False)


def test_the_precise_index_is_late_needs_an_unbroken_run_and_counts_duplicates():
    index = assembly(prefix_index={"name": "precise", "event_delay_ms": 2}).index(16)
    request, (one, other) = query(200, [(7, 170)]), endpoints(2)
    key = request.prefix[0][0]

    def matches(now_us):
        index.look_up(request, [one, other], now_us)
        return one.matched_tokens, other.matched_tokens

    index.publish(one, [(key, 0, 20, True), (key, 0, 4, True)], 0)
    index.publish(other, [(key, 1, 10, True)], 0)
    assert matches(1999) == (0, 0)
    assert matches(2000) == (160, 0)  # Ten whole blocks of the 170 tokens.
    index.publish(one, [(key, 2, 20, False)], 2000)
    assert matches(4000) == (64, 0)


def seen(workload, index, **keys):
    """What the gateway believes of each prompt, and what the engine then finds."""
    believed = []

    def first(request, candidates):
        believed.append(candidates[0].matched_tokens)
        return candidates[0]

    run = detailed(workload, gateway={"routing": first, "prefix_index": index}, **keys)
    return believed, [request.cached_tokens for request in run.requests]


SLOW = {"rate": 0.2, "burstiness": float("inf"), "requests": 150, "output_tokens": 20}
SMALL_CACHE = {"num_gpu_blocks_override": 400, "max_model_len": 2048, "block_size": 16}


@pytest.mark.parametrize(
    "shape",
    [
        {"prefix": {"tokens": 900, "groups": 12}},
        {"input_tokens": 200, "rate": 0.05, "session": {"turns": 5, "think_s": 47}},
    ],
)
def test_the_precise_index_is_the_true_cache_through_evictions(shape):
    cache = SMALL_CACHE | {"num_gpu_blocks_override": 400 if "prefix" in shape else 200}
    believed, found = seen(SLOW | shape, "precise", **cache)
    assert believed == found
    assert len(set(found)) > 2
    assert 0 in found[30:]


def test_the_approximate_index_believes_in_what_the_engine_has_evicted():
    workload = SLOW | {"prefix": {"tokens": 896, "groups": 12}}
    believed, found = seen(workload, "approximate", **SMALL_CACHE)
    assert believed.count(0) == 12  # 400 blocks of 64 tokens hold all twelve.
    assert found.count(0) > 40


@pytest.mark.parametrize(("speculates", "second"), [(False, 0), (True, 512)])
def test_a_routed_prompt_is_invisible_to_the_precise_index_unless_it_guesses(speculates, second):
    index = {"name": "precise", "speculative_indexing": speculates}
    assert seen(at(0, count=2, prefix={"tokens": 512}), index)[0] == [0, second]


@pytest.mark.parametrize("index", ["approximate", "precise"])
def test_llm_d_beats_round_robin_where_prefixes_fit_the_cluster_but_not_a_replica(index):
    # 64 prefixes of 4,000 tokens, on 8 replicas that hold 64,000 tokens each.
    workload = {"rate": 20, "requests": 4000, "input_tokens": 4200, "output_tokens": 32}
    workload["prefix"] = {"tokens": 4000, "groups": 64}
    llm_d, round_robin = (
        simulate(
            workload,
            replicas=8,
            block_size=16,
            num_gpu_blocks_override=4000,
            gateway={"routing": routing, "prefix_index": index},
        ).kv.prefix_hit_rate
        for routing in ("llm-d", "round-robin")
    )
    assert 0.85 < llm_d < 4000 / 4200
    assert round_robin < 16 / 64  # A replica can hold at most 16 of them.


@pytest.mark.parametrize("blocks", [None, 10**7])
@pytest.mark.parametrize(
    "gateway", [{}, {"prefix_index": "precise"}, {"routing": "round-robin"}], ids=str
)
def test_mooncakes_reuse_stays_within_its_bound(gateway, blocks):
    workload = {"trace": str(shared("formats/traces/mooncake_conversation_first5000.jsonl"))}
    result = simulate(workload, replicas=8, gateway=gateway, num_gpu_blocks_override=blocks)
    assert result.requests.completed == 5000
    assert 0.03 < result.kv.prefix_hit_rate <= 22_170_900 / 65_330_959
