"""Made-up servers whose true factors are known, and the files that benchmarks of them give."""

import json

from dryserve.calibration.formats.reader import read_observations
from dryserve.calibration.own.calibrate import calibrate
from dryserve.calibration.own.cases import Given, cases_of

from support import LLAMA_8B, simulate

H100 = {"model": LLAMA_8B, "deployment": {"device": "H100-SXM"}}
# Clients, and tokens in and out.
LOADS = ((1, 256, 64), (8, 2048, 32), (32, 512, 128))


def vllm_file(folder, clients, input_tokens, output_tokens, *, times=1, changes=None, **keys):
    """What `vllm bench serve` would save of that server. `times` stretches the whole run."""
    count = 5 * clients + 5
    lengths = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    result = simulate({"concurrency": clients, "requests": count, **lengths}, **keys)
    duration_s = times * result.duration_s
    data = {
        "model_id": keys.get("model", LLAMA_8B),
        "num_prompts": count,
        "request_rate": "inf",
        "max_concurrency": clients,
        "duration": duration_s,
        "completed": count,
        "failed": 0,
        "total_input_tokens": count * input_tokens,
        "total_output_tokens": count * output_tokens,
        "request_throughput": count / duration_s,
        "output_throughput": count * output_tokens / duration_s,
        "mean_ttft_ms": times * result.ttft_ms.mean,
        "mean_tpot_ms": times * result.tpot_ms.mean,
    }
    path = folder / f"run-{clients}-{input_tokens}-{output_tokens}.json"
    path.write_text(json.dumps(data | (changes or {})))
    return path


def vllm_files(folder, **keys):
    return [vllm_file(folder, *load, **keys) for load in LOADS]


def failed_file(folder):
    """Still valid JSON, with every latency 0."""
    zeros = ("completed", "total_input_tokens", "total_output_tokens", "request_throughput")
    zeros += ("output_throughput", "mean_ttft_ms", "mean_tpot_ms")
    return vllm_file(folder, 3, 100, 10, changes=dict.fromkeys(zeros, 0) | {"failed": 20})


def cases(paths, server=H100, **given):
    return cases_of({path: read_observations(path) for path in paths}, Given(server, **given))


def calibrated(paths, server=H100, **given):
    return calibrate(cases(paths, server, **given))
