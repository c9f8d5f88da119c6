"""The shipped families, written with the extension point that users get."""

import math
from functools import partial

import numpy as np

from bayes_egm.data import Table, as_binary, as_counts, as_ordinal
from bayes_egm.errors import InputError
from bayes_egm.model.family import Family

#: Binary nodes, coded 0 and 1.
ISING = Family("Ising", support=(0, 1), prepare=as_binary)


def _log_inverse_factorial(count: float) -> float:
    return -math.lgamma(count + 1)


def _largest_count(data: Table) -> int:
    return int(np.nanmax(as_counts(data).values))


def poisson(data: Table) -> Family:
    """Besag's Poisson graphical model, which exists only for θ_jk ≤ 0.

    Sums stop where a Poisson variable whose mean is the largest count in ``data`` has less than
    one chance in ten thousand left.
    """
    largest = _largest_count(data)
    return Family(
        "Poisson",
        support=range(largest + math.ceil(4 * math.sqrt(largest)) + 8),
        log_base_measure=_log_inverse_factorial,
        negative_edges=True,
        unbounded=True,
        prepare=as_counts,
    )


def truncated_poisson(data: Table, max_count: int | None = None) -> Family:
    """Counts from 0 to ``max_count`` (by default the largest in ``data``); edges of any sign."""
    if max_count is None:
        max_count = _largest_count(data)
    elif max_count < 1 or max_count != int(max_count):
        raise InputError(f"max_count is {max_count}. Give a whole number of at least 1.")
    return Family(
        "truncated Poisson",
        support=range(int(max_count) + 1),
        log_base_measure=_log_inverse_factorial,
        prepare=partial(as_counts, largest=int(max_count)),
    )


def ordinal(data: Table) -> Family:
    """Ordered categories, scored 0, 1, …, with a threshold for each above an item's lowest.

    An item's support is the categories that somebody chose. The others keep their place in the
    scoring, and get probability zero.
    """
    supports = [np.unique(column[~np.isnan(column)]) for column in as_ordinal(data).values.T]
    categories = np.arange(1, max(support[-1] for support in supports) + 1)
    return Family(
        "ordinal", supports, node_statistics=lambda x: x == categories, prepare=as_ordinal
    )
