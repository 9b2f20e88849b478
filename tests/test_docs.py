"""Every command of the manual runs, its links lead somewhere, and it names every key."""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from contextlib import chdir, redirect_stdout
from io import StringIO
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from live.serve.servers import PATIENCE_S, Server, serving
from manual import FENCE, PAGES, PATHS, blocks

import dryserve
from dryserve.calibration.own.calibrate import Report, RunErrors
from dryserve.cli.main import main
from dryserve.planning import answers
from dryserve.report.json_schema import POLICIES
from dryserve.results import measurement, schema as results
from dryserve.scenario import calibration, factors, profile
from dryserve.scenario.load import load

from support import ROOT, needs_program

# The commands that cannot run here, each with the file that covers it and the words that do.
ELSEWHERE = {
    "make demo": (".ci/run", "make demo"),
    "make test": (".ci/run", "make test"),
    'make fit ARGS="--only cpu --tables FOLDER"': ("tests/calibration/test_cpu_fit.py", "--tables"),
    "DRYSERVE_ORACLE=path/to/folder make test ARGS=tests/engine/test_oracle.py": (
        "tests/engine/test_oracle.py",
        "DRYSERVE_ORACLE",
    ),
}
# What takes over 2 CPU seconds as a rule, or has to wait for a server to be measured.
SLOW = re.compile(
    r"dryserve[ .](plan|capacity|tune|validate|probe|measure|calibrate)\b"
    r"|--minimise|--calibration|autoscaling.yaml"
)
LOCAL = re.compile(r"(localhost|127\.0\.0\.1):\d+")


def lines_of(block):
    lines = (re.sub(r"\s+# .*", "", line) for line in block.replace("\\\n", "").splitlines())
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def shown_output():
    """Each command, and the lines of the `text` block that follows it, if one does."""
    found = {}
    for text in PAGES.values():
        for language, block in FENCE.findall(text):
            if language == "sh":
                for line in lines_of(block):
                    last = found.setdefault(line, [])
            elif language == "text":
                last += block.splitlines()
    return found


COMMANDS = shown_output()


def case(text, name):
    return pytest.param(text, id=name, marks=[pytest.mark.slow] * bool(SLOW.search(text)))


class Terminal:
    """Runs each command once, in one folder, after those that write the files it reads."""

    def __init__(self, folder, server):
        self.folder, self.server, self.printed = folder, server, {}
        self.writers = {
            written[1]: line
            for line in reversed(COMMANDS)
            if (written := re.search(r" -o (\S+)", line))
        }

    def run(self, line):
        if line not in self.printed:
            with chdir(self.folder):
                self.printed[line] = self._run(line)
        return self.printed[line]

    def _run(self, line):
        line, _, output_file = line.partition(" > ")
        line = LOCAL.sub(f"127.0.0.1:{self.server.port}", line)
        words = self._with_files(shlex.split(line))
        if words[0] == "curl" or words[1] == "measure":
            assert f"127.0.0.1:{self.server.port}" in line, "Write the server as localhost:PORT."
        if words[0] == "curl":
            needs_program("curl")
            return subprocess.check_output([*words, "--fail", "-sS", "--noproxy", "*"], text=True)
        assert words[0] == "dryserve", "Teach this test to run it, or add it to ELSEWHERE."
        if words[1] == "serve":
            return self._serve(words)
        if words[1] == "measure":  # It runs in real time.
            has_load = re.search(r"\.yaml|--(rate|concurrency|vary)", line)
            words += ["--duration-s", "2"] if has_load else ["--budget-s", "15"]
        with patch.object(sys, "argv", words), redirect_stdout(StringIO()) as out:
            main()  # It exits only if it fails.
        if output_file:
            Path(output_file).write_text(out.getvalue())
        return out.getvalue()

    def _with_files(self, words):
        for before, word in pairwise(words):
            if word in self.writers and before != "-o":
                self.run(self.writers[word])
        if "results/*.json" in words:
            self.run(self.writers["runs.json"])
            Path("results").mkdir(exist_ok=True)
            words[words.index("results/*.json")] = shutil.copy("runs.json", "results")
        return words

    def _serve(self, words):
        line, log = [sys.executable, "-m", *words, "--port", "0"], Path("serve.log")
        with (
            log.open("w") as errors,
            subprocess.Popen(line, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
        ):
            try:
                server = Server(process, log)
                server.complete(max_tokens=2)
            finally:
                process.terminate()
            assert process.wait(PATIENCE_S) == 0
        return server.line


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with serving("--device", "L40S", model="Qwen/Qwen3-8B") as server:
        yield Terminal(folder, server)


@pytest.mark.parametrize("line", [case(line, line) for line in COMMANDS if line not in ELSEWHERE])
def test_commands_run_and_print_what_is_shown(line, terminal):
    printed = " ".join(terminal.run(line).split())
    assert printed
    assert [shown for shown in COMMANDS[line] if " ".join(shown.split()) not in printed] == []


@pytest.mark.parametrize("code", [case(code, page) for page, code in blocks("python")])
def test_python_runs(code):
    with chdir(ROOT):
        exec(textwrap.dedent(code), {"dryserve": dryserve})


@pytest.mark.parametrize("line", ELSEWHERE)
def test_what_cannot_run_here_is_covered_elsewhere(line):
    name, words = ELSEWHERE[line]
    assert line in COMMANDS
    assert words in (ROOT / name).read_text()


def test_no_block_escapes_the_tests():
    """The JSON Schema's tests read those in YAML."""
    languages = [language for text in PAGES.values() for language, _ in FENCE.findall(text)]
    assert set(languages) <= {"sh", "text", "python", "yaml"}
    assert 2 * len(languages) == sum(text.count("```") for text in PAGES.values())


PLANNING = (answers.Capacity, answers.Load, answers.Plan, answers.Candidate, answers.SlowerSteps)
PARTS = (results.PoolResult, results.ReplicaResult, results.HostResult)
STRUCTS = {  # The scenario's own keys are in the generated reference.
    "results": (results.Result, results.GatewayResult, results.Series, results.Energy, *PARTS),
    "planning": (answers.HostCores, answers.Remedy, *PLANNING),
    "sweeps": (answers.Sweep, answers.Row, answers.Tuning, answers.Score),
    "break-even": (answers.BreakEven, answers.Point, answers.Curve, answers.Gap, answers.Change),
    "disaggregation": (results.Disaggregated, answers.Splitting, answers.Side),
    "speculation": (results.Speculation,),
    "lora": (results.LoraUse,),
    "probe": (profile.Profile, profile.Hardware, profile.Limits, profile.Usable, profile.Measured),
    "calibrate": (
        calibration.Calibration,
        calibration.Measured,
        calibration.Loads,
        factors.Factors,
        Report,
        RunErrors,
    ),
    "measure": (measurement.Measured,),
}


@pytest.mark.parametrize("page", STRUCTS)
def test_every_key_is_documented(page):
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGES[page]))))
    assert {key for struct in STRUCTS[page] for key in struct.__struct_fields__} - words == set()


def test_every_policy_is_named():
    both = PAGES["gateway"] + PAGES["scenario"]
    names = [name for table, _ in POLICIES.values() for name in table]
    assert [name for name in names if f"`{name}`" not in both] == []


def anchors(text):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_links_and_anchors_are_alive(path):
    dead = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", PAGES[path.stem])):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(PAGES[target.stem])):
            dead.append(link)
    assert dead == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"docs/{page}.md" not in PAGES["README"]] == ["README"]


def test_the_admission_table_is_what_the_example_prints():
    script = ROOT / "examples" / "compare_admission.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert printed.stdout.count("\n") == 8
    assert printed.stdout in PAGES["gateway"]


def test_the_table_of_neighbours_is_what_the_example_gives():
    rows = re.findall(r"^\| `(neighbours: .*?)` (\|.*)", PAGES["host"], re.M)
    assert len(rows) == 10
    for keys, cells in rows:
        changes = [(f"deployment.host.{k}", v) for k, v in yaml.safe_load(f"{{{keys}}}").items()]
        result = dryserve.simulate(load(ROOT / "examples" / "colocated.yaml", changes))
        assert cells == (
            f"| {result.throughput.output_tokens_per_s:,.0f} | {result.host.gpu_wait_share:.0%} "
            f"| {result.bottleneck} | {result.cost.usd_per_million_output_tokens:.3f} |"
        ), keys
