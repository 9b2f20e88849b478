"""Times the planning question over the default GPUs and CPUs, and checks it on unseen seeds.

    python benchmarks/plan.py [--repeats N]

The time is the whole command's by the clock, on two processes: the least of the repeats, since
noise only ever adds. The exit status is 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from measure import report

import dryserve
from dryserve.cli.build import version_line

QUESTION = (
    "plan --model Qwen/Qwen3-32B --rate 20 --input-tokens 1024 --output-tokens 256 "
    "--ttft-p99-ms 300 --tpot-p99-ms 50 --processes 2 --json"
)
MAX_SECONDS = 20
UNSEEN_SEEDS = (1, 2, 3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    command = [Path(sys.executable).with_name("dryserve"), *QUESTION.split()]
    times_s = []
    for _ in range(parser.parse_args().repeats):
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, check=True)
        times_s.append(time.monotonic() - start)
    plan = json.loads(done.stdout)
    best, devices = plan["best"], len(plan["candidates"]) + len(plan["ruled_out"])

    print(version_line())
    print(f"{best['label']}, at ${best['usd_per_hour']:.2f} an hour")
    print(f"{devices} devices, {plan['options']:,} options, {plan['runs']:,} runs")
    line = f"plan {min(times_s):.1f} s (at most {max(times_s):.1f})"
    met = [report(line, f"{MAX_SECONDS} s", min(times_s) <= MAX_SECONDS)]
    for seed in UNSEEN_SEEDS:
        assert seed not in best["seeds"]
        result = dryserve.simulate(best["scenario"] | {"seed": seed})
        line = f"seed {seed}: P99 TTFT {result.ttft_ms.p99:.0f}, TPOT {result.tpot_ms.p99:.1f} ms"
        met.append(report(line, "300 and 50", bool(result.slo.met) and not result.overloaded))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
