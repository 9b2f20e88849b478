"""Endpoints and requests as a policy sees them, and runs of a few hand-timed requests."""

from dryserve import Endpoint, Query
from dryserve.cluster.policies.assembly import Assembly
from dryserve.engine.prefix_cache import segment_key
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load

from support import scenario


def endpoints(count=None, blocks=1000, **columns):
    count = count or len(next(iter(columns.values())))
    made = [Endpoint(index, f"e{index}", "default", 16, blocks) for index in range(count)]
    for key, values in columns.items():
        for endpoint, value in zip(made, values, strict=True):
            setattr(endpoint, key, value)
    return made


def query(tokens=1000, segments=(), arrival_us=0, **fields):
    made, prefix, key, end = Query(tokens, arrival_us), [], 0, 0
    for segment, length in segments:
        key = segment_key(key, end, segment)
        end += length
        prefix.append((key, end))
    made.prefix = prefix
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def assembly(**gateway):
    return Assembly(set_up_gateway(load(scenario(gateway=gateway)).gateway), 0)


def at(time_s, name=None, count=1, **keys):
    """A stream of `count` requests a millisecond apart, the first at that time."""
    pause = [{"rate": 0, "duration_s": time_s}] if time_s else []
    stages = [*pause, {"rate": 1000, "duration_s": count / 1000}]
    return {"name": name, "stages": stages, "burstiness": float("inf"), **keys}
