"""`dryserve schema`."""

from argparse import ArgumentParser, Namespace


def add_flags(parser: ArgumentParser) -> None:
    parser.epilog = "Save it, and start a scenario with: # yaml-language-server: $schema=FILE"


def execute(args: Namespace) -> None:
    from dryserve.report.json_schema import schema_text  # Kept out of start-up.

    print(schema_text(), end="")
