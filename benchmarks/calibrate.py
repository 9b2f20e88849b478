"""Calibrates on a real llama-server, then predicts loads that the fit has not seen.

It needs `llama-server` on the PATH and a quiet machine. The server has one core, and the client
another. A shared machine's speed wanders, so the sweep and the other loads take turns.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from llama_server import llama_server
from measure import report

import dryserve

TARGET_PCT = 10
METRICS = ("ttft", "tpot", "e2e")
# Clients, requests, and tokens in and out. The default sweep has none of these.
OTHER_LOADS = (
    (1, 4, 48, 40),
    (1, 3, 200, 24),
    (1, 2, 700, 12),
    (1, 2, 20, 160),
    (2, 6, 100, 20),
    (2, 4, 300, 48),
    (3, 9, 40, 32),
    (3, 6, 160, 12),
    (4, 8, 80, 64),
    (6, 12, 60, 16),
)


def answer(*words: object) -> dict:
    command = [sys.executable, "-m", "dryserve", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def errors_pct(results: list[dict], scenario: dict) -> list[float]:
    predicted = dryserve.simulate(scenario).to_dict()
    keys = (f"{metric}_ms" for metric in METRICS)
    return [100 * (predicted[key]["mean"] / mean_ms(results, key) - 1) for key in keys]


def mean_ms(results: list[dict], key: str) -> float:
    return statistics.mean(result[key]["mean"] for result in results)


def workload(clients: int, requests: int, prompt: int, output: int) -> dict:
    sizes = {"input_tokens": prompt, "output_tokens": output}
    return {"concurrency": clients, "requests": requests, **sizes}


def measure_rounds(folder: Path, weight_dtype: str, rounds: int) -> tuple[dict, list, dict]:
    """The server's keys, the sweeps' files, and each other load's results."""
    machine, scenario = folder / "machine.json", folder / "scenario.json"
    answer("probe", "-o", machine)
    sweeps = [folder / f"sweep-{turn}.json" for turn in range(rounds)]
    results = {load: [] for load in OTHER_LOADS}
    with llama_server(weight_dtype=weight_dtype) as server:
        keys = server.keys | {"deployment": server.keys["deployment"] | {"device": str(machine)}}

        def measure(more_keys: dict, file: Path) -> dict:
            scenario.write_text(json.dumps(keys | more_keys))
            return answer("measure", scenario, "--url", server.url, "-o", file)

        for turn, sweep in enumerate(sweeps):
            for each in measure({}, sweep)["runs"]:
                print("Calibrating on", each["measured"]["scenario"]["workload"], flush=True)
            for number, load in enumerate(OTHER_LOADS):
                file = folder / f"other-{number}-{turn}.json"
                results[load].append(measure({"workload": workload(*load)}, file))
    return keys, sweeps, results


def run(folder: Path, weight_dtype: str, rounds: int) -> bool:
    keys, sweeps, results = measure_rounds(folder, weight_dtype, rounds)
    fitted = folder / "calibration.json"
    fit = answer("calibrate", *sweeps, "-o", fitted)
    print(fit["calibration"]["factors"], *fit["rejected"].items(), *fit["warnings"], sep="\n")
    calibrated = keys["deployment"] | {"calibration": str(fitted)}
    before, after = [], []
    print("\nClients   In  Out  E2E ms  Range    Error in TTFT, TPOT and E2E: default > calibrated")
    for load, own in results.items():
        scenario = keys | {"workload": workload(*load)}
        before.append(errors_pct(own, scenario))
        after.append(errors_pct(own, scenario | {"deployment": calibrated}))
        e2e_ms, each_ms = mean_ms(own, "e2e_ms"), [result["e2e_ms"]["mean"] for result in own]
        print(
            f"{load[0]:7} {load[2]:4} {load[3]:4} {e2e_ms:7,.0f}",
            f"{(max(each_ms) - min(each_ms)) / e2e_ms:6.0%}",
            *(f"{a:+9.0f}% > {b:+4.0f}%" for a, b in zip(before[-1], after[-1], strict=True)),
        )
    for index, metric in enumerate(METRICS):
        old, new = ([abs(row[index]) for row in rows] for rows in (before, after))
        line = f"{metric.upper()}: median {statistics.median(old):.0f}% > "
        line += f"{statistics.median(new):.1f}%, worst {max(new):.0f}%"
        if metric != "e2e":
            print(line)
    return report(line, f"{TARGET_PCT}%", statistics.median(new) <= TARGET_PCT)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--weight-dtype", choices=("q8_0", "fp16"), default="q8_0")
    parser.add_argument("--rounds", type=int, default=3, help="each takes about six minutes")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not run(args.keep or Path(scratch), args.weight_dtype, args.rounds))
