"""AIPerf, a load generator that knows nothing of dryserve, runs against `serve`."""

import json
import subprocess

import pytest
from live.serve.servers import serving

from dryserve.calibration.formats.reader import read_observations

from support import LLAMA_8B, command, needs_program

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each has a seed of its own, so that none finds another's prompts in the server's cache.
LOADS = {
    "completions": {"concurrency": 1, "requests": 8, "input_tokens": 1024, "output_tokens": 16},
    "chat": {"concurrency": 4, "requests": 16, "input_tokens": 128, "output_tokens": 32},
}


def profile(program, url, endpoint, seed, folder):
    load = LOADS[endpoint]
    words = [program, "profile", "--url", url, "--model", LLAMA_8B, "--tokenizer", TOKENIZER]
    words += ["--endpoint-type", endpoint, "--streaming", "--random-seed", seed]
    words += ["--concurrency", load["concurrency"], "--request-count", load["requests"]]
    words += ["--isl", load["input_tokens"], "--osl", load["output_tokens"]]
    words += ["--workers-max", 1, "--record-processors", 1, "--artifact-dir", folder]
    words += ["--ui", "none", "--no-gpu-telemetry", "--no-server-metrics"]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    program = needs_program("aiperf")
    folders = {endpoint: tmp_path_factory.mktemp(endpoint) for endpoint in LOADS}
    with serving("--tokenizer", TOKENIZER) as server:
        for seed, (endpoint, folder) in enumerate(folders.items()):
            profile(program, server.url, endpoint, seed, folder)
    return folders


@pytest.mark.parametrize("endpoint", LOADS)
def test_its_summary_reads_back_as_the_load_that_was_sent(artifacts, endpoint):
    (run,) = read_observations(artifacts[endpoint] / "profile_export_aiperf.json")
    load = LOADS[endpoint]
    assert (run.completed, run.failed, run.fault) == (load["requests"], 0, None)
    assert (run.workload["concurrency"], run.keys["model"]) == (load["concurrency"], LLAMA_8B)
    assert run.output_tokens == load["output_tokens"]
    # Text may tokenise a little differently the second time, and a chat has a template.
    assert run.input_tokens == pytest.approx(load["input_tokens"], rel=0.1)
    decode_ms = (load["output_tokens"] - 1) * run.tpot_ms
    assert run.e2e_ms == pytest.approx(run.ttft_ms + decode_ms, rel=0.03)


@pytest.mark.parametrize("endpoint", LOADS)
def test_its_file_of_requests_agrees_with_its_summary(artifacts, endpoint):
    (summary,) = read_observations(artifacts[endpoint] / "profile_export_aiperf.json")
    (requests,) = read_observations(artifacts[endpoint] / "profile_export.jsonl")
    assert (requests.workload, requests.fault) == (summary.workload, None)
    assert (requests.ttft_ms, requests.e2e_ms) == pytest.approx((summary.ttft_ms, summary.e2e_ms))


def test_calibrate_fits_on_its_summaries(artifacts):
    paths = [folder / "profile_export_aiperf.json" for folder in artifacts.values()]
    done = command("calibrate", *paths, "--model", LLAMA_8B, "--device", "H100-SXM", "--json")
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert ([run["name"] for run in answer["runs"]], answer["rejected"]) == ([*map(str, paths)], {})
    for path, run in zip(paths, answer["runs"], strict=True):
        written = json.loads(path.read_text())
        assert run["measured_ms"]["ttft"] == pytest.approx(written["time_to_first_token"]["avg"])
        assert run["measured_ms"]["e2e"] == pytest.approx(written["request_latency"]["avg"])
