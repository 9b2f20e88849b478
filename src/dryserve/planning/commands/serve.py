"""The command that starts one replica of a scenario's deployment."""

from dryserve.errors import InputError
from dryserve.planning.commands.command import Command
from dryserve.planning.commands.engines.draft import ReplicaDraft
from dryserve.planning.commands.engines.llama_cpp import llama_cpp_text
from dryserve.planning.commands.engines.sglang import sglang_text
from dryserve.planning.commands.engines.trtllm import trtllm_text
from dryserve.planning.commands.engines.vllm import vllm_text
from dryserve.planning.commands.host import host_notes
from dryserve.scenario.schema import Scenario

_WRITERS = {
    "vllm": vllm_text,
    "sglang": sglang_text,
    "trtllm": trtllm_text,
    "llama.cpp": llama_cpp_text,
}


def serve_command(scenario: Scenario, pool: int | None = None) -> Command:
    """Raises `InputError` if it is unclear which pool, and where the engine would not start."""
    if (count := len(scenario.pools())) != 1 and pool is None:
        raise InputError(f"deployment has {count} pools, and a serve command starts one.")
    draft = ReplicaDraft(scenario, pool or 0)
    text = _WRITERS[draft.release.engine](draft)
    for key in draft.keys:
        draft.notes.append(f"{draft.title} has no flag for {key}, so the command leaves it out.")
    return Command(text, draft.notes + host_notes(draft.deployment.host))
