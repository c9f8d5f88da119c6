"""What each prior says of itself in words, with the values that it was given."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import NamedTuple

import numpy as np
from jax.core import Tracer

from bayes_egm.model import Array, Theta


class Note(NamedTuple):
    """``words`` describe the edges of ``thetas``, and with them the latent ``sites``."""

    thetas: Sequence[Theta]
    sites: Sequence[str]
    words: str


_NOTES: ContextVar[list[Note] | None] = ContextVar("notes", default=None)


@contextmanager
def collected_notes() -> Iterator[list[Note]]:
    """The notes of the priors that run inside. One that builds on another comes after it."""
    notes: list[Note] = []
    token = _NOTES.set(notes)
    try:
        yield notes
    finally:
        _NOTES.reset(token)


def note(thetas: Sequence[Theta], sites: Sequence[str], words: str) -> None:
    if (notes := _NOTES.get()) is not None:
        notes.append(Note(thetas, sites, words))


def value_text(value: Array) -> str:
    """A number, or the range of an array. A latent value has no number."""
    if isinstance(value, Tracer):
        return "as computed in the model"
    values = np.asarray(value)  # a JAX array's own min would be traced
    if not values.size:
        return "any value"
    low, high = (f"{float(end):.3g}" for end in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"


def inclusion_text(inclusion: float | Sequence[float]) -> str:
    if isinstance(inclusion, Real):
        return f"with prior probability {float(inclusion):g}"
    shapes = ", ".join(f"{shape:g}" for shape in np.ravel(inclusion))
    return f"with a shared probability that had a Beta({shapes}) prior"
