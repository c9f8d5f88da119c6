"""Messages are written with the command's flags. A caller in Python reads keywords in their place.

Errors, warnings and the package's log all pass through ``for_caller``. A new flag that a message
names needs an entry here, and a test looks for any that lacks one.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_COMMAND_LINE = ContextVar("command_line", default=False)

_SAME_NAME = """batch-size calibration cluster continuous counts covariates day effort fdr gamma
    graph hidden image-shape l1 learning-rate likelihood max-steps min-total missing moderators
    nodes nominal ordinal sampler seed smallest step-size strata subject test time validation
    weights"""
_OF_READER = """columns encoding exclude group missing-codes order real-values separator sheet
    skip-rows threshold"""
#: What each flag is in Python, with {} for its value.
KEYWORDS = {
    **{flag: flag.replace("-", "_") + "={}" for flag in _SAME_NAME.split()},
    **{flag: f"read_table({flag.replace('-', '_')}={{}})" for flag in _OF_READER.split()},
    **{flag: f"num_{flag}={{}}" for flag in ("chains", "warmup", "draws", "folds")},
    "force": "force=True",
    "header": "read_table(header=True)",
    "max-count": "truncated_poisson(max_count={})",
    "method": "method={}",
    "no-enumeration": "enumeration=False",
    "no-header": "read_table(header=False)",
    "no-screening": "screened=False",
    "resume": "resume=True",
    "set": "model_arguments={}",
    "sweeps": "Persistent(num_sweeps={})",
    "tick-boxes": "read_table(tick_boxes=True)",
}

_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`)(?!\w)"""
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_WORD = r"\S*[^\s.,;:)]"
_CHOICES = (
    "auto|exact|diagonal|anchored|expansion|persistent|pseudo|exchange|double-mh|ratio-[a-z]+|"
    "pseudo-marginal|score-matching|nuts|hmc|noisy-hmc|keep|drop|curvature|scalar|none|cv|ebic|"
    r"cd|cp\d+|utf-\d+"
)
# The next word is a value, and not the sentence going on, if it is quoted, a number, a list, a
# placeholder or a choice, or if the flag is given as an example.
_FLAG = re.compile(
    rf"{_QUOTED}|(?<![^\s(])(?P<example>as in )?--(?P<flag>[a-z][a-z\d]*(?:-[a-z]+)*)"
    rf"(?:[= ](?P<value>{_QUOTED}|(?(example){_WORD}|(?:(?<==){_WORD}|\w+(?:,\w+)+|[A-Z]+=[A-Z]+|"
    rf"(?:{_NUMBER}|[A-Z]{{4,}}|{_CHOICES})(?![\w-])))))?"
)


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
    """The message as its reader can act on it. What stands in quotes is the user's, and stays."""
    return message if _COMMAND_LINE.get() else _FLAG.sub(_as_keyword, message)


def _as_keyword(found: re.Match[str]) -> str:
    flag, value = found["flag"], found["value"]
    if flag not in KEYWORDS:
        return found[0]
    rest = f" {value}" if value and "{}" not in KEYWORDS[flag] else ""
    return f"{found['example'] or ''}`{KEYWORDS[flag].format(_literal(flag, value or ''))}`{rest}"


def _literal(flag: str, value: str) -> str:
    if not value or value[0] in "'\"" or re.fullmatch(_NUMBER, value):
        return value
    if flag == "set":
        name, _, setting = value.partition("=")
        return f'{{"{name}": {setting}}}'
    if flag == "method":
        return {"auto": "None", "cd": "ContrastiveDivergence()"}.get(value, f"{value.title()}()")
    numbers = re.fullmatch(rf"{_NUMBER}(?:,{_NUMBER})+", value)
    return f"[{value.replace(',', ', ')}]" if numbers else f'"{value}"'


def _reword(record: logging.LogRecord) -> bool:
    record.msg, record.args = for_caller(record.getMessage()), ()
    return True


logging.getLogger("bayes_egm").addFilter(_reword)
