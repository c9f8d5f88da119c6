"""Boltzmann machines as masks on θ: the visible nodes first, then each hidden layer in turn."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.options import KINDS


def layer_sizes(kind: str, hidden: int | Sequence[int]) -> tuple[int, ...]:
    """The sizes of the hidden layers, checked against the kind of machine."""
    if kind not in KINDS:
        raise InputError(f"The kind of Boltzmann machine is {kind!r}. Choose rbm, bm or dbm.")
    sizes = tuple(hidden) if isinstance(hidden, Sequence | np.ndarray) else (hidden,)
    if not sizes or not all(isinstance(size, Integral) and size >= 1 for size in sizes):
        raise InputError(
            f"The hidden layers are {hidden!r}. Give each a whole number of units, at least 1, "
            "as in --hidden 16 or, for a dbm, --hidden 16,8."
        )
    if kind != "dbm" and len(sizes) > 1:
        raise InputError(
            f"{kind} has one hidden layer, but {len(sizes)} sizes were given. Give one number to "
            "--hidden, or choose dbm."
        )
    return tuple(int(size) for size in sizes)


def layer_mask(kind: str, num_visible: int, hidden: int | Sequence[int]) -> np.ndarray:
    """(p + m, p + m) which nodes are joined. The diagonal is False.

    An ``rbm`` or a ``dbm`` joins neighbouring layers only; a ``bm`` joins every pair.
    """
    sizes = (num_visible, *layer_sizes(kind, hidden))
    layer = np.repeat(np.arange(len(sizes)), sizes)
    if kind == "bm":
        return ~np.eye(len(layer), dtype=bool)
    return np.abs(layer[:, None] - layer[None, :]) == 1
