"""Times workloads A, B and C against another commit, with which it takes turns.

    python benchmarks/against.py COMMIT [--rounds N]

The commit is built in a temporary folder, which takes a few minutes. In its place, the path of a
Python that has another dryserve will do. Times are CPU seconds, the least of the rounds. The exit
status is 1 if any is over 5% longer.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import HERE, report

MOST_LOST = 0.05
IN_PROCESS = (
    "import sys; from measure import in_process; "
    "print(min(in_process(sys.argv[1]) for _ in range(int(sys.argv[2]))))"
)
REPEATS = {"a": 8, "b": 2, "c": 8}  # In one process.


def built(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run(["make", "-C", folder, "build"], check=True)
    return folder / ".venv" / "bin" / "python"


def seconds(python: Path, name: str, how: str) -> float:
    path = HERE.absolute() / f"workload_{name}.yaml"
    if how == "in process":
        command = [python, "-c", IN_PROCESS, path, str(REPEATS[name])]
        return float(subprocess.run(command, cwd=HERE, capture_output=True, check=True).stdout)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([python, "-m", "dryserve", "simulate", path], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(other: Path, rounds: int) -> bool:
    met = []
    for name in REPEATS:
        for how in ("in process", "whole command"):
            pythons = (other, Path(sys.executable))
            turns = [[seconds(python, name, how) for python in pythons] for _ in range(rounds)]
            theirs, ours = map(min, zip(*turns, strict=True))
            line = (
                f"{name.upper()} {how:<14}{theirs:6.3f} s to{ours:6.3f} s {ours / theirs - 1:+6.1%}"
            )
            met.append(report(line, f"{MOST_LOST:+.0%}", ours <= theirs * (1 + MOST_LOST)))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = Path(args.commit).absolute()
        other = given if given.is_file() else built(args.commit, Path(folder))
        return 0 if compare(other, args.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
