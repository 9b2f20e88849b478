"""A result's figures by dotted name, such as ttft_ms.p99."""

from collections.abc import Iterator
from typing import Any

from dryserve.errors import InputError, did_you_mean, quoted
from dryserve.results.schema import Result

_REJECTIONS = ("too-long", "queue-full", "queue-ttl", "filtered-out", "no-replica")
_FAILURES = ("failures.timeout", "failures.replica-lost")


def figures_of(result: Result) -> dict[str, Any]:
    """Lists, such as the warnings and the time series, are left out."""

    def flat(value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from flat(item, f"{name}.{key}" if name else key)
        elif not isinstance(value, list):
            yield name, value

    return dict(flat(result.to_dict(), ""))


def metric_of(result: Result, name: str) -> float | None:
    numbers = {key: v for key, v in figures_of(result).items() if not isinstance(v, str | bool)}
    if name not in numbers:
        # A result lists only the reasons that occurred.
        owners = ["", *(f"streams.{stream}." for stream in result.streams)]
        reasons = [f"rejections.{reason}" for reason in (*_REJECTIONS, result.gateway.admission)]
        if name in (owner + reason for owner in owners for reason in (*reasons, *_FAILURES)):
            return 0.0
        hint = did_you_mean(name, numbers) or " See the keys of `simulate --json`."
        raise InputError(f"The metric {quoted(name)} is not a number of a result.{hint}")
    value: float | None = numbers[name]
    return value
