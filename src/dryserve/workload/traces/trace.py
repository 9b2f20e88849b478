"""A trace file: checked whole, then replayed as a stream."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from dryserve.errors import InputError
from dryserve.limits import MAX_LINE_CHARACTERS, MAX_TRACE_ROWS
from dryserve.scenario.schema import MAX_SECONDS
from dryserve.workload.request import NEVER, US_PER_S, Request
from dryserve.workload.traces.cells import CellError
from dryserve.workload.traces.json_rows import Row, line_error
from dryserve.workload.traces.layout import Layout
from dryserve.workload.traces.order import in_order
from dryserve.workload.traces.rows import RowReader
from dryserve.workload.traces.table import Table

_SAMPLE_ROWS = 1000
_ROWS_BETWEEN_REPORTS = 20_000
_IDS_REMEMBERED = 10_000


class Trace:
    """Reads the file once at the start, so that a bad row stops the run before it begins.

    An encoder's requests have no answers, so its trace needs no output lengths.
    """

    def __init__(
        self,
        path: Path,
        time_unit: str | None,
        progress: Callable[[str, int, None], None],
        has_answers: bool = True,
    ) -> None:
        self._table = Table(path, has_answers)
        sample = _sample(self._table)
        if not sample:
            raise InputError(f"{path} has no rows of requests.")
        try:
            layout = Layout(sample, self._table.separator, time_unit)
        except CellError as error:
            raise InputError(f"{path}: {error}.") from None
        if not layout.input or (has_answers and not layout.output):
            also = " and one for output tokens (such as output_length)" * has_answers
            raise InputError(
                f"{path} needs a key for input tokens (such as input_length){also}. It has "
                f"{', '.join(layout.names[:12])[:400]}."
            )
        if time_unit and layout.time and not layout.time_unit:
            raise InputError(f"trace_time_unit is for numbers, but the times in {path} are not.")
        self._reader = RowReader(layout, has_answers)
        self.has_times = bool(layout.time)
        self.rows = 0
        self._failed_rows = 0
        self._first_us, self._last_us = NEVER, -NEVER
        self._prefix_ids = 0
        self._lag_us = 0  # The most by which a row is earlier than one above it.
        self._marks = [(-NEVER, 0)]  # The latest time down to a line, and that line.
        self._scan(progress)

        notes = list(layout.warnings)
        if self._failed_rows:
            notes.append(
                f"rows with no output mark failures, and are left out: {self._failed_rows:,}"
            )
        if self._reader.ignored_output:
            notes.append(f"{layout.output} has no effect, since an encoder answers with no tokens")
        if layout.is_blis:
            from dryserve.workload.traces.blis_header import check_header  # Needs YAML.

            notes += check_header(path)
        self.warnings = [f"{path.name}: {note}." for note in notes]

    def rows_in(self, start_s: float | None, duration_s: float | None) -> int | None:
        """None if only a replay could tell."""
        return None if start_s or duration_s else self.rows

    def span_s(self, start_s: float | None, duration_s: float | None) -> float:
        """The most that a window can last."""
        rest_s = (self._last_us - self._first_us) / US_PER_S - (start_s or 0)
        return min(rest_s, duration_s or rest_s)

    def replay(
        self, start_s: float | None, duration_s: float | None, rate_scale: float | None
    ) -> Iterator[Request]:
        """The window is in the trace's own time, from its first request."""
        if not self.has_times:
            yield from self._requests(0)
            return
        path = self._table.path
        start_us = self._first_us + round((start_s or 0) * US_PER_S)
        end_us = start_us + round(duration_s * US_PER_S) if duration_s else NEVER
        _, from_line = self._marks[bisect_left(self._marks, (start_us, 0)) - 1]

        origin_us, last_id = None, -1
        first_ids: set[int] = set()
        for request in in_order(self._requests(from_line), start_us, end_us, self._lag_us, path):
            time_us: int = request.arrival_us
            origin_us = time_us if origin_us is None else origin_us
            arrival_us = (time_us - origin_us) / (rate_scale or 1)
            if arrival_us > MAX_SECONDS * US_PER_S:
                raise InputError(
                    f"{path} would take more than {MAX_SECONDS:,} s to replay. Check "
                    "trace_time_unit and rate_scale."
                )
            if request.id >= 0:
                # A doubled row follows its twin, and a joined file starts its ids again.
                if request.id == last_id or request.id in first_ids:
                    self._note_repeat()
                if len(first_ids) < _IDS_REMEMBERED:
                    first_ids.add(request.id)
                last_id = request.id
            request.arrival_us = round(arrival_us)
            yield request
        if origin_us is None:
            raise InputError(
                f"{path} has no request in the window that start_s and duration_s give. It spans "
                f"{(self._last_us - self._first_us) / US_PER_S:,.1f} s."
            )

    def loop(self) -> Iterator[Request]:
        """Without end. Each pass has prefixes of its own, so it hits no earlier one's cache."""
        yield from self.replay(None, None, None)
        for turn in count(1):
            for request in self.replay(None, None, None):
                request.segments = tuple((hash((i, turn)) >> 16, n) for i, n in request.segments)
                yield request

    def _scan(self, progress: Callable[[str, int, None], None]) -> None:
        path, read = self._table.path, self._reader.read
        first_us, last_us = self._first_us, self._last_us
        rows = prefix_ids = 0
        with closing(self._table.rows()) as table:
            for line, row in table:
                try:
                    request = read(row)
                except CellError as error:
                    raise line_error(path, line, str(error)) from None
                rows += 1
                if request is None:
                    self._failed_rows += 1
                else:
                    prefix_ids += len(request.segments)
                    time_us = request.arrival_us
                    if time_us < first_us:
                        first_us = time_us
                    if time_us >= last_us:
                        last_us = time_us
                    elif last_us - time_us > self._lag_us:
                        self._lag_us = last_us - time_us
                if rows > MAX_TRACE_ROWS:
                    raise line_error(path, line, f"the limit is {MAX_TRACE_ROWS:,} rows")
                if not rows % _ROWS_BETWEEN_REPORTS:
                    self._marks.append((last_us, line))
                    progress("trace rows checked", rows, None)
        self.rows, self._prefix_ids = rows - self._failed_rows, prefix_ids
        self._first_us, self._last_us = first_us, last_us
        if not self.rows:
            raise InputError(f"{path}: every row is a failed request, with no output.")

    def _requests(self, from_line: int) -> Iterator[Request]:
        read = self._reader.read
        with closing(self._table.rows(from_line)) as table:
            for line, row in table:
                try:
                    request = read(row)
                except CellError as error:  # The file has changed since it was checked.
                    raise line_error(self._table.path, line, str(error)) from None
                if request is not None:
                    yield request

    def _note_repeat(self) -> None:
        warning = f"{self._table.path.name}: ids repeat; each row is a request all the same."
        if warning not in self.warnings:
            self.warnings.append(warning)


def _sample(table: Table) -> list[Row]:
    """The first rows: fewer, if they are very long."""
    sample, characters = [], 0
    with closing(table.rows()) as rows:
        for _, row in islice(rows, _SAMPLE_ROWS):
            sample.append(row)
            characters += len(str(row))
            if characters > MAX_LINE_CHARACTERS:
                break
    return sample
