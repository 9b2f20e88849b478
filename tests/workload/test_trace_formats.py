"""Each format's meaning. The published samples' totals are their publishers' files' own."""

import json
import sys

import pytest

from dryserve.report.requests_csv import write_requests_csv

from support import drawn, refusal, rows, shared, simulate


@pytest.fixture
def trace(tmp_path):
    def write(*lines, name="t.csv", **keys):
        text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / name).write_text(text)
        return {"trace": str(tmp_path / name), **keys}

    return write


@pytest.mark.parametrize(
    ("name", "count", "span_us", "inputs", "outputs"),
    [
        ("azure_2023_code.csv", 8819, 3_435_948_056, 18_059_974, 245_896),
        ("azure_2023_conv.csv", 19_366, 3_501_721_937, 22_361_870, 4_088_665),
        ("azure_2024_code_first5_transcribed.csv", 5, 73_960, 14_683, 35),
        ("mooncake_conversation_first5000.jsonl", 5000, 1_593_000_000, 65_330_959, 1_730_337),
        ("mooncake_synthetic.jsonl", 3993, 1_022_025_000, 61_194_628, 595_432),
        ("vidur_splitwise_code.csv", 8819, 3_435_948_056, 18_059_974, 245_896),
        ("burstgpt_first3_transcribed.csv", 3, 113_000_000, 1976, 524),
        ("blis_tracev2_generated.csv", 200, 419_315, 68_467, 30_706),
    ],
)
def test_published_totals(name, count, span_us, inputs, outputs):
    requests, warnings = drawn({"trace": str(shared(f"formats/traces/{name}"))})
    times, input_tokens, output_tokens = zip(*rows(requests), strict=True)
    assert (len(times), times[-1], sum(input_tokens), sum(output_tokens)) == (
        count,
        span_us,
        inputs,
        outputs,
    )
    assert len(warnings) == name.startswith("burstgpt")  # It mixes two models.


def test_a_published_length_file_takes_a_rate():
    path = str(shared("formats/traces/vidur_arxiv_lengths_first2000.csv"))
    tokens = simulate({"trace": path, "rate": 2}).tokens
    assert (tokens.input, tokens.output) == (5_079_765, 625_186)


def test_mooncakes_reuse_approaches_its_bound_with_an_endless_cache():
    workload = {"trace": str(shared("formats/traces/mooncake_conversation_first5000.jsonl"))}
    endless = simulate(workload, num_gpu_blocks_override=10**7, block_size=16).kv.prefix_hit_rate
    bound = 22_170_900 / 65_330_959
    assert bound - 16 * 5000 / 65_330_959 <= endless <= bound
    assert 0 < simulate(workload).kv.prefix_hit_rate < endless


def test_azure_stamps_keep_their_microseconds(trace):
    workload = trace(
        "TIMESTAMP,ContextTokens,GeneratedTokens",
        "2023-11-16 23:59:59.9999990,5,6",
        "2023-11-17 00:00:00.0000020,7,8",
    )
    assert rows(drawn(workload)[0]) == [(0, 5, 6), (3, 7, 8)]


def test_mooncake_has_milliseconds_and_blocks_of_512(trace):
    row = {"timestamp": 0, "input_length": 1100, "output_length": 5, "hash_ids": [0, 1, 2]}
    requests, warnings = drawn(trace(row, row | {"timestamp": 1500}))
    assert (requests[1].arrival_us, warnings) == (1_500_000, [])
    assert requests[0].segments == ((0, 512), (1, 512), (2, 76))
    assert "line 2: 5 hash_ids of 512 tokens" in refusal(trace(row, row | {"hash_ids": [0] * 5}))


@pytest.mark.parametrize("extra", [{"chat_id": 1, "parent_chat_id": -1}, {}])
def test_bailian_has_seconds_and_blocks_of_16_that_match_only_from_the_start(trace, extra):
    row = {"input_length": 49, "output_length": 1} | extra
    workload = trace(
        row | {"timestamp": 0.0, "hash_ids": [1, 2, 3, 4]},
        row | {"timestamp": 1.5, "hash_ids": [1, 9, 3, 4]},
        row | {"timestamp": 2.5, "hash_ids": [9, 2, 3, 4]},
    )
    assert [r.arrival_us for r in drawn(workload)[0]] == [0, 1_500_000, 2_500_000]
    assert simulate(workload, block_size=16).kv.prefix_hit_rate == 16 / 147


def test_burstgpts_failed_requests_are_left_out_and_counted(trace):
    requests, warnings = drawn(
        trace(
            "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens",
            "5,a,9,ChatGPT,472,18,490",
            "6,b,9,ChatGPT,0,0,0",
            "45,,9,ChatGPT,10,20,30",
        )
    )
    assert rows(requests) == [(0, 472, 18), (40_000_000, 10, 20)]
    assert warnings == ["t.csv: rows with no output mark failures, and are left out: 1."]


BLIS = (
    "request_id,prefix_group,prefix_length,input_tokens,output_tokens,server_input_tokens,arrival_time_us,send_time_us",
    "0,sys,256,40,5,0,1000,1000",
    "1,sys,256,60,5,320,3000,3500",
    "2,,0,70,5,0,4000,4000",
)


def test_blis_leaves_the_prefix_out_of_its_input(trace):
    requests, warnings = drawn(trace(*BLIS))
    assert (rows(requests), warnings) == ([(0, 296, 5), (2000, 320, 5), (3000, 70, 5)], [])
    assert requests[0].segments == requests[1].segments != requests[2].segments == ()


def test_blis_header_is_heeded(trace):
    trace("trace_version: 3", "warm_up_requests: 2", name="t.yaml")
    assert "2 warm-up requests" in drawn(trace(*BLIS))[1][0]
    trace("trace_version: 3", "time_unit: milliseconds", name="t.yaml")
    assert "time_unit as 'milliseconds'" in refusal(trace(*BLIS))
    trace("trace_version: 3", "session_context_growth: accumulate", name="t.yaml")
    assert "session_context_growth" in refusal(trace(*BLIS))


@pytest.mark.parametrize(
    ("stamps", "ids", "unit"), [((1_700_000_000, 1_700_000_060), 2, "s"), ((0, 60_000), 16, "ms")]
)
def test_hash_ids_in_no_published_format_do_not_settle_the_unit(trace, stamps, ids, unit):
    row = {"input_length": 1024, "output_length": 1, "hash_ids": list(range(ids))}
    requests, warnings = drawn(trace(*(row | {"timestamp": stamp} for stamp in stamps)))
    assert requests[1].arrival_us == 60_000_000
    assert f"read as {unit};" in warnings[0]


def test_dates_are_preferred_to_a_column_that_may_be_a_latency(trace):
    lines = ("date,time_ms,isl,osl", "2024-01-31 09:00:00,1500,1,1", "2024-01-31 09:10:00,300,2,1")
    requests, warnings = drawn(trace(*lines))
    assert rows(requests) == [(0, 1, 1), (600_000_000, 2, 1)]
    assert warnings == ["t.csv: arrival times are read from date, not time_ms."]
    assert "trace_time_unit is for numbers" in refusal(trace(*lines, trace_time_unit="s"))


def test_repeated_ids_are_pointed_out(trace):
    requests, warnings = drawn(trace(*BLIS, "2,,0,70,5,0,5000,5000"))
    assert len(requests) == 4
    assert "ids repeat" in warnings[0]


@pytest.mark.parametrize(
    ("column", "times", "keys", "guessed"),
    [
        ("Arrival time (ms)", (10, 2010), {}, None),
        ("time_µs", (0, 2_000_000), {}, None),
        ("arrived_at", (0.5, 2.5), {}, None),
        ("timestamp", (0, 2000), {"trace_time_unit": "ms"}, None),
        ("timestamp", (0, 2), {}, "s"),
        ("created", (1_700_000_000, 1_700_000_002), {}, "s"),
        ("ts", (1_700_000_000_000, 1_700_000_002_000), {}, "ms"),
        ("ts", (1_700_000_000 * 10**9 + 1, 1_700_000_002 * 10**9 + 1), {}, "ns"),
        ("time", ("2024-03-01T00:00:00Z", "2024-03-01T02:00:02+02:00"), {}, None),
    ],
)
def test_any_table_with_recognisable_columns(trace, column, times, keys, guessed):
    lines = (f"{time},10,20" for time in times)
    requests, warnings = drawn(trace(f"{column},prompt_tokens,completion_tokens", *lines, **keys))
    assert rows(requests) == [(0, 10, 20), (2_000_000, 10, 20)]
    assert [f"read as {guessed};" in warning for warning in warnings] == [True] * bool(guessed)


TEN = ("arrival_s,input_tokens,output_tokens", *(f"{100 + 10 * i},{i + 1},1" for i in range(10)))


@pytest.mark.parametrize("order", [list, lambda lines: lines[::-1]])
def test_a_window_is_in_trace_time_and_the_scale_applies_after(trace, order):
    workload = trace(TEN[0], *order(TEN[1:]), start_s=20, duration_s=30, rate_scale=4)
    assert rows(drawn(workload)[0]) == [(0, 3, 1), (2_500_000, 4, 1), (5_000_000, 5, 1)]


def test_a_count_takes_the_first_rows_and_says_if_there_are_too_few(trace):
    assert rows(drawn(trace(*TEN, requests=2))[0]) == [(0, 1, 1), (10_000_000, 2, 1)]
    assert drawn(trace(*TEN, requests=10))[1] == []
    assert drawn(trace(*TEN, requests=11))[1] == ["workload: the trace ran out after 10 requests."]


def test_keys_that_do_not_suit_the_file_are_refused(trace):
    lengths = ("input_tokens,output_tokens", "5,6")
    assert "It spans 90.0 s" in refusal(trace(*TEN, start_s=91))
    assert "use workload.rate_scale" in refusal(trace(*TEN, rate=5))
    assert "Give workload a rate" in refusal(trace(*lengths))
    assert "needs arrival times" in refusal(trace(*lengths, rate=1, rate_scale=2))
    assert simulate(trace(*lengths, "7,8", concurrency=1)).tokens.input == 12


@pytest.mark.parametrize("lora", [None, {"adapters": 1}])
def test_a_replay_warns_that_a_runs_adapters_are_not_kept(tmp_path, lora):
    requests, _ = drawn({"rate": 1, "requests": 2, "lora": lora})
    with (tmp_path / "run.csv").open("w") as file:
        write_requests_csv(requests, file)
    _, warnings = drawn({"trace": file.name})
    assert ["lora_adapter is not replayed" in each for each in warnings] == [True] * bool(lora)


def test_a_gateways_log_is_read_without_the_failures_that_have_no_lengths(trace):
    header = "arrival_s,response_code,gen_ai.usage.input_tokens,usage.completion_tokens"
    log = ["0,200,30,4", "1,429,,", "2,503,-,-", "3,error,9,0", "4,500,20,2", "5,200,10,1"]
    requests, warnings = drawn(trace(header, *log))
    assert rows(requests) == [(0, 30, 4), (4_000_000, 20, 2), (5_000_000, 10, 1)]
    assert warnings == ["t.csv: rows with no output mark failures, and are left out: 3."]
    assert "line 3" in refusal(trace(header, "0,200,30,4", "1,200,,"))


def test_a_column_of_cached_tokens_is_not_passed_over_in_silence(trace):
    _, (warning,) = drawn(trace("arrival_s,isl,osl,cached_tokens", "0,30,4,16"))
    assert "cached_tokens is not used" in warning


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are any bytes")
def test_a_name_that_is_not_utf_8_is_escaped_in_the_result(trace):
    result = simulate(trace("time,isl,osl", "0,5,5", name="caf\udce9.csv"))
    assert result.to_dict()["warnings"][0].startswith("caf\\udce9.csv: ")
