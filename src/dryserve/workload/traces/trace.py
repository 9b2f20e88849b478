"""A trace file: checked whole, then replayed as a stream."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import count, groupby, islice
from operator import attrgetter
from pathlib import Path

from dryserve.errors import InputError
from dryserve.scenario.schema import MAX_SECONDS
from dryserve.workload.request import NEVER, US_PER_S, Request
from dryserve.workload.traces.cells import CellError
from dryserve.workload.traces.layout import Layout
from dryserve.workload.traces.rows import RowReader
from dryserve.workload.traces.table import Table

_SAMPLE_ROWS = 1000
_ROWS_BETWEEN_REPORTS = 20_000
_arrival = attrgetter("arrival_us")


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
        with closing(self._table.rows()) as rows:
            sample = [row for _, row in islice(rows, _SAMPLE_ROWS)]
        if not sample:
            raise InputError(f"{path} has no rows of requests.")
        layout = Layout(sample, self._table.separator, time_unit)
        if not layout.input or (has_answers and not layout.output):
            also = " and one for output tokens (such as output_length)" * has_answers
            raise InputError(
                f"{path} needs a key for input tokens (such as input_length){also}. It has "
                f"{', '.join(layout.names[:12])}."
            )
        if time_unit and layout.time and not layout.time_unit:
            raise InputError(f"trace_time_unit is for numbers, but the times in {path} are not.")
        self._reader = RowReader(layout, has_answers)
        self.has_times = bool(layout.time)
        self.rows = 0
        self._failed_rows = 0
        self._first_us, self._last_us = NEVER, -NEVER
        self._sorted = True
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

    def replay(
        self, start_s: float | None, duration_s: float | None, rate_scale: float | None
    ) -> Iterator[Request]:
        """The window is in the trace's own time, from its first request."""
        if not self.has_times:
            yield from self._requests()
            return
        path = self._table.path
        start_us = self._first_us + round((start_s or 0) * US_PER_S)
        end_us = start_us + round(duration_s * US_PER_S) if duration_s else NEVER
        requests: Iterable[Request] = self._requests()
        if not self._sorted:
            requests = sorted(
                (r for r in requests if start_us <= r.arrival_us < end_us), key=_arrival
            )

        origin_us = None
        seen_ids: set[int] = set()
        for time_us, group in groupby(requests, _arrival):
            if time_us >= end_us:
                break
            if time_us < start_us:
                continue
            origin_us = time_us if origin_us is None else origin_us
            arrival_us = (time_us - origin_us) / (rate_scale or 1)
            if arrival_us > MAX_SECONDS * US_PER_S:
                raise InputError(
                    f"{path} would take more than {MAX_SECONDS:,} s to replay. Check "
                    "trace_time_unit and rate_scale."
                )
            together = list(group)
            for request in sorted(together, key=_tie_break) if len(together) > 1 else together:
                if request.id >= 0:
                    self._note_repeat(request.id, seen_ids)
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
        first_us, last_us = self._first_us, self._last_us
        for request in self._requests():
            self.rows += 1
            time_us = request.arrival_us
            if time_us < last_us:
                self._sorted = False
            else:
                last_us = time_us
            if time_us < first_us:
                first_us = time_us
            if not self.rows % _ROWS_BETWEEN_REPORTS:
                progress("trace rows checked", self.rows, None)
        self._first_us, self._last_us = first_us, last_us
        if not self.rows:
            raise InputError(f"{self._table.path}: every row is a failed request, with no output.")

    def _requests(self) -> Iterator[Request]:
        self._failed_rows = 0
        read = self._reader.read
        with closing(self._table.rows()) as rows:
            for line, row in rows:
                try:
                    request = read(row)
                except CellError as error:
                    raise InputError(f"{self._table.path}, line {line}: {error}.") from None
                if request is None:
                    self._failed_rows += 1
                else:
                    yield request

    def _note_repeat(self, request_id: int, seen: set[int]) -> None:
        if request_id in seen:
            warning = f"{self._table.path.name}: ids repeat; each row is a request all the same."
            if warning not in self.warnings:
                self.warnings.append(warning)
        seen.add(request_id)


def _tie_break(request: Request) -> tuple[int, int, str]:
    """Orders simultaneous requests whatever the order of the rows: by request_id, if there is one.

    Otherwise a hash shuffles them, since sorting by length would favour short prompts. Python's
    hash of integers is the same in every process.
    """
    content = (request.input_tokens, request.output_tokens, request.priority, request.segments)
    return request.id, hash(content), request.stream_name
