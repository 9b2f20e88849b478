"""`dryserve serve`."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.scenario_flags import add_scenario_flags, keys_from
from dryserve.errors import InputError, quoted
from dryserve.scenario.values import MAX_TOKENS

_ENGINE_DIED = 1


def add_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("server")
    group.add_argument(
        "--port",
        type=_whole_number(0, 65_535),
        default=8000,
        metavar="N",
        help="0 picks a free one (default 8000)",
    )
    group.add_argument(
        "--host", default="127.0.0.1", metavar="ADDRESS", help="to listen on (default 127.0.0.1)"
    )
    group.add_argument(
        "--served-model-name", metavar="NAME", help="what clients ask for (default: the model)"
    )
    group.add_argument(
        "--tokenizer",
        metavar="NAME_OR_PATH",
        help="a Hugging Face id, a tokenizer.json or its folder (default: count words)",
    )
    group.add_argument(
        "--stop-after-tokens",
        type=_whole_number(1, MAX_TOKENS),
        metavar="N",
        help="where the model ends an answer by itself (default: at max_tokens, or else 128)",
    )
    group.add_argument(
        "--slots",
        type=_whole_number(1, 65_536),
        default=4096,
        metavar="N",
        help="requests in flight, beyond which it answers 429 (default 4096)",
    )
    group.add_argument(
        "--max-body-bytes",
        type=_whole_number(1, 2**30),
        default=8 * 2**20,
        metavar="N",
        help="beyond which it answers 413 (default 8 MiB)",
    )
    add_scenario_flags(parser)


def execute(args: Namespace) -> int:
    if not hasattr(os, "fork"):
        raise InputError("`serve` needs a system that has fork, such as Linux or macOS.")
    name = args.served_model_name
    if name is not None and not (name and name.isprintable()):
        raise InputError(f"--served-model-name: {quoted(name)} is empty or not printable.")

    # Kept out of the other commands' start-up.
    import logging

    from dryserve.live.serve.deployment import pool_to_serve
    from dryserve.live.serve.options import Options
    from dryserve.live.serve.server import EngineDiedError, serve

    scenario, pool, warnings = pool_to_serve(keys_from(args))
    given = {key: getattr(args, key) for key in Options.__struct_fields__}
    given["served_model_name"] = name or scenario.model
    options = Options(**given)
    logging.basicConfig(format="Warning: %(message)s")

    def announce(url: str) -> None:
        for warning in warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        if not COMPILED:
            print(SLOW_NOTICE, file=sys.stderr)
        what = f"{options.served_model_name} on a simulated {pool.server.label}"
        print(f"Serving {what} at {url}", flush=True)

    try:
        serve(pool, options, announce)
    except EngineDiedError as error:
        print(f"Error: {error}", file=sys.stderr)
        return _ENGINE_DIED
    return 0


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f"{quoted(text)} is not a whole number from {least} to {most}")
        return int(text)

    return parse
