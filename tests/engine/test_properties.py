"""What must hold for every scenario."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from dryserve.catalog.devices import find_gpu
from dryserve.catalog.models import find_model
from dryserve.engine.loop import advance
from dryserve.engine.replica import Replica
from dryserve.engine.startup import start_engine
from dryserve.hardware.gpu.rates import rates
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.scenario.load import load
from dryserve.workload.streams import open_sources
from dryserve.workload.traffic import Traffic

from support import LLAMA_8B, command, detailed, scenario, simulate

MAX_MODEL_LEN = 256


@st.composite
def streams(draw):
    stream = draw(
        st.sampled_from(
            [{"rate": 3}, {"rate": 500}, {"rate": 50, "burstiness": 0.2}, {"concurrency": 9}]
        )
    )
    return stream | {
        "requests": draw(st.integers(1, 40)),
        "input_tokens": draw(
            st.sampled_from([64, {"min": 40, "max": 300}, {"mean": 90, "sd": 70}])
        ),
        "output_tokens": draw(st.sampled_from([1, 2, 150, {"min": 1, "max": 120}])),
        "prefix": draw(st.sampled_from([None, {"tokens": 32}, {"tokens": 39, "groups": 3}])),
        "distinct_prompts": draw(st.sampled_from([None, 1, 5])),
        "priority": draw(st.integers(-1, 1)),
    }


@st.composite
def engines(draw):
    block_size = draw(st.sampled_from([4, 16, 64]))
    chunked = draw(st.booleans())
    return {
        "seed": draw(st.integers(0, 1000)),
        "version": draw(st.sampled_from(["0.11.0", "0.19.1", "0.27.1", "0.35.0"])),
        "max_model_len": MAX_MODEL_LEN,
        "block_size": block_size,
        "num_gpu_blocks_override": 1
        + draw(st.sampled_from([1, 2, 20])) * MAX_MODEL_LEN // block_size,
        "max_num_seqs": draw(st.integers(1, 16)),
        "max_num_batched_tokens": draw(st.integers(16, 300)) if chunked else MAX_MODEL_LEN,
        "enable_chunked_prefill": chunked,
        "long_prefill_token_threshold": draw(st.sampled_from([0, 24])),
        "enable_prefix_caching": draw(st.booleans()),
        "async_scheduling": draw(st.booleans()),
        "scheduling_policy": draw(st.sampled_from(["fcfs", "priority"])),
    }


workloads = st.lists(streams(), min_size=1, max_size=3)


@settings(max_examples=200)
@given(workloads, engines())
def test_every_run_ends_and_blocks_are_conserved_at_every_event(workload, engine):
    checked = load(scenario(workload, **engine))
    (model, _), gpu = find_model(LLAMA_8B), find_gpu("H100-SXM")
    limits, _ = start_engine(model, gpu, 1, checked.deployment.engine)
    replica = Replica(limits, StepTimer(model, 1, rates(model, gpu, 1)), gpu.family, False)
    traffic = Traffic([s.stream for s in open_sources(checked, lambda *_: None)], False)
    scheduler, pool = replica.scheduler, replica.scheduler.pool

    events = 0
    while advance(traffic, replica, 1):
        events += 1
        assert events < 200_000, "livelock"
        cached = [run for shelf in pool.cache.shelves.values() for run in shelf]
        owned = [s.slots // pool.block_size - s.cached_blocks for s in scheduler.running]
        in_use = sum(owned) + sum(run.end - run.first for run in cached if run.references)
        assert pool.free + in_use == limits.num_gpu_blocks - 1
        assert sum((run.end - run.first) * run.references for run in cached) == sum(
            s.cached_blocks for s in scheduler.running
        )
        assert all(0 <= s.slots - s.computed < pool.block_size for s in scheduler.running)
        assert len(scheduler.running) <= limits.max_num_seqs
    assert pool.free == limits.num_gpu_blocks - 1
    assert traffic.answered == sum(stream["requests"] for stream in workload)


@settings(max_examples=200)
@given(workloads, engines())
def test_requests_and_tokens_are_conserved(workload, engine):
    run = detailed(workload, **engine)
    result = run.result
    fits = [r for r in run.requests if r.input_tokens < MAX_MODEL_LEN]
    arrived = sum(stream["requests"] for stream in workload)
    assert result.to_dict()["requests"] == {
        "arrived": arrived,
        "completed": len(fits),
        "rejected": arrived - len(fits),
        "unfinished": 0,
    }
    assert result.tokens.input == sum(r.input_tokens for r in fits)
    assert result.tokens.output == sum(
        min(r.output_tokens, MAX_MODEL_LEN - r.input_tokens) for r in fits
    )
    assert sum(stream.requests.arrived for stream in result.streams.values()) == arrived

    # Every token but an answer's last is computed once, unless it was cached or preempted.
    computed = sum(step.shape.tokens for step in run.steps)
    needed = (
        result.tokens.input + result.tokens.output - len(fits) - sum(r.cached_tokens for r in fits)
    )
    assert computed == needed or result.kv.preemptions
    assert all(step.shape.tokens <= engine["max_num_batched_tokens"] for step in run.steps)
    assert all(a.end_us <= b.start_us for a, b in zip(run.steps, run.steps[1:], strict=False))

    # The gaps between tokens add up to the time from each first token to its last.
    gaps = result.tokens.output - len(fits)
    decoding_ms = sum(r.end_us - r.first_token_us for r in fits) / 1000
    assert (result.itl_ms.mean or 0) * gaps == pytest.approx(decoding_ms)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("load_factor", [0.3, 0.6, 0.8])
def test_a_one_at_a_time_server_waits_as_m_d_1_theory_says(load_factor, overlap):
    lengths = {"input_tokens": 200, "output_tokens": 2}
    engine = {"max_num_seqs": 1, "async_scheduling": overlap}
    lone_ms = simulate({"rate": 1, "requests": 1, **lengths}, **engine).e2e_ms.mean
    service_s = (
        1
        / simulate(
            {"concurrency": 8, "requests": 2000, **lengths}, **engine
        ).throughput.requests_per_s
    )

    result = simulate({"rate": load_factor / service_s, "requests": 60_000, **lengths}, **engine)
    pollaczek_khinchine_ms = 1000 * service_s * load_factor / (2 * (1 - load_factor))
    assert result.e2e_ms.mean - lone_ms == pytest.approx(pollaczek_khinchine_ms, rel=0.07)
    assert not result.overloaded


def test_one_seed_gives_the_same_bytes_in_any_process(tmp_path):
    lengths = {"input_tokens": {"mean": 600, "sd": 400}, "output_tokens": {"min": 1, "max": 90}}
    workload = [
        {
            "name": "a",
            "rate": 20,
            "requests": 150,
            "prefix": {"tokens": 128, "groups": 4},
            **lengths,
        },
        {"name": "b", "concurrency": 4, "requests": 50, "distinct_prompts": 7, **lengths},
    ]
    (tmp_path / "s.json").write_text(json.dumps(scenario(workload)))

    def outputs(seed, hash_seed):
        files = ("--requests-csv", "r.csv", "--timeline", "t.json.gz")
        done = command(
            "simulate",
            "s.json",
            "--json",
            "--seed",
            seed,
            *files,
            cwd=tmp_path,
            PYTHONHASHSEED=hash_seed,
        )
        return done.stdout, (tmp_path / "r.csv").read_bytes(), (tmp_path / "t.json.gz").read_bytes()

    first = outputs(1, "1")
    assert outputs(1, "2") == first
    assert all(ours != other for ours, other in zip(first, outputs(2, "1"), strict=True))
