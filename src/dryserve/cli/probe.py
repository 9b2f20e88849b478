"""`dryserve probe`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from dryserve.cli.output import check_not_streams, check_outputs, holds_earlier, write_text
from dryserve.errors import InputError
from dryserve.scenario.files import names_profile


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write the profile to this .json file"
    )
    parser.add_argument("--json", action="store_true", help="print the profile as JSON")
    parser.add_argument(
        "--tokenizer",
        metavar="NAME_OR_PATH",
        help="a Hugging Face id, a tokenizer.json or its folder (default: one that is on disk)",
    )


def execute(args: Namespace) -> None:
    path: Path | None = args.output
    replaces = path is not None and _check_output(path)

    # Kept out of the other commands' start-up.
    from rich.console import Console
    from rich.text import Text

    from dryserve.live.probe.probe import probe
    from dryserve.report.profile_view import show_profile, show_uses

    with Console(stderr=True).status("Measuring this machine"):
        profile = probe(args.tokenizer)
    text = json.dumps(msgspec.to_builtins(profile), indent=2) + "\n"
    console = Console(highlight=False, stderr=args.json)
    try:
        if path:
            write_text(path, text)
    finally:  # A full disk loses no answer.
        if args.json:
            sys.stdout.write(text)
        else:
            show_profile(profile, console)
    if path:
        done = f"Replaced the profile in {path}." if replaces else f"Wrote {path}."
        console.print(Text(done), soft_wrap=True)
    if not args.json:
        show_uses(profile, path, console)


def _check_output(path: Path) -> bool:
    """Whether it holds an earlier profile."""
    check_not_streams([path])
    check_outputs([path], [])
    if not names_profile(path.name):
        raise InputError(f"--output: {path} must end in .json, by which a scenario knows it.")
    return holds_earlier(path, "profile_version", "a profile")
