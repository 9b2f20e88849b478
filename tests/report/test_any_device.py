"""Answers on CPUs, on CENT and for encoders, in words that fit them."""

import io

import pytest
from msgspec.structs import replace
from rich.console import Console

import dryserve
from dryserve.planning.answers import BreakEven, Change, Curve, Gap, Point
from dryserve.report.break_even_findings import break_even_findings, break_even_headline
from dryserve.report.break_even_view import show_any_plan
from dryserve.report.findings import plan_findings, total_label
from dryserve.report.html.break_even_charts import break_even_charts
from dryserve.report.html.pages import plan_page, sweep_page
from dryserve.report.html.sweep_rows import sweep_table
from dryserve.report.sweep_findings import sweep_headline
from dryserve.report.sweep_view import show
from dryserve.results.schema import Trust

from planning.cases import question

ENCODER = "BAAI/bge-large-en"


def printed(plan):
    console = Console(file=io.StringIO(), width=200)
    show_any_plan(plan, console)
    return console.file.getvalue()


def test_an_encoder_on_a_cpu_is_priced_by_the_replica_and_the_input_token():
    search = {"devices": ["Graviton4"]}
    asked = question({"rate": 1, "input_tokens": 128}, {"e2e_p90_ms": 900}, search, model=ENCODER)
    plan = dryserve.plan(asked, processes=1)
    said, page = printed(plan), plan_page(plan, None)
    assert "a replica-hour" in said
    assert "per million input tokens" in said
    assert "A million input tokens" in page
    assert "1 replica at $" in page
    assert "0 x Graviton4" not in page


def test_unbuilt_hardware_has_no_server_to_start():
    traffic = {"rate": 1, "input_tokens": 8, "output_tokens": 4}
    asked = question(traffic, {"tpot_p90_ms": 50}, {"devices": ["CENT"], "max_replicas": 1})
    plan = dryserve.plan(asked | {"deployment": {"pim": {"devices": 8}}}, processes=1)
    assert plan.best.device == "CENT"
    assert "Start each replica" not in printed(plan) + plan_page(plan, None)


def test_a_sweep_of_an_encoders_load_is_costed_by_its_input():
    given = {"model": ENCODER, "workload": {"rate": 1, "requests": 100, "input_tokens": 64}}
    given["deployment"] = {"device": "L4"}
    sweep = dryserve.sweep(given, {"workload.rate": [1, 10]}, processes=1)
    assert "rate 10, at $" in sweep_headline(sweep).rest
    assert sweep_headline(sweep).rest.endswith("per million input tokens.")
    page = sweep_page(sweep)
    assert "Input, tokens/s" in page
    assert "P99 E2E, ms" in page
    assert "P99 TTFT" not in page


def point(device, rate, usd_per_hour):
    return Point(
        rate=rate,
        label=f"1 replica of {device}",
        device=device,
        gpus=0,
        replicas=1,
        usd_per_hour=usd_per_hour,
        usd_per_million_tokens=usd_per_hour / rate,
        utilisation=None,
        idle_share=None,
        held_at_rate=rate,
        seeds=[0],
        caveat="",
        trust=Trust("validated", ""),
        scenario={},
    )


@pytest.fixture
def answer():
    small, large = [point("small", 1, 1), point("small", 10, 8)], [point("large", 1, 3)]
    large.append(point("large", 10, 3))
    unbuilt = Curve(
        device="CENT", kind="pim", points=[point("CENT", 1, 5)], gaps=[Gap(rate=10, why="")]
    )
    return BreakEven(
        rates=[1, 10],
        planned_rate=10,
        tokens="output",
        cheapest=[small[0], point("small", 2, 1), point("large", 2.1, 3), large[1]],
        changes=[Change(last_rate=2, rate=2.1, from_device="small", to_device="large")],
        curves=[
            Curve(device="small", kind="cpu", points=small, gaps=[]),
            Curve(device="large", kind="gpu", points=large, gaps=[]),
            unbuilt,
        ],
        grain=0.06,
    )


def test_what_a_range_comes_to(answer):
    headline, findings = break_even_headline(answer), break_even_findings(answer)
    assert headline.rest == " CPUs are the cheapest up to 2 req/s, then GPUs from 2.1."
    assert "small costs at most 2.67 times" in findings["One device"]  # 8 over 3, against 3 over 1.
    assert "costs 5 times as much, at 1 req/s" in findings["PIM systems"]
    assert findings["Trust"].startswith("CENT is unbuilt hardware")


def test_a_range_in_which_everything_gives_way(answer):
    headline = break_even_headline(replace(answer, cheapest=answer.cheapest[:2]))
    assert headline.rest.endswith("Nothing holds above 2 req/s.")
    assert break_even_headline(replace(answer, cheapest=[])).colour == "red"


def test_a_line_steps_up_where_its_device_gives_way(answer):
    _, by_hour = break_even_charts(answer)
    (line,) = (trace for trace in by_hour.figure["data"] if trace["name"] == "small (CPU)")
    assert (line["x"], line["y"]) == ([1, 2, 2.1, 10], [1, 1, 8, 8])


def test_a_spot_price_is_called_one():
    asked = question({"rate": 1}, {"e2e_p90_ms": 900}, {"devices": ["L4"]}, model=ENCODER)
    plan = dryserve.plan(asked | {"deployment": {"buy": "spot"}}, processes=1)
    assert "a GPU-hour (spot, " in printed(plan)


@pytest.fixture(scope="module")
def ranged():
    search = {"devices": ["L4"], "rates": [1, 2]}
    asked = question({"input_tokens": 64}, {"e2e_p90_ms": 900}, search, model=ENCODER)
    return dryserve.plan(asked, processes=1)


def test_a_range_says_what_it_was_held_to(ranged):
    for text in (printed(ranged), plan_page(ranged, None)):
        assert "The SLO is P90 E2E within 900 ms." in text
        assert "1 of 1 x" not in text


@pytest.mark.parametrize(
    ("hardware", "total"),
    [
        ("2 x L4 (pp 2)", "6 x L4"),
        ("4 x CENT (4 groups of 1)", "12 x CENT"),
        ("c8g.xlarge (Graviton4, vllm)", "3 x c8g.xlarge"),
    ],
)
def test_a_chart_counts_the_devices_of_all_replicas(ranged, hardware, total):
    assert total_label(replace(ranged.best, replicas=3, label=f"3 replicas of {hardware}")) == total


def test_two_misses_on_the_same_hardware_are_told_apart(ranged):
    usual = replace(ranged.best, why_not="it is slow", chosen={})
    other = replace(usual, chosen={"deployment.engine.max_num_seqs": 8})
    said = plan_findings(replace(ranged, next_cheaper=usual, one_replica_fewer=other))
    assert "with the default settings: it is slow" in said["Next cheaper"]
    assert "with max_num_seqs 8: it is slow" in said["One fewer"]


def test_a_sweep_shows_the_share_of_the_bill_that_is_idle():
    """A batch takes milliseconds, so one every 100 s leaves the server idle for over 99%."""
    traffic = {"rate": 0.01, "requests": 20, "input_tokens": 64}
    given = {"model": ENCODER, "workload": traffic, "deployment": {"device": "L4"}}
    sweep = dryserve.sweep(given, {"seed": [1]}, processes=1)
    console = Console(file=io.StringIO(), width=80)
    show(sweep, console)
    assert "<1% >99% keeps up" in " ".join(console.file.getvalue().split())
    assert ">99% of the bill idle" in [cell.detail for cell in sweep_table(sweep).rows[0]]
