"""Calibrates on a real llama-server, then predicts loads that the fit has not seen.

It needs `llama-server` on the PATH and a quiet machine. The server has one core, and the client
another.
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


def errors_pct(measured: dict, scenario: dict) -> list[float]:
    predicted = dryserve.simulate(scenario).to_dict()
    keys = (f"{metric}_ms" for metric in METRICS)
    return [100 * (predicted[key]["mean"] / measured[key]["mean"] - 1) for key in keys]


def run(folder: Path, weight_dtype: str) -> bool:
    machine, scenario, sweep, fitted = (
        folder / f"{name}.json" for name in ("machine", "scenario", "sweep", "calibration")
    )
    answer("probe", "-o", machine)
    before, after = [], []
    with llama_server(weight_dtype=weight_dtype) as server:
        deployment = server.keys["deployment"] | {"device": str(machine)}
        keys = server.keys | {"deployment": deployment}
        scenario.write_text(json.dumps(keys))

        def measure(workload: dict, name: str) -> dict:
            scenario.write_text(json.dumps(keys | {"workload": workload}))
            return answer("measure", scenario, "--url", server.url, "-o", folder / f"{name}.json")

        runs = answer("measure", scenario, "--url", server.url, "-o", sweep)["runs"]
        for each in runs:
            print("Calibrating on", each["measured"]["scenario"]["workload"])
        fit = answer("calibrate", sweep, "-o", fitted)
        print(fit["calibration"]["factors"], *fit["rejected"].items(), *fit["warnings"], sep="\n")
        print("\nClients   In  Out  E2E ms    Error in TTFT, TPOT and E2E: default > calibrated")
        for number, (clients, requests, prompt, output) in enumerate(OTHER_LOADS):
            workload = {"concurrency": clients, "requests": requests}
            workload |= {"input_tokens": prompt, "output_tokens": output}
            load = keys | {"workload": workload}
            measured = measure(workload, f"other-{number}")
            before.append(errors_pct(measured, load))
            calibrated = load | {"deployment": deployment | {"calibration": str(fitted)}}
            after.append(errors_pct(measured, calibrated))
            pairs = zip(before[-1], after[-1], strict=True)
            print(
                f"{clients:7} {prompt:4} {output:4} {measured['e2e_ms']['mean']:7,.0f}",
                *(f"{old:+9.0f}% > {new:+4.0f}%" for old, new in pairs),
                flush=True,
            )
        again = measure(runs[0]["measured"]["scenario"]["workload"], "again")
    drift = again["e2e_ms"]["mean"] / runs[0]["e2e_ms"]["mean"] - 1
    print(f"The machine's own drift, in the E2E of the first load measured again: {drift:+.0%}")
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
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not run(args.keep or Path(scratch), args.weight_dtype))
