"""Small result files in each tool's layout, all of one made-up run.

100 requests of 500 tokens in and 101 out, at a TTFT of 100 ms and a TPOT of 10 ms. So E2E is
1.1 s, and four clients take 27.5 s.
"""

import json

import pytest

from dryserve.calibration.formats.reader import read_observations
from dryserve.errors import InputError

MODEL = "org/model"
LENGTHS = {"input_tokens": 500, "output_tokens": 101}
FOUR_CLIENTS = {"concurrency": 4, "requests": 100, **LENGTHS}


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, content, name="result.json"):
        path = self.path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return path

    def all(self, content, name="result.json"):
        return read_observations(self.write(content, name))

    def one(self, content, name="result.json"):
        (run,) = self.all(content, name)
        return run

    def refusal(self, content):
        with pytest.raises(InputError) as caught:
            self.all(content)
        assert str(self.path / "result.json") in str(caught.value)
        return str(caught.value)


def lines(objects):
    return "\n".join(map(json.dumps, objects))


def without(data, *keys):
    return {key: value for key, value in data.items() if key not in keys}


def latencies(run):
    return run.ttft_ms, run.tpot_ms, run.e2e_ms


def said(run, words):
    return any(words in note for note in run.notes)


def vllm(completed=100, duration=27.5, **changes):
    return {
        "backend": "openai",
        "model_id": MODEL,
        "num_prompts": completed,
        "request_rate": "inf",
        "burstiness": 1.0,
        "max_concurrency": 4,
        "duration": duration,
        "completed": completed,
        "failed": 0,
        "total_input_tokens": 500 * completed,
        "total_output_tokens": 101 * completed,
        "request_throughput": completed / duration,
        "request_goodput": None,
        "output_throughput": 101 * completed / duration,
        "mean_ttft_ms": 100.0,
        "mean_tpot_ms": 10.0,
        "mean_itl_ms": 10.0,
    } | changes


def vllm_arrays(count=100):
    return {
        "input_lens": [500] * count,
        "output_lens": [101] * count,
        "ttfts": [0.1] * count,
        "itls": [[0.25] * 4] * count,  # 25 tokens a chunk.
        "errors": [""] * count,
    }


def _statuses(mean, sd=0.0, lowest=None, highest=None):
    found = {"mean": mean, "std_dev": sd, "min": lowest or mean, "max": highest or mean}
    return {"successful": found, "errored": dict.fromkeys(found, 0.0), "total": found}


def guidellm_benchmark(strategy=None, *, delay_s=0.001, in_flight=4, peak=4, **totals):
    return {
        "config": {
            "strategy": strategy or {"type_": "concurrent", "streams": 4},
            "backend": {"model": MODEL, "stream": True},
        },
        "scheduler_metrics": {"request_targeted_start_delay_avg": delay_s},
        "metrics": {
            "request_totals": {"successful": 100, "errored": 0, "incomplete": 0} | totals,
            "requests_per_second": _statuses(100 / 27.5),
            "request_concurrency": _statuses(in_flight, highest=peak),
            "request_latency": _statuses(1.1),
            "prompt_token_count": _statuses(500),
            "output_token_count": _statuses(101),
            "time_to_first_token_ms": _statuses(100),
            "time_per_output_token_ms": _statuses(1100 / 101),
            "inter_token_latency_ms": _statuses(10),
        },
        "requests": {"successful": [], "errored": [], "incomplete": [], "total": None},
        "duration": 27.5,
    }


def guidellm(*benchmarks, **data):
    source = {"kind": "synthetic_text", "prompt_tokens": 500, "output_tokens": 101} | data
    return {
        "metadata": {"version": 2},
        "config": {"spec": {"data": [source]}},
        "benchmarks": list(benchmarks) or [guidellm_benchmark()],
    }


def guidellm_2025(*args, data="prompt_tokens=500,output_tokens=101", **keys):
    new = guidellm_benchmark(*args, **keys)
    delay_s = new["scheduler_metrics"]["request_targeted_start_delay_avg"]
    old = {
        "args": {"strategy": new["config"]["strategy"]},
        "run_stats": {"request_start_time_targeted_delay_avg": delay_s},
        "worker": {"backend_model": MODEL},
        "request_loader": {"data": data},
        "request_totals": new["metrics"].pop("request_totals"),
    }
    return {"benchmarks": [without(new, "config", "scheduler_metrics") | old]}


def flat(value):
    return {"mean": value, "min": value, "median": value, "p99.9": value, "max": value}


def inference_perf(load=None, *, latency=None, **successes):
    times = {
        "request_latency": flat(1.1),
        "normalized_time_per_output_token": flat(1.1 / 101),
        "time_per_output_token": flat(0.01),
        "time_to_first_token": flat(0.1),
        "inter_token_latency": flat(0.01) | {"median": 0.00004},
    }
    return {
        "load_summary": {"count": 100, "schedule_delay": flat(0.001), "send_duration": 26.4}
        | ({"requested_rate": 3.75} if load is None else load),
        "successes": {
            "count": 100,
            "latency": times | (latency or {}),
            "throughput": {"requests_per_sec": 100 / 27.5},
            "prompt_len": flat(500),
            "output_len": flat(101),
        }
        | successes,
        "failures": {"count": 0, "request_latency": None},
    }


def metric(avg, unit):
    return {"unit": unit, "avg": avg, "std": 0.0, "min": avg, "max": avg}


def aiperf(phase=None, dataset=None, **changes):
    warm_up = {"name": "warmup", "type": "concurrency", "exclude_from_results": True}
    measured = {"name": "profiling"} | (phase or {"type": "concurrency", "concurrency": 4})
    return {
        "request_count": {"unit": "requests", "avg": 100.0},
        "error_request_count": None,
        "benchmark_duration": {"unit": "sec", "avg": 27.5},
        "request_throughput": {"unit": "requests/sec", "avg": 100 / 27.5},
        "output_token_throughput": {"unit": "tokens/sec", "avg": 10_100 / 27.5},
        "request_latency": metric(1100.0, "ms"),
        "time_to_first_token": metric(100.0, "ms"),
        "inter_token_latency": metric(10.0, "ms"),
        "inter_chunk_latency": metric(250.0, "ms"),
        "input_sequence_length": metric(500.0, "tokens"),
        "output_sequence_length": metric(101.0, "tokens"),
        "input_config": {
            "models": {"items": [{"name": MODEL}]},
            "datasets": [{"type": "synthetic", "entries": 100} | (dataset or {})],
            "phases": [warm_up, measured],
        },
        "was_cancelled": False,
        "error_summary": [],
    } | changes


def aiperf_2025(loadgen, **prompts):
    config = {"endpoint": {"model_names": [MODEL]}, "loadgen": loadgen, "input": prompts}
    return aiperf(input_config=config)


def aiperf_request(number, start_s, **metadata):
    start_ns = 1_800_000_000 * 10**9 + round(start_s * 1e9)
    return {
        "metadata": {
            "session_num": number,
            "turn_index": 0,
            "request_start_ns": start_ns,
            "request_end_ns": start_ns + 1_100_000_000,
            "benchmark_phase": "profiling",
        }
        | metadata,
        "metrics": {
            "request_latency": {"value": 1100.0, "unit": "ms"},
            "time_to_first_token": {"value": 100.0, "unit": "ms"},
            "inter_chunk_latency": {"value": [250.0] * 4, "unit": "ms"},
            "input_sequence_length": {"value": 500, "unit": "tokens"},
            "output_sequence_length": {"value": 101, "unit": "tokens"},
        },
        "error": None,
    }


def aiperf_requests(count=100):
    return [aiperf_request(number, number // 4 * 1.1) for number in range(count)]


def llama_row(n_prompt=500, n_gen=0, avg_ns=100_000_000, **changes):
    return {
        "build_number": 6000,
        "cpu_info": "OpenBLAS, AMD EPYC 9R14",
        "gpu_info": "",
        "model_filename": "models/small.gguf",
        "model_type": "llama ?B Q4_K - Medium",
        "model_size": 600_000_000,
        "model_n_params": 1_000_000_000,
        "n_batch": 2048,
        "n_ubatch": 256,
        "n_threads": 8,
        "type_k": "f16",
        "type_v": "f16",
        "n_gpu_layers": 99,
        "no_kv_offload": False,
        "n_prompt": n_prompt,
        "n_gen": n_gen,
        "avg_ns": avg_ns,
        "stddev_ns": avg_ns // 100,
        "avg_ts": (n_prompt + n_gen) * 1e9 / avg_ns,
        "samples_ns": [avg_ns] * 5,
    } | changes


def measurement(scenario=None, *, flags=None, **changes):
    return {
        "schema": 1,
        "requests": {"arrived": 100, "completed": 100, "rejected": 0, "unfinished": 0},
        "tokens": {"input": 50_000, "output": 10_100},
        "duration_s": 27.5,
        "ttft_ms": {"mean": 100.0},
        "tpot_ms": {"mean": 10.0},
        "e2e_ms": {"mean": 1100.0},
        "throughput": {"requests_per_s": 100 / 27.5, "output_tokens_per_s": 10_100 / 27.5},
        "measured": {
            "measurement_version": 1,
            "name": "four",
            "date": "2026-01-01",
            "served_model": MODEL,
            "scenario": {"seed": 7, "workload": dict(FOUR_CLIENTS)} | (scenario or {}),
        }
        | (flags or {}),
    } | changes
