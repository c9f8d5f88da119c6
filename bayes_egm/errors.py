"""The exception that means "fix your input", and the warning that means "do not rely on this"."""

import math
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real

from bayes_egm.keywords import for_caller


class InputError(ValueError):
    """Bad data, a bad model or a bad setting. The message gives the cause and the remedy.

    It is written with the command's flags, and is read in Python with keywords in their place.
    """

    def __str__(self) -> str:
        return for_caller(super().__str__())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class UntrustedResultWarning(UserWarning):
    """A result failed its audit or its checks of convergence."""


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}. Give a finite number above 0.")


def require_rate(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} is {value!r}. Give a rate between 0 and 1, such as 0.05.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")


def distrust(subject: str, problems: Sequence[str], stacklevel: int = 3) -> None:
    """If there are problems, warn the caller of the public function that calls this."""
    if problems:
        message = f"{subject} cannot be trusted. {' '.join(map(for_caller, problems))}"
        warnings.warn(message, UntrustedResultWarning, stacklevel=stacklevel)


@contextmanager
def collected_doubts() -> Iterator[list[str]]:
    """Fill a list with each UntrustedResultWarning, once the block ends. Other warnings go on."""
    doubts: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UntrustedResultWarning)
        yield doubts
    for warning in caught:
        if issubclass(warning.category, UntrustedResultWarning):
            doubts.append(str(warning.message))
        else:
            warnings.warn(warning.message, stacklevel=3)
