"""The `vllm bench serve` command that sends a scenario's traffic, or the closest that it can."""

from functools import cache

from dryserve.engine.any_server import start_any_server
from dryserve.errors import InputError
from dryserve.planning.commands.command import Command, find_checkpoint, shell_line
from dryserve.planning.commands.traffic.arrivals import add_load, sends_nothing
from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.planning.commands.traffic.inputs import add_inputs
from dryserve.planning.commands.traffic.likeness import add_likeness
from dryserve.planning.commands.traffic.prompts import add_prompts
from dryserve.planning.commands.traffic.replay import add_replay
from dryserve.planning.commands.traffic.targets import add_priority, add_queue_headers, add_targets
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.schema import Scenario
from dryserve.simulation import run
from dryserve.workload.inputs import check_answers, encoder_of, with_input_tokens
from dryserve.workload.prompts import synthetic_requests

_NO_TRIAL_REQUEST = (0, 15, 1)


def bench_command(scenario: Scenario) -> Command:
    """Simulates the scenario once if a stream has a trace, sessions or a timed closed loop."""
    checkpoint, pools = find_checkpoint(scenario.model), [pool for _, pool in scenario.pools()]
    gateway, streams = set_up_gateway(scenario.gateway), scenario.streams()
    if not pools:
        raise InputError("deployment is missing, and the benchmark's flags depend on its engine.")
    engine = pools[0].engine
    version = engine.version if engine.name == "vllm" else None
    context = min(
        start_any_server(scenario, n)[0].settings.max_model_len for n in range(len(pools))
    )
    simulated = cache(lambda: run(scenario, keep_segments=True).requests)
    flow = gateway.flow_control
    has_priorities = any(pool.engine.scheduling_policy == "priority" for pool in pools)

    lines, notes = [], list(checkpoint.notes)
    encoder = encoder_of(scenario)
    for index, (place, given) in enumerate(streams):
        if encoder is None:
            check_answers(given, place)
        stream = with_input_tokens(given, encoder, place)[0] if encoder else given
        name = (stream.name or scenario.default_name(index)) if len(streams) > 1 else None
        if not stream.trace:  # Raises if the prefix is longer than the prompts.
            next(synthetic_requests(stream, "", place))
        draft = StreamDraft(stream, index, version, context, simulated)
        if sends_nothing(draft):
            notes.append(f"{place}: it sends no request, so it is left out.")
            continue
        # With one seed, the streams would send the same prompts. NumPy takes 32 bits.
        seed = ["--seed", (scenario.seed + index) % 2**32]
        slo = scenario.slo if stream.slo is None else stream.slo
        if encoder:
            add_inputs(draft, encoder)
            draft.words += seed
        else:
            _add_traffic(draft)
            draft.words += ["--ignore-eos", *seed]
            add_targets(draft, slo)
        add_priority(draft, has_priorities, gateway.weighs_priority)
        if flow:
            add_queue_headers(draft, flow, slo, name)
        _note_the_rest(draft)
        lines.append(_line(draft, checkpoint.argument, name, engine.name))
        notes += [f"{place}: {note}" for note in draft.notes]

    if not lines:
        raise InputError("workload sends no request, so there is nothing to benchmark.")
    most = sum(p.autoscaling.max_replicas if p.autoscaling else p.first_replicas for p in pools)
    if most > 1 or gateway.admission.name != "always" or flow:
        notes.append("Point it at the gateway, and not at a replica: add --base-url URL.")
    if engine.name == "llama.cpp" and not encoder:
        notes.append(
            "Against llama.cpp the benchmark counts an answer's tokens from its text, so TPOT can "
            "be a little off, and a few requests can fail. Prefer `dryserve measure`."
        )
    if len(lines) == 1:
        return Command(lines[0], notes)
    notes.append(
        "The streams run at once, but each starts sending only when it has made its prompts. "
        "Each saves its figures in bench-stream-N.json."
    )
    return Command(" &\n".join([*lines, "wait"]), notes)


def _add_traffic(draft: StreamDraft) -> None:
    if not (draft.stream.trace or draft.stream.session):
        add_prompts(draft, add_load(draft))
    elif not add_replay(draft):
        add_likeness(draft)


def _note_the_rest(draft: StreamDraft) -> None:
    if draft.stream.timeout_s:
        draft.notes.append(f"clients wait for their answers beyond {draft.stream.timeout_s:g} s.")
    if lora := draft.stream.lora:
        equally = ", all equally often" * bool(lora.skew and lora.adapters > 1)
        draft.notes.append(f"it asks for adapter-{draft.index}-1 and so on{equally}.")
    if draft.stream.pool:
        draft.notes.append(f"nothing in the command keeps it to the pool {draft.stream.pool}.")
    if draft.longest_tokens > draft.context_tokens:
        draft.notes.append(
            f"a prompt and its answer can reach {draft.longest_tokens:,} tokens, above "
            f"max_model_len ({draft.context_tokens:,}). The server refuses such a request, where "
            "the simulation cuts its answer short."
        )


def _line(draft: StreamDraft, model: str, name: str | None, engine: str) -> str:
    """Only one of several streams has a `name`. It saves its result, as their output is mixed."""
    words = ["vllm", "bench", "serve", "--model", model, *draft.words]
    if draft.headers:
        words += ["--header", *draft.headers]
    if not draft.has(_NO_TRIAL_REQUEST):  # It would put a prompt in the cache.
        words += ["--ready-check-timeout-sec", 0]
    if name:
        words += ["--save-result", "--result-filename", f"bench-stream-{draft.index}.json"]
        words += ["--metadata", f"stream={name}"]
    if lora := draft.stream.lora:
        # Without the colon, SGLang answers from the base model. It ignores what comes before.
        base = "base:" * (engine == "sglang")
        names = f"$(seq -f {base}adapter-{draft.index}-%.0f {lora.adapters})"
        return f"{shell_line(words)} --lora-modules {names}"
    return shell_line(words)
