"""Runs a million requests on 64 replicas, and a tenth of them, each as a whole command.

    python benchmarks/scale.py [--repeats N]

It is workload B with four times the replicas, rate and prefixes. Times are CPU seconds, the least
of the repeats. The exit status is 1 if a target is missed.
"""

import argparse
import sys

from measure import HERE, report, whole_command

from dryserve.cli.build import version_line

KEYS = {"deployment.replicas": 64, "workload.rate": 800, "workload.prefix.groups": 128}
SIZES = (100_000, 1_000_000)
MAX_SECONDS = 60
MAX_MIB = 500
MAX_GROWTH = 11


def run(requests: int) -> tuple[float, float]:
    keys = KEYS | {"workload.requests": requests}
    return whole_command(HERE / "workload_b.yaml", *(f"--set={k}={v}" for k, v in keys.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(version_line())

    # The sizes take turns, so that a noisy spell falls on both.
    rounds = [[run(requests) for requests in SIZES] for _ in range(args.repeats)]
    (small_s, _), (large_s, mib) = (min(runs) for runs in zip(*rounds, strict=True))
    growth = large_s / small_s
    print(f"{SIZES[0]:>9,} requests {small_s:6.1f} s")
    met = [
        report(
            f"{SIZES[1]:>9,} requests {large_s:6.1f} s", str(MAX_SECONDS), large_s < MAX_SECONDS
        ),
        report(f"peak memory        {mib:6.0f} MiB", str(MAX_MIB), mib < MAX_MIB),
        report(f"ten times the work {growth:6.1f} x", f"{MAX_GROWTH} x", growth <= MAX_GROWTH),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
