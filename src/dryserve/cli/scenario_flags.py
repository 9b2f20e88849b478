"""The flags that build a scenario: a file, short forms of the common keys, and --set."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from dryserve.cli.output import check_outputs
from dryserve.errors import InputError
from dryserve.scenario.files import files_named
from dryserve.scenario.load import load, parse_assignment, plain, read
from dryserve.scenario.schema import Scenario

# A flag is named after the last part of its key, `name` aside. The schema checks its value.
_FLAGS = {
    "model": ("NAME", "a catalogue name, a Hugging Face id or a config.json"),
    "deployment.device": ("NAME", "one of `dryserve list devices`, or a file of `dryserve probe`"),
    "deployment.tp": ("N", "devices in tensor parallel (default 1)"),
    "deployment.pp": ("N", "pipeline stages, each of tp GPUs (default 1)"),
    "deployment.ep": ("N", "groups that a stage's GPUs share the experts among (default 1)"),
    "deployment.dp": ("N", "ranks of data-parallel attention, each of tp GPUs (default 1)"),
    "deployment.weight_dtype": ("NAME", "the weights' format (default: the checkpoint's)"),
    "deployment.engine.name": ("NAME", "vllm (the default), sglang, trtllm or llama.cpp"),
    "deployment.cpu.instance": ("NAME", "of a CPU: a cloud instance, such as c8g.4xlarge"),
    "deployment.cpu.cores": ("N", "of a CPU: physical cores (default: one socket)"),
    "deployment.host.cores": (
        "N",
        "of a GPU's host: a replica's physical cores (default 16 a GPU)",
    ),
    "deployment.host.neighbours": ("N", "other busy threads on the host's cores (default 0)"),
    "deployment.host.reserved_cores": ("N", "host cores that neighbours may not use (default 0)"),
    "deployment.host.control": ("NAME", "what drives a GPU: cpu (the default) or blink"),
    "deployment.calibration": ("FILE", "a file of `dryserve calibrate`"),
    "deployment.buy": ("NAME", "on-demand (the default), spot or owned"),
    "deployment.replicas": ("N", "replicas behind the gateway (default 1)"),
    "gateway.routing": ("NAME", "llm-d (the default), round-robin, random, least-loaded, mod:Name"),
    "gateway.admission": ("NAME", "always (the default), token-bucket, saturation, slo-aware"),
    "gateway.epp_config": ("FILE", "your own EndpointPickerConfig"),
    "workload.rate": ("N", "requests a second, Poisson"),
    "workload.concurrency": ("N", "clients in a closed loop"),
    "workload.trace": ("FILE", "recorded requests to replay"),
    "workload.requests": ("N", "how many to send (default 1000, or the whole trace)"),
    "workload.duration_s": ("S", "how long to send for, or how much of a trace"),
    "workload.start_s": ("S", "how far into the trace to start"),
    "workload.rate_scale": ("X", "replay the trace this many times faster"),
    "workload.input_tokens": ("N", "prompt length (default 1024, or 256 for an encoder)"),
    "workload.output_tokens": ("N", "answer length (default 128)"),
    "workload.preset": ("NAME", "lengths of chat, code, rag, reasoning or summarising"),
    "workload.timeout_s": ("S", "how long a client waits for a whole answer (default: for ever)"),
    "slo.ttft_p99_ms": ("MS", "target for the time to the first token"),
    "slo.tpot_p99_ms": ("MS", "target for the time per output token"),
    "slo.itl_p99_ms": ("MS", "target for the gap between two chunks of an answer"),
    "slo.e2e_p99_ms": ("MS", "target for the whole request, as for an embedding"),
    "prices.provider": ("NAME", "whose prices to use (default: the lowest of all)"),
    "seed": ("N", "seed of the random draws (default 0)"),
}
_OWN_NAMES = {"deployment.host.cores": "host_cores"}  # --cores is a CPU device's.


def add_scenario_flags(
    parser: ArgumentParser, without: Collection[str] = (), file_flag: str | None = None
) -> None:
    group = parser.add_argument_group("scenario (flags replace the file's keys)")
    if file_flag:
        group.add_argument(file_flag, dest="file", type=Path, metavar="FILE", help="YAML or JSON")
    else:
        group.add_argument("file", nargs="?", type=Path, metavar="FILE", help="YAML or JSON")
    for key, (metavar, text) in _FLAGS.items():
        if key not in without:
            group.add_argument(_flag(key), dest=key, action="append", metavar=metavar, help=text)
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set any key, as in deployment.engine.max_num_seqs=64",
    )


def flag_of(key: str) -> str | None:
    """As in "--tp N", if the key has one."""
    return f"{_flag(key)} {_FLAGS[key][0]}" if key in _FLAGS else None


def _flag(key: str) -> str:
    name = _OWN_NAMES.get(key) or key.removesuffix(".name").rpartition(".")[2]
    return "--" + name.replace("_", "-")


def scenario_from(args: Namespace) -> Scenario:
    return load(keys_from(args))


def keys_from(args: Namespace, own: Iterable[tuple[str, object]] = ()) -> dict[str, Any]:
    """A later flag replaces an earlier one, the command's own come next, and --set last."""
    given = {key: texts for key in _FLAGS if (texts := getattr(args, key, None))}
    if len(given.get("workload.trace", [])) > 1:
        raise InputError("--trace is given twice. To mix traces, make workload a list of streams.")
    flags = [(key, _value(key, texts[-1])) for key, texts in given.items()]
    return read(args.file or {}, [*flags, *own, *map(parse_assignment, args.set)])


def check_files(args: Namespace, keys: object, *outputs: Path | None) -> None:
    """Those that a search writes, with its page."""
    paths = [path for path in (args.html, *outputs) if path]
    check_outputs(paths, input_files(args, keys))


def input_files(args: Namespace, scenario: object) -> list[Path]:
    """Of a `Scenario`, or of any keys and values."""
    return [*filter(None, [args.file]), *files_named(plain(scenario))]


def _value(key: str, text: str) -> object:
    """Names and paths stay text. Others are YAML, as with --set, which digits have no need of."""
    if _FLAGS[key][0] in ("NAME", "FILE") or text.isdigit() or not text.strip():
        return text
    return parse_assignment(f"{key}={text}")[1]
