import copy
import gzip
import json
import math
from contextlib import suppress

import msgspec
import pytest
from calibration.formats import files
from calibration.formats.files import FOUR_CLIENTS, lines, vllm
from hypothesis import given, settings, strategies as st

from dryserve.calibration.formats.reader import read_observations
from dryserve.errors import InputError
from dryserve.scenario.schema import Workload

RAMP = {"ramp_up_strategy": "exponential", "ramp_up_start_rps": 1, "ramp_up_end_rps": 3}
SOUND = {
    "vllm": vllm(4, 1.1, **files.vllm_arrays(4)),
    "vllm ramp": vllm(**RAMP),
    "guidellm": files.guidellm(prefix_buckets=[{"prefix_tokens": 9, "prefix_count": 2}]),
    "guidellm 2025": files.guidellm_2025({"type_": "poisson", "rate": 3, "max_concurrency": 9}),
    "inference-perf": files.inference_perf(prompt_tokens=files.flat(500) | {"cached": 900}),
    "aiperf": files.aiperf({"type": "gamma", "rate": 3, "smoothness": 2, "concurrency": 9}),
    "aiperf 2025": files.aiperf_2025({"concurrency": 4}, conversation={"turn": {"mean": 1}}),
    "aiperf requests": files.aiperf_requests(5),
    "llama-bench": [files.llama_row(500, 100, n_depth=64)],
    "measure": files.measurement(flags={"interrupted": True}),
}
ODD = [None, True, 0, 1, -1, 0.5, 2**62, 10**400, 1e308, 5e-324, math.inf, -math.inf, math.nan]
ODD += ["", "inf", "1e999", "\ud800", [], {}, [[]], {"mean": 1e308}]


@pytest.mark.parametrize("name", SOUND)
def test_the_format_is_told_by_content_not_by_name(folder, name):
    run = folder.one(SOUND[name], "notes.txt")
    assert name.split()[0] in run.tool.lower()
    assert run.fault is None


@pytest.mark.parametrize(
    "encode", [lambda t: gzip.compress(t.encode()), lambda t: t.encode("utf-16")]
)
def test_compressed_or_saved_by_windows(tmp_path, encode):
    path = tmp_path / "result"
    path.write_bytes(encode(json.dumps(vllm(), indent=2).replace("\n", "\r\n")))
    assert read_observations(path)[0].workload == FOUR_CLIENTS


def test_joined_files_may_be_of_several_tools(folder):
    runs = folder.all("".join(json.dumps(run, indent=1) for run in (vllm(), files.aiperf())))
    assert [run.tool for run in runs] == ["vllm bench serve", "AIPerf"]


def test_a_last_line_that_is_cut_short_loses_no_other(folder):
    whole, cut = folder.all(lines([vllm(), vllm()])[:-9])
    assert (whole.fault, cut.fault) == (None, "The line is damaged or cut short.")
    assert cut.name.endswith(", line 2")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (" \n", "is empty"),
        ("[]", "holds no results"),
        ("[1]", "item 1 is not a JSON object"),
        ("model: a\n", "does not start as JSON does"),
        ('{\n "completed": 3,\n "total', "line 3, column 2"),
        ('{"a": 1}\nloading\n{"a": 1}', "line 2, column 1"),
        ({"colour": "red"}, "GuideLLM, inference-perf, AIPerf, llama-bench or dryserve measure"),
        ({"elapsed_time": 1, "requests_per_second": 1}, "vllm bench throughput"),
        (vllm(mean_ttft_ms="slow"), "`mean_ttft_ms`"),
        (files.without(vllm(), "duration"), "`duration`"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_place(folder, content, words):
    assert words in folder.refusal(content)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            read_observations(path)


def places(value):
    """Each container in it, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def check_is_read_or_refused(folder, content):
    runs = []
    with suppress(InputError):
        runs = folder.all(content)
    for run in runs:
        msgspec.convert(run.workload, Workload | list[Workload])
        if run.fault is None:
            found = [value for value in files.latencies(run) if value is not None]
            assert run.completed
            assert found
            assert all(0 < value < math.inf for value in found)


@pytest.mark.parametrize("name", SOUND)
@settings(max_examples=150)
@given(data=st.data())
def test_no_mutation_escapes_as_another_error_or_as_a_sound_run_of_nonsense(folder, name, data):
    content = copy.deepcopy(SOUND[name])
    chosen = st.lists(st.sampled_from(range(len(found := list(places(content))))), max_size=3)
    for index in data.draw(chosen):
        container, key = found[index]
        container[key] = copy.deepcopy(data.draw(st.sampled_from(ODD)))
        if isinstance(container, dict) and data.draw(st.integers(0, 9)) == 9:
            del container[key]
    check_is_read_or_refused(folder, content)


@settings(max_examples=150)
@given(st.sampled_from(list(SOUND)), st.integers(0, 2000), st.integers(0, 50), st.text(max_size=3))
def test_no_damage_to_the_text_escapes(folder, name, start, length, junk):
    text = json.dumps(SOUND[name], indent=1)
    check_is_read_or_refused(folder, text[:start] + ascii(junk)[1:-1] + text[start + length :])
