"""The JSON Schema takes what dryserve takes, and the copies under docs/ are up to date."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator
from manual import PAGES, blocks

import dryserve
from dryserve.report import reference
from dryserve.report.json_schema import POLICIES, scenario_schema
from dryserve.scenario.load import read

from support import ROOT, command, scenario

FILE = ROOT / "docs" / "scenario.schema.json"
EXAMPLES = sorted([*ROOT.glob("examples/*.yaml"), *ROOT.glob("examples/plans/*.yaml")])
SCHEMA = scenario_schema()
STALE = "Run `PYTHONPATH=src .venv/bin/python -m dryserve.report.reference`."


def faults(data):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(data)]


def test_the_command_prints_the_checked_in_schema():
    printed = command("schema").stdout
    assert json.loads(printed) == SCHEMA
    Draft7Validator.check_schema(SCHEMA)
    is_current = printed == FILE.read_text(encoding="utf-8")  # A diff would take minutes.
    assert is_current, STALE


def test_the_reference_is_up_to_date():
    page = PAGES["scenario"]
    assert reference.updated(page).splitlines() == page.splitlines(), STALE


def test_the_reference_has_every_key_and_policy():
    words = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", PAGES["scenario"]))))
    sections = [SCHEMA, *(s for name, s in SCHEMA["$defs"].items() if name != "Scorers")]
    wanted = {key for section in sections for key in section.get("properties", ())}
    for table, _ in POLICIES.values():
        wanted |= {key for kind in table.values() for key in kind.__struct_fields__}
    assert wanted - words == set()


def test_editors_are_offered_the_catalogue_and_no_pattern_of_pythons():
    device = SCHEMA["$defs"]["Deployment"]["properties"]["device"]["anyOf"][0]
    assert {"H100-SXM", "Graviton4", "CENT", "H100-SXM/3g.40gb"} <= set(device["examples"])
    assert "Qwen/Qwen3-8B" in SCHEMA["properties"]["model"]["anyOf"][0]["examples"]
    assert "\\A" not in FILE.read_text(encoding="utf-8")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_point_at_the_schema_and_are_valid(path):
    first = path.read_text().splitlines()[0]
    assert (path.parent / first.removeprefix("# yaml-language-server: $schema=")).samefile(FILE)
    assert faults(yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize(("page", "text"), blocks("yaml"), ids=[page for page, _ in blocks("yaml")])
def test_scenarios_in_the_manual_are_valid(page, text):
    assert faults(yaml.safe_load(text)) == []


def scenarios_in(answer):
    if isinstance(answer, dict):
        yield from filter(None, [answer.get("scenario")])
        answer = list(answer.values())
    if isinstance(answer, list):
        for item in answer:
            yield from scenarios_in(item)


PLANNED = """
model: Qwen/Qwen3-8B
workload: {rate: 2, burstiness: .inf, input_tokens: 64, output_tokens: 2}
slo: {ttft_p50_ms: 9000}
prices: {usd_per_gpu_hour: {L4: 0.5}}
"""


@pytest.mark.parametrize(
    "keys",
    [
        "search: {devices: [L4, Graviton4], tp: [1], pp: [1]}",
        "search: {devices: [L4], tp: [1], pp: [1], roles: [split]}",
        "search: {devices: [L4], tp: [1], pp: [1], rates: [1, 2]}",
        "deployment: {pim: {devices: 8, timing: {t_rp: 24}}}\nsearch: {devices: [CENT], tp: [1]}",
        "gateway: {scorers: {queue-scorer: 2, load-aware-scorer: {threshold: 8, weight: 0.5}}}\n"
        "search: {devices: [L4], tp: [1], pp: [1]}",
    ],
    ids=["devices", "split", "rates", "cent", "scorers"],
)
def test_the_scenarios_of_a_plan_are_valid(keys, tmp_path):
    (tmp_path / "plan.yaml").write_text(PLANNED + keys)
    plan = dryserve.plan(tmp_path / "plan.yaml", processes=1)
    assert plan.best
    assert [fault for found in scenarios_in(plan.to_dict()) for fault in faults(found)] == []


def changed(key, value):
    """Not as an override, since `read` would refuse an unknown key."""
    data = node = read(scenario())
    *parents, last = key.split(".")
    for part in parents:
        node = node.setdefault(part, {})
    node[last] = yaml.safe_load(value)
    return data


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("workload", "{rate: 1, requests: 1}", "{rat: 1}"),
        ("workload", "[{rate: 1, requests: 1}]", "[]"),
        ("workload.rate", "0.5", "0"),
        ("workload.rate", "5", "fast"),
        ("workload.requests", "2", "1.5"),
        ("workload.input_tokens", "{mean: 9, sd: 1}", "{mean: 9, std: 1}"),
        ("workload.prefix", "{tokens: 8}", "{groups: 8}"),
        ("deployment.tp", "null", "[1, 2]"),
        ("deployment.weight_dtype", "fp8", "float8"),
        ("deployment.engine", "{max_num_seqs: 8}", "{max-num-seqs: 8}"),
        ("deployment.engine.gpu_memory_utilization", "0.9", "90"),
        (
            "deployment",
            "{device: CENT, pim: {timing: {t_rp: 9}}}",
            "{device: CENT, pim: {timing: {trp: 9}}}",
        ),
        ("slo", "{ttft_p99_ms: 300}", "{ttft_p99: 300}"),
        ("prices.usd_per_gpu_hour", "{L4: 1}", "{L4: $1}"),
        ("gateway.routing", "round-robin", "round_robin"),
        ("gateway.admission", "{name: token-bucket, tokens_per_s: 9}", "{tokens_per_s: 9}"),
        (
            "gateway.admission",
            "{name: token-bucket, per_stream: true}",
            "{name: always, steer: true}",
        ),
        ("gateway.picker", "random-picker", "mine:Picker"),
        ("gateway.scorers", "{queue-scorer: 2}", "{queue: 2}"),
        (
            "gateway.scorers",
            "{load-aware-scorer: {threshold: 2}}",
            "{queue-scorer: {threshold: 2}}",
        ),
        ("gateway.scorers", "{again: {name: queue-scorer, weight: 2}}", "{again: {weight: 2}}"),
        ("gateway.filters", "[session-affinity-filter]", "[queue-scorer]"),
        ("gateway.flow_control", "{ordering: edf}", "{ordering: lifo}"),
    ],
)
def test_it_agrees_with_dryserve_on_typical_mistakes(key, right, wrong):
    dryserve.simulate(changed(key, right))
    assert faults(changed(key, right)) == []
    with pytest.raises(dryserve.InputError):
        dryserve.simulate(changed(key, wrong))
    assert faults(changed(key, wrong))
