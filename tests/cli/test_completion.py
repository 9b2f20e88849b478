"""`dryserve completion`, in a real shell."""

import shlex
import subprocess
import sys

import pytest

from support import ROOT, command, needs_program


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = tmp_path_factory.mktemp("completion") / "dryserve.bash"
    path.write_text(command("completion", "bash").stdout)
    return path


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("s", {"schema", "serve", "simulate", "sweep"}),
        ("plan --max-r", {"--max-replicas"}),
        ("list ", {"devices", "models"}),
        ("simulate examples/ch", {"examples/chat.yaml"}),
        ("simulate --rate 5 --trace examples/req", {"examples/requests.csv"}),
        ("calibrate README.md examples/req", {"examples/requests.csv"}),
        ("simulate --device L4", {"L4", "L40S"}),
        ("plan --devices CE", {"CENT"}),
        ("capacity --model openai/gpt-oss-", {"openai/gpt-oss-20b", "openai/gpt-oss-120b"}),
        ("simulate --engine ", {"llama.cpp", "sglang", "trtllm", "vllm"}),
        ("sweep --routing r", {"random", "round-robin"}),
        ("simulate --rate ", set()),
    ],
)
def test_bash_offers(script, line, offered):
    words = ["dryserve", *line.split(" ")]
    program = f"""
        source {shlex.quote(str(script))}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        [[ $(complete -p dryserve) =~ -F\\ ([^ ]+) ]] && ${{BASH_REMATCH[1]}}
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(
        [needs_program("bash"), "-c", program], capture_output=True, text=True, cwd=ROOT
    )
    assert (set(done.stdout.split()), done.stderr) == (offered, "")


@pytest.mark.parametrize(
    ("shell", "start"), [("zsh", "#compdef dryserve"), ("fish", "complete -c")]
)
def test_other_shells_get_a_script_of_their_own(shell, start):
    printed = command("completion", shell).stdout
    assert start in printed
    assert "H100-SXM" in printed


def test_other_commands_load_neither_shtab_nor_the_descriptions():
    script = "import sys, dryserve.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"shtab", "dryserve.scenario.descriptions"}.isdisjoint(loaded)
