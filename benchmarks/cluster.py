"""Times workload B against BLIS, and shows how a cluster's time and memory scale.

    python benchmarks/cluster.py [--repeats N] [--blis-seconds B]

Times are CPU seconds, the least of the repeats. The exit status is 1 if a target is missed.
"""

import argparse
import sys

from measure import HERE, in_process, report, whole_command

from dryserve.cli.build import version_line
from dryserve.scenario.load import load

WORKLOAD_B = HERE / "workload_b.yaml"
BLIS_SECONDS = 71  # The least of BLIS f90a1e3a's, on a shared 2-core AMD EPYC VM.
TIMES_FASTER = 30
MAX_MIB = 300
REPLICAS = (4, 16, 64, 256)
MAX_SLOWDOWN = 2
MAX_MEMORY_GROWTH = 1.1
REQUESTS = 100_000  # As in B.


def at_size(replicas: int) -> float:
    """Each replica has B's load, and B's two prefixes."""
    keys = {
        "deployment.replicas": replicas,
        "workload.rate": 12.5 * replicas,
        "workload.prefix.groups": 2 * replicas,
        "workload.requests": REQUESTS,
    }
    return in_process(load(WORKLOAD_B, keys.items())) / REQUESTS


def mib_with_prompts(tokens: int, index: str) -> float:
    """Four fifths are shared, as in B. The rate is one that the longest prompts allow."""
    keys = {
        "workload.input_tokens": tokens,
        "workload.prefix.tokens": tokens * 4 // 5,
        "workload.output_tokens": 16,
        "workload.rate": 2,
        "workload.requests": 20_000,
        "gateway.prefix_index": index,
    }
    return whole_command(WORKLOAD_B, *(f"--set={key}={value}" for key, value in keys.items()))[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--blis-seconds", type=float, default=BLIS_SECONDS, metavar="B")
    args = parser.parse_args()
    print(version_line())

    commands = [whole_command(WORKLOAD_B) for _ in range(args.repeats)]
    seconds, mib = min(s for s, _ in commands), max(mib for _, mib in commands)
    faster = args.blis_seconds / seconds
    line = f"B whole command {seconds:7.2f} s {faster:5.1f} x BLIS"
    met = [
        report(line, f"{TIMES_FASTER} x", faster >= TIMES_FASTER),
        report(f"B peak memory   {mib:7.0f} MiB", str(MAX_MIB), mib < MAX_MIB),
    ]
    for index in ("approximate", "precise"):
        short, long = (mib_with_prompts(tokens, index) for tokens in (1280, 81_920))
        line = f"64 x the prompt, {index}: {short:.0f} to {long:.0f} MiB"
        met.append(report(line, f"{MAX_MEMORY_GROWTH} x", long < short * MAX_MEMORY_GROWTH))

    # The sizes take turns, so that a noisy spell falls on all of them.
    rounds = [[at_size(replicas) for replicas in REPLICAS] for _ in range(args.repeats)]
    times = [min(column) for column in zip(*rounds, strict=True)]
    for replicas, time_s in zip(REPLICAS, times, strict=True):
        print(f"{replicas:>3} replicas    {time_s * 1e6:7.1f} us a request")
    spread = max(times) / min(times)
    met.append(
        report(f"slowest / fastest {spread:5.2f}", str(MAX_SLOWDOWN), spread <= MAX_SLOWDOWN)
    )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
