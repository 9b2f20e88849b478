"""Turns each row of a trace into a request."""

import re
from hashlib import blake2b
from typing import Final

from dryserve.limits import MAX_PREFIX_IDS
from dryserve.scenario.schema import MAX_PRIORITY, MAX_TOKENS
from dryserve.textfile import GUARDED_COLUMN, from_text_cell
from dryserve.workload.request import Request, Segment
from dryserve.workload.traces.cells import CellError, Numbers, bad_cell, check_id_count, is_blank
from dryserve.workload.traces.dates import Dates
from dryserve.workload.traces.layout import Layout, ids_cover

Row = dict[str, object]

_NS_PER_UNIT: Final = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MAX_TIME_US: Final = 2**60
_ABSENT: Final = "\0"  # The name of a column that no row has.
_FAILURE: Final = re.compile(r"[45]\d\d\b|error|fail|time.?out|timed|cancel|abort|reject", re.I)
_NO_LENGTH: Final = ("", "0", "0.0", "-", "null", "none", "nan", "n/a")
_SEGMENT: Final = re.compile(r"(-?\d{1,30}):(\d{1,9})")


class RowReader:
    """Holds the layout in fields of its own, which compiled code reads much faster."""

    def __init__(self, layout: Layout, has_answers: bool = True) -> None:
        self.layout = layout
        self.has_answers = has_answers
        self.ignored_output = False  # Of more than one token, in a request for an encoder.
        self.numbers: Numbers = layout.numbers
        self.dates = Dates(layout.first_times)
        self.known_keys = set(layout.names)
        self.is_blis: bool = layout.is_blis
        self.marks_failures: bool = layout.is_blis or layout.is_burstgpt
        self.hash_block: int = layout.hash_block
        self.ns_per_unit = _NS_PER_UNIT.get(layout.time_unit or "", 0)
        self.input: str = layout.input or _ABSENT
        self.output: str = layout.output or _ABSENT
        self.time: str = layout.time or _ABSENT
        self.date: str = layout.date or _ABSENT
        self.id: str = layout.id or _ABSENT
        self.priority: str = layout.priority or _ABSENT
        self.stream_name: str = layout.stream_name or _ABSENT
        self.session: str = layout.session or "session_id"
        self.status: str = _ABSENT if layout.is_blis else layout.status or _ABSENT
        self.segments: str = layout.segments or _ABSENT
        self.hash_ids: str = layout.hash_ids or _ABSENT

    def read(self, row: Row) -> Request | None:
        """None for a request that the trace itself marks as failed, with nothing to replay."""
        if not self.known_keys.issuperset(row):
            self.layout.check_late_keys(row)
            self.known_keys.update(row)
        arrival_us = 0 if self.time == _ABSENT else self._time_us(row)
        if self.status != _ABSENT and self._failed_with_no_lengths(row):
            return None
        least = 0 if self.marks_failures else 1
        tokens = self.numbers.whole(self.input, row.get(self.input), least, MAX_TOKENS)
        if self.has_answers:
            output = self.numbers.whole(self.output, row.get(self.output), least, MAX_TOKENS)
        else:
            output = self._count(row, self.output)
            self.ignored_output |= output > 1
        if not output and (self.has_answers or not tokens):
            return None
        if self.is_blis:
            request = self._blis_request(row, tokens, output)
        elif self.segments == _ABSENT and self.hash_ids == _ABSENT:
            request = Request(tokens, output)
        else:
            request = Request(tokens, output, tuple(self._segments(row, tokens, output)))
        if not request.input_tokens:
            raise bad_cell(self.input, row[self.input], "a prompt has at least one token")
        request.arrival_us = arrival_us

        cell = row.get(self.priority)
        if not is_blank(cell):
            request.priority = self.numbers.whole(self.priority, cell, -MAX_PRIORITY, MAX_PRIORITY)
        request.stream_name = _text(row.get(self.stream_name))
        request.session = _text(row.get(self.session))
        if GUARDED_COLUMN in row:
            request.stream_name = from_text_cell(request.stream_name)
            request.session = from_text_cell(request.session)
        if self.id != _ABSENT:
            number = _text(row.get(self.id)).removesuffix(".0")
            if number.isdecimal() and len(number) < 19:
                request.id = int(number)
        return request

    def _failed_with_no_lengths(self, row: Row) -> bool:
        if not _FAILURE.match(_text(row.get(self.status))):
            return False
        lengths = [self.input, self.output] if self.has_answers else [self.input]
        return any(_text(row.get(name)).lower() in _NO_LENGTH for name in lengths)

    def _segments(self, row: Row, tokens: int, output: int) -> list[Segment]:
        if not is_blank(row.get(self.segments)):
            return self._own_segments(row[self.segments], tokens, output)
        ids, block = self.numbers.wholes(self.hash_ids, row.get(self.hash_ids)), self.hash_block
        if ids and not ids_cover(len(ids), tokens, block):
            raise CellError(
                f"{len(ids)} {self.hash_ids} of {block} tokens each do not make a prompt of "
                f"{tokens} tokens"
            )
        segments = [(i, block) for i in ids]
        if len(ids) * block > tokens:
            segments[-1] = (ids[-1], tokens % block)
        return segments

    def _blis_request(self, row: Row, own_tokens: int, output: int) -> Request:
        """BLIS leaves the prefix out of input_tokens; a real server's own count includes it."""
        layout = self.layout
        group = _text(row.get(layout.prefix_group or _ABSENT))
        shared = self._count(row, layout.prefix_length or _ABSENT) if group else 0
        tokens = self._count(row, layout.server_input or _ABSENT) or shared + own_tokens
        if tokens < shared:
            raise CellError(f"{layout.server_input} is {tokens}, less than the prefix's {shared}")
        group_id = int.from_bytes(blake2b(group.encode(), digest_size=6).digest(), "big")
        return Request(tokens, output, ((group_id, shared),) if shared else ())

    def _count(self, row: Row, column: str) -> int:
        cell = row.get(column)
        return 0 if is_blank(cell) else self.numbers.whole(column, cell, 0, MAX_TOKENS)

    def _own_segments(self, cell: object, tokens: int, output: int) -> list[Segment]:
        segments, words = [], str(cell).split(None, MAX_PREFIX_IDS)
        check_id_count(self.segments, len(words))
        for word in words:
            match = _SEGMENT.fullmatch(word)
            if not match:
                raise bad_cell(self.segments, cell, "it must be like '7:512 9:100' (id:tokens)")
            segments.append((int(match[1]), int(match[2])))
        # A session's segments cover its answer exactly, since the next turn quotes it.
        total = sum([length for _, length in segments])
        if total > tokens and total != tokens + output:
            raise bad_cell(self.segments, cell, f"that is more than the prompt's {tokens} tokens")
        return segments

    def _time_us(self, row: Row) -> int:
        cell = row.get(self.time)
        if not self.ns_per_unit:
            if self.date in row:
                cell = f"{_text(row[self.date])} {_text(cell)}"
            return self.dates.epoch_us(self.time, cell)
        value = self.numbers.read(self.time, cell)
        if isinstance(value, int):
            if 0 <= value * self.ns_per_unit < _MAX_TIME_US * 1000:
                return (value * self.ns_per_unit + 500) // 1000
        elif isinstance(value, float) and 0 <= value * self.ns_per_unit < _MAX_TIME_US * 1e3:
            return round(value * (self.ns_per_unit / 1000))
        raise bad_cell(self.time, cell, "an arrival time cannot be negative, or that large")


def _text(cell: object) -> str:
    # JSON can hold half of a surrogate pair, which could not be written out again.
    return "" if cell is None else str(cell).strip().encode("utf-8", "replace").decode()
