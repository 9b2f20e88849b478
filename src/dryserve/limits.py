"""Limits on input, each well above real use. docs/limits.md has them as a table."""

# Of text, once it is decompressed and decoded.
MAX_FILE_CHARACTERS = 2**24
MAX_LINE_CHARACTERS = 2**26  # Room for a prompt of the most tokens, written out.
MAX_PIPE_WAIT_S = 30  # For a writer to open it. One that has may take any time.

# Of a document, with its aliases written out.
MAX_YAML_CHARACTERS = 2**22  # PyYAML takes seconds for each million.
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_EPP_DOCUMENTS = 32  # In one file, that mention an EndpointPickerConfig.

# Of a model's config.
MAX_LAYERS = 4096
MAX_MODULE_NAMES = 200_000  # In a list of what is quantised, or is not.

# Of one key. Products of them fit the core's 64-bit integers.
MAX_TOKENS = 2**24
MAX_REQUESTS = 100_000_000  # Of all streams together, too.
MAX_SECONDS = 1_000_000_000
MAX_REPLICAS = 10_000
MAX_TURNS = 10_000

# Of a whole scenario.
MAX_STREAMS = 1000
MAX_POOLS = 256
MAX_BANDS = 1000
MAX_SPIKES = 1000
MAX_CLIENTS = 1_000_000
MAX_OPENING_TURNS = 10_000_000  # Each client draws its first session whole, at the start.
MAX_RANKS = 100_000  # Replicas, each times its dp.
MAX_LULLED_CYCLES = 10_000
MAX_SCALING_PERIODS = 10_000_000
MAX_POINTS = 100_000  # Of a sweep, and of the mixes that a search lists.

# Of a trace.
MAX_TRACE_ROWS = 500_000_000
MAX_TRACE_COLUMNS = 2000  # Or distinct JSON keys.
MAX_TRACE_ARRAY_CHARACTERS = 2**28  # One JSON array is held whole, unlike lines.
MAX_LINES_BETWEEN_ROWS = 1_100_000  # A spreadsheet may save all its 1,048,576 rows.
MAX_PREFIX_IDS = 2**20  # In one row: the longest prompt, at 16 tokens an id.
MAX_HELD_FOR_SORTING = 10_000_000  # Requests that are out of order, or at one time.
MAX_IDS_HELD_FOR_SORTING = 50_000_000  # Their prefix ids.

# Of a benchmark's file.
MAX_BENCHMARK_CHARACTERS = 2**29  # It may list the time of every token.
MAX_BENCHMARK_VALUES = 2**25  # Counted as commas and opening brackets, before it is parsed.
MAX_BENCHMARK_RECORDS = 1_000_000  # JSON objects in a row or an array, or lines of a CSV.
MAX_BENCHMARK_RUNS = 10_000
MAX_REPLAYED_REQUESTS = 1_000_000  # Of one run, which a fit replays many times.

# Of a request to `serve`. Its size is limited by --max-body-bytes.
MAX_BODY_WAIT_S = 120  # From its headers to its last byte.
