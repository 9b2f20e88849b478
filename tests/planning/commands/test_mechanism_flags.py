import json
import shlex

import pytest

from dryserve.planning.commands.bench import bench_command
from dryserve.planning.commands.serve import serve_command
from dryserve.scenario.load import load

from planning.commands.parts import calls_in_sh, flag_names, says, serve, value
from planning.commands.real_flags import SERVE_FLAGS
from support import scenario, split

EXPERTS = "Qwen/Qwen3-30B-A3B"
SMALL = "meta-llama/Llama-3.2-1B-Instruct"
DRAFTS = {"tokens": 3, "acceptance": 0.7}
TUNED = {"rate": 1, "lora": {"adapters": 3, "rank": 20}}


def config(command, flag):
    return json.loads(value(shlex.split(command.text), flag))


@pytest.mark.parametrize(("name", "version"), SERVE_FLAGS)
@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"speculative": DRAFTS}, "speculative"),
        ({"workload": TUNED, "max_loras": 4}, "LoRA"),
        ({"kv_offload": {"host": {"gib": 8}}}, "kv_offload"),
        ({"network": {"gpus_per_node": 1}}, "2 nodes"),
        ({"dp": 2, "ep": 4}, "dp"),
    ],
)
def test_each_mechanism_is_in_real_flags_or_in_a_note(name, version, keys, named):
    base = {"model": EXPERTS, "name": name, "version": version, "tp": 2, "max_model_len": 8000}
    command = serve(**base | keys)
    assert flag_names(command) <= SERVE_FLAGS[name, version]
    assert command.text != serve(**base).text or says(command, named)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("vllm", ('"kv_role":"kv_producer"', '"kv_role":"kv_consumer"')),
        ("sglang", ("--disaggregation-mode prefill", "--disaggregation-mode decode")),
        ("trtllm", ("> trtllm-prefill.json", "> trtllm-decode.json")),
    ],
)
def test_each_pool_is_started_in_its_role(name, words):
    engine = {"engine": {"name": name}}
    checked = load(split(None, engine, engine | {"role": "both"}))
    assert all(word in serve_command(checked, n).text for n, word in enumerate(words))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"method": "eagle", "model": "./eagle-head"}),
        ({"method": "mtp"}, {"method": "mtp"}),
        ({"method": "ngram"}, {"method": "ngram"}),
        ({"model": "llama-3.2-1b-instruct"}, {"method": "draft_model", "model": SMALL}),
    ],
)
def test_the_drafter_is_named(keys, expected):
    found = config(serve(speculative=DRAFTS | keys), "--speculative-config")
    assert found == expected | {"num_speculative_tokens": 3}


def test_a_transfer_and_an_offload_share_one_connector():
    tiers = {"kv_offload": {"host": {"gib": 2}, "disk": {"gib": 9}}}
    found = config(serve_command(load(split(None, tiers)), 0), "--kv-transfer-config")
    transfer, offload = found["kv_connector_extra_config"]["connectors"]
    assert (found["kv_connector"], transfer["kv_connector"]) == ("MultiConnector", "NixlConnector")
    assert offload["kv_connector_extra_config"]["cpu_bytes_to_use"] == 2 * 2**30
    assert offload["kv_connector_extra_config"]["secondary_tiers"][0]["type"] == "fs"


def test_ranks_and_nodes_are_counted_as_each_engine_counts_them():
    keys = {"model": EXPERTS, "tp": 2, "dp": 8, "ep": 16, "max_num_seqs": 10}
    vllm, sglang = (shlex.split(serve(name=name, **keys).text) for name in ("vllm", "sglang"))
    flags = ("--tensor-parallel-size", "--data-parallel-size", "--nnodes", "--max-num-seqs")
    assert [value(vllm, flag) for flag in flags] == ["2", "8", "2", "10"]
    flags = ("--tp-size", "--dp-size", "--nnodes", "--max-running-requests")
    assert [value(sglang, flag) for flag in flags] == ["16", "8", "2", "80"]


def test_adapters_get_slots_of_their_rank_and_are_asked_for(tmp_path):
    assert "--enable-lora" in serve(workload=TUNED).text
    assert value(shlex.split(serve(workload=TUNED).text), "--max-lora-rank") == "32"
    (call,) = calls_in_sh(bench_command(load(scenario(TUNED))), tmp_path)
    assert call[-4:] == ["--lora-modules", "adapter-0-1", "adapter-0-2", "adapter-0-3"]


@pytest.mark.parametrize(("version", "rank"), [("0.11.0", "8"), ("0.11.1", "1")])
def test_the_smallest_rank_is_the_releases(version, rank):
    command = serve(version=version, max_lora_rank=1)
    assert value(shlex.split(command.text), "--max-lora-rank") == rank
    assert says(command, "max_lora_rank") == (rank == "8")


def test_ranks_on_0_11_are_given_what_later_releases_default_to():
    keys = {"model": EXPERTS, "dp": 16, "ep": 16}
    old, new = serve(version="0.11.1", **keys), serve(version="0.15.1", **keys)
    flags = ("--api-server-count", "--distributed-executor-backend")
    assert [value(shlex.split(old.text), flag) for flag in flags] == ["16", "mp"]
    assert not set(flags) & flag_names(new)
    assert [says(one, "with no --api-server-count") for one in (old, new)] == [True, False]


@pytest.mark.parametrize("name", ["vllm", "sglang"])
@pytest.mark.parametrize(
    ("tp", "pp", "nodes"), [(1, 9, "3"), (4, 3, "3"), (2, 6, "2"), (16, 1, "2")]
)
def test_every_node_has_as_many_gpus_and_no_stage_is_astride_two(name, tp, pp, nodes):
    command = serve(name=name, tp=tp, pp=pp)
    assert value(shlex.split(command.text), "--nnodes") == nodes
    assert says(command, "2 nodes were simulated") == (nodes != "2")


def test_nixl_can_lower_the_default_share_of_memory():
    sized = {"engine": {"gpu_memory_utilization": 0.92}}
    checked = load(split(None, {}, sized))
    assert [says(serve_command(checked, n), "only 0.92") for n in (0, 1)] == [True, False]


def test_sglang_drafts_with_the_simulated_batch_chain_and_overlap():
    usual = shlex.split(serve(name="sglang", speculative=DRAFTS | {"method": "ngram"}).text)
    flags = ("--max-running-requests", "--speculative-ngram-max-bfs-breadth")
    assert [value(usual, flag) for flag in flags] == ["2048", "1"]
    assert serve(name="sglang", speculative=DRAFTS).text.startswith("python3 ")
    overlapped = serve(name="sglang", speculative=DRAFTS, async_scheduling=True)
    assert overlapped.text.startswith("SGLANG_ENABLE_SPEC_V2=1 python3 ")


def test_sglang_starts_with_no_adapter_and_is_asked_for_one_after_a_colon(tmp_path):
    assert "--lora-target-modules all" in serve(workload=TUNED, name="sglang").text
    (call,) = calls_in_sh(bench_command(load(scenario(TUNED, name="sglang"))), tmp_path)
    assert call[-1] == "base:adapter-0-3"
