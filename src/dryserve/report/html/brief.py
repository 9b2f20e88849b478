"""What was asked, in a sentence, for a reader who has not seen the scenario."""

from typing import Any

from dryserve.report.facts import run_facts
from dryserve.report.html.words import amount
from dryserve.report.tokens import counted_in
from dryserve.results.figures import counted, figure
from dryserve.simulation import Run
from dryserve.workload.request import US_PER_S, Request

_RESHAPING = ("session", "spikes", "cycle")  # With these, `rate` is not the mean of requests.


def brief(
    run: Run | None,
    scenario: dict[str, Any] | None = None,
    *,
    names_server: bool = True,
    rates: list[float] | None = None,
) -> list[str]:
    if run is None:
        return []
    requests = run.requests
    server = " and ".join(line.strip() for line in run_facts(run)["Server"].split("\n"))
    where = f" on {server}" * names_server
    read = sum(int(request.input_tokens) for request in requests) / len(requests)
    written = sum(int(request.output_tokens) for request in requests) / len(requests)
    out = f" and {written:,.0f} out" * (counted_in([run.result]) == "output")
    load = f"{rates[0]:,g} to {rates[-1]:,g} req/s" if rates else _load(requests, scenario)
    return [f"{run.model.name}{where}, serving {load} with {read:,.0f} tokens in{out} on average."]


def _load(requests: list[Request], scenario: dict[str, Any] | None) -> str:
    """The rate that was asked for where it is known, since those drawn only come near it."""
    stream = scenario["workload"] if scenario else None
    if isinstance(stream, dict) and stream.get("rate") and not any(map(stream.get, _RESHAPING)):
        return f"{amount(stream['rate'])} req/s"
    sending_s = (int(requests[-1].arrival_us) - int(requests[0].arrival_us)) / US_PER_S
    if not sending_s:
        return counted(len(requests), "request")
    return f"about {figure((len(requests) - 1) / sending_s)} req/s"
