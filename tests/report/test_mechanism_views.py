"""The terminal, the page, the timeline and the table of requests, with the mechanisms on."""

import csv
import io
import json

import pytest

from dryserve.report.facts import run_facts
from dryserve.report.html.time_split import splits
from dryserve.report.requests_csv import write_requests_csv
from dryserve.report.timeline import write_timeline
from dryserve.scenario.load import load
from dryserve.simulation import run

from support import split

KEYS = {"engine": {"speculative": {"tokens": 2, "acceptance": 1}, "max_loras": 2}}
WORKLOAD = {"rate": 2, "requests": 20, "input_tokens": 1024, "lora": {"adapters": 2, "skew": 0}}


@pytest.fixture(scope="module")
def done():
    pools = KEYS | {"kv_offload": {"host": {"gib": 1}}}, KEYS
    return run(load(split(WORKLOAD, *pools)), keep_steps=True)


def test_each_mechanism_has_a_line(done):
    facts = run_facts(done)
    assert facts["KV transfer"].startswith("20 requests split, 2.77 GB")  # 20 x 1,024 x 33 x 4,096.
    assert facts["Speculation"] == "3.00 tokens a step, 100% of drafts accepted"
    assert facts["LoRA"].startswith("2 adapters; 4 loads from disk")
    assert facts["Tier hits"] == "0.0% device, 0.0% host"


def test_the_phases_of_a_split_request_add_up(done):
    _, slowest = splits(done.requests, with_decode=False)
    assert list(slowest) == ["gateway", "waiting", "prefill", "handover"]
    assert sum(slowest.values()) == pytest.approx(max(r.ttft_us for r in done.requests) / 1000)
    assert slowest["gateway"] == 0 < min(slowest["prefill"], slowest["handover"])


def test_the_timeline_has_each_transfer_on_the_decode_replica(done):
    write_timeline(done, file := io.StringIO())
    events = [e for e in json.loads(file.getvalue())["traceEvents"] if e["name"] == "KV transfer"]
    assert [(e["pid"], e["ph"]) for e in events] == [(2, "b"), (2, "e")] * 20


def test_the_table_names_both_replicas(done):
    write_requests_csv(done.requests, file := io.StringIO(), list(done.result.replicas))
    rows = csv.DictReader(io.StringIO(file.getvalue()))
    assert {(row["prefill_replica"], row["replica"]) for row in rows} == {("prefill-0", "decode-0")}
