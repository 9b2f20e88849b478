"""The manual's commands run, and it names every key."""

import re
import shlex
import subprocess
import sys

import pytest
import yaml

import dryserve
from dryserve.calibration.own.calibrate import Report, RunErrors
from dryserve.planning import answers
from dryserve.results import measurement, schema as results
from dryserve.scenario import (
    buying,
    calibration,
    factors,
    host,
    mechanisms,
    policies,
    profile,
    schema,
)
from dryserve.scenario.load import load

from support import ROOT, command

PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
COMMANDS = sorted(
    re.findall(
        r"^dryserve ((?:simulate|capacity|plan|sweep|list) .*)", "\n".join(PAGES.values()), re.M
    )
)


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_run(line, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    done = command(*shlex.split(line), cwd=tmp_path)
    assert done.returncode == 0, done.stderr


PLANNING = (answers.Capacity, answers.Load, answers.Plan, answers.Candidate, answers.SlowerSteps)
PARTS = (results.PoolResult, results.ReplicaResult, results.HostResult)
STRUCTS = {
    "results": (results.Result, results.GatewayResult, results.Series, results.Energy, *PARTS),
    "scenario": (schema.Scenario, schema.Workload, schema.Deployment, schema.Engine),
    "planning": (schema.Search, schema.Prices, answers.HostCores, answers.Remedy, *PLANNING),
    "sweeps": (answers.Sweep, answers.Row, answers.Tuning, answers.Score),
    "traffic": (schema.Session, schema.Cycle, schema.Spike),
    "cluster": (schema.Autoscaling, schema.ColdStart, schema.Loss, buying.Overflow),
    "break-even": (answers.BreakEven, answers.Point, answers.Curve, answers.Gap, answers.Change),
    "disaggregation": (
        mechanisms.Disaggregation,
        results.Disaggregated,
        answers.Splitting,
        answers.Side,
    ),
    "speculation": (mechanisms.Speculative, results.Speculation),
    "offload": (mechanisms.KvOffload, mechanisms.Tier),
    "lora": (mechanisms.Lora, results.LoraUse),
    "nodes": (mechanisms.Network,),
    "cpu": (schema.CpuShare,),
    "host": (host.HostKeys, host.Window),
    "blink": (host.Dpu,),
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
    "cent": (schema.PimSystem,),
    "buying": (buying.Spot, buying.Owned),
    "gateway": (schema.Gateway, schema.FlowControl, schema.Band),
}


@pytest.mark.parametrize("page", STRUCTS)
def test_every_key_is_documented(page):
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGES[page]))))
    assert {key for struct in STRUCTS[page] for key in struct.__struct_fields__} - words == set()


@pytest.mark.parametrize(
    "table", ["ROUTERS", "SCORERS", "FILTERS", "PICKERS", "INDEXES", "ADMISSIONS", "ORDERINGS"]
)
def test_every_policy_and_setting_is_documented(table):
    names = getattr(policies, table)
    wanted = [*names, *(key for kind in names.values() for key in kind.__struct_fields__)]
    assert [word for word in wanted if f"`{word}" not in PAGES["gateway"]] == []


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
