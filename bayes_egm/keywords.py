"""Messages name the command's flags. For a caller in Python, a last sentence gives the keywords.

Errors, warnings and the package's log all pass through ``for_caller``. A new flag that a message
names needs an entry here, and a test looks for any that lacks one.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_COMMAND_LINE = ContextVar("command_line", default=False)

_SAME_NAME = """assume batch-size calibration cluster continuous counts covariates dates day effort
    exposure fdr gamma graph group hidden image-shape keep l1 learning-rate likelihood max-steps
    method min-total missing moderators nodes nominal ordinal random-effects reference
    repeats reverse sampler seed smallest smallest-edge step-size strata subject test time traits
    validation weights"""
_OF_READER = """columns encoding exclude missing-codes order real-values separator sheet skip-rows
    threshold"""
#: What each flag is in Python.
KEYWORDS = {
    **{flag: flag.replace("-", "_") + "=" for flag in _SAME_NAME.split()},
    **{flag: f"read_table({flag.replace('-', '_')}=)" for flag in _OF_READER.split()},
    **{flag: f"num_{flag}=" for flag in ("chains", "warmup", "draws", "folds")},
    "force": "force=True",
    "header": "read_table(header=True)",
    "max-count": "truncated_poisson(max_count=)",
    "no-enumeration": "enumeration=False",
    "no-header": "read_table(header=False)",
    "no-screening": "screened=False",
    "no-transpose": "transpose=False",
    "resume": "resume=True",
    "set": "model_arguments=",
    "sweeps": "Persistent(num_sweeps=)",
    "tick-boxes": "read_table(tick_boxes=True)",
    "transpose": "transpose=True",
}


@contextmanager
def command_line() -> Iterator[None]:
    """Within this block, messages keep their flags."""
    token = _COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _COMMAND_LINE.reset(token)


def either(for_command: str, for_python: str) -> str:
    """For advice that differs by more than a name."""
    return for_command if _COMMAND_LINE.get() else for_python


def for_caller(message: str) -> str:
    """The message, with whatever its reader needs in order to act on it."""
    words = (word.partition("=")[0].strip("().,;:") for word in message.split())
    flags = dict.fromkeys(word[2:] for word in words if word[:2] == "--" and word[2:] in KEYWORDS)
    if _COMMAND_LINE.get() or not flags:
        return message
    legend = f" In Python, {'; '.join(f'--{flag} is `{KEYWORDS[flag]}`' for flag in flags)}."
    return message if legend in message else message + legend


def _explain(record: logging.LogRecord) -> bool:
    record.msg, record.args = for_caller(record.getMessage()), ()
    return True


logging.getLogger("bayes_egm").addFilter(_explain)
