"""Answers on CPUs, on CENT and for encoders, in words that fit them."""

import io

import pytest
from msgspec.structs import replace
from rich.console import Console

import dryserve
from dryserve.planning.answers import BreakEven, Change, Curve, Gap, Point
from dryserve.report.break_even_findings import break_even_findings, break_even_headline
from dryserve.report.html.break_even_charts import break_even_charts
from dryserve.report.html.pages import plan_page, sweep_page
from dryserve.report.search_view import show_plan
from dryserve.report.sweep_findings import sweep_headline
from dryserve.results.schema import Trust

from planning.cases import question

ENCODER = "BAAI/bge-large-en"


def printed(plan):
    console = Console(file=io.StringIO(), width=200)
    show_plan(plan, console)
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
