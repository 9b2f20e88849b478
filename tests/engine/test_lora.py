"""LoRA: popularity, slots, loads, memory, step time, prefixes and llm-d's scorer."""

from collections import Counter

import pytest
from hypothesis import given, settings, strategies as st

from dryserve.catalog.models import find_model
from dryserve.engine.adapters import Adapters
from dryserve.engine.tally import Tally
from dryserve.hardware.gpu.lora import adapter_bytes
from dryserve.workload.request import Adapter

from cluster.parts import assembly, endpoints, query
from engine.drive import Drive, ask, engine
from support import LLAMA_8B, detailed, drawn, refusal, simulate

# Llama 8B's seven projections in 32 layers. PEFT reports the same 41,943,040 weights at rank 16.
WEIGHTS_PER_RANK = 32 * (2 * (4096 + 4096) + 2 * (4096 + 1024) + 3 * (4096 + 14336))


def tuned(adapters, rank=16, skew=1, **keys):
    return {
        "rate": 1,
        "requests": 1,
        "lora": {"adapters": adapters, "rank": rank, "skew": skew},
    } | keys


@pytest.mark.parametrize(("skew", "weights"), [(0, [1, 1, 1]), (1, [6, 3, 2]), (2, [36, 9, 4])])
def test_popularity_follows_the_skew(skew, weights):
    requests, _ = drawn(tuned(3, skew=skew, requests=20_000))
    counts = Counter(request.adapter.id for request in requests)
    shares = [counts[number] / 20_000 for number in (1, 2, 3)]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.01)


def test_slots_take_memory_by_rank():
    assert adapter_bytes(find_model(LLAMA_8B)[0], 16) == 2 * 16 * WEIGHTS_PER_RANK == 2 * 41_943_040
    lost = simulate().kv.capacity_tokens - simulate(tuned(9, 64), max_loras=8).kv.capacity_tokens
    assert lost == pytest.approx(8 * 2 * 64 * WEIGHTS_PER_RANK / 2**17, abs=16)


def test_a_step_costs_more_by_rank_and_by_adapter():
    def gap_ms(adapters, rank):
        lora = {"adapters": adapters, "rank": rank, "skew": 0} if adapters else None
        asked = {"concurrency": 16, "requests": 16, "output_tokens": 200, "lora": lora}
        return simulate(asked, max_loras=16).itl_ms.p50

    gaps = [gap_ms(0, 0), gap_ms(1, 16), gap_ms(1, 256), gap_ms(1000, 256)]
    assert gaps == sorted(set(gaps))
    # Each further adapter is read, at no more than the datasheet's 3.35 TB/s.
    assert gaps[3] - gaps[2] > 14 * 2 * 256 * WEIGHTS_PER_RANK / 3.35e9


def test_the_first_request_waits_for_its_adapter_to_load():
    asked = tuned(1, requests=2, rate=0.1, burstiness=float("inf"))
    first, second = detailed(asked, lora_load_gb_per_s=0.5).requests
    size_gb = 2 * 16 * WEIGHTS_PER_RANK / 1e9
    expected_us = 1e6 * (size_gb / 0.5 + size_gb / 25)
    assert first.ttft_us - second.ttft_us == pytest.approx(expected_us, rel=0.01)


def drive(requests, adapters, slots, in_memory=None, **keys):
    settings_ = engine(max_loras=slots, max_cpu_loras=in_memory or slots, **keys)
    for request, number in zip(requests, adapters, strict=True):
        request.adapter = Adapter(number, 1) if number else None
    driven, tally = Drive(settings_, requests), Tally(False)
    driven.scheduler.adapters = Adapters(settings_, 10.0, 100.0, tally)
    return driven


def test_a_request_with_no_slot_is_passed_over_and_keeps_its_place():
    driven = drive([ask(4, 2) for _ in range(6)], [1, 2, 3, 1, 0, 4], slots=2, max_num_seqs=4)
    assert [list(step) for step in driven.steps()] == [[0, 1, 3, 4]] * 2 + [[2, 5]] * 2


def test_adapters_come_from_the_nearest_place_that_still_has_them():
    requests = [ask(4, 1, step) for step in range(6)]
    driven = drive(requests, [1, 1, 2, 1, 3, 2], slots=1, in_memory=2)
    assert [batch.load_us for batch in driven.batches()] == [110, 0, 110, 10, 110, 110]


@settings(max_examples=300)
@given(
    asked=st.lists(st.tuples(st.integers(0, 2), st.integers(1, 5), st.integers(0, 4)), min_size=1),
    slots=st.integers(1, 3),
    seqs=st.integers(1, 5),
)
def test_setting_requests_aside_admits_as_walking_the_whole_queue_does(asked, slots, seqs):
    arrivals = [sum(gap for gap, _, _ in asked[: n + 1]) for n in range(len(asked))]
    adapters, left = [adapter for _, _, adapter in asked], [tokens for _, tokens, _ in asked]
    requests = [ask(2, tokens, step) for tokens, step in zip(left, arrivals, strict=True)]
    running, waiting = [], []
    for step, scheduled in enumerate(drive(requests, adapters, slots, max_num_seqs=seqs).steps()):
        waiting += [n for n, arrival in enumerate(arrivals) if arrival == step]
        for n in list(waiting):
            in_batch = {adapters[other] for other in [*running, n]} - {0}
            if len(running) < seqs and len(in_batch) <= slots:
                running.append(n)
                waiting.remove(n)
        assert list(scheduled) == running
        for n in running:
            left[n] -= 1
        running = [n for n in running if left[n]]
    assert not any(left)


@pytest.mark.parametrize("tiers", [None, {"host": {"gib": 8}}])
def test_a_prefix_is_cached_for_each_adapter_apart(tiers):
    asked = tuned(5, requests=100, input_tokens=600, output_tokens=2, prefix={"tokens": 512})
    seen = set()
    for request in detailed(asked, max_loras=5, kv_offload=tiers).requests:
        assert request.cached_tokens == 512 * (request.adapter.id in seen)
        seen.add(request.adapter.id)
    assert len(seen) == 5


def test_the_affinity_scorer_has_llm_ds_four_scores():
    candidates = endpoints(
        running_adapters=[{7, 8}, {8}, {8}, {8, 9}],
        waiting_adapters=[set(), set(), {7}, set()],
        max_adapters=[2] * 4,
    )
    assembly(scorers={"lora-affinity-scorer": 1}).router().route(query(adapter=7), candidates, 0)
    assert [endpoint.score for endpoint in candidates] == pytest.approx([1, 0.8, 0.6, 0])


@pytest.mark.parametrize("has_adapters", [False, True])
def test_the_affinity_scorer_is_warned_of_without_adapters(has_adapters):
    asked = tuned(2, requests=5) if has_adapters else None
    result = simulate(asked, replicas=2, gateway={"scorers": {"lora-affinity-scorer": 1}})
    assert any("scorer has no effect" in warning for warning in result.warnings) != has_adapters


def test_the_affinity_scorer_saves_loads():
    def loads(scorers):
        asked = tuned(16, skew=0, rate=30, requests=1500)
        result = simulate(asked, replicas=4, max_loras=4, gateway={"scorers": scorers})
        assert any("not validated" in warning for warning in result.warnings)
        return result.lora.loads_from_disk

    assert loads({"lora-affinity-scorer": 2, "queue-scorer": 1}) < loads({"queue-scorer": 1}) / 2


@pytest.mark.parametrize(
    ("workload", "keys", "named"),
    [
        (tuned(2, rank=64), {"max_lora_rank": 16}, "max_lora_rank is 16, and workload.lora.rank"),
        (tuned(2), {"max_loras": 4, "max_cpu_loras": 2}, "max_cpu_loras (2) is below"),
        (tuned(0), {}, "workload.lora.adapters is 0"),
        # Each rank has 2,621,440 weights of 2 bytes, so 64 slots of rank 512 take 160 GiB.
        (tuned(2, rank=512), {"max_loras": 64}, "160.0 GiB are for deployment.engine.max_loras"),
    ],
)
def test_bad_keys_are_named(workload, keys, named):
    assert named in refusal(workload, **keys)
