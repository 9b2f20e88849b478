import pytest

import dryserve
from dryserve.scenario.load import load

from cluster.parts import assembly, at, endpoints, query
from support import ROOT, detailed, refusal, simulate


def overload(overrides):
    return dryserve.simulate(load(ROOT / "examples" / "admission.yaml", overrides.items()))


def test_with_always_chat_misses_its_ttft():
    result = overload({"gateway.admission": "always"})
    assert result.overloaded
    assert result.streams["chat"].ttft_ms.p99 > 300
    assert result.streams["chat"].slo.met is False


@pytest.mark.parametrize("seed", range(4))
def test_slo_aware_holds_300_ms_on_four_h100s_and_still_serves_batch(seed):
    result = overload({"seed": seed})
    chat, batch = result.streams["chat"], result.streams["batch"]
    assert chat.slo.met
    assert chat.ttft_ms.p99 <= 300
    assert chat.requests.completed == chat.requests.arrived
    assert batch.throughput.requests_per_s >= 8
    assert result.rejections == batch.rejections == {"slo-aware": batch.requests.rejected}


CHAT, BATCH, TTFT = "workload.0.rate", "workload.1.rate", "slo.ttft_p99_ms"


@pytest.mark.parametrize(
    "overrides",
    [
        {CHAT: 1},
        {CHAT: 25},
        {BATCH: 200},
        {CHAT: 8, TTFT: 200},
        {CHAT: 8, "workload.0.spikes": [{"start_s": 100, "duration_s": 20, "factor": 3}]},
        {CHAT: 10, "workload.0.burstiness": 0.5},
        {CHAT: 3, "deployment.replicas": 1},
        {"gateway.routing": "round-robin"},
        {"deployment.engine.max_num_seqs": 32},
        {"deployment.engine.num_gpu_blocks_override": 3000},
        {CHAT: 8, "workload.1.input_tokens": 300, "workload.1.output_tokens": 4000},
        {CHAT: 10, "workload.1.input_tokens": {"mean": 2000, "sd": 1500}, TTFT: 400},
        {"model": "Llama-3.1-8B-Instruct", CHAT: 25, BATCH: 150},
        {"model": "Llama-3.1-70B-Instruct", "deployment.tp": 4, CHAT: 8, TTFT: 500},
        {"model": "Qwen3-8B", "deployment.device": "L40S", CHAT: 4, TTFT: 600},
        {"model": "Qwen3-30B-A3B", BATCH: 150},
    ],
    ids=str,
)
def test_slo_aware_holds_for_other_loads_and_models(overrides):
    chat, batch = (overload(overrides).streams[name] for name in ("chat", "batch"))
    assert chat.slo.met
    assert not chat.requests.rejected
    assert batch.requests.rejected
    assert batch.requests.completed > 100


def test_slo_aware_sheds_little_when_there_is_room():
    batch = overload({CHAT: 2, BATCH: 5}).streams["batch"].requests
    assert batch.rejected < 0.05 * batch.arrived


def test_slo_aware_spares_a_replica_for_a_prompt_that_takes_most_of_the_target():
    streams = overload({CHAT: 1, BATCH: 1, "workload.1.input_tokens": 4000}).streams
    assert streams["chat"].slo.met
    assert streams["batch"].requests.completed > 0.8 * streams["batch"].requests.arrived


def test_slo_aware_changes_nothing_without_sheddable_traffic():
    ours, always = (
        overload({"workload.1.priority": 0, BATCH: 20, "gateway.admission": name})
        for name in ("slo-aware", "always")
    )
    assert ours.streams == always.streams


def test_slo_aware_needs_a_target():
    assert "slo.ttft_p99_ms" in refusal(gateway={"admission": "slo-aware"})


def bucket(**settings):
    return assembly(admission={"name": "token-bucket", **settings}).admission(None, 1)


def test_a_token_bucket_by_hand():
    policy = bucket(tokens_per_s=100, burst_tokens=250)
    # It holds 250, 150, 50, 100, then its most and so takes the 900, and owes 650.
    asked = [(0, 100), (0, 100), (0, 100), (0.5, 100), (60, 900), (66, 1), (67, 50)]
    admitted = [policy.admits(query(n, arrival_us=int(s * 1e6)), []) for s, n in asked]
    assert admitted == [True, True, False, True, True, False, True]


@pytest.mark.parametrize("per_stream", [False, True])
def test_streams_share_a_bucket_or_have_their_own(per_stream):
    policy = bucket(tokens_per_s=100, per_stream=per_stream)
    assert [policy.admits(query(100, stream=name), []) for name in "aab"] == [1, 0, per_stream]


def test_saturation_sheds_only_sheddable_requests_from_1_on():
    policy = assembly(admission="saturation").admission(None, 1)
    full, nearly = endpoints(waiting=[10, 0]), endpoints(waiting=[9, 0])
    assert policy.admits(query(priority=-1), nearly)
    assert not policy.admits(query(priority=-1), full)
    assert policy.admits(query(priority=0), full)


def test_a_burst_sees_one_snapshot():
    """A replica that was idle at the last scrape takes all that come before the next."""
    busy = at(0, "busy", output_tokens=2000)
    burst = at(1.001, "burst", count=40)
    stale, own_counts = (
        [r.replica for r in detailed([busy, burst], replicas=2, gateway=keys).requests]
        for keys in ({}, {"routing": "least-loaded"})
    )
    assert set(stale[1:]) == {1 - stale[0]}
    assert sorted(own_counts.count(replica) for replica in (0, 1)) == [20, 21]


@pytest.mark.parametrize(("interval_ms", "changes"), [(50, 20), (250, 4)])
def test_metrics_change_only_at_a_scrape(interval_ms, changes):
    usage = []

    def first(request, candidates):
        usage.append(candidates[0].kv_usage)
        return candidates[0]

    workload = at(0, count=1001, input_tokens=16, output_tokens=500)
    simulate(workload, gateway={"routing": first, "scrape_interval_ms": interval_ms})
    steps = [ms for ms in range(1, 1001) if usage[ms] != usage[ms - 1]]
    assert set(steps) <= set(range(0, 1001, interval_ms))
    assert len(steps) >= changes * 0.75


def test_a_client_that_is_turned_away_waits_a_second():
    admission = {"name": "token-bucket", "tokens_per_s": 1}
    run = detailed({"concurrency": 2, "duration_s": 2.5}, gateway={"admission": admission})
    assert run.result.requests.completed == 1
    assert {0, 1_001_000, 2_002_000} <= {request.arrival_us for request in run.requests}
