"""What a type of node says of itself. A type of your own overrides ``tabulate``, at least."""

from typing import Any, NamedTuple

import numpy as np

from bayes_egm.data.table import Table

#: Whole numbers within this range, that of a scale from 0 to 10, are taken for ratings.
WIDEST_RATING = 10
#: From this many cells on, one that differs from all the rest is more likely a slip.
MANY_CELLS = 40


class Support(NamedTuple):
    """A node over its K codes.

    Attributes:
        values: (K,) in increasing order.
        statistics: (K, S) T(x), each of which has a node term.
        scores: (K, W) s(x), through which edges and shifts act. With several, an edge is a block.
        log_base: C(x), one number or (K,).
    """

    values: np.ndarray
    statistics: np.ndarray
    scores: np.ndarray
    log_base: np.ndarray | float = 0.0


def shares_of(values: np.ndarray, column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(K,) the weight of the cells from each value up to the next."""
    codes = np.searchsorted(values, column, "right") - 1
    return np.bincount(codes, weights, len(values)) / weights.sum()


class NodeType:
    """A node with a finite list of values.

    A stored run holds the ``Support`` and no code. So the methods from ``encode`` on are those of
    this class for a type of your own, whatever it overrides.

    Attributes:
        name: what results call the type.
        ordered: whether its edges have a sign. With several scores they have none in any case.
        binned: whether each code stands for a range of values.
        logged: whether they are counts, whose score is log(1 + x).
        continuous: whether the values are real numbers.
    """

    name = "discrete"
    ordered, binned, logged, continuous = True, False, False, False

    def prepare(self, table: Table) -> Table:
        """The columns of this type, checked and recoded."""
        return table

    def tabulate(self, column: np.ndarray, weights: np.ndarray) -> Support:
        """From the cells that a prepared column has, and their rows' weights."""
        raise NotImplementedError

    def check(self, table: Table) -> list[str]:
        """Notices on the whole table, once every column is prepared. It may refuse the table."""
        return []

    def shares(self, values: np.ndarray, column: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(K,) weights that average a table over the data."""
        return shares_of(values, column, weights)

    def contrasts(self, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(K, W) scores with the same span, which are standardised in their order."""
        return scores

    def score_labels(self, support: Support, coding: dict[str, float]) -> tuple[str, ...]:
        """What tables call each score, after the node's name. A lone one needs no label."""
        width = support.scores.shape[1]
        return tuple(f"score {at + 1}" * (width > 1) for at in range(width))

    def encode(self, values: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        """Each cell's code, whether it can have none, and in words what can."""
        codes = np.searchsorted(values, column).clip(max=len(values) - 1)
        shown = [f"{value:g}" for value in values]
        allowed = ", ".join(shown if len(shown) < 9 else [*shown[:3], "…", shown[-1]])
        return codes, values[codes] != column, allowed

    def log_within(self, values: np.ndarray, column: np.ndarray) -> np.ndarray | float:
        """What turns the log probability of each cell's code into that of its value."""
        return 0.0

    def within(self, values: np.ndarray, codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The value that lies a share of the way through each code's bin."""
        return values[codes]

    def untransformed(self, heights: Any) -> Any:
        """The column's own values, from those on the scale of its ``Support``."""
        return heights

    def summaries(self, values: np.ndarray) -> np.ndarray:
        """(3, K) the mean and the variance of what each code stands for, and a bin's highest."""
        return np.array([values, 0 * values, np.nan * values])

    def measure(self, column: np.ndarray) -> np.ndarray:
        """The scale on which a column is compared with its replicates."""
        return column

    def title(self, name: str) -> str:
        """What to call a column on that scale."""
        return name
