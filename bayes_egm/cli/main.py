"""Parsing the command line, and turning bad input into one message and exit status 2."""

import argparse
import importlib
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from bayes_egm.errors import InputError, UntrustedResultWarning

_COMMANDS = {
    "sample": "draw from the posterior of a model, and write a report",
    "fit": "find the maximum likelihood estimate, with or without a penalty",
    "report": "draw the report of a finished run again",
    "simulate": "draw new rows from a run or a fit",
    "compare": "rank runs on the same data by how well they predict new rows",
    "analyze": "write centrality, predictive checks and other findings of a run",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="bayes-egm", description="The true posterior of a graphical model.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if arguments[:1] == [name]:  # the other commands' imports would only cost time
            module = importlib.import_module(f"bayes_egm.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)

    logger, handler = logging.getLogger("bayes_egm"), logging.StreamHandler(sys.stdout)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        parsed, unknown = parser.parse_known_args(arguments)
        if unknown:
            parsed.parser.error(f"unknown option or extra argument: {' '.join(unknown)}")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UntrustedResultWarning)  # commands print the problems
            parsed.run(parsed)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        hint = " Run the same command with --resume to continue." * (arguments[:1] == ["sample"])
        print(f"Interrupted.{hint}", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
    return 0
