"""A load to measure: a scenario that needs no model and no device, since a server has its own."""

import math
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from dryserve.catalog.models import models
from dryserve.errors import InputError
from dryserve.scenario.files import files_named
from dryserve.scenario.load import load, written
from dryserve.scenario.schema import Scenario
from dryserve.simulation import Simulation
from dryserve.workload.inputs import encoder_of
from dryserve.workload.request import NEVER
from dryserve.workload.streams import Progress, Source, open_sources
from dryserve.workload.traffic import Traffic

_NOT_GIVEN = "not given"  # Passes the schema, and is never looked up.
_LOADS = ("rate", "concurrency", "stages", "trace")


@dataclass(frozen=True)
class Load:
    name: str
    scenario: Scenario
    keys: dict[str, Any]  # As `simulate` takes them, from any folder.

    @property
    def model(self) -> str | None:
        return self.keys.get("model")


def asks_for_sweep(keys: dict[str, Any]) -> bool:
    """Whether the keys leave the loads to the default sweep."""
    workload = keys.get("workload") or {}
    if not isinstance(workload, dict) or any(workload.get(key) is not None for key in _LOADS):
        return False
    for key, value in workload.items():
        if value is not None and key != "timeout_s":
            raise InputError(
                f"workload has no load. Give it rate, concurrency, stages or trace. Or remove "
                f"workload.{key}, to run the default sweep, which sizes its own loads."
            )
    return True


def with_stream(keys: dict[str, Any], stream: dict[str, int]) -> dict[str, Any]:
    """Of keys that ask for the sweep."""
    return keys | {"workload": (keys.get("workload") or {}) | stream}


def checked_load(keys: dict[str, Any], name: str | None = None) -> Load:
    pools = keys.get("deployment") or {}
    deployment = {"device": _NOT_GIVEN} | pools if isinstance(pools, dict) else pools
    scenario = load({"model": _NOT_GIVEN} | keys | {"deployment": deployment})
    for place, stream in scenario.streams():
        if stream.lora:
            raise InputError(
                f"{place}.lora: measure does not know the names of your adapters. Remove it, or "
                "use `vllm bench serve --lora-modules`."
            )
    given = {"model": scenario.model, "seed": scenario.seed} | written(scenario)
    files = {str(path): str(path.absolute()) for path in files_named(given) if path.is_file()}
    return Load(name or _name(scenario), scenario, _portable(given, files))


def _portable(value: Any, files: dict[str, str]) -> Any:
    """With whole paths, none of the stand-ins, and nothing that JSON lacks."""
    if isinstance(value, dict):
        stand_ins = (_NOT_GIVEN, {"device": _NOT_GIVEN})
        return {
            key: item if key == "name" else _portable(item, files)
            for key, item in value.items()
            if item not in stand_ins
        }
    if isinstance(value, list):
        return [_portable(item, files) for item in value]
    if isinstance(value, str):
        return files.get(value, value)
    return "inf" if value == math.inf else value


def _name(scenario: Scenario) -> str:
    streams = [stream for _, stream in scenario.streams()]
    stream = streams[0]
    if len(streams) > 1:
        return f"{len(streams)} streams"
    if stream.concurrency:
        return f"concurrency={stream.concurrency}"
    return f"rate={stream.rate:g}" if stream.rate else "stages" if stream.stages else "trace"


def open_traffic(
    asked: Load, progress: Progress, keep_segments: bool = False
) -> tuple[list[Source], Traffic]:
    """The very requests that `simulate` would draw."""
    # The draws depend only on whether the model writes answers, so any decoder will do.
    decoder = next(model.name for model in models() if not model.pooling)
    sources = open_sources(replace(asked.scenario, model=decoder), progress)
    traffic = Traffic([source.stream for source in sources], keep_segments)
    if traffic.next_us == NEVER:
        raise InputError("workload: its spikes hold the rate at 0, so nothing would be sent.")
    return sources, traffic


def check_comparable(asked: Load, progress: Progress) -> None:
    """Before anything is sent, so that a long measurement is not wasted."""
    scenario = asked.scenario
    lacking = ["--model"] * (asked.model is None)
    lacking += ["--device"] * any(pool.device == _NOT_GIVEN for _, pool in scenario.pools())
    if lacking:
        raise InputError(f"--compare simulates the server, so it needs {' and '.join(lacking)}.")
    if encoder := encoder_of(scenario):
        raise InputError(f"{encoder.name} is an encoder. `measure` sends only completions.")
    Simulation(scenario, lambda: open_sources(scenario, progress))
