"""The checks that a run must pass to be fitted on, whichever tool measured it."""

from collections.abc import Iterator
from typing import NamedTuple

from dryserve.calibration.formats.figures import differ, is_positive
from dryserve.calibration.formats.observation import Observation

MAX_FAILED_SHARE = 0.03
_MAX_UNFINISHED_SHARE = 0.5
_MIN_REQUESTS_CLOSED = 3
_MIN_REQUESTS_OPEN = 10  # Random arrivals need more.
_LEAST_REAL, _MOST_REAL = 1e-6, 1e12  # In any unit here. A fit's ratios then stay finite.
_MIN_TPOT_MS = 0.05  # No model's step is as short.
# E2E ends with the stream, which may be a little after the last token.
_E2E_SHARE, _E2E_SLACK_MS = 0.15, 5.0
# Where lengths vary, the mean of TPOT x tokens is not the product of their means: short answers
# that a prefill interrupts can raise the mean TPOT severalfold.
_VARIED_FACTOR = 4.0
_FIXED_BELOW_CV = 0.1
_IN_FLIGHT_FACTOR = 1.25
_STEADY_WAVES, _MIN_BUSY_SHARE = 10, 0.5
# Tools start the clock of their throughput a gap or two apart from that of their duration.
_THROUGHPUT_SHARE, _THROUGHPUT_SLACK_REQUESTS = 0.2, 3


class Claims(NamedTuple):
    """What else the file says of a run, to hold its figures against."""

    streamed: bool = True
    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None
    in_flight: float | None = None  # The mean. By default, from Little's law.
    cap: int | None = None
    output_sd: float | None = None


def first_fault(run: Observation, claims: Claims, own_faults: list[str]) -> str | None:
    """`own_faults` are those that only this tool's reader can see."""
    return next(_faults(run, claims, own_faults), None)


def _faults(run: Observation, claims: Claims, own_faults: list[str]) -> Iterator[str]:
    """The most telling first. Each check may rely on those before it."""
    if not run.completed:
        yield "No request completed" + (f": all {run.failed:,} failed." if run.failed else ".")
    yield from own_faults
    yield from _of_counts(run)
    yield from _of_values(run, claims)
    if run.has_server:
        yield from _of_latencies(run, claims)
        yield from _of_throughput(run, claims)
        yield from _of_concurrency(run, claims)


def _of_counts(run: Observation) -> Iterator[str]:
    ended = run.completed + run.failed
    if run.failed > MAX_FAILED_SHARE * ended:
        yield f"{run.failed:,} of its {ended:,} requests failed ({run.failed / ended:.0%})."
    sent = ended + run.unfinished
    if run.unfinished > _MAX_UNFINISHED_SHARE * sent:
        yield (
            f"It ended with {run.unfinished:,} of its {sent:,} requests unfinished, so its means "
            "are of the fastest alone."
        )
    streams = run.workload if isinstance(run.workload, list) else [run.workload]
    is_open = any("rate" in stream or "stages" in stream for stream in streams)
    least = _MIN_REQUESTS_OPEN if is_open else _MIN_REQUESTS_CLOSED
    if run.has_server and run.completed < least:
        yield f"Too few requests completed: {run.completed}, where this load needs {least}."


def _of_values(run: Observation, claims: Claims) -> Iterator[str]:
    if run.output_tokens == 0:
        yield "Its requests have no output tokens."
    buffered = run.has_server and run.tpot_ms is not None and 0 <= run.tpot_ms < _MIN_TPOT_MS
    no_first_token = run.ttft_ms == 0 and is_positive(run.e2e_ms)
    if not claims.streamed or no_first_token or (buffered and is_positive(run.ttft_ms)):
        yield "Its answers were not streamed, or came in one piece, so it has no TTFT or TPOT."
    latencies = {"mean TTFT": run.ttft_ms, "mean TPOT": run.tpot_ms, "mean E2E": run.e2e_ms}
    if all(value is None for value in latencies.values()):
        yield "It records no latency."
    lengths = {"mean prompt": run.input_tokens, "mean answer": run.output_tokens}
    for unit, values in (
        ("ms", latencies),
        ("tokens", lengths),
        ("s", {"duration": run.duration_s}),
    ):
        for what, value in values.items():
            if value is not None and not _LEAST_REAL <= value <= _MOST_REAL:
                yield f"Its {what} is {value:g} {unit}, which no real run gives."


def _of_latencies(run: Observation, claims: Claims) -> Iterator[str]:
    if run.ttft_ms is None or run.e2e_ms is None:
        return
    if run.ttft_ms > 1.01 * run.e2e_ms:
        yield f"Its mean TTFT of {run.ttft_ms:,.1f} ms is above its E2E of {run.e2e_ms:,.1f} ms."
    if run.tpot_ms is None or run.output_tokens is None:
        return
    decode_ms = run.tpot_ms * (run.output_tokens - 1)
    fixed = claims.output_sd is not None and claims.output_sd <= _FIXED_BELOW_CV * run.output_tokens
    factor = 1 if fixed else _VARIED_FACTOR
    slack_ms = _E2E_SHARE * run.e2e_ms + _E2E_SLACK_MS
    if (
        not decode_ms / factor - slack_ms
        <= run.e2e_ms - run.ttft_ms
        <= decode_ms * factor + slack_ms
    ):
        yield (
            f"Its mean E2E is {run.e2e_ms:,.1f} ms, but TTFT + TPOT x (tokens - 1) is "
            f"{run.ttft_ms + decode_ms:,.1f} ms."
        )


def _of_throughput(run: Observation, claims: Claims) -> Iterator[str]:
    if claims.requests_per_s is None:
        return
    if run.duration_s is not None:
        allowed = _THROUGHPUT_SHARE * run.completed + _THROUGHPUT_SLACK_REQUESTS
        if not abs(claims.requests_per_s * run.duration_s - run.completed) <= allowed:
            yield (
                f"It reports {claims.requests_per_s:.4g} requests a second, but {run.completed:,} "
                f"in {run.duration_s:.4g} s is {run.completed / run.duration_s:.4g}."
            )
    if claims.output_tokens_per_s is not None and run.output_tokens is not None:
        expected = claims.requests_per_s * run.output_tokens
        if differ(claims.output_tokens_per_s, expected, _THROUGHPUT_SHARE):
            yield (
                f"It reports {claims.output_tokens_per_s:,.1f} output tokens a second, but its "
                f"requests and their lengths give {expected:,.1f}."
            )


def _of_concurrency(run: Observation, claims: Claims) -> Iterator[str]:
    in_flight = claims.in_flight
    if in_flight is None and run.e2e_ms is not None and run.duration_s is not None:
        in_flight = run.completed * run.e2e_ms / 1000 / run.duration_s
    if in_flight is None:
        return
    sent = run.completed + run.failed + run.unfinished
    if claims.cap is not None and in_flight > _IN_FLIGHT_FACTOR * claims.cap:
        yield (
            f"Its latency and duration put {in_flight:,.1f} requests in flight, more than its "
            f"concurrency of {claims.cap:,} allows."
        )
    if in_flight > _IN_FLIGHT_FACTOR * sent:
        yield "Its mean request took longer than the whole run."
    if isinstance(run.workload, dict) and "session" not in run.workload:
        clients = run.workload.get("concurrency", 0)
        # In a short run the drain alone may leave most clients idle.
        if run.completed >= _STEADY_WAVES * clients and in_flight < _MIN_BUSY_SHARE * clients:
            yield (
                f"Only {in_flight:,.1f} of its {clients:,} clients had a request in flight on "
                "average, so the load generator did not keep up."
            )
