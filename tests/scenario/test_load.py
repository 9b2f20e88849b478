import json
import math

import pytest

import dryserve
from dryserve.scenario.load import load, parse_assignment
from dryserve.scenario.schema import Deployment, Workload

from support import LLAMA_8B, scenario

YAML = f"""\
model: {LLAMA_8B}
workload:
  rate: 10
  requests: 20
deployment:
  device: H100-SXM
"""


def from_text(tmp_path, text, *assignments, encoding="utf-8"):
    path = tmp_path / "s.yaml"
    path.write_bytes(text.encode(encoding))
    return load(path, map(parse_assignment, assignments))


def message(source, *assignments):
    with pytest.raises(dryserve.InputError) as caught:
        load(source, map(parse_assignment, assignments))
    return str(caught.value)


def test_a_path_a_dict_and_a_scenario_give_one_result(tmp_path):
    data = scenario({"rate": 10, "requests": 20})
    (tmp_path / "s.yaml").write_text(YAML)
    (tmp_path / "s.json").write_text(json.dumps(data, indent="\t"))
    built = dryserve.Scenario(
        model=LLAMA_8B,
        workload=Workload(rate=10, requests=20),
        deployment=Deployment(device="H100-SXM"),
    )
    sources = (tmp_path / "s.yaml", str(tmp_path / "s.json"), built, dryserve.Scenario(**data))
    assert [dryserve.simulate(source) for source in sources] == [dryserve.simulate(data)] * 4


def test_the_callers_dict_is_left_alone():
    data = scenario({"rate": 1})
    assert load(data, [("workload.rate", 5)]).workload.rate == 5
    assert data == scenario({"rate": 1})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_any_usual_encoding_is_read(tmp_path, encoding):
    text = YAML.replace("  rate", "  name: café\n  rate").replace("\n", "\r\n")
    assert from_text(tmp_path, text, encoding=encoding).workload.name == "café"


@pytest.mark.parametrize(
    ("assignment", "read", "expected"),
    [
        ("workload.rate=.5", lambda s: s.workload.rate, 0.5),
        ("workload.requests=1e4", lambda s: s.workload.requests, 10_000),
        ("workload.requests=10_000", lambda s: s.workload.requests, 10_000),
        ("workload.requests=null", lambda s: s.workload.requests, None),
        ("workload.burstiness=.inf", lambda s: s.workload.burstiness, math.inf),
        ("workload.burstiness=inf", lambda s: s.workload.burstiness, math.inf),
        ("workload.input_tokens={min: 5, max: 9}", lambda s: s.workload.input_tokens.max, 9),
        ("workload.prefix.tokens=64", lambda s: s.workload.prefix.tokens, 64),
        ("deployment.engine.version=0.30", lambda s: s.deployment.engine.version, "0.30"),
        (
            "deployment.engine.async_scheduling=False",
            lambda s: s.deployment.engine.async_scheduling,
            False,
        ),
        ("slo.itl_p95_ms=40", lambda s: s.slo.itl_p95_ms, 40),
    ],
)
def test_any_key_can_be_set(tmp_path, assignment, read, expected):
    assert read(from_text(tmp_path, YAML, assignment)) == expected


def test_a_list_item_is_set_by_position():
    data = scenario([{"rate": 1}, {"rate": 2}])
    assert [w.rate for w in load(data, [("workload.1.rate", 7)]).workload] == [1, 7]
    assert "as in workload.0.rate" in message(data, "workload.rate=7")
    assert "list of 2" in message(data, "workload.2.rate=7")


def test_paths_are_relative_to_the_file_and_overrides_to_the_caller(tmp_path):
    text = YAML.replace("rate: 10", "trace: t.csv").replace(LLAMA_8B, "m/config.json")
    loaded = from_text(tmp_path, text)
    assert (loaded.workload.trace, loaded.model) == (
        str(tmp_path / "t.csv"),
        str(tmp_path / "m/config.json"),
    )
    assert from_text(tmp_path, text, "workload.trace=u.csv").workload.trace == "u.csv"


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("workload.rat=1", "workload.rat is not a key. Did you mean rate"),
        ("deployment.max_num_seqs=1", "Did you mean deployment.engine.max_num_seqs?"),
        ("deployment.engine.max-num-seqs=1", "Did you mean deployment.engine.max_num_seqs?"),
        ("deployment.replica=2", "Did you mean replicas?"),
        ("routing=random", "Did you mean gateway.routing?"),
        ("slo.ttft_p98_ms=1", "Did you mean ttft_p9"),
        ("workload.inptu_tokens=null", "Did you mean input_tokens?"),
        ("deployment.engine.tensor_parallel_size=2", "Did you mean deployment.tp?"),
        ("workload.input_tokens={min:1,max:2}", "a space after a colon"),
        ("workload.input_tokens=4.000", "write 4 or 4000"),
        ("workload={rate: 1, duration_s: 1e-7}", "at least 0.001"),
        ("workload=[{rate: 1}, {rate: 1, name: stream-0}]", "two streams are called stream-0"),
        ("seed=!!bool x", "tags (!) are not taken"),
        ("workload.rate=0", "workload.rate is 0; it must be a number, above 0"),
        ("workload.rate=-1", "workload.rate is -1;"),
        ("workload.rate=nan", "workload.rate is 'nan'"),
        ("workload.rate=.inf", "workload.rate is inf"),
        ("workload.burstiness=nan", "workload.burstiness is 'nan'"),
        ("workload.rate=true", "workload.rate is True"),
        ("workload.requests=010", "workload.requests is '010'"),
        ("workload.requests=2.5", "it must be a whole number"),
        ("workload.input_tokens=8k", "workload.input_tokens is '8k'"),
        ("workload.input_tokens=99999999999", "at most 16,777,216"),
        ("workload.input_tokens={min: 9, max: 5}", "min (9) is above max (5)"),
        ("workload.input_tokens={min: 9, sd: 5}", "It has min, sd"),
        ("workload.stages=[5]", "workload.stages.0 is 5; it must be a section"),
        ("workload.stages=[{rate: 1}]", "workload.stages.0.duration_s is missing"),
        ("deployment.engine.name=ollama", "sglang"),
        ("deployment.engine.gpu_memory_utilization=90", "at most 1"),
        ("deployment.device=null", "deployment.device is missing"),
        ("deployment.device.name=x", "deployment.device is 'H100-SXM'"),
        ("workload.concurrency=4", "workload.rate and workload.concurrency conflict"),
        ("workload.duration_s=4", "workload.requests and workload.duration_s conflict"),
        ("workload.rate=null", "workload has no load"),
        ("workload.rate_scale=2", "applies to a trace"),
        ("workload={trace: t, input_tokens: 5}", "a trace brings its own"),
        ("workload={trace: t, burstiness: 5}", "not to recorded arrivals"),
        ("workload={rate: 1e6, duration_s: 1e6}", "the limit is 100,000,000"),
        ("workload={stages: [{rate: 0, duration_s: 1}]}", "every rate is 0"),
        ("workload=[{rate: 1, name: a}, {rate: 1, name: a}]", "two streams are called a"),
        ("workload=[]", "workload is []"),
        ('seed="\\U99999999"', "not valid YAML"),
        ("workload.rate", "is not KEY=VALUE"),
    ],
)
def test_bad_keys_and_values_are_named(assignment, words):
    assert words in message(scenario(), assignment)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("just words", "is not a scenario"),
        (YAML + "model: other\n", "line 7: not valid YAML or JSON: model is set twice"),
        ('{"seed": 1, "seed": 2}', "seed is set twice"),
        (YAML.replace("  rate", "\trate"), "line 3"),
        (YAML.replace("rate: 10", "rate:"), "workload.rate is empty"),
        ('{"seed": "\\ud800"}', "has '\\ud800', which is not valid Unicode"),
        ("model: &a [*a]", "contains itself"),
        ("model: !!python/name:os.getcwd x", "not valid YAML"),
    ],
)
def test_bad_files_are_named(tmp_path, text, words):
    (tmp_path / "s.yaml").write_text(text)
    assert words in message(tmp_path / "s.yaml")


def test_other_sources_are_refused(tmp_path):
    assert "No such file" in message(tmp_path / "absent.yaml")
    assert "not a file's name" in message("a\0b")
    assert "seed has '\\udce9'" in message(scenario(seed="\udce9"))
    for key in ("scorers", "filters"):
        assert "not valid Unicode" in message(scenario(gateway={key: "\udce9"}))
    assert "not 5" in message(5)
    assert "model is missing" in message({})
