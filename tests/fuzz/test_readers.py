"""Whatever is read, the outcome is a result or an `InputError`.

For a long hunt, set DRYSERVE_FUZZ to how many times as many examples to try.
"""

import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from damage import examples
from fuzz.mutations import ODD_VALUES, damaged_files, edge_values, garbled
from hypothesis import given, strategies as st

from dryserve.catalog import models
from dryserve.cli.values import range_of, rates_of, values_of
from dryserve.errors import InputError
from dryserve.scenario.files import files_named
from dryserve.scenario.keys import _types
from dryserve.scenario.load import load, parse_assignment, read
from dryserve.simulation import run

from catalog import made_up
from support import ROOT, scenario, split

fuzz = examples(30)

SHORT = {"rate": 50, "requests": 4, "input_tokens": 40, "output_tokens": 3}
SCALING = {"max_replicas": 2, "queue_length": 1}
SCENARIOS = [
    scenario(SHORT, slo={"ttft_p99_ms": 100}),
    scenario(SHORT, device="Xeon-8480+"),
    scenario(SHORT, device="Graviton4", name="llama.cpp"),
    scenario(SHORT, device="CENT"),
    scenario(SHORT, model="BAAI/bge-large-en"),
    scenario(SHORT, model="openai/gpt-oss-20b", tp=2, ep=2),
    scenario(SHORT, host={"control": "blink"}),
    scenario(SHORT | {"session": {"turns": 2}}, autoscaling=SCALING, buy="spot"),
    scenario(
        {"concurrency": 2, "requests": 4, "output_tokens": 3, "prefix": {"tokens": 64}},
        replicas=2,
        gateway={
            "scorers": {"load-aware-scorer": {"weight": 2, "threshold": 9}},
            "filters": [{"name": "prefix-cache-affinity-filter", "affinity_threshold": 0.5}],
            "admission": {"name": "token-bucket", "tokens_per_s": 1e5},
            "flow_control": {"bands": [{"priority": 0, "ordering": "edf"}]},
        },
    ),
    split([SHORT, SHORT]),
]
FP8 = {"quant_method": "fp8", "weight_block_size": [8, 8], "ignore": ["re:.*gate$", "*.mlp"]}
GROUP = {"weights": {"num_bits": 4, "group_size": 32}, "targets": ["Linear"]}
CONFIGS = [
    made_up.CONFIG | changes
    for changes in (
        {"rope_scaling": {"type": "yarn", "factor": 2}, "vision_config": made_up.VISION},
        {"sliding_window": 32, "layer_types": ["sliding_attention", "full_attention"]},
        {"quantization_config": {"quant_method": "x", "config_groups": {"a": GROUP}}},
        {"architectures": ["BertModel"], "model_type": "bert", "num_key_value_heads": 4},
        made_up.EXPERTS | {"quantization_config": FP8},
        made_up.EXPERTS | made_up.LATENT | made_up.INDEXER,
        made_up.NEMOTRON,
        made_up.QWEN_NEXT | made_up.EXPERTS,
    )
]
PICKER = yaml.safe_load((ROOT / "examples/llm-d/epp-config.yaml").read_text())
HANDLER = {"type": "disagg-profile-handler", "parameters": {"deciders": {"prefill": "d"}}}
DECIDER = {"type": "prefix-based-pd-decider", "name": "d", "parameters": {"nonCachedTokens": 4}}
LIMIT = {"type": "priority-holdback-policy", "parameters": {"minCeiling": 0.5}}
FLOW = {"maxBytes": "1Gi", "usageLimitPolicyPluginRef": LIMIT["type"], "priorityBands": [{}]}
PICKERS = [
    PICKER,
    PICKER | {"plugins": [*PICKER["plugins"], HANDLER, DECIDER]},
    PICKER | {"plugins": [*PICKER["plugins"], LIMIT], "flowControl": FLOW},
    {"kind": "ConfigMap", "data": {"epp.yaml": yaml.safe_dump(PICKER)}},
]
PROFILE = json.loads((ROOT / "tests/scenario/stored_profile.json").read_text())
CALIBRATION = json.loads((ROOT / "tests/results/calibration_v1.json").read_text())
FILE = "fuzzed.json"
# For each reader: good data, and the scenarios that read it from the file.
READERS = {
    "scenario": (SCENARIOS, [FILE]),
    "config": (CONFIGS, [scenario(SHORT, model=FILE, device=d) for d in ("L4", "EPYC-9654")]),
    "llm-d": (PICKERS, [scenario(SHORT, replicas=2, gateway={"epp_config": FILE})]),
    "profile": ([PROFILE], [scenario(SHORT, device=FILE), scenario(SHORT, host={"profile": FILE})]),
    "calibration": ([CALIBRATION], [scenario(SHORT, calibration=FILE)]),
}


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    def offline(name, _):
        raise InputError(f"{name!r} would be fetched.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "download_config", offline)


class LongRunError(Exception):
    """The input is good, and asks for more than there is time for."""


def simulate(source, overrides=()):
    def stop(*_):
        raise LongRunError

    files_named(read(source, overrides))
    return json.dumps(run(load(source, overrides), progress=stop).result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("reader", READERS)
def test_the_undamaged_data_gives_results(reader):
    seeds, sources = READERS[reader]
    for seed in seeds:
        Path(FILE).write_text(json.dumps(seed))
        assert json.loads(simulate(sources[0]))["requests"]["completed"] >= 4


@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_file(reader):
    seeds, sources = READERS[reader]

    @fuzz
    @given(damaged_files(seeds, json.dumps if reader == "config" else yaml.safe_dump))
    def check(data):
        Path(FILE).write_bytes(data)
        for source in sources:
            with suppress(InputError, LongRunError):
                simulate(source)

    check()


KEYS = sorted(key for key in _types() if key and not key.startswith("search"))


def setting(values):
    return st.sampled_from(KEYS).flatmap(lambda key: st.tuples(st.just(key), values(key)))


@fuzz
@given(
    st.sampled_from(SCENARIOS[:-1]),
    st.lists(setting(lambda key: edge_values(_types()[key])), min_size=1, max_size=3)
    | st.lists(setting(lambda _: ODD_VALUES), min_size=1, max_size=1),
)
def test_keys_at_their_ends_and_beyond(base, overrides):
    with suppress(InputError, LongRunError):
        simulate(base, overrides)


@fuzz
@given(
    garbled(st.sampled_from(["workload.rate", "deployment.engine.version", "search.tp[0]"])),
    garbled(st.sampled_from(["1..8", "0.5,2e3", "[1, 2]", "{min: 1, max: 9}"])),
    st.booleans(),
)
def test_what_flags_give(key, text, is_known):
    key = "workload.rate" if is_known else key
    for reader in (values_of, range_of, rates_of):
        with suppress(InputError):
            reader(key, text)
    with suppress(InputError):
        load(SCENARIOS[0], [parse_assignment(f"{key}={text}")])
