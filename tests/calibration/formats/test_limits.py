"""No file gives anything but cases or a message, and a huge one is refused quickly."""

import csv
import io
import json
from contextlib import suppress

import msgspec
import pytest
from calibration.formats import files
from damage import examples, expanding, refusal_under_caps, spoilt
from hypothesis import given, strategies as st

from dryserve.calibration.formats.reader import read_observations
from dryserve.calibration.own.calibrate import calibrate
from dryserve.calibration.own.cases import Given, cases_of
from dryserve.errors import InputError

SERVER = {"model": "Qwen3-0.6B", "deployment": {"device": "H100-SXM"}}
ON_A_CPU = {"model": "Qwen3-0.6B", "deployment": {"device": "EPYC-7R13"}}
LLAMA_ROW = files.without(files.llama_row(model_n_params=600_000_000), "samples_ns")
DEPLOYMENT = {"device": "H100-SXM", "tp": 1, "slowdown": 1, "engine": {"max_num_seqs": 8}}


def as_csv(row):
    text = io.StringIO()
    csv.writer(text).writerows([row, row.values()])
    return text.getvalue()


SOUND = [
    (files.vllm(4, 1.1, **files.vllm_arrays(4)), json.dumps, SERVER),
    (files.guidellm(prefix_buckets=[{"prefix_tokens": 9}]), json.dumps, SERVER),
    (files.guidellm_2025(), json.dumps, SERVER),
    (files.inference_perf(), json.dumps, SERVER),
    (files.aiperf(), json.dumps, SERVER),
    (files.aiperf_2025({"concurrency": 4}), json.dumps, SERVER),
    (files.aiperf_requests(4), files.lines, SERVER),
    (LLAMA_ROW, json.dumps, ON_A_CPU),
    (LLAMA_ROW, as_csv, ON_A_CPU),
    (files.measurement({"model": "Qwen3-0.6B", "deployment": DEPLOYMENT}), json.dumps, {}),
]


def cases_in(folder, content, server):
    path = folder.path / "result"
    path.write_bytes(content)
    runs = read_observations(path)
    msgspec.json.encode(runs)  # As --list --json does.
    return cases_of({path: runs}, Given(server))


@pytest.mark.parametrize(("document", "write", "server"), SOUND)
def test_the_files_that_are_spoilt_start_sound(folder, document, write, server):
    assert len(cases_in(folder, write(document).encode(), server).usable) == 1


@examples(150)
@given(st.one_of(st.tuples(spoilt(d, write), st.just(server)) for d, write, server in SOUND))
def test_a_spoilt_file_gives_cases_or_a_message(folder, drawn):
    found = None
    with suppress(InputError):
        found = cases_in(folder, *drawn)
    if found:
        assert found.usable or found.rejected
        assert all(ms > 0 for case in found.usable for ms in case.measured_ms.values())


def test_gzip_that_expands_hugely_is_refused_within_caps_on_memory_and_time(tmp_path):
    path = tmp_path / "result.gz"
    path.write_bytes(expanding('{"a": "', "x", 4000))
    assert "the limit is 536,870,912" in refusal_under_caps("calibrate", path, "--list")


def test_values_records_and_a_csv_file_are_limited(folder):
    assert "too many JSON values: the limit is 33,554,432" in folder.refusal("[" + "," * 2**25)
    assert "too many records: the limit is 1,000,000" in folder.refusal(f"[{'0,' * 10**6}0]")
    assert "too many lines: the limit is 1,000,000" in folder.refusal("a" + "\n" * (10**6 + 1))
    assert "a file that is not JSON: the limit is 16,777,216" in folder.refusal("," * (2**24 + 1))


@pytest.mark.parametrize("mean", [{"mean_ttft_ms": 5e-324}, {"mean_tpot_ms": 1e308}])
def test_a_latency_that_would_overflow_the_fit_rejects_its_run(folder, mean):
    assert "which no real run gives" in folder.one(files.vllm(**mean)).fault


@pytest.mark.parametrize("config", ["a: !!bool x", "a: !!timestamp x", "a: &a [*a]"])
def test_a_spoilt_config_beside_a_report_is_passed_over(folder, config):
    folder.write(config, "config.yaml")
    assert files.said(folder.one(files.inference_perf()), "is not inference-perf's")


def test_runs_and_nesting_are_limited(folder, monkeypatch):
    monkeypatch.setattr("dryserve.calibration.formats.reader.MAX_BENCHMARK_RUNS", 2)
    assert len(folder.all([files.vllm()] * 2)) == 2
    assert "too many runs: the limit is 2." in folder.refusal([files.vllm()] * 3)
    assert "nested too deeply" in folder.refusal(files.vllm(a=json.loads("[" * 99 + "]" * 99)))


def test_a_run_of_very_many_requests_is_not_replayed(folder):
    found = cases_in(folder, json.dumps(files.vllm(10**7, 2_750_000)).encode(), SERVER)
    with pytest.raises(InputError, match="10,000,000 requests, and the limit for a replay"):
        calibrate(found)


def test_text_that_could_not_be_shown_is_refused_only_where_it_would_be(folder):
    assert "half of a surrogate pair" in folder.refusal(files.vllm(model_id="\ud83d"))
    assert folder.one(files.vllm(generated_texts=["\ud83d"])).fault is None
