"""How the cluster's load went over time, in a bounded number of points."""

from typing import Final

from mypy_extensions import i64

from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Lane

NAMES: Final = ("queued", "waiting", "running", "kv_usage", "replicas", "ready_replicas")
_MOST_POINTS: Final = 120
_SAMPLES_IN_POINT: Final = 5
_FIRST_INTERVAL_US: Final = 125_000


class Sampler:
    """A point is the mean of evenly spaced samples. With too many, neighbours are merged."""

    def __init__(self, fleet: Fleet, lanes: list[Lane]) -> None:
        self.fleet = fleet
        self.lanes = lanes
        self.interval_us: i64 = _FIRST_INTERVAL_US
        self.next_us: i64 = fleet.clock.start_us + self._half_gap_us()
        self._points: list[list[float]] = []
        self._samples: list[list[float]] = []

    def sample_until(self, now_us: i64) -> None:
        """Nothing has happened since the last call, so one reading serves for all of them."""
        reading = self._read()
        while self.next_us <= now_us:
            self._samples.append(reading)
            self.next_us += self._half_gap_us()
            if len(self._samples) == _SAMPLES_IN_POINT:
                self._points.append(_mean(self._samples))
                self._samples = []
            if len(self._points) == _MOST_POINTS:
                self._points = [_mean(self._points[i : i + 2]) for i in range(0, _MOST_POINTS, 2)]
                self.interval_us *= 2
            self.next_us += self._half_gap_us()

    def columns(self) -> dict[str, list[float]]:
        points = [*self._points, _mean(self._samples)] if self._samples else self._points
        return {name: [round(point[i], 4) for point in points] for i, name in enumerate(NAMES)}

    def _half_gap_us(self) -> i64:
        return self.interval_us // (2 * _SAMPLES_IN_POINT)

    def _read(self) -> list[float]:
        waiting = running = usage = engines = 0.0
        for pod in self.fleet.held:
            if pod.replica is not None:
                scheduler = pod.replica.scheduler
                running += float(scheduler.running_count())
                waiting -= float(scheduler.running_count())
                if pod.endpoint.role != "prefill":  # Its requests are a decode replica's too.
                    waiting += float(pod.endpoint.in_flight)
                usage += scheduler.kv_usage()
                engines += 1
        queued = float(sum([len(lane.queued) for lane in self.lanes]))
        held, ready = float(len(self.fleet.held)), float(len(self.fleet.open))
        return [queued, waiting, running, usage / max(1.0, engines), held, ready]


def _mean(rows: list[list[float]]) -> list[float]:
    totals = [0.0] * len(NAMES)
    for row in rows:
        for index, value in enumerate(row):
            totals[index] += value
    return [total / len(rows) for total in totals]
