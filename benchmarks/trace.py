"""Simulates a short window near the end of a long trace, and of one ten times as long.

    python benchmarks/trace.py [--rows N] [--repeats N]

Times are CPU seconds of the whole command, the least of the repeats. The exit status is 1 if a
target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import report, whole_command

from dryserve.cli.build import version_line

ROWS_PER_S = 10
WINDOW_S = 60
MOST_TIMES_SLOWER = 11
MOST_TIMES_LARGER = 1.1


def write_scenario(folder: Path, rows: int) -> Path:
    trace, path = folder / "trace.csv", folder / "scenario.json"
    with trace.open("w") as file:
        file.write("request_id,arrival_s,input_tokens,output_tokens\n")
        file.writelines(
            f"{n},{n / ROWS_PER_S},{100 + n * 37 % 900},{10 + n * 11 % 190}\n" for n in range(rows)
        )
    start_s = max(0, rows // ROWS_PER_S - 2 * WINDOW_S)
    workload = {"trace": str(trace), "start_s": start_s, "duration_s": WINDOW_S}
    scenario = {"model": "Qwen3-8B", "deployment": {"device": "H100-SXM"}, "workload": workload}
    path.write_text(json.dumps(scenario))
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the longer trace")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    print(version_line())
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for rows in (args.rows // 10, args.rows):
            path = write_scenario(Path(folder), rows)
            runs = [whole_command(path) for _ in range(args.repeats)]
            seconds, mib = min(s for s, _ in runs), max(mib for _, mib in runs)
            print(f"{rows:>11,} rows {seconds:7.2f} s {mib:5.0f} MiB")
            found.append((seconds, mib))
    slower, larger = (long / short for short, long in zip(*found, strict=True))
    met = [
        report(f"{what:<12}{times:6.2f} x", f"{most} x", times <= most)
        for what, times, most in (
            ("time", slower, MOST_TIMES_SLOWER),
            ("peak memory", larger, MOST_TIMES_LARGER),
        )
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
