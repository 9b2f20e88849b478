"""Tells a trace's format from its first rows: which column is what, and in which unit."""

from dryserve.limits import MAX_TRACE_COLUMNS
from dryserve.scenario.schema import MAX_TOKENS
from dryserve.workload.traces import columns
from dryserve.workload.traces.cells import CellError, Numbers, is_blank, is_numeric
from dryserve.workload.traces.table import Row

# Tokens that one of hash_ids stands for. No file says; the first two are the published ones.
_MOONCAKE_BLOCK = 512
_BAILIAN_BLOCK = 16
_HASH_BLOCKS = (_MOONCAKE_BLOCK, _BAILIAN_BLOCK, 32, 64, 128, 256, 1024)
# A time this large is a Unix time, and its size shows its unit.
_UNIX_TIMES = (("ns", 1e17), ("us", 1e14), ("ms", 1e11), ("s", 1e9))
_OPTIONAL = ("request_id", "priority", "stream_name", "prefix_segments", "hash_ids")


class Layout:
    """A column that the file lacks has the name None."""

    def __init__(self, sample: list[Row], separator: str | None, time_unit: str | None) -> None:
        self.names = list({name: None for row in sample for name in row})
        _check_count(len(self.names))
        self.warnings: list[str] = []
        self.is_blis = self._has("arrival_time_us", "prefix_group", "prefix_length")
        self.is_burstgpt = self._has("request_tokens", "response_tokens", "total_tokens")
        self.input = self._choose(columns.matching(self.names, columns.INPUT), "input tokens")
        self.output = self._choose(columns.matching(self.names, columns.OUTPUT), "output tokens")
        self.time = self._choose(self._time_columns(sample[0]), "arrival times")
        self.id, self.priority, self.stream_name, self.segments, self.hash_ids = map(
            self._find, _OPTIONAL
        )
        self.session = self._find("session_id")
        self.status = next(iter(columns.matching(self.names, columns.STATUS)), None)
        self.prefix_group = self._find("prefix_group")
        self.prefix_length = self._find("prefix_length")
        self.server_input = self._find("server_input_tokens")

        def cells(name: str | None) -> list[object]:
            return [row.get(name) if name else None for row in sample]

        times = cells(self.time)
        self.numbers = Numbers(times, cells(self.input) + cells(self.output), separator)
        self.hash_block = self._hash_block(cells(self.hash_ids), cells(self.input))
        self.time_unit = None  # Stays None where times are dates.
        if self.time and is_numeric(times[0]):
            self.time_unit = time_unit or self._time_unit(self.time, times[0], separator)
        # The day may have a column of its own.
        self.date = (
            self._find("date") if str(times[0]).partition(":")[0].strip().isdigit() else None
        )
        self.first_times = cells(self.date or self.time)

        if not all(is_blank(cell) or is_numeric(cell) for cell in cells(self.priority)):
            self.warnings.append(f"the {self.priority} column is not numbers, so it is not used")
            self.priority = None
        if self.prefix_group and not self.is_blis:
            self.warnings.append(
                f"{self.prefix_group} is not used: it is read only in BLIS's format"
            )
        names_prefixes = self.is_blis or self.segments or self.hash_ids
        for name in () if names_prefixes else columns.matching(self.names, columns.CACHED)[:1]:
            self.warnings.append(
                f"{name} is not used, since it does not say which prompts share a prefix. None "
                "hits the cache here, so prefills take longer than they did"
            )
        if adapter := self._find("lora_adapter"):
            self.warnings.append(
                f"{adapter} is not replayed: adapters are drawn afresh by workload.lora, if that "
                "is set, so the results may differ from those of the run that wrote it"
            )
        if len({str(cell) for cell in cells(self._find("model"))}) > 1:
            self.warnings.append("its rows name several models, and all are sent to this one")

    def check_late_keys(self, row: Row) -> None:
        """A JSON key that the first rows lack must not be one that would have been used."""
        names = set(self.names)
        late = [name for name in row if name not in names]
        _check_count(len(names) + len(late))
        known = [*columns.INPUT, *columns.OUTPUT, *columns.TIME, *map(columns.plain, _OPTIONAL)]
        if used := columns.matching(late, known):
            raise CellError(f"{used[0]} first appears here; give it in the first rows too")
        self.names += late

    def _time_columns(self, first_row: Row) -> list[str]:
        """After the plain names for an arrival, one that holds dates: it cannot be a latency."""

        def has_clock(name: str) -> bool:
            return ":" in str(first_row.get(name))

        found = columns.matching(self.names, columns.TIME)
        found += filter(has_clock, columns.matching(self.names, ["date"]))
        return sorted(
            found, key=lambda n: not (columns.plain(n).startswith("arriv") or has_clock(n))
        )

    def _hash_block(self, id_cells: list[object], token_cells: list[object]) -> int:
        """The size that fits the most rows. A row that it does not fit is refused when read."""
        shapes = []
        for id_cell, token_cell in zip(id_cells, token_cells, strict=True):
            try:
                if ids := self.numbers.wholes("", id_cell):
                    shapes.append((len(ids), self.numbers.whole("", token_cell, 1, MAX_TOKENS)))
            except CellError:
                continue
        sizes = (_BAILIAN_BLOCK, *_HASH_BLOCKS) if self._has("chat_id") else _HASH_BLOCKS
        return max(sizes, key=lambda size: sum(ids_cover(n, tokens, size) for n, tokens in shapes))

    def _time_unit(self, column: str, first_cell: object, separator: str | None) -> str:
        name = columns.plain(column)
        if stated := columns.TIME.get(name):
            return stated
        try:
            first = float(str(self.numbers.read(column, first_cell)))
        except CellError:
            return "s"  # The row is refused when it is read, with its line.

        unit, is_known = "s", name == "arrivedat" or self.is_burstgpt  # The first is Vidur's.
        if name == "timestamp" and self.hash_ids:
            is_bailian = self._has("chat_id")
            unit = "s" if is_bailian or self.hash_block == _BAILIAN_BLOCK else "ms"
            is_known = is_bailian or self.hash_block == _MOONCAKE_BLOCK
        elif name == "timestamp" and not separator and self._has("input_length", "output_length"):
            unit = "ms"  # Mooncake's keys, without the prefixes.
        by_size = next((unit for unit, least in _UNIX_TIMES if first >= least), unit)
        if by_size != unit or not is_known:
            self.warnings.append(
                f"the {column} column does not say its unit, so it is read as {by_size}; set "
                "trace_time_unit (s, ms, us or ns) to be sure"
            )
        return by_size

    def _has(self, *names: str) -> bool:
        return all(map(self._find, names))

    def _find(self, name: str) -> str | None:
        return next(iter(columns.matching(self.names, [columns.plain(name)])), None)

    def _choose(self, found: list[str], role: str) -> str | None:
        if len(found) > 1 and not self.is_blis:
            self.warnings.append(f"{role} are read from {found[0]}, not {' or '.join(found[1:])}")
        return found[0] if found else None


def _check_count(names: int) -> None:
    if names > MAX_TRACE_COLUMNS:
        raise CellError(f"too many columns or keys; the limit is {MAX_TRACE_COLUMNS:,}")


def ids_cover(ids: int, tokens: int, block: int) -> bool:
    """A last, partial block may have an id or not."""
    return tokens // block <= ids <= -(-tokens // block)
