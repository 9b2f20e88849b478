"""A scenario's traffic at any rate: all its streams, scaled together."""

from decimal import ROUND_CEILING, Context
from pathlib import Path
from typing import Any

from dryserve.errors import InputError
from dryserve.planning.break_even.rates import grid_of
from dryserve.planning.loads import heavier, is_steady, with_streams
from dryserve.planning.sample import Sample
from dryserve.planning.scale import Scale, stream_with_no_load
from dryserve.planning.trial import Trial
from dryserve.scenario.load import load, read, written
from dryserve.scenario.schema import MAX_TOKENS, ScenarioSource, Workload
from dryserve.workload.rates import stages_of

_FEWEST_REQUESTS = 100  # In a run that cannot be lengthened.


def with_a_rate(source: ScenarioSource) -> dict[str, Any]:
    """The scenario, at the highest of `search.rates` if it has no load of its own."""
    data = read(source)
    search = data.get("search")
    if not (isinstance(search, dict) and "rates" in search):
        return data
    if (stream := stream_with_no_load(data)) is None:
        return data
    bare = {"model": "any", "workload": {"rate": 1}, "deployment": {"device": "any"}}
    rates = load(bare | {"search": search}).search.rates
    assert rates is not None
    stream["rate"] = grid_of(rates)[-1]
    return data


class Traffic:
    """A rate is the sum of the streams' `rate`, with the mean for stages and a trace's times."""

    def __init__(self, base: dict[str, Any]) -> None:
        self.scenario = load(base)
        self.is_steady = is_steady(self.scenario)
        self._rates = list(map(self._rate_of, self.scenario.streams()))
        self.given_rate = float(f"{sum(self._rates):.6g}")
        # Whether it sends the same requests at any rate.
        self.scales_alike = self.is_steady and Scale(self.scenario).is_plain

    def at(self, rate: float) -> dict[str, Any]:
        return written(heavier(self.scenario, rate / self.given_rate))

    def requests_per_s(self, rate: float, trial: Trial) -> float:
        """On average. Only a run can tell it for sessions."""
        streams = self.scenario.streams()
        if any(stream.session for _, stream in streams):
            return trial.rate
        means = (
            _mean_rate(stream) if stream.cycle or stream.spikes else self._rates[index]
            for index, (_, stream) in enumerate(streams)
        )
        return sum(means) * rate / sum(self._rates)

    def check_lowest(self, rate: float) -> None:
        """Traffic with a shape in time keeps its window, so a lower rate sends fewer requests."""
        streams = [stream for _, stream in self.scenario.streams()]
        if self.is_steady or not all(stream.rate or stream.stages for stream in streams):
            return
        given = sum(rate * time_s for stream in streams for rate, time_s in stages_of(stream))
        # Rounded up, so that the rate that is advised is not refused in its turn.
        exact = f"{_FEWEST_REQUESTS * self.given_rate / given:.12g}"
        if rate < float(exact):
            least = float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(exact))
            count = min(round(given * rate / self.given_rate), _FEWEST_REQUESTS - 1)
            raise InputError(
                f"search.rates: at {rate:g} req/s the workload's window holds about {count} "
                f"requests, too few to judge. Start from {least:g}, or give it a longer duration_s."
            )

    def _rate_of(self, placed: tuple[str, Workload]) -> float:
        place, stream = placed
        if stream.concurrency:
            raise InputError(
                f"search.rates and {place}.concurrency conflict: clients wait for their answers, "
                "so they have no rate to set. Remove one, or set it to null."
            )
        if stream.rate:
            return stream.rate
        if stream.stages:
            return _mean_rate(stream)
        sample = Sample(with_streams(self.scenario, [stream]), MAX_TOKENS)
        if not sample.sending_s:
            raise InputError(
                f"search.rates: all of {Path(stream.trace or '').name} arrives at once, so "
                f"{place} has no rate to scale."
            )
        return (len(sample.requests) - 1) / sample.sending_s


def _mean_rate(stream: Workload) -> float:
    stages = list(stages_of(stream))
    return sum(rate * time_s for rate, time_s in stages) / sum(time_s for _, time_s in stages)
