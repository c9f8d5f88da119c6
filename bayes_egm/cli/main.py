"""Parsing the command line, and turning bad input into one message and exit status 2."""

import argparse
import gc
import importlib
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NoReturn

from bayes_egm.cli.cache import compilation_cache
from bayes_egm.cli.flags import COMMANDS
from bayes_egm.cli.refusals import refuse_mistakes
from bayes_egm.errors import InputError, UntrustedResultWarning
from bayes_egm.keywords import command_line

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


@command_line()
def main(arguments: Sequence[str] | None = None) -> int:
    """Without ``arguments`` the process is the command's own, and is set up for speed."""
    own_process, arguments = (
        arguments is None,
        list(sys.argv[1:] if arguments is None else arguments),
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="bayes-egm", description="The true posterior of a graphical model.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_flags, purpose) in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        add_flags(command)
        command.add_argument("--no-cache", action="store_true", help="keep no compiled programs")
        command.set_defaults(parser=command)
    logger, handler = logging.getLogger("bayes_egm"), logging.StreamHandler(sys.stdout)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        parsed, unknown = parser.parse_known_args(arguments)
        if unknown:
            parsed.parser.error(f"unknown option or extra argument: {' '.join(unknown)}")
        refuse_mistakes(parsed)
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.simplefilter("ignore", UntrustedResultWarning)  # commands print the problems
            if own_process:
                # The libraries make millions of objects that last, and few cycles that do not.
                gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
                stack.callback(gc.freeze)
            if own_process and not parsed.no_cache:
                stack.enter_context(compilation_cache())
            importlib.import_module(f"bayes_egm.cli.{parsed.command}").run(parsed)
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
