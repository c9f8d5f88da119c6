"""The chance that independent nodes reach the least total of a truncated space."""

import numpy as np
from scipy.special import log_softmax

from bayes_egm.model import GAP, StateSpace


def log_admitted(space: StateSpace, logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(rows,) log P(total ≥ ``space.least_total``), where each gap has its own (p, K, rows) logits.

    It follows the distribution of the running total, node by node, as far as that total.
    """
    lowest = np.where(space.possible, space.values, np.inf).min(axis=1)
    steps = np.where(space.possible, space.values - lowest[:, None], 0).astype(int)
    goal = max(0, int(np.ceil(space.least_total - lowest.sum())))
    # Row k holds the log chance that the nodes so far add at least k to the lowest total.
    reach = np.where(np.arange(goal + 1)[:, None], -np.inf, np.zeros(codes.shape[1]))
    for step, own, seen in zip(steps, logits, codes[: space.num_nodes], strict=True):
        fixed = np.where(np.arange(len(step))[:, None] == seen, 0, -np.inf)
        chances = np.where(seen == GAP, log_softmax(own, axis=0), fixed)
        earlier = (np.arange(goal + 1) - step[:, None]).clip(0)
        reach = np.logaddexp.reduce(chances[:, None] + reach[earlier], axis=0)
    return reach[goal]
