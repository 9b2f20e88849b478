"""The `dryserve` command. It uses argparse: Typer takes longer to import than most runs take."""

import errno
import io
import os
import sys
from argparse import ArgumentParser
from collections.abc import Container, Mapping
from typing import NoReturn

from dryserve.cli import (
    calibrate,
    capacity,
    completion,
    listing,
    measure,
    plan,
    probe,
    schema,
    serve,
    simulate,
    sweep,
    validate,
)
from dryserve.cli.answering import INTERRUPTED
from dryserve.cli.build import version_line
from dryserve.errors import InputError, did_you_mean

_COMMANDS = {
    "simulate": (simulate, "How does this deployment behave?"),
    "capacity": (capacity, "What is the highest rate that holds the SLO?"),
    "plan": (plan, "What is the cheapest deployment that holds the SLO?"),
    "sweep": (sweep, "How do results move with any keys, and which values are best?"),
    "measure": (measure, "How does my real server behave?"),
    "calibrate": (calibrate, "What makes the simulation match my server's benchmarks?"),
    "serve": (serve, "Stand in for a real server, at the simulated pace."),
    "probe": (probe, "What can this machine do, as a host or as a CPU device?"),
    "validate": (validate, "How accurate is this tool?"),
    "list": (listing, "What is in the catalogue?"),
    "schema": (schema, "Print the JSON Schema of a scenario, for editors."),
    "completion": (completion, "Print a script that lets a shell complete these commands."),
}
_LONG_DASHES = "\N{EN DASH}\N{EM DASH}"  # What a word processor makes of "--".
_BAD_INPUT = 2
_PIPE_CLOSED = 141


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every locale has a name's letters.
    try:
        status = _dispatch()
        sys.stdout.flush()
        if status:
            sys.exit(status)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except MemoryError:
        print("Error: Out of memory. A run keeps every request, so try fewer.", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _drop_output()
        sys.exit(_PIPE_CLOSED)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _drop_output()
        place = error.filename or "the output"
        print(f"Error: Cannot write {place}: {error.strerror}.", file=sys.stderr)
        sys.exit(_BAD_INPUT)


def _drop_output() -> None:
    """Python would otherwise complain when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def parsers(
    with_flags: Container[str] = _COMMANDS,
) -> tuple[ArgumentParser, Mapping[str, ArgumentParser]]:
    """That of `dryserve`, and each command's."""
    # No abbreviations: a new flag would change what an old script's mean.
    parser = _Parser(
        prog="dryserve", description="A dry run of an LLM serving deployment.", allow_abbrev=False
    )
    parser.add_argument("--version", action="store_true", help="show the version and the build")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (module, question) in _COMMANDS.items():
        command = commands.add_parser(name, help=question, description=question, allow_abbrev=False)
        if name in with_flags:
            module.add_flags(command)
    return parser, commands.choices


def _dispatch() -> int:
    parser, commands = parsers(sys.argv)  # The other commands' flags would only cost start-up.
    for word in sys.argv[1:]:
        flag = "--" + word.lstrip(_LONG_DASHES + "-").partition("=")[0]
        if word.startswith(tuple(_LONG_DASHES)) and any(
            f"{flag} " in command.format_help() for command in commands.values()
        ):
            raise InputError(f"{word} starts with a long dash. Type {flag}, with two hyphens.")
    args, unknown = parser.parse_known_args()
    if unknown:
        command = commands.get(args.command, parser)
        flags = [word for word in command.format_usage().replace("[", " ").split() if "--" in word]
        hint = did_you_mean(unknown[0].partition("=")[0], (flag.rstrip("]") for flag in flags))
        if not unknown[0].startswith("-"):
            hint = " Each KEY=VALUE needs a --vary or --set of its own." * ("=" in unknown[0])
        raise InputError(f"{command.prog} does not take {unknown[0]}.{hint or ' See --help.'}")
    if args.version:
        print(version_line())
    elif args.command:
        return _COMMANDS[args.command][0].execute(args) or 0
    else:
        parser.print_help()
    return 0
