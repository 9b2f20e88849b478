"""What a range of rates shows in its tables, from answers that are made up here."""

import io

import pytest
from msgspec.structs import replace
from rich.console import Console

from dryserve.planning.answers import BreakEven, Curve, Gap, Plan, Point
from dryserve.report.break_even_findings import break_even_findings
from dryserve.report.break_even_view import show_any_plan
from dryserve.report.html.break_even_sections import break_even_sections
from dryserve.results.schema import Trust, Utilisation


def point(rate, hardware, replicas, usd_per_hour, idle_share):
    return Point(
        rate=rate,
        label=f"{replicas} replica{'s' * (replicas > 1)} of {hardware}",
        device="chip",
        gpus=0,
        replicas=replicas,
        usd_per_hour=usd_per_hour,
        usd_per_million_tokens=usd_per_hour / rate,
        utilisation=Utilisation(busy=1 - idle_share, capacity=(1 - idle_share) / 2),
        idle_share=idle_share,
        held_at_rate=rate,
        seeds=[0],
        caveat="",
        trust=Trust("validated", ""),
        scenario={},
    )


POINTS = [
    point(1, "small", 1, 1, 0.8),
    point(2, "small", 1, 1, 0.6),
    point(4, "large", 1, 3, 0.4),
    point(10, "large", 2, 6, 0.2),
]
ANSWER = BreakEven(
    rates=[1, 2, 4, 10],
    planned_rate=10,
    tokens="output",
    cheapest=POINTS,
    changes=[],
    curves=[Curve(device="chip", kind="cpu", points=POINTS, gaps=[])],
    grain=0.06,
)


def printed(answer, width=120):
    console = Console(file=io.StringIO(), width=width)
    show_any_plan(Plan(best=None, candidates=[], break_even=answer), console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def page_rows(answer):
    (table,) = break_even_sections(answer)[1].tables
    return [[cell.text for cell in row] for row in table.rows]


def test_each_kind_of_replica_has_a_row_with_its_use():
    assert page_rows(ANSWER) == [
        ["1 to 2", "small", "$1.00", "$1.00 to $0.50", "10% to 20%", "80% to 60%"],
        [
            *("4 to 10", "1 to 2 replicas of large", "$3.00 to $6.00", "$0.75 to $0.60"),
            *("30% to 40%", "40% to 20%"),
        ],
    ]
    assert "1 to 2 small 1.00 1.00 to 0.50 10% to 20% 80% to 60%" in printed(ANSWER)


def test_a_narrow_terminal_keeps_the_idle_share():
    assert "1 to 2 small 1.00 1.00 to 0.50 80% to 60%" in printed(ANSWER, 80)


def test_a_bill_of_nothing_has_no_idle_share():
    free = [replace(one, idle_share=None) for one in POINTS]
    assert [row[-1] for row in page_rows(replace(ANSWER, cheapest=free))] == ["-", "-"]


def test_a_lone_device_has_its_cost_at_each_rate_and_beats_nothing():
    lines = printed(ANSWER)
    assert lines[0] == "Cost against load: chip holds from 1 to 10 req/s."
    assert "chip 1.00 0.500 0.750 0.600" in lines


def test_a_device_with_no_line_is_named():
    gaps = [Gap(rate=rate, why="") for rate in ANSWER.rates]
    curves = [*ANSWER.curves, Curve(device="slow", kind="cpu", points=[], gaps=gaps)]
    said = " ".join(printed(replace(ANSWER, curves=curves)))
    assert "Nothing was found to hold on slow." in said
    assert "more device" not in said


@pytest.mark.parametrize(
    ("caveats", "said"),
    [
        (["A.", "", "A.", "A."], "At 1 and 4 to 10 req/s: A."),
        (["A.", "B.", "C.", "D."], "At 1 req/s: A. At 2 req/s: B. --json has 2 more."),
    ],
)
def test_a_caveat_is_given_for_its_own_rates_alone(caveats, said):
    points = [replace(one, caveat=text) for one, text in zip(POINTS, caveats, strict=True)]
    assert break_even_findings(replace(ANSWER, cheapest=points))["Caveat"] == said
