"""The highest load that a deployment holds."""

from collections import defaultdict

from msgspec.structs import replace

from dryserve.cluster.pool import Pool
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.answers import Capacity, Load
from dryserve.planning.bounds import busy_replicas
from dryserve.planning.dimensions import ROUTING, sets_routing
from dryserve.planning.judge import Judge
from dryserve.planning.loads import busy_window, is_steady, slos
from dryserve.planning.run_length import length_notes, requests_to_judge, with_at_least, with_just
from dryserve.planning.sample import Sample
from dryserve.planning.scale import Scale, stream_with_no_load
from dryserve.planning.trial import Draw, Trial
from dryserve.planning.workers import Workers, start_workers
from dryserve.scenario.load import load, read, written
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import Scenario, ScenarioSource
from dryserve.workload.streams import Progress

_FIRST_GUESS = 0.6  # Of what the replicas could do with every batch full.
_FIRST_CLIENTS = 32
_CURVE = (0.3, 0.5, 0.7, 0.85, 1.25)
_MOST_TIMES_LONGER = 10
_PRECISE_TOKENS = 13_000_000  # Of answers, in a run that sets the final figure.
_JUST_ABOVE = 1.05
_MUCH_MORE = 1.25
_NO_SHARP_LIMIT = (
    "Some lighter loads fail where a heavier one holds, as when a backlog comes and goes. Go by "
    "the curve, or set a TTFT target that rules such a backlog out."
)


def capacity(
    scenario: ScenarioSource,
    *,
    processes: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Capacity:
    """The highest rate that holds the SLO, or the highest scale of a trace, and what then binds."""
    given = _loaded(scenario)
    if not slos(given) and all(stream.concurrency for _, stream in given.streams()):
        raise InputError(
            "slo is missing. Clients wait for their answers, so nothing else limits them."
        )
    requests = requests_to_judge(given)
    short = with_just(given, requests)
    guess = _first_guess(short)
    with start_workers(processes, ray, progress, written(given)) as workers:
        judge, scale = Judge(written(short), workers), Scale(short)
        precise = judge, scale
        found, trials = _limit(judge, scale, guess, *scale.reach(guess))
        if trials[0].holds and is_steady(given) and found < scale.reach(guess)[1]:
            # Where latency rises slowly with load, a short run's luck moves the answer by a tenth.
            times = min(_MOST_TIMES_LONGER, max(1, _PRECISE_TOKENS // max(1, trials[0].tokens)))
            long = with_at_least(given, requests * times)
            if long != short:
                precise = Judge(written(long), workers, lengthened=times), Scale(long)
                found, trials = _limit(*precise, found, *scale.reach(guess))
        answer = _answer(*precise, found, trials, (judge, scale))
        return replace(answer, notes=length_notes(given) + _routing_note(answer, judge, scale))


def headroom(scenario: Scenario, workers: Workers) -> Capacity | None:
    """Of a deployment that is known to hold its load. None where nothing could limit it."""
    if not slos(scenario) and all(stream.concurrency for _, stream in scenario.streams()):
        return None
    judge, scale = Judge(written(scenario), workers), Scale(scenario)
    return _answer(
        judge, scale, *_limit(judge, scale, 1.0, 1.0, scale.reach(1.0)[1]), (judge, scale)
    )


def _limit(
    judge: Judge, scale: Scale, guess: float, least: float, most: float
) -> tuple[float, list[Trial]]:
    """The highest factor on the load that holds, with its trials; or else `least`, which fails."""

    def passes(factor: float) -> bool:
        return judge.screen([scale.keys(factor)])[0].holds

    low, high, step = least, scale.moved(guess, _JUST_ABOVE), _JUST_ABOVE
    while low < most and passes(high):
        low, high, step = high, scale.moved(high, step), min(4, step**2)
    found = scale.highest(passes, low, high) if low < most else low
    # A seed on which it fails becomes the screen, and sets the next answer.
    while not (trials := judge.confirm(scale.keys(found)))[0].holds and found > least:
        found = scale.highest(passes, least, found)
    return found, trials


def _answer(
    judge: Judge, scale: Scale, found: float, trials: list[Trial], quick: tuple[Judge, Scale]
) -> Capacity:
    """`quick` has the short runs that will do for the rest of the curve."""
    trials = trials if trials[0].holds else judge.verdict(scale.keys(found))
    at = trials[0]
    if not at.holds:
        return _none_holds(at)
    above = scale.moved(found, _JUST_ABOVE)
    beyond = judge.verdict(scale.keys(above))[0]
    while beyond.holds and above < found * _MUCH_MORE:
        above = scale.moved(above, above / found)
        beyond = judge.verdict(scale.keys(above))[0]

    factors = [scale.rounded(found * share) for share in _CURVE]
    others = quick[0].in_full([quick[1].keys(factor) for factor in factors], Draw())
    curve = dict(zip(factors, others, strict=True)) | {found: at, above: beyond}
    why = f"With {above / found - 1:.0%} more, {beyond.why_not}."
    if beyond.holds:
        cause = "no target covers waiting" if scale.is_closed else "the traffic is too short"
        why = f"It holds at any load that was tried, since {cause}."
    if any(factor < found and not trial.holds for factor, trial in curve.items()):
        why = f"{why} " * (not beyond.holds) + _NO_SHARP_LIMIT
    return Capacity(
        rate=scale.rate(found, at),
        scale=float(f"{found:.6g}"),
        concurrency=round(found * scale.unit) if scale.is_closed else None,
        limit=beyond.limit or None,
        why=why,
        bottleneck=beyond.result.bottleneck if beyond.result else "none",
        scenario=at.scenario,
        result=at.result,
        targets=at.targets,
        caveat=at.caveat,
        curve=[_point(scale, factor, curve[factor]) for factor in sorted(curve)],
        seeds=[trial.scenario["seed"] for trial in trials],
    )


def _loaded(source: ScenarioSource) -> Scenario:
    data = read(source)
    if (stream := stream_with_no_load(data)) is None:
        return load(data)
    stream["rate"] = 1.0
    scenario = load(data)
    for place, pool in scenario.pools():
        if busy_window(pool) and not stream.get("duration_s"):
            raise InputError(
                f"workload.duration_s is missing. With no rate, nothing else says how much of a "
                f"run {place}.host.neighbours_window covers."
            )
    return scenario


def _routing_note(answer: Capacity, judge: Judge, scale: Scale) -> list[str]:
    """The default routing can be what binds, which the bottleneck would not show."""
    if answer.result is None or len(answer.result.replicas) == 1 or not answer.limit:
        return []
    if sets_routing(scale.scenario.gateway):
        return []
    names, more = ("least-loaded", "round-robin"), scale.keys(answer.scale * _MUCH_MORE)
    trials = judge.screen([more | {ROUTING: name} for name in names])
    better = [name for name, trial in zip(names, trials, strict=True) if trial.holds]
    return [
        f"llm-d's default routing sets this limit: with {' or '.join(better)}, a run at "
        f"{_MUCH_MORE - 1:.0%} more load holds. Try --routing {name}."
        for name in better[:1]
    ]


def _first_guess(scenario: Scenario) -> float:
    pools = [Pool(scenario, index, constants()) for index in range(len(scenario.pools()))]
    sample = Sample(scenario, max(pool.server.settings.max_model_len for pool in pools))
    if clients := sum(stream.concurrency or 0 for _, stream in scenario.streams()):
        return _FIRST_CLIENTS / clients
    shares: dict[str, float] = defaultdict(float)
    for pool in pools:
        role = "prefill" if pool.keys.role == "prefill" else "decode"
        own = sample.of_side(role) if is_split(scenario) else sample
        shares[role] += pool.most_replicas / (busy_replicas(pool, own) or 1)
    return _FIRST_GUESS * min(shares.values())


def _none_holds(lightest: Trial) -> Capacity:
    return Capacity(
        rate=0.0,
        scale=0.0,
        concurrency=None,
        limit=lightest.limit or None,
        why=f"Even with next to no load, {lightest.why_not}.{lightest.host_advice}",
        bottleneck=lightest.result.bottleneck if lightest.result else "none",
        scenario=None,
        result=None,
        targets=lightest.targets,
        curve=[],
        seeds=[],
    )


def _point(scale: Scale, factor: float, trial: Trial) -> Load:
    latencies = {
        f"{metric}_{statistic}": getattr(getattr(trial.result, f"{metric}_ms"), statistic)
        for metric in ("ttft", "tpot", "itl", "e2e")
        for statistic in ("p50", "p99")
    }
    return Load(
        scale=float(f"{factor:.6g}"),
        rate=scale.rate(factor, trial),
        targets=trial.targets,
        latency_ms=latencies,
        why_not=trial.why_not,
    )
