"""Every command's output files: whole or not at all, and never over an input."""

import json
import re
import shutil
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest
from benchmarked import vllm_files

from dryserve.cli.main import _COMMANDS, main
from dryserve.cli.output import write_text, write_whole

from catalog.made_up import CONFIG
from support import ROOT, scenario

# Beside its scenario and its output, what each command needs. None gets as far as a run.
ARGUMENTS = {
    "simulate": ["s.json"],
    "capacity": ["s.json"],
    "plan": ["s.json"],
    "sweep": ["s.json", "--vary", "workload.rate=1..2", "--minimise", "e2e_ms.p99"],
    "measure": ["s.json", "--url", "not an address"],
    "calibrate": ["--scenario", "s.json", "result.json"],
    "probe": [],
}
INPUTS = (
    *("s.json", "t.csv", "t.yaml", "m/config.json", "m/hf_quant_config.json", "epp.yaml"),
    *("calibration.json", "profile.json", "policy.py", "imported_by_policy.py"),
)
# Calibrating leaves a scenario's traffic and gateway unread, and may renew its calibration.
READ_BY = {
    "calibrate": ("s.json", "result.json", "m/config.json", "profile.json", "policy.py"),
    "probe": ("m/tokenizer.json",),
}


def output_flags():
    """An option that takes a `Path` is an output, unless it is the scenario."""
    for name, (module, _) in _COMMANDS.items():
        parser = ArgumentParser()
        module.add_flags(parser)
        for action in parser._actions:
            if action.type is Path and action.option_strings and action.dest != "file":
                yield name, action.option_strings[-1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "m").mkdir()
    for name in (*INPUTS, "m/tokenizer.json"):
        (folder / name).write_text("{}")
    keys = scenario(
        {"trace": "t.csv", "rate": 1},
        model="m",
        gateway={"epp_config": "epp.yaml", "routing": "policy:Mine"},
        calibration="calibration.json",
        host={"profile": "profile.json"},
    )
    (folder / "s.json").write_text(json.dumps(keys))
    (folder / "m/config.json").write_text(json.dumps(CONFIG))
    shutil.copy(vllm_files(folder)[0], folder / "result.json")
    return folder


def refusal(monkeypatch, capsys, *args):
    monkeypatch.setattr(sys, "argv", ["dryserve", *map(str, args)])
    with pytest.raises(SystemExit, match="2"):
        main()
    return capsys.readouterr().err


@pytest.mark.parametrize(("command", "flag"), list(output_flags()))
def test_no_output_replaces_an_input(folder, tmp_path, monkeypatch, capsys, command, flag):
    monkeypatch.chdir(folder)
    start = (monkeypatch, capsys, command, *ARGUMENTS[command], flag)
    for index, name in enumerate(READ_BY.get(command, INPUTS)):
        before = Path(name).read_bytes()
        soft, hard = tmp_path / f"soft{index}.json", tmp_path / f"hard{index}.json"
        soft.symlink_to(folder / name)
        hard.hardlink_to(name)
        # An unnamed module is known by its ending alone. Its hard link is replaced, and it is not.
        for output in (name, soft) if name == "imported_by_policy.py" else (name, soft, hard):
            assert f"Will not write {output}" in refusal(*start, output)
        assert Path(name).read_bytes() == before
    assert "other than the command's output" in refusal(*start, "-")
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in refusal(*start, tmp_path / "loop")


def test_an_input_under_the_home_folder_is_known_by_its_tilde(folder, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(folder))
    flags = ("--calibration=~/m/tokenizer.json", "--html", folder / "m/tokenizer.json")
    assert "Will not write" in refusal(monkeypatch, capsys, "simulate", folder / "s.json", *flags)


def test_a_write_that_stops_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def stop(file):
        file.write("half" * 100_000)
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("earlier")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        write_whole(path, stop)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")
    write_text(path, "later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


def test_only_one_module_writes_a_users_files():
    """Scripts aside, which `make` runs to refresh the project's own files."""
    writes = re.compile(r"\.write_(text|bytes)\(|open\([^)]*\"[wax]b?\"")
    texts = {path: path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py")}
    found = [p.name for p, text in texts.items() if writes.search(text) and "__main__" not in text]
    assert found == ["output.py"]
