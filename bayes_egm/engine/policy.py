"""When to sum over states and when to simulate. Only how often the sum is needed varies."""

import math
from typing import NamedTuple

import numpy as np

from bayes_egm.engine.clamped import completions
from bayes_egm.model import MOST_STATES, Rows, StateSpace

_SLOWEST = 16
#: A sweep's cost grows with nodes × codes. Past this many, fewer chains run, down to an eighth.
_CHEAP_SWEEP, _MOST_THRIFT = 512, 8


class Budget(NamedTuple):
    """The most states to sum over: for log z, for one row's gaps, and for all rows' gaps."""

    states: float
    row_states: float
    all_rows: float

    def allowed(self, enumeration: bool) -> "Budget":
        """The budget under the user's switch. Closed forms serve even when nothing is summed."""
        return self if enumeration else NEVER

    def sums(self, space: StateSpace) -> bool:
        # Many small sums, one for each unit, run slower than one large one.
        slowness = min(space.num_units, _SLOWEST)
        return space.num_states * space.num_units * slowness <= self.states

    def sums_likelihood(self, rows: Rows) -> bool:
        """Whether to sum for log z and for every gap."""
        gaps = rows.incomplete().codes
        return self.sums(rows.space) and completions(rows.space, gaps).sum() <= self.all_rows

    def affords(self, work: np.ndarray) -> np.ndarray:
        """Which rows to sum, given the states of each: the cheapest, while the budget lasts."""
        order, spent = np.argsort(work, kind="stable"), np.empty(len(work))
        spent[order] = work[order].cumsum()
        return (work <= self.row_states) & (spent <= self.all_rows)


#: Seconds for a sum: the log-likelihood of a finished fit.
ONCE = Budget(MOST_STATES, 2**17, 2**30)
#: Milliseconds: the steps of an optimiser, exact draws, and findings over hundreds of draws.
OFTEN = Budget(2**24, 2**17, 2**24)
#: The checks during training, which need only a mean over rows.
ROUGHLY = Budget(2**25, 2**13, 2**30)
#: The audit, and sampling when nothing quicker has passed it.
FOR_SAMPLING = Budget(2**24, 2**17, 2**17)
#: A figure that is stored for each of thousands of draws.
EVERY_DRAW = Budget(2**21, 2**17, 2**17)
NEVER = Budget(0, 0, 0)


def every_step(num_rows: int) -> Budget:
    """Where an exact gradient is as quick as an approximate one, whose cost grows with the rows."""
    return Budget(min(max(2**19, 256 * num_rows), FOR_SAMPLING.states), 2**15, 2**15)


def affordable_chains(space: StateSpace, usual: int) -> int:
    """How many chains to simulate with, where a small model gets the ``usual`` number."""
    excess = max(1, space.num_nodes * space.num_codes / _CHEAP_SWEEP)
    return usual // min(_MOST_THRIFT, 2 ** math.ceil(math.log2(excess)))
