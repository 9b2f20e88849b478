import pytest

from dryserve import InputError

from planning.commands.parts import bench, prefix, says
from support import LLAMA_8B, simulate

VARIED = {"input_tokens": {"min": 1100, "max": 1900}, "output_tokens": {"min": 50, "max": 150}}
SPIKE = {"start_s": 0, "duration_s": 10, "factor": 5}


def test_the_prefix_is_taken_out_of_the_input_length():
    workload = {"rate": 2.5, "duration_s": 60, "input_tokens": 3000, "prefix": {"tokens": 2000}}
    slo = {"ttft_p99_ms": 300, "ttft_p50_ms": 100, "itl_p99_ms": 80, "e2e_mean_ms": 2_500_000}
    command = bench(workload, slo=slo, seed=7)
    assert command.text == (
        f"vllm bench serve --model {LLAMA_8B} --request-rate 2.5 --num-prompts 150 "
        "--dataset-name random --random-prefix-len 2000 --random-input-len 1000 "
        "--random-output-len 128 --ignore-eos --seed 7 --percentile-metrics ttft,tpot,itl,e2el "
        "--metric-percentiles 50,90,95,99 --goodput ttft:100 e2el:2500000"
    )
    assert command.notes == []


def repeats(requests, prefixes, prefix, suffix):
    return (
        f"--num-prompts {requests} --dataset-name prefix_repetition "
        f"--prefix-repetition-num-prefixes {prefixes} --prefix-repetition-prefix-len {prefix} "
        f"--prefix-repetition-suffix-len {suffix} --prefix-repetition-output-len 128"
    )


@pytest.mark.parametrize(
    ("keys", "words", "note"),
    [
        (prefix(8), repeats(1000, 8, 1000, 24), None),
        (prefix(7), repeats(1001, 7, 1000, 24), "1,001 requests, not 1,000"),
        (prefix(10**6), repeats(1000, 1000, 1000, 24), "1,000 prefixes, not 1,000,000"),
        (prefix(8) | VARIED, "suffix-len 500", "mean of 1,500 tokens, where"),
        ({"distinct_prompts": 50}, repeats(1000, 50, 1024, 0), "in random order"),
        (prefix(1) | {"distinct_prompts": 900}, "--random-prefix-len 1000", "repeat after 900"),
        (prefix(1) | {"distinct_prompts": 2}, repeats(1000, 2, 1024, 0), "first 1,000 tokens"),
        (
            prefix(1) | VARIED,
            '500 --random-output-len 100 --random-range-ratio \'{"input":0.8,"output":0.5}\'',
            None,
        ),
        (
            {"preset": "rag"},  # The sd of uniform lengths is their half-width over root 3.
            '{"input":0.5773,"output":0.866}',
            "uniform from 2,536 to 9,464 tokens, with an sd of 2,000",
        ),
        ({"preset": "code"}, "--random-range-ratio 0.999 ", "the same mean and an sd of 60"),
        ({"input_tokens": {"min": 1, "max": 9}}, '"input":0.7475', None),
        ({"input_tokens": 1}, "--random-input-len 2", "2 tokens"),
        ({"burstiness": 0.25}, "--request-rate 4 --burstiness 0.25", None),
        ({"burstiness": float("inf")}, "--burstiness inf", None),
        ({"rate": None, "concurrency": 16}, f"{LLAMA_8B} --max-concurrency 16 --num-", None),
        (
            {
                "rate": None,
                "stages": [{"rate": 9, "duration_s": 10}, {"rate": 1, "duration_s": 30}],
            },
            "--request-rate 3 --num-prompts 120",
            "from 1 to 9",
        ),
        ({"spikes": [SPIKE], "requests": 320}, "--request-rate 8 --num-prompts 320", "spikes"),
        (
            {"cycle": {"swing": 0.5, "period_s": 100}, "duration_s": 100},
            "--request-rate 4 --num-prompts 400",
            "from 2 to 6",
        ),
        ({"timeout_s": 5}, "--request-rate 4", "beyond 5 s"),
        ({"input_tokens": 131_000}, "131000", "131,128 tokens, above max_model_len"),
    ],
)
def test_traffic_is_reproduced_or_the_difference_is_named(keys, words, note):
    command = bench({"rate": 4} | keys)
    assert words in command.text
    assert says(command, note) if note else command.notes == []


def test_an_old_benchmark_gets_only_what_it_has():
    workload = {"rate": 4, "burstiness": float("inf"), "priority": 2} | prefix(1) | VARIED
    command = bench(workload, version="0.11.0", scheduling_policy="priority")
    for words in ("--burstiness 1000000000", "-ratio 0.8 ", "--ready-check-timeout-sec 0"):
        assert words in command.text
    assert says(command, "answers are uniform from 20 to 180 tokens, not 50 to 150")
    assert says(command, "cannot send the engine a priority")


def test_a_timed_closed_loop_sends_as_many_as_the_simulation():
    workload = {"concurrency": 2, "duration_s": 5}
    assert f"--num-prompts {simulate(workload).requests.completed} " in bench(workload).text


def test_sessions_keep_their_reuse():
    session = {"turns": 2, "added_tokens": 100}
    workload = {"concurrency": 1, "requests": 4, "input_tokens": 800, "output_tokens": 100}
    command = bench(workload | {"session": session})
    # Prompts of 800 and 1,000 tokens, the second of which repeats 900.
    assert "--max-concurrency 1 --num-prompts 4" in command.text
    assert "--random-prefix-len 450 --random-input-len 450" in command.text
    assert says(command, "no sessions")


def test_a_prefix_longer_than_the_prompts_is_refused():
    with pytest.raises(InputError, match="is part of input_tokens"):
        bench({"rate": 1, "input_tokens": 500} | prefix(2))
