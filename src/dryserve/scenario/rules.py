"""The rules that span several keys of a scenario."""

from dryserve.errors import InputError, did_you_mean
from dryserve.scenario.role_rules import check_roles
from dryserve.scenario.schema import MAX_TURNS, Deployment, Lengths, Scenario, Seconds, Workload
from dryserve.scenario.totals import check_counts, check_totals

_ARRIVALS = ("rate", "concurrency", "stages")
_LENGTHS = ("input_tokens", "output_tokens")
_TRACE_ONLY = ("start_s", "rate_scale", "trace_time_unit", "loop")
_CONFLICTS = (
    ("rate", ("concurrency", "stages"), "a stream has one kind of load"),
    ("concurrency", ("stages",), "a stream has one kind of load"),
    ("concurrency", ("burstiness",), "a client sends its next request when the last one ends"),
    ("requests", ("duration_s",), "each says when to stop sending"),
    ("stages", ("requests", "duration_s"), "the stages say when to stop sending"),
    (
        "trace",
        ("input_tokens", "output_tokens", "prefix", "distinct_prompts", "preset", "session"),
        "a trace brings its own prompts and lengths",
    ),
    ("session", ("distinct_prompts",), "each session has a context of its own"),
)


def check(scenario: Scenario) -> None:
    check_counts(scenario)
    pools = scenario.pool_names()
    if not pools:
        raise InputError("deployment is missing. Give it a device from `dryserve list devices`.")
    for index, (place, pool) in enumerate(scenario.pools()):
        _check_pool(pool, place)
        if pools[index] in pools[:index]:
            raise InputError(f"{place}.name: two pools are called {pools[index]}.")
    names: set[str] = set()
    for index, (place, stream) in enumerate(scenario.streams()):
        _check_load(stream, place)
        _check_draws(stream, place)
        if stream.pool is not None and stream.pool not in pools:
            hint = did_you_mean(stream.pool, pools) or f" The pools are {', '.join(pools)}."
            raise InputError(f"{place}.pool: no pool is called {stream.pool}.{hint}")
        name = stream.name or scenario.default_name(index)
        if name in names:
            raise InputError(f"{place}.name: two streams are called {name}.")
        names.add(name)
    check_roles(scenario)
    check_totals(scenario)


def _check_load(stream: Workload, place: str) -> None:
    given = {key for key in stream.__struct_fields__ if getattr(stream, key) is not None}
    for key, others, reason in _CONFLICTS:
        for other in others:
            if key in given and other in given:
                raise InputError(
                    f"{place}.{key} and {place}.{other} conflict: {reason}. Remove one, or set it "
                    "to null."
                )
    if given.isdisjoint((*_ARRIVALS, "trace")):
        raise InputError(f"{place} has no load. Give it rate, concurrency, stages or trace.")
    for key in _TRACE_ONLY:
        if key in given and "trace" not in given:
            raise InputError(f"{place}.{key} applies to a trace, and this stream has none.")
    if "burstiness" in given and given.isdisjoint(_ARRIVALS):
        raise InputError(f"{place}.burstiness applies to rate or stages, not to recorded arrivals.")
    for key in ("cycle", "spikes"):
        if key in given and "rate" not in given:
            raise InputError(f"{place}.{key} varies a rate, and this stream has none.")
    if stream.cycle and stream.rate and stream.rate * stream.cycle.period_s < 1:
        raise InputError(f"{place}.cycle.period_s is shorter than the gap between two requests.")
    if stream.stages and not any(stage.rate * stage.duration_s for stage in stream.stages):
        raise InputError(f"{place}.stages: every rate is 0, so nothing would be sent.")


def _check_draws(stream: Workload, place: str) -> None:
    draws: dict[str, object] = {key: getattr(stream, key) for key in _LENGTHS}
    if session := stream.session:
        draws |= {f"session.{key}": getattr(session, key) for key in session.__struct_fields__}
        turns = session.turns
        figures = (turns.max, turns.mean, turns.sd) if isinstance(turns, Lengths) else ()
        if any(figure and figure > MAX_TURNS for figure in figures):
            raise InputError(f"{place}.session.turns is above the limit of {MAX_TURNS:,}.")
    for key, draw in draws.items():
        if not isinstance(draw, Lengths | Seconds):
            continue
        given = tuple(k for k in draw.__struct_fields__ if getattr(draw, k) is not None)
        if given not in (("min", "max"), ("mean", "sd")):
            raise InputError(
                f"{place}.{key} takes a number, min and max (uniform), or mean and sd "
                f"(log-normal). It has {', '.join(given) or 'none of them'}."
            )
        if draw.min is not None and draw.max is not None and draw.min > draw.max:
            raise InputError(f"{place}.{key}: min ({draw.min}) is above max ({draw.max}).")


def _check_pool(pool: Deployment, place: str) -> None:
    scaling = pool.autoscaling
    if scaling is None:
        if not pool.first_replicas:
            raise InputError(f"{place}.replicas is 0, and with no autoscaling none would start.")
        return
    if scaling.queue_length is None and scaling.kv_usage is None:
        raise InputError(f"{place}.autoscaling has no target. Give it queue_length or kv_usage.")
    limits = f"min_replicas ({scaling.min_replicas}) and max_replicas ({scaling.max_replicas})"
    if scaling.min_replicas > scaling.max_replicas:
        raise InputError(f"{place}.autoscaling: {limits} are the wrong way round.")
    if not scaling.min_replicas <= pool.first_replicas <= scaling.max_replicas:
        raise InputError(f"{place}.replicas is {pool.replicas}; it must be between {limits}.")
