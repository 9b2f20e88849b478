"""What a plan or a capacity comes to, in plain words. The terminal and the page say the same."""

from typing import Literal, NamedTuple

from dryserve.planning.answers import Candidate, Capacity, Plan, Side
from dryserve.planning.remedies import HOST
from dryserve.report.binds import what_binds
from dryserve.report.buying_lines import buying_facts
from dryserve.report.host_findings import about_blink, cores_needed, host_extra, priced
from dryserve.report.tokens import counted_in, main_p99, usd_per_million
from dryserve.results.figures import counted, dollars, figure
from dryserve.results.schema import Result
from dryserve.results.slo import Target

Findings = dict[str, str]  # A short label, and its sentence.
# What a replica is made of and how it is bought, which its label and its price tell.
_NOT_SETTINGS = tuple(
    f"deployment.{key}"
    for key in ("engine.name", "cpu.instance", "pim.devices", "pim.mapping", "owned", "buy", "usd_")
) + tuple(
    f"{HOST}.{key}" for key in ("control", "cores", "reserved_", "included_", "usd_", "dpu.usd_")
)


class Headline(NamedTuple):
    lead: str
    rest: str  # Of the same sentence, with its leading space.
    colour: Literal["green", "yellow", "red"]


def plan_headline(plan: Plan) -> Headline:
    best = plan.best
    if best is None:
        return Headline("Nothing holds the SLO.", f" {' '.join(plan.out_of_reach)}", "red")
    does = "holds the SLO" if best.targets else "keeps up"
    survives = plan.slower_steps is not None and plan.slower_steps.survives
    doubts = " ".join(filter(None, [best.caveat, about_blink(plan) * best.on_blink]))
    return Headline(
        f"Cheapest that {does}:",
        f" {priced(best)}. {doubts}".rstrip(),
        "green" if survives and not doubts else "yellow",
    )


def plan_findings(plan: Plan) -> Findings:
    best = plan.best
    if best is None:
        closest = plan.closest
        findings = {"Closest": f"{_fails(closest)}." * bool(closest), "Blink": about_blink(plan)}
        if plan.splitting and (mixed := plan.splitting.mixed):
            findings["Unsplit"] = f"{priced(mixed)}, would hold."
        return {label: text for label, text in findings.items() if text}
    per_token = ""
    if (usd := usd_per_million(best.result)) is not None:
        per_token = f", {dollars(usd)} per million {counted_in([best.result])} tokens"
    name, ms = main_p99(best.result)
    cheaper, fewer = plan.next_cheaper, plan.one_replica_fewer
    findings = {
        "Latency": _held(best.targets) or f"{name} is {figure(ms)} ms",
        "Cost": (
            f"{dollars(best.usd_per_hour)} an hour, {dollars(best.usd_per_month)} a month"
            f"{per_token}"
        ),
        "Price": "; ".join(dict.fromkeys(_price(best, side) for side in best.pools)),
        **buying_facts(best.result),
        "Settings": settings(best),
        "Splitting": _splitting(plan),
        "Host cores": cores_needed(plan),
        "Blink": about_blink(plan).removesuffix(".") * (not best.on_blink),
        "Headroom": _headroom(plan),
        "Slower steps": _slower_steps(plan),
        "Routing": _routing(plan),
        "Next cheaper": _fails(cheaper, fewer),
        "One fewer": _fails(fewer, cheaper) * (fewer != cheaper),
        "Better backed": _cheapest_validated(plan),
        "Confirmed": _confirmed(best.seeds, best.result),
    }
    return {label: f"{text}." for label, text in findings.items() if text}


def _price(candidate: Candidate, side: Candidate | Side) -> str:
    usd = side.price.host_usd_per_replica_hour
    text = f"{dollars(unit_price(side))} a {unit(side)}-hour ({price_source(candidate, side)})"
    text += f", and {dollars(usd)} an hour for each replica's {host_extra(candidate)}" * bool(usd)
    is_of_two_devices = len({one.device for one in candidate.sides}) > 1
    return f"{side.device}: " * is_of_two_devices + text


def _splitting(plan: Plan) -> str:
    weighed = plan.splitting
    if weighed is None:
        return ""
    if weighed.split is None:
        return (weighed.why_not or "").removesuffix(".")
    if plan.best is not weighed.split:
        return f"It does not pay. The cheapest split is {priced(weighed.split)}"
    if weighed.mixed is None:
        return "Nothing holds with replicas that both prefill and decode"
    return f"The cheapest with replicas that both prefill and decode is {priced(weighed.mixed)}"


def unit(candidate: Candidate | Side) -> str:
    """What its price is quoted for."""
    if candidate.price.usd_per_gpu_hour is None:
        return "replica"
    return "slice" if "/" in candidate.device else "GPU"


def unit_price(candidate: Candidate | Side) -> float:
    each = candidate.price.usd_per_gpu_hour
    if isinstance(candidate, Side):
        return (candidate.price.usd_per_replica_hour or 0.0) if each is None else each
    return candidate.usd_per_hour / candidate.replicas if each is None else each


def starts(candidate: Candidate) -> dict[str, str]:
    """Its servers' commands, by heading."""
    by_role = {f"Start each {side.role} replica": side.command for side in candidate.sides}
    return by_role or {"Start each replica": candidate.command}


def short_label(label: str) -> str:
    return label.removeprefix("1 replica of ")


def hardware_of(label: str) -> str:
    """Of one replica."""
    return label.partition(" of ")[2]


def total_label(candidate: Candidate | Side) -> str:
    """The devices or instances of all its replicas, as "8 x L4" or "3 x c8g.xlarge"."""
    if isinstance(candidate, Candidate) and candidate.sides:
        return " + ".join(map(total_label, candidate.sides))
    name = hardware_of(candidate.label).partition(" (")[0]
    each, times, device = name.rpartition(" x ")
    return f"{candidate.replicas * (int(each) if times else 1):,} x {device}"


def devices_by_reason(ruled_out: dict[str, str]) -> dict[str, str]:
    devices: dict[str, list[str]] = {}
    for device, why in ruled_out.items():
        devices.setdefault(why, []).append(device)
    return {why: ", ".join(names) for why, names in devices.items()}


def price_source(candidate: Candidate, side: Candidate | Side | None = None) -> str:
    price = (side or candidate).price
    is_spot = any(pool.buy == "spot" for pool in candidate.result.pools.values())
    return ", ".join(filter(None, ["spot" * is_spot, price.provider, price.date]))


def settings(candidate: Candidate) -> str:
    """Those that the search chose and that the label does not show."""
    shown = ("device", "tp", "pp", "ep", "dp", "replicas", "max_model_len")
    words = []
    for key, value in candidate.chosen.items():
        name, role = key.rpartition(".")[2], ""
        if candidate.sides and key.startswith("deployment."):
            _, index, rest = key.split(".", 2)
            key, role = f"deployment.{rest}", f"{candidate.sides[int(index)].role} "
        if name not in shown and not key.startswith(_NOT_SETTINGS):
            words.append(f"{role}{name} {as_text(value)}")
    return ", ".join(words)


def as_text(value: object) -> str:
    """A key's value, as a scenario file would have it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_text(k)}: {as_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_text, value)) + "]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return str(value)


def capacity_headline(capacity: Capacity) -> Headline:
    if capacity.result is None:
        return Headline("No load holds the SLO.", f" {capacity.why}", "red")
    rest = f" {_load(capacity)}. {capacity.why} {capacity.caveat}".rstrip()
    if capacity.limit is None:
        return Headline("No limit was found.", f" {capacity.why}", "yellow")
    return Headline("Capacity:", rest, "yellow" if capacity.caveat else "green")


def capacity_findings(capacity: Capacity) -> Findings:
    result = capacity.result
    if result is None:
        return {}
    findings = {
        "Why": what_binds(capacity.bottleneck, result) * (capacity.bottleneck != "none"),
        "At that load": f"{_held(capacity.targets)}." * bool(capacity.targets),
        "Confirmed": f"{_confirmed(capacity.seeds, result)}.",
    }
    return {label: text for label, text in findings.items() if text}


def _confirmed(seeds: list[int], result: Result) -> str:
    return (
        f"It held on all {len(seeds)} seeds that were tried. The figures are from the hardest, "
        f"with {result.requests.arrived:,} requests"
    )


def _held(targets: list[Target]) -> str:
    return "; ".join(target.describe() for target in targets)


def _fails(candidate: Candidate | None, beside: Candidate | None = None) -> str:
    if candidate is None:
        return ""
    looks_alike = beside is not None and beside != candidate and beside.label == candidate.label
    own = f", with {settings(candidate) or 'the default settings'}" * looks_alike
    return f"{priced(candidate)}{own}: {candidate.why_not}"


def _load(capacity: Capacity) -> str:
    rate = f"{figure(capacity.rate)} req/s"
    if capacity.concurrency:
        return f"{counted(capacity.concurrency, 'client')}, who get {rate}"
    streams = (capacity.scenario or {})["workload"]
    if isinstance(streams, dict) and "rate" in streams and "session" not in streams:
        return rate
    return f"{figure(capacity.scale)} times the load given, which averages {rate}"


def _headroom(plan: Plan) -> str:
    capacity = plan.capacity
    if capacity is None or plan.headroom is None:
        return capacity.why.rstrip(".") if capacity else ""
    return f"{plan.headroom:,.0%} more load, up to {_load(capacity)}"


def _slower_steps(plan: Plan) -> str:
    slower = plan.slower_steps
    if slower is None:
        return ""
    steps = f"steps that are {slower.slowdown - 1:.0%} slower"
    if slower.survives:
        return f"It survives {steps}"
    remedy = "Four times the replicas would not either"
    if slower.replicas:
        cost = dollars(slower.usd_per_hour)
        remedy = f"{slower.replicas:,} replicas would survive them, at {cost} an hour"
    for other in plan.candidates:
        if other.label == slower.instead:
            remedy += f". {priced(other)}, would {'too' if slower.replicas else 'survive them'}"
    ask = f"To plan for such steps, add --set deployment.slowdown={slower.slowdown:g}"
    return f"It does not survive {steps}: {slower.why_not}. {remedy}. {ask}"


def _cheapest_validated(plan: Plan) -> str:
    leads = {
        "calibrated": "This plan is not calibrated. Your calibration covers",
        "validated": "This plan is extrapolated. Measured runs back",
    }
    for level, lead in leads.items():
        if found := next((one for one in plan.candidates if one.result.trust.level == level), None):
            return f"{lead} {priced(found)}" * (found is not plan.best)
    return ""


def _routing(plan: Plan) -> str:
    default = plan.default_routing
    if default is None or default.why_not is None:
        return ""
    return f"It needs this routing. With llm-d's default scorers, {default.why_not}"
