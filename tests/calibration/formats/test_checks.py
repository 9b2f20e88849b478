"""The checks that all tools share, shown on vLLM's flat file."""

import math

import pytest
from calibration.formats.files import vllm, vllm_arrays, without

RATE = {"request_rate": 1, "max_concurrency": None}
ONE_TOKEN = {"total_output_tokens": 100, "output_throughput": 40, "mean_tpot_ms": 0.0}


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (vllm(failed=4), "4 of its 104 requests failed (4%)"),
        (vllm(2, 1.1), "Too few requests completed: 2, where this load needs 3"),
        (vllm(9, 10, **RATE), "where this load needs 10"),
        (vllm(mean_ttft_ms=0.0), "mean TTFT is 0 ms"),
        (vllm(mean_tpot_ms=-10.0), "mean TPOT is -10 ms"),
        (vllm(mean_ttft_ms=math.nan), "mean TTFT is nan ms"),
        (vllm(mean_e2el_ms=math.inf), "mean E2E is inf ms"),
        (vllm() | {"duration": 0}, "duration is 0 s"),
        (without(vllm(), "mean_ttft_ms", "mean_tpot_ms"), "no latency"),
        (without(vllm(), "total_output_tokens"), "no output tokens"),
        (vllm(mean_ttft_ms=0.0, mean_e2el_ms=1100.0), "not streamed"),
        (vllm(mean_ttft_ms=1099.0, mean_tpot_ms=0.01), "came in one piece"),
        (vllm(mean_e2el_ms=1.1), "TTFT of 100.0 ms is above its E2E of 1.1 ms"),
        (vllm(mean_e2el_ms=800.0, **vllm_arrays()), "x (tokens - 1) is 1,100.0 ms"),
        (vllm(mean_e2el_ms=1100.0, mean_tpot_ms=100.0), "x (tokens - 1) is 10,100.0 ms"),
        (vllm(max_concurrency=2), "4.0 requests in flight, more than its concurrency of 2"),
        (vllm(duration=0.5, **RATE), "longer than the whole run"),
        (vllm(max_concurrency=10), "Only 4.0 of its 10 clients"),
        (vllm(request_throughput=5), "5 requests a second, but 100 in 27.5 s is 3.636"),
        (vllm(output_throughput=900), "900.0 output tokens a second"),
        (vllm(**RATE | {"request_rate": -1}), "rate of -1.0 is not one that a scenario takes"),
    ],
)
def test_a_run_that_must_not_be_fitted_on_says_why(folder, result, words):
    assert words in folder.one(result).fault


@pytest.mark.parametrize(
    "result",
    [
        vllm(failed=3),
        vllm(3, 1.1),
        vllm(mean_e2el_ms=1150.0, **vllm_arrays()),
        # Answers of unknown spread, the short ones of which were slowed by prefills.
        vllm(mean_e2el_ms=1100.0, mean_tpot_ms=25.0),
        # Two waves, whose drain leaves most clients idle.
        vllm(max_concurrency=50, duration=6),
    ],
)
def test_a_sound_run_passes(folder, result):
    assert folder.one(result).fault is None


def test_one_token_answers_have_no_tpot(folder):
    run = folder.one(vllm(duration=2.5, **ONE_TOKEN))
    assert (run.tpot_ms, run.workload["output_tokens"], run.fault) == (None, 1, None)
