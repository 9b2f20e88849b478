"""When requests are sent, and how many."""

import math
from itertools import pairwise
from statistics import fmean, pstdev

from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.workload.rates import stages_of
from dryserve.workload.request import US_PER_S
from dryserve.workload.streams import DEFAULT_REQUESTS

_EVEN_GAPS = (0, 11, 1)
_NEARLY_EVEN = 1e9  # A gamma shape whose gaps vary by 0.003%.


def sends_nothing(draft: StreamDraft) -> bool:
    """The benchmark refuses a rate of 0, and no requests give nothing to measure."""
    stream = draft.stream
    if stream.trace or stream.session:
        return not draft.sent()
    return not stream.concurrency and not any(rate for rate, _ in stages_of(stream))


def add_load(draft: StreamDraft, count: int | None = None) -> int:
    """Returns the number of requests, which is `count` if that is known."""
    stream = draft.stream
    count = count or stream.requests
    if not (count or stream.duration_s or stream.stages):
        count = DEFAULT_REQUESTS
    if stream.concurrency:
        draft.words += ["--max-concurrency", stream.concurrency]
        if stream.duration_s:
            count = len(draft.sent())
            draft.notes.append(
                f"the benchmark stops after a count, not a time. {count:,} requests is what "
                f"the simulation sent in {stream.duration_s:g} s."
            )
        return count or 1

    requests = sending_s = 0.0
    rates = set()
    for rate, duration_s in stages_of(stream):
        is_last = bool(count and rate * duration_s >= count - requests)
        if count and is_last:
            duration_s = (count - requests) / rate
        requests, sending_s = requests + rate * duration_s, sending_s + duration_s
        rates.add(rate)
        if is_last:
            break
    mean_rate = max(rates)
    if len(rates) > 1:
        mean_rate = _rounded(requests / sending_s)
        keys = " and ".join(k for k in ("stages", "cycle", "spikes") if getattr(stream, k))
        draft.notes.append(
            f"the benchmark cannot follow {keys}. It holds their mean of {mean_rate:g} req/s, "
            f"where the simulated rate runs from {min(rates):.4g} to {max(rates):.4g}."
        )
    _add_rate(draft, mean_rate, stream.burstiness or 1.0)
    return count or max(1, round(requests))


def add_measured_arrivals(draft: StreamDraft) -> None:
    """From the gaps between the requests that the simulation sent."""
    gaps_s = [(b.arrival_us - a.arrival_us) / US_PER_S for a, b in pairwise(draft.sent())]
    if not any(gaps_s):
        return
    mean_s, sd_s = fmean(gaps_s), pstdev(gaps_s)
    rate = _rounded(1 / mean_s)
    _add_rate(draft, rate, _rounded((mean_s / sd_s) ** 2, 2) if sd_s else math.inf)
    draft.notes.append(
        f"arrivals are random at a steady {rate:g} req/s, with the mean and sd of the "
        "simulated gaps but not their peaks and lulls."
    )


def _add_rate(draft: StreamDraft, rate: float, burstiness: float) -> None:
    if not draft.has(_EVEN_GAPS):
        burstiness = min(burstiness, _NEARLY_EVEN)
    draft.words += ["--request-rate", rate]
    if burstiness != 1:
        draft.words += ["--burstiness", burstiness]


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
