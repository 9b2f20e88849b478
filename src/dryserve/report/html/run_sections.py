"""What every page that has a run says of it."""

from dryserve.report.facts import run_facts
from dryserve.report.html.distributions import distribution_charts
from dryserve.report.html.host_sections import host_sections
from dryserve.report.html.over_time import over_time_charts
from dryserve.report.html.parts import Section, Tile
from dryserve.report.html.run_tables import error_table, latency_cell, latency_table, replica_table
from dryserve.report.html.time_split import EXPLANATION, HANDOVER, time_split_charts
from dryserve.report.html.words import METRICS, duration, statistic_name, trust_line
from dryserve.report.tokens import counted_in, tokens_per_s, usd_per_million
from dryserve.results.figures import dollars, figure
from dryserve.results.schema import Result
from dryserve.results.slo import Target
from dryserve.simulation import Run

_ALWAYS = ("ttft", "tpot")


def run_sections(run: Run | None, of: str = "") -> list[Section]:
    """`of` says which run it is, on a page that has many."""
    if run is None:
        return []
    result = run.result
    tables = [latency_table(run)] if result.requests.completed else []
    balance = f"The busiest got {result.gateway.imbalance:.2f} times its fair share of requests."
    phases = EXPLANATION + HANDOVER * bool(result.disaggregation)
    return [
        Section(f"Latency {of}".strip(), charts=distribution_charts(run), tables=tables),
        Section("Where a request's time went", phases, time_split_charts(run.requests)),
        Section("Over time", charts=over_time_charts(run)),
        *host_sections(run),
        Section("Replicas", balance, tables=[replica_table(result)] * (len(result.replicas) > 1)),
        Section("What was simulated", facts=run_facts(run)),
    ]


def closing_sections(results: list[Result], notes: list[str]) -> list[Section]:
    """How far to trust the results, and what they rest on."""
    trusts = {trust_line(result.trust) for result in results}
    trust = Section("How far to trust it", notes=sorted(trusts))
    if len(trusts) == 1 and results[0].trust.errors:
        trust = Section(trust.title, trust.notes[0], tables=[error_table(results[0].trust)])
    assumptions = [note for result in results for note in result.assumptions]
    return [trust, Section("Assumptions", notes=list(dict.fromkeys(notes + assumptions)))]


def run_tiles(result: Result, targets: list[Target]) -> list[Tile]:
    counts, cost = result.requests, result.cost
    per_token, tokens = usd_per_million(result), counted_in([result])
    return [
        *latency_tiles(result, targets),
        Tile(
            "Requests completed",
            f"{counts.completed:,}",
            f"of {counts.arrived:,} sent",
            "bad" if counts.completed < counts.arrived else "",
        ),
        Tile("Throughput", figure(tokens_per_s(result)), f"{tokens} tokens a second"),
        Tile("Cost", "Unknown", "no price is listed", "muted")
        if cost.usd_per_hour is None
        else Tile("Cost", dollars(cost.usd_per_hour), "an hour"),
        *[Tile("Cost by the token", dollars(per_token), f"a million {tokens} tokens")]
        * (per_token is not None),
    ]


def _untargeted(result: Result, targets: list[Target]) -> tuple[str, ...]:
    """The metrics to show with no target of their own. An encoder's are all one."""
    return _ALWAYS if result.tokens.output else () if targets else ("e2e",)


def latency_tiles(result: Result | None, targets: list[Target]) -> list[Tile]:
    """Each metric's tightest target. TTFT and TPOT are shown even with none."""
    tiles = []
    for metric, name in METRICS.items():
        own = [target for target in targets if target.metric == metric]
        if own:
            target = max(own, key=lambda target: target.reached_ms / target.limit_ms)
            cell = latency_cell(target.reached_ms, target)
            of = f" of {target.stream}" * bool(target.stream)
            detail = f"{statistic_name(target.statistic)}{of}, {cell.detail}"
            tiles.append(
                Tile(
                    name,
                    duration(target.reached_ms),
                    detail + " ms" * detail[-1].isdigit(),
                    cell.tone,
                )
            )
        elif (
            result
            and metric in _untargeted(result, targets)
            and (ms := getattr(result, f"{metric}_ms").p99)
        ):
            tiles.append(Tile(name, duration(ms), "P99"))
    return tiles
