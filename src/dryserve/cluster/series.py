"""How the cluster's load went over time, in a bounded number of points."""

from typing import Final

from mypy_extensions import i64

from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Lane

NAMES: Final = ("queued", "waiting", "running", "kv_usage", "replicas", "ready_replicas")
_MOST_POINTS: Final = 120
_SAMPLES_IN_POINT: Final = 5
_FIRST_INTERVAL_US: Final = 125_000


class _Reading:
    def __init__(self) -> None:
        self.queued = self.waiting = self.running = self.kv_usage = 0.0
        self.replicas = self.ready_replicas = 0.0

    def add(self, other: "_Reading") -> None:
        self.queued += other.queued
        self.waiting += other.waiting
        self.running += other.running
        self.kv_usage += other.kv_usage
        self.replicas += other.replicas
        self.ready_replicas += other.ready_replicas

    def over(self, count: float) -> list[float]:
        loads = [self.queued / count, self.waiting / count, self.running / count]
        return [*loads, self.kv_usage / count, self.replicas / count, self.ready_replicas / count]


class Sampler:
    """A point is the mean of evenly spaced samples. With too many, neighbours are merged."""

    def __init__(self, fleet: Fleet, lanes: list[Lane]) -> None:
        self.fleet = fleet
        self.lanes = lanes
        self.interval_us: i64 = _FIRST_INTERVAL_US
        self.next_us: i64 = fleet.clock.start_us + self._half_gap_us()
        self._points: list[list[float]] = []
        self._total = _Reading()  # Of the samples since the latest point.
        self._samples: i64 = 0

    def sample_until(self, now_us: i64) -> None:
        """Nothing has happened since the last call, so one reading serves for all of them."""
        reading = self._read()
        while self.next_us <= now_us:
            self._total.add(reading)
            self._samples += 1
            self.next_us += self._half_gap_us()
            if self._samples == _SAMPLES_IN_POINT:
                self._points.append(self._total.over(float(self._samples)))
                self._total, self._samples = _Reading(), 0
            if len(self._points) == _MOST_POINTS:
                pairs = zip(self._points[::2], self._points[1::2], strict=True)
                self._points = [_midway(first, second) for first, second in pairs]
                self.interval_us *= 2
            self.next_us += self._half_gap_us()

    def columns(self) -> dict[str, list[float]]:
        points = self._points + ([self._total.over(float(self._samples))] if self._samples else [])
        return {name: [round(point[i], 4) for point in points] for i, name in enumerate(NAMES)}

    def _half_gap_us(self) -> i64:
        return self.interval_us // (2 * _SAMPLES_IN_POINT)

    def _read(self) -> _Reading:
        reading, engines = _Reading(), 0.0
        for pod in self.fleet.held:
            if pod.replica is not None:
                scheduler = pod.replica.scheduler
                reading.running += float(scheduler.running_count())
                if pod.endpoint.role != "prefill":  # Its requests are a decode replica's too.
                    reading.waiting += float(pod.endpoint.in_flight)
                reading.kv_usage += scheduler.kv_usage()
                engines += 1
        reading.waiting -= reading.running
        reading.kv_usage /= max(1.0, engines)
        for lane in self.lanes:
            reading.queued += float(len(lane.queued))
        reading.replicas = float(len(self.fleet.held))
        reading.ready_replicas = float(len(self.fleet.open))
        return reading


def _midway(first: list[float], second: list[float]) -> list[float]:
    return [(first[index] + second[index]) / 2 for index in range(len(first))]
