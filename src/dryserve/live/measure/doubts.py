"""What a measurement should be read with: errors, counts that differ, and the client's own lag."""

from statistics import fmean

import numpy as np

from dryserve.catalog.models import in_catalogue
from dryserve.live.measure.record import Record
from dryserve.live.measure.reply import INTERRUPTED
from dryserve.live.measure.target import Target
from dryserve.results.figures import counted, figure
from dryserve.results.latency import US_PER_MS, Measures
from dryserve.scenario.schema import Scenario

# A lag matters once it is more than a scheduler's jitter, and a notable part of a latency.
_OPEN_LAG_MS, _CLOSED_LAG_MS, _READ_LAG_MS = 50.0, 5.0, 2.0
_NOTABLE = 0.05
_FORMS = {
    "ids": "Prompts are random token ids, sent to /v1/completions.",
    "text": "Prompts are random words of one token each, sent to /v1/completions.",
    "chat": "Prompts are random words of one token each, sent to /v1/chat/completions.",
}


def lag_warnings(record: Record, measures: Measures) -> list[str]:
    """Any of them means that the client fell behind."""
    open_ms = float(np.percentile(record.open_lags_us or [0], 99)) / US_PER_MS
    # A closed loop has no timetable to keep. Its lag only takes a share of its clients away.
    closed_ms = fmean(record.closed_lags_us or [0]) / US_PER_MS
    read_ms = record.read_lag_us / US_PER_MS
    ttft_ms, e2e_ms = (measures.latency(metric).mean or 0.0 for metric in ("ttft", "e2e"))
    cure = "Give it a core of its own, or lower the load."
    warnings = [
        f"The client fell behind: it sent requests {figure(lag_ms)} ms late {statistic}, so the "
        f"server did not get the load that was asked for. {cure}"
        for lag_ms, least_ms, statistic in (
            (open_ms, _OPEN_LAG_MS, "at P99"),
            (closed_ms, _CLOSED_LAG_MS, "on average"),
        )
        if lag_ms > max(least_ms, _NOTABLE * e2e_ms)
    ]
    if read_ms > max(_READ_LAG_MS, _NOTABLE * ttft_ms):
        warnings.append(
            f"The client fell behind: it read tokens {figure(read_ms)} ms late on average, which "
            f"the latencies include. {cure}"
        )
    return warnings


def error_warnings(record: Record, measures: Measures) -> list[str]:
    warnings = []
    if record.interrupted:
        warnings.append(
            "Interrupted. The figures are of the requests that had ended, which favours quick ones."
        )
    if record.lost_server:
        warnings.append(f"Stopped early: the server {record.lost_server}.")
    if record.resent:
        warnings.append(
            f"The server closed a kept connection under {counted(record.resent, 'request')}, "
            "before any answer. Each was sent once more, and its latency includes that."
        )
    for kind, count in sorted((measures.rejections | measures.failures).items()):
        if kind != INTERRUPTED:
            said = record.first_said[kind]
            warnings.append(
                f"{count:,} of {counted(len(record.requests), 'request')} ended in {kind}."
                + f" The first: {said}." * bool(said)
            )
    return warnings


def count_warnings(record: Record, measures: Measures, target: Target, shares: bool) -> list[str]:
    """`shares` is whether the workload has shared prefixes."""
    of_all, added = f"of {measures.completed:,}", target.template.added_tokens
    warnings = []
    if record.without_usage:
        warnings.append(
            f"{record.without_usage:,} {of_all} answers came with no usage. Their prompts' lengths "
            "are unchecked, and each chunk counts as one token."
        )
    if record.miscounted:
        warnings.append(
            f"The server counted {record.miscounted:,} {of_all} prompts as another length than was "
            f"asked for, by up to {record.worst_miscount_tokens:+,} tokens."
            + f" It adds {added} to every prompt."
            * bool(added)
        )
    if measures.cut_short:
        cause = "heed" if target.ignores_eos else "accept"
        warnings.append(
            f"{measures.cut_short:,} {of_all} answers were shorter than was asked for. Either the "
            f"server does not {cause} ignore_eos, or they filled its context."
        )
    if record.overlong:
        warnings.append(f"{record.overlong:,} {of_all} answers were longer than max_tokens.")
    unasked_hits = measures.cached_tokens - (added + 1) * measures.completed
    if not shares and unasked_hits > 0.01 * record.input_tokens:
        warnings.append(
            f"The server found {measures.cached_tokens:,} prompt tokens in its cache, though the "
            "workload shares none."
        )
    if record.unquoted:
        warnings.append(
            f"The server did not give the tokens of {counted(record.unquoted, 'answer')}, so later "
            "turns quote made-up ones, which miss its cache. Try --prompts text."
        )
    return warnings


def model_warnings(given: str | None, served: str) -> list[str]:
    """A name that is not in the catalogue may be an alias."""
    found = in_catalogue(served)
    if not (given and found) or (own := in_catalogue(given)) is None:
        return []
    warning = f"model is {own.name}, but the server calls its own {found.name}."
    return [warning] * (own.parameters != found.parameters)


def unsent_warnings(scenario: Scenario, measures: Measures) -> list[str]:
    warnings = [
        f"{place}.pool is not sent: the endpoint routes as it likes."
        for place, stream in scenario.streams()
        if stream.pool
    ]
    if measures.has_priorities and not sends_priority(scenario):
        warnings.append(
            "Priorities are not sent, since vLLM refuses them by default. If the server schedules "
            "by them, set deployment.engine.scheduling_policy to priority."
        )
    return warnings


def sends_priority(scenario: Scenario) -> bool:
    return all(pool.engine.scheduling_policy == "priority" for _, pool in scenario.pools())


def assumptions(record: Record, measures: Measures, target: Target) -> list[str]:
    notes = ["Latencies are the client's, so they include the network."]
    notes.append(_FORMS[target.template.form])
    if added := target.template.added_tokens:
        notes.append(f"A prompt's length includes {counted(added, 'token')} that the server adds.")
    if record.chunks and (each := measures.output_tokens / record.chunks) > 1 + _NOTABLE:
        notes.append(f"A chunk holds {each:.1f} tokens on average. ITL is the gap between chunks.")
    return notes
