"""The tokens that a cost or a throughput is counted in: an encoder has only those of its input."""

from collections.abc import Iterable
from typing import Literal

from dryserve.results.schema import Result

Tokens = Literal["output", "input"]


def counted_in(results: Iterable[Result | None]) -> Tokens:
    totals = [result.tokens for result in results if result]
    only_reads = any(one.input for one in totals) and not any(one.output for one in totals)
    return "input" if only_reads else "output"


def usual_metrics(results: Iterable[Result | None]) -> tuple[str, ...]:
    """The latencies to show where there is no target, the main one first."""
    return ("e2e",) if counted_in(results) == "input" else ("ttft", "tpot")


def main_p99(result: Result) -> tuple[str, float | None]:
    """Its name, and its value in ms."""
    metric = usual_metrics([result])[0]
    return f"P99 {metric.upper()}", getattr(result, f"{metric}_ms").p99


def usd_per_million(result: Result) -> float | None:
    cost = result.cost
    if counted_in([result]) == "input":
        return cost.usd_per_million_input_tokens
    return cost.usd_per_million_output_tokens


def tokens_per_s(result: Result) -> float:
    if counted_in([result]) == "input" and result.duration_s:
        return result.tokens.input / result.duration_s
    return result.throughput.output_tokens_per_s
