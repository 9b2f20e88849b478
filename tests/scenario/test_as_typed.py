"""What people type gives the clean scenario, or a message with the cause and the cure."""

import sys

import pytest

import dryserve
from dryserve.cli.main import main
from dryserve.scenario.load import load, parse_assignment

from support import LLAMA_8B, scenario

CLEAN = f"""\
model: {LLAMA_8B}
workload:
  rate: 0.5
  requests: 10000
  input_tokens: 8192
deployment:
  device: H100-SXM
slo:
  ttft_p99_ms: 300
"""
CURLY = "Its quotes are curly ones"


def saved(tmp_path, text):
    (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
    return tmp_path / "s.yaml"


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("model", "\N{BYTE ORDER MARK}model"),
        ("model", "---\nmodel"),
        (": ", ":\N{NO-BREAK SPACE}"),
        *(("10000", typed) for typed in ("1e4", "1E4", "1.0e+4", "10_000", "10000.0", "'10000'")),
        ("0.5", ".5"),
    ],
)
def test_what_can_mean_one_thing_is_read(tmp_path, clean, typed):
    read = load(saved(tmp_path, CLEAN.replace(clean, typed)))
    assert (read.workload.rate, read.workload.requests) == (0.5, 10_000)
    assert read == load(saved(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("key", "typed", "words"),
    [
        ("deployment.device", "h100", "Did you mean H100-SXM or H100-PCIe or H100-NVL?"),
        ("deployment.device", "NVIDIA H100 80GB HBM3", "mean H100-SXM or H100-PCIe or H100-NVL?"),
        ("deployment.device", "H100 SXM", "Did you mean H100-SXM?"),
        ("deployment.device", "a100 80gb", "Did you mean A100-SXM-80GB or A100-PCIe-80GB?"),
        ("deployment.device", "“H100-SXM”", CURLY),
        ("workload.input_tokens", "8k", "write 8000 or 8192"),
        ("workload.input_tokens", "8K", "write 8000 or 8192"),
        ("workload.input_tokens", "8Ki", "write 8192."),
        ("workload.requests", "10,000", "Write 10000 with no comma, or 10.000 if"),
        ("workload.requests", "1,000,000", "write 1000000."),
        ("workload.requests", "10 000", "write 10000."),
        ("workload.requests", "“5”", CURLY),
        ("workload.rate", "0,9", "write 0.9."),
        ("workload.rate", "50%", "50% is 0.5."),
        ("workload.rate", "600/min", "convert 600 /min to requests a second."),
        ("workload.timeout_s", "2 hours", "write 7200."),
        ("slo.ttft_p99_ms", "300ms", "is in ms and takes no unit: write 300."),
        ("slo.ttft_p99_ms", "1.5 s", "write 1500."),
        ("workload.timeout_s", "5m", "is in s and takes no unit: write 300."),
    ],
)
def test_a_value_gets_one_cure_in_a_file_a_flag_and_set(
    tmp_path, monkeypatch, capsys, key, typed, words
):
    section, name = key.split(".")
    others = "".join(line for line in CLEAN.splitlines(True) if f" {name}:" not in line)
    with_slip = others.replace(f"{section}:\n", f"{section}:\n  {name}: {typed}\n")
    flag = "--" + name.replace("_", "-")
    for text, args in ((with_slip, []), (CLEAN, [flag, typed]), (CLEAN, [f"--set={key}={typed}"])):
        monkeypatch.setattr(sys, "argv", ["", "simulate", str(saved(tmp_path, text)), *args])
        with pytest.raises(SystemExit, match="2"):
            main()
        message = capsys.readouterr().err
        assert key in message
        assert words in message


@pytest.mark.parametrize(
    ("clean", "typed", "words"),
    [
        ("  rate", "\trate", "line 3: not valid YAML or JSON: it has a tab"),
        ("model", "```yaml\nmodel", "Remove the ``` lines"),
        ("slo:", "// targets\nslo:", "takes no // comments"),
        ("input_tokens", "input-tokens", "Did you mean workload.input_tokens?"),
        ("input_tokens", "Input Tokens", "Did you mean workload.input_tokens?"),
        ("input_tokens", "“input_tokens”", CURLY),
        ("8192", "{mean: 1,500, sd: 9}", "a comma parts keys"),
        ("ttft_p99_ms: ", "ttft_p99_ms:", "a space after a colon"),
        ("ttft_p99_ms: ", "ttft_p99_ms = ", "with no ="),
        ("8192", "{{ tokens }}", "line 5: not valid YAML or JSON: a key is a list or a section"),
    ],
)
def test_a_slip_of_syntax_is_named(tmp_path, clean, typed, words):
    with pytest.raises(dryserve.InputError) as caught:
        load(saved(tmp_path, CLEAN.replace(clean, typed)))
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("deployment.engine.kv_cache_memory_bytes=2GiB", "write 2147483648."),
        ("deployment.usd_per_hour=$2.50", "the number alone"),
        ("search.max_num_seqs=[1,024]", "write 1024 for 1,024"),
        ("workload.name=no", "put it in quotes"),
    ],
)
def test_other_kinds_of_value_get_their_cure(tmp_path, assignment, words):
    with pytest.raises(dryserve.InputError, match=words):
        load(saved(tmp_path, CLEAN), [parse_assignment(assignment)])


def test_a_prefix_that_the_keys_unit_already_has_is_not_multiplied_out():
    with pytest.raises(dryserve.InputError, match="convert 400 G to Gb/s"):
        load(scenario(network={"gbit_per_s": "400G"}))
