"""`dryserve completion`."""

from argparse import ArgumentParser, Namespace


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    parser.epilog = "For this shell alone: source <(dryserve completion bash)"


def execute(args: Namespace) -> None:
    # Kept out of start-up.
    from dryserve.cli.completion_script import completion_script
    from dryserve.cli.main import parsers

    parser, commands = parsers()
    print(completion_script(parser, commands.values(), args.shell))
