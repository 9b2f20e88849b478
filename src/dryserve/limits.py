"""Limits on input, each well above real use. docs/limits.md has them as a table."""

# Of text, once it is decompressed and decoded.
MAX_FILE_CHARACTERS = 2**24
MAX_LINE_CHARACTERS = 2**26  # Room for a prompt of the most tokens, written out.

# Of a trace.
MAX_TRACE_ROWS = 500_000_000
MAX_TRACE_COLUMNS = 2000  # Or distinct JSON keys.
MAX_TRACE_ARRAY_CHARACTERS = 2**28  # One JSON array is held whole, unlike lines.
MAX_LINES_BETWEEN_ROWS = 1_100_000  # A spreadsheet may save all its 1,048,576 rows.
MAX_PREFIX_IDS = 2**20  # In one row: the longest prompt, at 16 tokens an id.
MAX_HELD_FOR_SORTING = 5_000_000  # Requests plus prefix ids, out of order or at one time.

# Of a benchmark's file.
MAX_BENCHMARK_CHARACTERS = 2**29  # It may list the time of every token.
MAX_BENCHMARK_VALUES = 2**25  # Counted as commas and opening brackets, before it is parsed.
MAX_BENCHMARK_RECORDS = 1_000_000  # JSON objects in a row or an array, or lines of a CSV.
MAX_BENCHMARK_RUNS = 10_000
MAX_REPLAYED_REQUESTS = 1_000_000  # Of one run, which a fit replays many times.
