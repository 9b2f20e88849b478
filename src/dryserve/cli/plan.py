"""`dryserve plan`."""

from argparse import ArgumentParser, Namespace
from functools import partial

import dryserve
from dryserve.cli import answering
from dryserve.cli.output import write_text
from dryserve.cli.scenario_flags import add_scenario_flags, check_files, keys_from
from dryserve.cli.values import by_key, rates_of, values_of
from dryserve.scenario.load import load
from dryserve.simulation import run

_CHOSEN = [f"deployment.{key}" for key in ("device", "tp", "pp", "ep", "dp", "replicas")]
_LISTS = {
    "devices": (("--devices", "--device"), "to try (default: priced data-centre GPUs and CPUs)"),
    "engines": (("--engines",), "to try (default: vllm, and on CPUs also llama.cpp)"),
    "tp": (("--tp",), "sizes of tensor parallelism to try (default: all that work)"),
    "pp": (("--pp",), "numbers of pipeline stages to try (default: all)"),
    "ep": (("--ep",), "numbers of expert groups to try (default: all that work)"),
    "dp": (("--dp",), "numbers of data-parallel ranks to try (default: 1, or a GPU each for MLA)"),
    "roles": (("--roles",), "mixed, or split into prefill and decode pools (default: the cheaper)"),
    "weight_dtype": (("--allow-weights",), "other formats that the weights may take, as fp8"),
    "kv_cache_dtype": (("--allow-kv",), "other formats that the KV cache may take, as fp8"),
    "remedies": (
        ("--remedies",),
        "for a GPU's host, of as-is, more-cores, reserved-cores and blink (default: all, given "
        "neighbours)",
    ),
}


def add_flags(parser: ArgumentParser) -> None:
    add_scenario_flags(parser, without=_CHOSEN)
    group = parser.add_argument_group("search")
    for key, (flags, text) in _LISTS.items():
        group.add_argument(*flags, dest=key, action="append", metavar="A,B", help=text)
    group.add_argument(
        "--rates", metavar="A..B", help="compare devices over a range of loads, or a list: 1,5,20"
    )
    group.add_argument("--max-replicas", metavar="N", help="the most to try (default 1000)")
    group.add_argument(
        "--max-nodes", metavar="N", help="of a replica (default 1, or up to 4 if it needs more)"
    )
    group.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="also search another key of the engine or the gateway",
    )
    answering.add_output_flags(parser)
    answering.add_worker_flags(parser)


def execute(args: Namespace) -> int:
    keys = keys_from(args, _search_keys(args))
    check_files(args, keys)
    with answering.searching(args) as where:
        plan = dryserve.plan(keys, **where)
        shown = plan.best or plan.closest
        done = run(load(shown.scenario)) if shown and args.html else None

    from dryserve.report.break_even_view import show_any_plan  # Kept out of start-up.

    with answering.then_printing(args, plan, partial(show_any_plan, plan)):
        if args.html:
            from dryserve.report.html.pages import plan_page

            write_text(args.html, plan_page(plan, done))
    return 0 if plan.best else answering.NOTHING_HOLDS


def _search_keys(args: Namespace) -> list[tuple[str, object]]:
    given = {f"search.{key}": texts for key in _LISTS if (texts := getattr(args, key))}
    keys: dict[str, object] = {key: values_of(key, ",".join(given[key])) for key in given}
    for key in ("max_replicas", "max_nodes"):
        if getattr(args, key) is not None:
            keys[f"search.{key}"] = getattr(args, key)
    if args.rates is not None:
        keys["search.rates"] = rates_of("search.rates", args.rates)
    if args.vary:
        keys["search.vary"] = {key: values_of(key, text) for key, text in by_key(args.vary).items()}
    return list(keys.items())
