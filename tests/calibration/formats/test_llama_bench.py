import csv
import io

import pytest
from calibration.formats.files import latencies, lines, llama_row, without

ROWS = [llama_row(), llama_row(0, 100, 10**9), llama_row(500, 100, 11 * 10**8)]
ONE = {"concurrency": 1, "requests": 1}


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n", **dialect)
    rows = [without(row, "samples_ns") for row in rows]
    writer.writerow(rows[0])
    writer.writerows([int(v) if isinstance(v, bool) else v for v in row.values()] for row in rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        lines(ROWS),
        as_csv(ROWS[:1]) + as_csv(ROWS[1:]),
        "sep=;\n" + as_csv(ROWS, delimiter=";"),
        as_csv(ROWS, delimiter=";").replace(".", ",").replace('"100000000"', "100.000.000"),
        as_csv(ROWS).replace('"100000000"', '"100,000,000"').replace('"1000000000"', "1E+09"),
    ],
    ids=["json", "jsonl", "appended csv", "semicolons", "decimal commas", "thousands"],
)
def test_its_time_is_of_the_whole_test_in_nanoseconds(folder, content):
    prefill, generation, both = runs = folder.all(content)
    assert latencies(prefill) == (100, None, None)
    assert prefill.workload == ONE | {"input_tokens": 500, "output_tokens": 1}
    assert latencies(generation) == (None, 10, None)
    assert generation.workload == ONE | {"input_tokens": 1, "output_tokens": 101}
    assert latencies(both) == (None, None, 1100)
    assert both.workload == ONE | {"input_tokens": 500, "output_tokens": 101}
    assert both.name.endswith("(pp500+tg100)")
    assert {(run.has_server, run.fault) for run in runs} == {(False, None)}


def test_depth_is_context_that_was_not_timed(folder):
    prefill, generation = folder.all([row | {"n_depth": 4000} for row in ROWS[:2]])
    cached = {"input_tokens": 4500, "prefix": {"tokens": 4000, "groups": 1}}
    assert prefill.workload == ONE | cached | {"output_tokens": 1}
    assert generation.workload == ONE | {"input_tokens": 4000, "output_tokens": 101}
    assert (prefill.ttft_ms, generation.tpot_ms) == (100, 10)


def test_the_model_and_the_deployment(folder):
    run = folder.one(llama_row())
    assert (run.model_params, run.model_bytes, run.completed) == (10**9, 6 * 10**8, 5)
    assert run.keys == {
        "model": "models/small.gguf",
        "deployment.device": "AMD EPYC 9R14",
        "deployment.weight_dtype": "q4_k_m",
        "deployment.cpu.cores": 8,
        "deployment.engine.name": "llama.cpp",
        "deployment.engine.version": "b6000",
        "deployment.engine.max_num_batched_tokens": 2048,
        "deployment.engine.ubatch_size": 256,
    }
    assert "deployment.engine.version" not in folder.one(llama_row(build_number=1)).keys


@pytest.mark.parametrize(("end", "dtype"), [("F16", "fp16"), ("BF16", "bf16"), ("Q8_0", "q8_0")])
def test_formats_of_weights(folder, end, dtype):
    run = folder.one(llama_row(model_type=f"qwen3 8B {end}"))
    assert run.keys["deployment.weight_dtype"] == dtype


def test_a_gpu_is_the_device_only_if_it_holds_layers(folder):
    on_gpus = llama_row(gpu_info="NVIDIA L4, NVIDIA L4")
    run = folder.one(on_gpus)
    assert run.keys["deployment.device"] == "NVIDIA L4"
    assert "deployment.cpu.cores" not in run.keys
    assert "It used a GPU" in run.fault
    assert folder.one(on_gpus | {"n_gpu_layers": 0}).keys["deployment.device"] == "AMD EPYC 9R14"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"stddev_ns": 40_000_000}, "vary by 40%"),
        ({"avg_ts": 5.0}, "5.0 tokens a second, but its time gives 5,000.0"),
        ({"avg_ns": -1}, "mean TTFT is -1e-06 ms"),
        ({"model_type": "llama 8B IQ2_XS - 2.3125 bpw"}, "IQ2_XS"),
        ({"type_k": "q8_0"}, "KV cache"),
        ({"gpu_info": "NVIDIA L4"}, "a GPU"),
        ({"samples_ns": []}, "No request completed"),
    ],
)
def test_faults(folder, changes, words):
    assert words in folder.one(llama_row(**changes)).fault


def test_refusals(folder):
    table = "| model | size | test |  t/s |\n| --- | --- | --- | --- |\n"
    assert "-o json" in folder.refusal(table)
    assert "`model_filename`" in folder.refusal(as_csv([llama_row(model_filename="")]))  # A total.
    assert "line 5 has 2 cells" in folder.refusal(as_csv(ROWS) + "6000,AMD\n")
    assert "line 2: n_threads is 'all'; it must be a number" in folder.refusal(
        as_csv([llama_row(n_threads="all")])
    )
