"""A load's figures, by the code that gives a simulation's, and in the shape of its result."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from dryserve.live.measure import doubts
from dryserve.live.measure.loads import Load
from dryserve.live.measure.record import Record
from dryserve.live.measure.target import Target
from dryserve.results.latency import Measures
from dryserve.results.measurement import MEASUREMENT_VERSION, Measured
from dryserve.results.pressure import overloaded_as_clients_see
from dryserve.results.schema import Cost, Energy, Kv, Result, TokenCounts, Utilisation
from dryserve.results.streams import Streams, judge_streams
from dryserve.workload.request import US_PER_S
from dryserve.workload.streams import Source

SCHEMA = 1


@dataclass
class Outcome:
    load: Load
    record: Record
    measured: Measured
    streams: Streams
    tokens: TokenCounts
    duration_s: float
    prefix_hit_rate: float | None
    overloaded: bool
    warnings: list[str]
    assumptions: list[str]
    simulated: Result | None = None

    def to_dict(self) -> dict[str, Any]:
        """What a client cannot see is null."""
        seen = {
            "schema": SCHEMA,
            **msgspec.structs.asdict(self.streams.whole),
            "tokens": self.tokens,
            "duration_s": self.duration_s,
            "kv": _unknown(Kv) | {"prefix_hit_rate": self.prefix_hit_rate},
            "cost": _unknown(Cost),
            "energy": _unknown(Energy),
            "utilisation": _unknown(Utilisation),
            "overloaded": self.overloaded,
            "warnings": self.warnings,
            "streams": self.streams.each,
            "assumptions": self.assumptions,
            "trust": {"level": "measured", "reason": "A client timed a server.", "errors": {}},
            "measured": self.measured,
            **({"simulated": self.simulated} if self.simulated else {}),
        }
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(_unknown(Result) | seen))
        return data


def outcome_of(
    load: Load, sources: list[Source], record: Record, target: Target, shares_prefixes: bool
) -> Outcome:
    requests = record.requests
    gaps: dict[str, dict[int, int]] = {name: dict(table) for name, table in record.gaps.items()}
    measures = Measures(requests, list(gaps.values()))
    duration_s = max(1, measures.end_us - requests[0].arrival_us) / US_PER_S
    streams = judge_streams(measures, gaps, load.scenario, duration_s)

    is_cut = record.interrupted or bool(record.lost_server)
    lags = doubts.lag_warnings(record, measures)
    warnings = doubts.error_warnings(record, measures) + lags
    warnings += doubts.count_warnings(record, measures, target, shares_prefixes)
    warnings += doubts.model_warnings(load.model, target.model)
    warnings += doubts.unsent_warnings(load.scenario, measures)
    for source in sources:
        warnings += source.read_warnings if is_cut else source.warnings()
    open_loops = [
        [request for request in sent if not sources[request.stream_index].stream.clients]
        for sent in (requests, *streams.requests.values())
    ]
    hit_rate = measures.cached_tokens / max(1, record.input_tokens)
    return Outcome(
        load=load,
        record=record,
        measured=Measured(
            measurement_version=MEASUREMENT_VERSION,
            name=load.name,
            date=datetime.now(UTC).date().isoformat(),
            served_model=target.client.endpoint.hide(target.model),
            scenario=load.keys,
            interrupted=is_cut,
            client_fell_behind=bool(lags),
        ),
        streams=streams,
        tokens=TokenCounts(record.input_tokens, measures.output_tokens),
        duration_s=duration_s,
        prefix_hit_rate=hit_rate if record.reports_hits else None,
        overloaded=any(map(overloaded_as_clients_see, open_loops)),
        warnings=list(dict.fromkeys(warnings)),
        assumptions=doubts.assumptions(record, measures, target),
    )


def _unknown(struct: type[msgspec.Struct]) -> dict[str, Any]:
    return dict.fromkeys(struct.__struct_fields__)
