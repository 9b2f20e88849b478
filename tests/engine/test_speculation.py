"""Speculative decoding, against the geometric series and vLLM's accounting."""

from random import Random

import pytest

from dryserve.engine.drafts import Drafts
from dryserve.engine.tally import Tally
from dryserve.scenario.mechanisms import Speculative

from engine.drive import Drive, ask, engine
from support import LLAMA_70B, detailed, refusal, simulate

ONE_CLIENT = {"concurrency": 1, "requests": 60, "input_tokens": 512, "output_tokens": 512}
SMALL = "meta-llama/Llama-3.2-1B-Instruct"
METHODS = [{}, {"method": "mtp"}, {"method": "ngram"}, {"model": SMALL}]


def drafts(acceptance=0.7, tokens=3, **keys):
    return {"tokens": tokens, "acceptance": acceptance, **keys}


def speed_up(workload, speculative, **keys):
    plain = simulate(workload, **keys).tpot_ms.mean
    return plain / simulate(workload, speculative=speculative, **keys).tpot_ms.mean


def test_three_drafts_at_seven_tenths_give_the_series_and_no_more():
    limit = 1 + 0.7 + 0.7**2 + 0.7**3
    result = simulate(ONE_CLIENT, speculative=drafts())
    assert result.speculation.tokens_per_step == pytest.approx(limit, rel=0.01)
    assert result.speculation.acceptance_rate == pytest.approx((limit - 1) / 3, rel=0.02)
    assert result.tokens.output == 60 * 512
    assert 1.3 < speed_up(ONE_CLIENT, drafts()) < limit
    # A gap is between chunks.
    assert result.itl_ms.mean / result.tpot_ms.mean == pytest.approx(limit, rel=0.02)
    assert result.trust.level == "extrapolated"
    assert any("not validated" in warning for warning in result.warnings)


@pytest.mark.parametrize("method", METHODS)
def test_drafts_that_are_never_accepted_only_slow_it(method):
    assert speed_up(ONE_CLIENT | {"requests": 4}, drafts(0, **method)) < 1


def test_the_gain_shrinks_as_the_batch_grows():
    workloads = [ONE_CLIENT | {"concurrency": n, "requests": 4 * n + 20} for n in (1, 64, 256)]
    gains = [speed_up(workload, drafts()) for workload in workloads]
    assert gains == sorted(gains, reverse=True)
    assert gains[-1] < 0.75 * gains[0]


def test_a_larger_drafter_costs_more_time_and_memory():
    ngram, eagle, model = (
        simulate(ONE_CLIENT | {"requests": 2}, speculative=drafts(0, **method))
        for method in ({"method": "ngram"}, {}, {"model": SMALL})
    )
    assert ngram.tpot_ms.mean < eagle.tpot_ms.mean < model.tpot_ms.mean
    assert ngram.kv.capacity_tokens > eagle.kv.capacity_tokens > model.kv.capacity_tokens


@pytest.mark.parametrize(
    ("method", "kv_bytes"),
    [
        ({"method": "ngram"}, 32 * 4096),
        ({}, 33 * 4096),  # One more layer, of 8 heads of 128, K and V, in bf16.
        ({"model": SMALL}, 32 * 4096 + 16 * 2048),
    ],
)
def test_the_drafter_keeps_kv_too(method, kv_bytes):
    keys = {"kv_cache_memory_bytes": 2**33, "max_model_len": 2048, "block_size": 16}
    result = simulate(speculative=drafts(**method), **keys)
    assert result.kv.capacity_tokens == 2**33 // (16 * kv_bytes) * 16


def test_with_every_draft_accepted_the_steps_are_counted_by_hand():
    asked = {"rate": 1, "requests": 1, "input_tokens": 100, "output_tokens": 10}
    done = detailed(asked, speculative=drafts(1), async_scheduling=False)
    # 1 token from the prefill, and then 4, 4 and the 1 that is left.
    assert [step.shape.tokens for step in done.pools[0].pods[0].tally.steps] == [100, 4, 4, 4]
    assert done.requests[0].served_tokens == 10


def drive(requests, acceptance, method=None, **keys):
    asked = Speculative(tokens=3, acceptance=acceptance, method=method)
    driven = Drive(engine(**keys), requests)
    driven.scheduler.drafts = Drafts(asked, driven.settings.max_model_len, Random(0), Tally(False))
    return driven


def test_drafts_take_budget_and_the_last_to_fit_gets_fewer():
    driven = drive([ask(2, 20) for _ in range(4)], 0.0, max_num_batched_tokens=10)
    first, second, *_ = [(len(b.sequences), b.shape.tokens, b.drafts) for b in driven.batches()]
    assert first == (4, 8, [0, 0, 0, 0])
    assert second == (3, 10, [3, 3, 1])


@pytest.mark.parametrize(("method", "blocks"), [("ngram", [2, 3]), ("eagle", [3, 4])])
def test_blocks_cover_the_drafts_and_the_drafters_look_ahead(method, blocks):
    # In blocks of 4: a prompt of 8, and then 1 + 3 more. A head looks 3 further.
    assert drive([ask(8, 20)], 0.0, method).usage()[:2] == blocks


def test_drafts_stop_short_of_the_context():
    driven = drive([ask(12, 50)], 1.0, max_model_len=16)
    assert [batch.shape.tokens for batch in driven.batches()] == [12, 3]
    assert driven.requests[0].served_tokens == 4


@pytest.mark.parametrize(
    ("keys", "cached"),
    [
        ({"speculative": drafts(method="ngram")}, 512),
        ({"speculative": drafts(), "version": "0.18.0"}, 496),  # It drops the last block.
        ({"speculative": drafts()}, 496),  # That block's hash covers the token after it.
    ],
)
def test_a_head_costs_a_hit_its_last_block(keys, cached):
    asked = {"rate": 0.1, "requests": 2, "input_tokens": 600, "prefix": {"tokens": 512}}
    assert detailed(asked, block_size=16, **keys).requests[1].cached_tokens == cached


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"speculative": drafts(1.5)}, "speculative.acceptance is 1.5"),
        ({"speculative": {"tokens": 3}}, "speculative.acceptance is missing"),
        ({"speculative": drafts(method="draft_model")}, "speculative.model is missing"),
        ({"speculative": drafts(method="ngram", model=SMALL)}, "conflict"),
        ({"speculative": drafts(model="Qwen/Qwen3-30B-A3B")}, "only as a dense decoder"),
        ({"speculative": drafts(model=SMALL), "version": "0.11.1"}, "draft_model"),
        ({"speculative": drafts(model=LLAMA_70B)}, "does not fit"),
    ],
)
def test_bad_keys_are_named(keys, named):
    assert named in refusal(**keys)
