"""A stream's targets and priority, for the benchmark, the engine and the gateway."""

import math
from urllib.parse import quote

from msgspec.structs import asdict

from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.scenario.schema import FlowControl, Slo

_EXTRA_BODY = (0, 11, 1)
_GOODPUT_NAMES = {"ttft": "ttft", "tpot": "tpot", "e2e": "e2el"}


def add_targets(draft: StreamDraft, slo: Slo) -> None:
    """As in a result, goodput counts the requests within each metric's strictest limit."""
    draft.words += ["--percentile-metrics", "ttft,tpot,itl,e2el"]
    draft.words += ["--metric-percentiles", "50,90,95,99"]
    limits_ms: dict[str, float] = {}
    for key, limit_ms in asdict(slo).items():
        if limit_ms and (name := _GOODPUT_NAMES.get(key.partition("_")[0])):
            limits_ms[name] = min(limit_ms, limits_ms.get(name, math.inf))
    if limits_ms:
        draft.words += ["--goodput", *(f"{name}:{ms:.15g}" for name, ms in limits_ms.items())]


def add_priority(draft: StreamDraft, in_engine: bool, at_gateway: bool) -> None:
    priority = draft.stream.priority
    is_recorded = priority is None and draft.stream.trace and (in_engine or at_gateway)
    if is_recorded and any(request.priority for request in draft.sent()):
        draft.notes.append("the trace's priorities are not sent.")
    if not priority:
        return
    if in_engine and draft.has(_EXTRA_BODY):
        draft.words += ["--extra-body", {"priority": -priority}]  # vLLM serves the lowest first.
    elif in_engine:
        draft.notes.append("this release's benchmark cannot send the engine a priority.")
    if at_gateway:
        objective = f"priority-{priority}" if priority > 0 else f"priority-minus-{-priority}"
        draft.headers.append(f"x-llm-d-inference-objective={objective}")
        draft.notes.append(
            f"llm-d needs an InferenceObjective called {objective}, with priority {priority}."
        )


def add_queue_headers(draft: StreamDraft, flow: FlowControl, slo: Slo, tenant: str | None) -> None:
    """What the gateway's queue orders requests by. A lone stream needs no `tenant`."""
    if tenant:
        draft.headers.append(f"x-llm-d-inference-fairness-id={quote(tenant, errors='replace')}")
    orders = [flow.ordering, *(band.ordering for band in flow.bands)]
    has_deadlines = any(order and order.name == "slo-deadline" for order in orders)
    if has_deadlines and (target := slo.strictest_ttft()):
        draft.headers.append(f"x-llm-d-slo-ttft-ms={math.ceil(target[0])}")
