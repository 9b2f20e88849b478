"""What calibrating did for each measured sweep, as `make sweeps` recorded it."""

from operator import attrgetter
from statistics import median
from typing import Any

import msgspec
from msgspec import Struct

from dryserve.calibration.runs import DATA

SWEEPS_FILE = DATA / "sweeps.jsonl"
GOOD_PCT = 3.0


class SweepScore(Struct, frozen=True, kw_only=True):
    """The errors are medians over the points that were not fitted on."""

    name: str
    source: str
    split: str
    points: int
    before_pct: float
    after_pct: float

    @property
    def is_improved(self) -> bool:
        return self.after_pct <= self.before_pct / 2 or self.after_pct < GOOD_PCT


class GroupScore(Struct, frozen=True, kw_only=True):
    sweeps: int
    before_pct: float  # Medians over them.
    after_pct: float
    improved: int  # Those whose error is halved, or under GOOD_PCT.


class SweepScores(Struct, frozen=True):
    by_group: dict[str, GroupScore]  # All, then each split and each source.
    sweeps: list[SweepScore]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data


def sweep_scores() -> SweepScores:
    return grouped(msgspec.json.Decoder(SweepScore).decode_lines(SWEEPS_FILE.read_bytes()))


def grouped(sweeps: list[SweepScore]) -> SweepScores:
    groups = {"all": sweeps}
    for key in ("split", "source"):
        for sweep in sorted(sweeps, key=attrgetter(key)):
            groups.setdefault(getattr(sweep, key), []).append(sweep)
    return SweepScores({name: _score(own) for name, own in groups.items()}, sweeps)


def _score(sweeps: list[SweepScore]) -> GroupScore:
    return GroupScore(
        sweeps=len(sweeps),
        before_pct=round(median(sweep.before_pct for sweep in sweeps), 1),
        after_pct=round(median(sweep.after_pct for sweep in sweeps), 1),
        improved=sum(sweep.is_improved for sweep in sweeps),
    )
