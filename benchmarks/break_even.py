"""Times a range of rates over every priced GPU and CPU, and checks its winners on an unseen seed.

    python benchmarks/break_even.py

The time is the whole command's by the clock, on two processes. The exit status is 1 if a winner
at a rate of the grid does not hold.
"""

import json
import subprocess
import sys
import time

from measure import report

import dryserve
from dryserve.cli.build import version_line

QUESTION = (
    "plan --model meta-llama/Llama-3.1-8B-Instruct --rates 0.01..50 --input-tokens 512 "
    "--output-tokens 128 --ttft-p99-ms 10000 --tpot-p99-ms 200 --processes 2 --json"
)
UNSEEN_SEED = 1


def main() -> int:
    command = [sys.executable, "-m", "dryserve", *QUESTION.split()]
    start = time.monotonic()
    plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    seconds, answer = time.monotonic() - start, plan["break_even"]

    print(version_line())
    print(f"{len(answer['curves'])} devices, {plan['options']:,} options, {plan['runs']:,} runs")
    print(f"{len(answer['changes'])} changes of winner in {seconds:.0f} s")
    met = []
    for point in answer["cheapest"]:
        if point["rate"] in answer["rates"]:
            assert UNSEEN_SEED not in point["seeds"]
            result = dryserve.simulate(point["scenario"] | {"seed": UNSEEN_SEED})
            line = f"{point['rate']:g} req/s: {point['device']}, ${point['usd_per_hour']:.2f}"
            met.append(report(line, "the SLO", bool(result.slo.met) and not result.overloaded))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
