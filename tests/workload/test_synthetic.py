from collections import Counter
from itertools import pairwise
from random import Random
from statistics import fmean, pstdev

import pytest

from dryserve.workload.draws import Draws

from support import drawn, refusal, rows


def sent(**workload):
    return drawn(workload)[0]


@pytest.mark.parametrize(("burstiness", "cv"), [(None, 1), (0.25, 2), (4, 0.5)])
def test_gaps_are_gamma_with_vllms_burstiness(burstiness, cv):
    requests = sent(rate=50, requests=40_000, burstiness=burstiness)
    gaps = [b.arrival_us - a.arrival_us for a, b in pairwise(requests)]
    assert fmean(gaps) == pytest.approx(20_000, rel=0.03)
    assert pstdev(gaps) / fmean(gaps) == pytest.approx(cv, rel=0.03)


def test_even_arrivals_fill_the_window_exactly():
    requests = sent(rate=0.1, duration_s=30, burstiness=float("inf"))
    assert [r.arrival_us for r in requests] == [0, 10_000_000, 20_000_000]


def test_stages_follow_one_another():
    stages = [
        {"rate": 2, "duration_s": 1},
        {"rate": 0, "duration_s": 5},
        {"rate": 4, "duration_s": 1},
    ]
    times = [r.arrival_us / 1e6 for r in sent(stages=stages, burstiness=float("inf"))]
    assert times == [0, 0.5, 6, 6.25, 6.5, 6.75]


def test_poisson_stages_each_have_their_rate():
    stages = [{"rate": 100, "duration_s": 100}, {"rate": 10, "duration_s": 100}]
    counts = Counter(r.arrival_us // 100_000_000 for r in sent(stages=stages))
    assert counts == {0: pytest.approx(10_000, abs=300), 1: pytest.approx(1000, abs=95)}


def test_the_defaults_are_vllm_bench_serves():
    requests = sent(rate=1)
    assert (len(requests), requests[0].input_tokens, requests[0].output_tokens) == (1000, 1024, 128)


def test_uniform_lengths_include_both_ends():
    counts = Counter(
        r.input_tokens for r in sent(rate=1, requests=3000, input_tokens={"min": 5, "max": 7})
    )
    assert counts == dict.fromkeys((5, 6, 7), pytest.approx(1000, abs=80))


@pytest.mark.parametrize("prefix", [None, {"tokens": 600}])
def test_log_normal_lengths_have_the_given_mean_and_sd_with_or_without_a_prefix(prefix):
    requests = sent(rate=1, requests=40_000, input_tokens={"mean": 1000, "sd": 300}, prefix=prefix)
    lengths = [r.input_tokens for r in requests]
    assert fmean(lengths) == pytest.approx(1000, rel=0.01)
    assert pstdev(lengths) == pytest.approx(300, rel=0.04)
    assert min(lengths) >= (600 if prefix else 1)


def test_each_request_draws_a_prefix_group():
    counts = Counter(
        r.segments for r in sent(rate=1, requests=3000, prefix={"tokens": 100, "groups": 3})
    )
    assert counts == {((group, 100),): pytest.approx(1000, abs=80) for group in range(3)}


def test_a_pool_repeats_prompts_in_order_but_not_answers():
    spread = {"min": 100, "max": 9000}
    requests = sent(
        rate=1, requests=12, distinct_prompts=4, input_tokens=spread, output_tokens=spread
    )
    prompts = [(r.input_tokens, r.segments) for r in requests]
    assert prompts == prompts[:4] * 3
    assert len(set(prompts)) == 4
    assert len({r.output_tokens for r in requests}) == 12


def test_changing_the_rate_leaves_the_lengths():
    spread = {"input_tokens": {"mean": 500, "sd": 200}, "requests": 50}
    slow, fast = rows(sent(rate=1, **spread)), rows(sent(rate=2, **spread))
    assert [row[1:] for row in slow] == [row[1:] for row in fast]
    assert slow[-1][0] == pytest.approx(2 * fast[-1][0], abs=2)


@pytest.mark.parametrize("lengths", [50, {"min": 50, "max": 500}, {"mean": 100, "sd": 5}])
def test_a_prefix_longer_than_its_prompt_is_refused(lengths):
    message = refusal({"rate": 1, "input_tokens": lengths, "prefix": {"tokens": 100}})
    assert "workload.prefix.tokens (100) is part of input_tokens" in message


def test_a_run_longer_than_the_clock_is_refused():
    assert "would send for more than" in refusal({"rate": 1e-300, "requests": 2})


@pytest.mark.parametrize("count", [1, 2, 10, 2**24 + 1, 10**15])
def test_draws_are_those_of_the_standard_library(count):
    ours, theirs = Draws(Random(count)), Random(count)
    for _ in range(2000):
        assert ours.below(count) == theirs.randrange(count)
        assert ours.normal() == theirs.normalvariate(0, 1)
