"""Input past a limit is refused by the real command, which has little memory and little time."""

import gzip
import json
import os
import re
import sys

import pytest
from damage import refusal_under_caps

import dryserve
from dryserve import limits, textfile
from dryserve.catalog.models import find_model
from dryserve.scenario.load import load
from dryserve.scenario.rate_range import MOST_RATES

from catalog.made_up import CONFIG
from support import LLAMA_8B, ROOT, scenario

BASE = ("--model", LLAMA_8B, "--device", "H100-SXM", "--rate", "1")
KIND = "kind: EndpointPickerConfig\n"


def laughs(first, form):
    """Twelve levels, each of which repeats the one before ten times."""
    levels = [f"a{n}: &a{n} " + form % ", ".join([f"*a{n - 1}"] * 10) for n in range(1, 13)]
    return "{" + ", ".join([f"a0: &a0 {first}", *levels]) + "}"


LAUGHS = laughs("[]", "[%s]")
FILES = {
    "zeros.gz": lambda: gzip.compress(b" " * 2**20) * 1024,
    "long.yaml": lambda: b"model: [" + b"a," * 2**22,
    "merges.yaml": lambda: laughs("{k: v}", "{<<: [%s]}").encode(),
    "texts.yaml": lambda: b"a: &a " + b"x" * 50_000 + b"\nmodel: [" + b"*a," * 100 + b"]",
    "deep.json": lambda: b"[" * 1_000_000,
    "laughs-epp.yaml": lambda: f"{KIND}plugins: {LAUGHS}".encode(),
    "many-epp.yaml": lambda: f"---\n{KIND}".encode() * 100_000,
}
MANY = ",".join(f"{n}..{n + 99_999}" for n in range(0, 10**9, 10**6))


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["simulate", "zeros.gz"], "zeros.gz is too large: the limit is 16,777,216 characters"),
        (["simulate", "/dev/zero"], "/dev/zero is too large"),
        (["simulate", "long.yaml"], "long.yaml is too large for YAML"),
        (["simulate", "merges.yaml"], "merges.yaml has too many values"),
        (["simulate", "texts.yaml"], "written out: the limit is 4,194,304 characters"),
        (["simulate", *BASE, "--model", "deep.json"], "deep.json is nested too deeply"),
        (["simulate", *BASE, "--epp-config", "laughs-epp.yaml"], "has too many values"),
        (["simulate", *BASE, "--epp-config", "many-epp.yaml"], "has too many documents"),
        (["simulate", *BASE, "--set", f"gateway.routing={LAUGHS}"], "routing has too many values"),
        (["simulate", *BASE, "--set", "a." * 60_000 + "a=1"], "the limit is 64 levels"),
        (["simulate", *BASE, "--input-tokens", "1e12"], "at most 16,777,216"),
        (["simulate", *BASE, "--duration-s", "1e9"], "about 1,000,000,000 requests; the limit"),
        (["simulate", *BASE, "--replicas", "1e8"], "at most 10,000"),
        (["simulate", *BASE[:4], "--concurrency", "1e8", "--requests", "1e8"], "of 100,000,000"),
        (["simulate", *BASE[:4], "\N{EN DASH}rate", "1"], "long dash. Type --rate"),
        (["sweep", *BASE, "--vary", f"seed={MANY}"], "seed has too many values"),
        (
            ["sweep", *BASE, "--vary", "seed=1..9999", "--vary", "workload.rate=1..9999"],
            "The sweep has 99,980,001 points; the limit is 100,000.",
        ),
    ],
    ids=lambda value: "" if isinstance(value, list) else value,
)
def test_the_command_refuses_under_a_cap_on_memory_and_time(tmp_path, args, words):
    for name in FILES.keys() & args:
        (tmp_path / name).write_bytes(FILES[name]())
    assert words in refusal_under_caps(*args, mib=512, cpu_s=10, cwd=tmp_path)


def test_running_out_of_memory_is_one_message():
    if sys.platform != "linux":
        pytest.skip("needs a cap on memory")
    flags = ["--concurrency", "1e6", "--requests", "1e6"]
    assert "Out of memory" in refusal_under_caps("simulate", *BASE[:4], *flags, mib=150)


def spike(factor, duration_s=100):
    return {"start_s": 0, "duration_s": duration_s, "factor": factor}


def pools(count, **keys):
    return {"deployment": [{"device": "H100-SXM", **keys}] * count}


SCALING = {"max_replicas": 10_000, "queue_length": 1}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"workload": [{"rate": 1}] * 1001}, "workload has 1,001 streams"),
        (pools(257), "deployment has 257 pools"),
        ({"gateway": {"flow_control": {"bands": [{"priority": 1}] * 1001}}}, "1,001 bands"),
        ({"workload": {"rate": 1, "spikes": [spike(1)] * 1001}}, "1,001 spikes"),
        ({"workload": [{"concurrency": 600_000}] * 2}, "a concurrency of 1,200,000 in all"),
        (
            {"workload": [{"rate": 1, "requests": 6e7}, {"rate": 500, "duration_s": 1e5}]},
            "about 110,000,000 requests in all",
        ),
        ({"workload": {"stages": [{"rate": 1e3, "duration_s": 6e4}] * 2}}, "about 120,000,000"),
        (
            {"workload": {"rate": 2, "duration_s": 100, "spikes": [spike(1000)] * 2}},
            "about 200,000,000 requests",
        ),
        (
            {"workload": {"rate": 100, "duration_s": 1000, "session": {"turns": 2000}}},
            "about 200,000,000 requests",
        ),
        ({"workload": {"concurrency": 1e5, "session": {"turns": 200}}}, "turns is 20,000,000"),
        (
            {"workload": {"rate": 1, "session": {"turns": {"mean": 9, "sd": 1e7}}}},
            "turns is above the limit",
        ),
        (
            {"workload": {"rate": 1, "cycle": {"swing": 1}, "spikes": [spike(0, 9.504e8)]}},
            "for 11,000 periods of its cycle",
        ),
        (pools(11, replicas=10_000), "110,000 replicas in all"),
        (pools(2, dp=8, autoscaling=SCALING), "160,000 replicas in all"),
        (
            pools(1, autoscaling=SCALING) | {"workload": {"rate": 1e-8, "requests": 4}},
            "period_s would pass about 20,000,000 times",
        ),
        (
            {"search": {"tp": [1, 2], "vary": {"a": [0] * 300, "b": [0] * 300}}},
            "search lists 180,000 mixes",
        ),
    ],
    ids=lambda value: "" if isinstance(value, dict) else value,
)
def test_totals_are_limited(keys, words):
    with pytest.raises(dryserve.InputError, match=words):
        load(scenario() | keys)


def test_the_docs_give_every_limit_and_its_value():
    rows = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", (ROOT / "docs/limits.md").read_text("utf-8"))
    constants = {name: value for name, value in vars(limits).items() if name.isupper()}
    constants["MOST_RATES"] = MOST_RATES
    assert {name: int(value.replace(",", "")) for value, name in rows} == constants


def test_a_total_may_reach_its_limit():
    full = pools(10, replicas=10_000) | {"workload": [{"concurrency": 1000}] * 1000}
    assert len(load(scenario() | full).streams()) == 1000


def test_pythons_shared_and_cyclic_parts_are_refused():
    shared, cyclic = [], {}
    for _ in range(11):
        shared = [shared] * 10
    cyclic["again"] = cyclic
    for value, words in ((shared, "too many values"), (cyclic, "contains itself")):
        with pytest.raises(dryserve.InputError, match=words):
            dryserve.simulate(scenario(gateway={"routing": value}))


def test_a_pipe_is_read_unless_nothing_writes_to_it(tmp_path, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "w") as writer:
            json.dump(scenario(seed=7), writer)
        assert load(f"/dev/fd/{reading}").seed == 7
    monkeypatch.setattr(textfile, "MAX_PIPE_WAIT_S", 0)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(dryserve.InputError, match="is a pipe with nothing left to read"):
        load(tmp_path / "pipe")


def test_a_config_may_name_only_so_many_modules(tmp_path):
    names = {"quant_method": "fp8", "ignore": ["a"] * 200_001}
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"quantization_config": names}))
    with pytest.raises(dryserve.InputError, match="names 200,001 modules"):
        find_model(str(tmp_path))


def test_many_stars_in_a_modules_name_do_not_backtrack(tmp_path):
    names = {"quant_method": "fp8", "ignore": ["*" * 30 + "l*y*mlp*", "*" * 30 + "absent"]}
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"quantization_config": names}))
    model, _ = find_model(str(tmp_path))
    assert model.unquantised_share == 0.6  # The MLP's 18,432 weights, beside attention's 12,288.


def test_a_trace_in_the_wrong_unit_does_not_keep_an_autoscaler_going_for_ever(tmp_path):
    (tmp_path / "t.csv").write_text("time,isl,osl\n0,9,1\n900000000,9,1\n")
    workload = {"trace": str(tmp_path / "t.csv")}
    with pytest.raises(dryserve.InputError, match=r"60,000,000 times in .* trace_time_unit"):
        dryserve.simulate(scenario(workload, autoscaling=SCALING))
    in_us = scenario(workload | {"trace_time_unit": "us"}, autoscaling=SCALING)
    assert dryserve.simulate(in_us).requests.completed == 2


def test_a_day_of_stages_of_a_second_each_is_within_the_limits():
    stages = [{"rate": 1, "duration_s": 1}] * 86_400
    assert len(load(scenario({"stages": stages})).workload.stages) == 86_400
