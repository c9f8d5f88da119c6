"""Continuous columns that are not normal given the rest, as skewed or piled ones are not.

A skewed column gets the monotone map h under which it is most likely, Jacobian included. With h
straight between knots, that likelihood is concave in the slopes. It is conditional on the other
nodes and the design, since a column that they skew is right as it stands.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, ndtr, ndtri

from bayes_egm.data import Table
from bayes_egm.data.design import PROGRESS
from bayes_egm.data.nodes import Piled
from bayes_egm.data.nodes.continuous import Transform
from bayes_egm.data.nodes.piled import piles
from bayes_egm.data.phrases import columns_named
from bayes_egm.data.table import with_notices
from bayes_egm.model import StateSpace, spaced
from bayes_egm.terms.base import Assumption
from bayes_egm.terms.curves import Curves
from bayes_egm.terms.nodewise import FEWEST_ROWS, indicators
from bayes_egm.terms.residuals import scores_of
from bayes_egm.terms.splines import smooth_basis

_CHANCE, _ROUNDS, _MOST_ROWS = 0.001, 3, 20_000
#: The share of a column's variance that h must bend, times the root of the rows, to move an edge.
_LEAST_BEND = 0.1
#: A slope of 0 or a tail of one row would make h wild, so each stretch holds at least so many.
_FEWEST_IN_TAIL, _MOST_STRETCHES, _FAR = 4, 24, 1e4


class Normal(Assumption):
    name, words = "normal", "each continuous column is normal given the rest"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return bool(space.continuous.any())

    def examine(self, table: Table, space: StateSpace) -> Table | None:
        if table.transforms or Piled.name in table.kinds.values():
            return None
        some = table.select_rows(spaced(table.num_rows, _MOST_ROWS))
        scores, given, piled = scores_of(some, space), _given(some), []
        transforms: dict[str, Transform] = {}
        for attempt in range(_ROUNDS):
            for node in np.flatnonzero(space.continuous):
                name, column, at = table.names[node], some.values[:, node], space.slots[node, 0]
                if (seen := ~np.isnan(column)).sum() < FEWEST_ROWS or name in piled:
                    continue
                if len(piles(column[seen])):
                    piled.append(name)
                    continue
                others = np.delete(np.nan_to_num(scores - np.nanmean(scores, axis=0)), at, axis=1)
                others = others[:, : max(0, seen.sum() // 4 - given.shape[1])]
                found = _transform(column[seen], np.hstack([given, others])[seen])
                scores[:, at] = (
                    np.interp(column, found[0], found[1]) / np.nanstd(column)
                    if found
                    else scores[:, at]
                )
                transforms[name] = found or transforms.get(name, ())
            if not any(transforms.values()) and not attempt:
                break
        transforms = {name: own for name, own in transforms.items() if own}
        notices = [
            f"In {columns_named(piled)} the answers pile up at a few values. Each pile is modelled "
            "as a category of its own, among bins that are scored by their normal scores."
        ] * bool(piled) + [
            f"Given the rest, the values in {columns_named(list(transforms))} are not normal. They "
            "are modelled through a monotone transform that keeps their mean and standard "
            "deviation, and the likelihood has its Jacobian."
        ] * bool(transforms)
        kinds = table.kinds | dict.fromkeys(piled, Piled.name)
        return (
            with_notices(replace(table, kinds=kinds, transforms=transforms), notices)
            if notices
            else None
        )


def _given(table: Table) -> np.ndarray:
    """(n, k) the design, with room for any curve or trend, which would otherwise pass for skew."""
    design, parts = table.design, [np.ones((table.num_rows, 1))]
    parts += [design.matrix().T] if design.regressors else []
    labels = [design.index(name) for name in design.random_effects]
    labels += [] if table.groups is None else [np.unique(table.groups, return_inverse=True)[1]]
    parts += [indicators(index) for index in labels if index.max() < min(500, table.num_rows / 3)]
    for source in Curves().sources(design) + [PROGRESS] * (PROGRESS in design.columns):
        knots, heights = smooth_basis(column := design.columns[source])
        parts += [
            np.interp(column, knots, own)[:, None] for own in heights[: min(8, len(column) // 40)]
        ]
    return np.hstack(parts)


def _transform(column: np.ndarray, controls: np.ndarray) -> Transform:
    """() unless the column needs one."""
    count = int(np.clip(1.5 * len(column) ** (1 / 3), 4, _MOST_STRETCHES))
    reach = -ndtri(max(_FEWEST_IN_TAIL / len(column), 0.002))
    shares = [0, *ndtr(np.linspace(-reach, reach, count - 1)), 1]
    knots = np.unique(np.quantile(column, shares, method="nearest"))
    if len(widths := np.diff(knots)) < 2:
        return ()
    ramps = ((column[:, None] - knots[:-1]) / widths).clip(0, 1)
    # A value at a knot counts half for the stretch on either side.
    sides = (np.searchsorted(knots[1:-1], column, side) for side in ("left", "right"))
    tallies = sum(np.bincount(own, minlength=len(widths)) for own in sides) / 2
    fitted, _, rank, _ = np.linalg.lstsq(controls, ramps)
    left, spare = ramps - controls @ fitted, len(column) - rank
    squares, tallies = left.T @ left, tallies * spare / len(column)
    if not widths @ squares @ widths > 1e-6 * len(column) * column.var():
        return ()

    def depth(logs: np.ndarray) -> tuple[float, np.ndarray]:
        pull = np.exp(logs) * (squares @ np.exp(logs))
        return pull.sum() / 2 - tallies @ logs, pull - tallies

    straight, even = (
        np.log(x) + np.log(spare / (x @ squares @ x)) / 2 for x in (widths, 1 + 0 * widths)
    )
    best = minimize(depth, even, jac=True, method="L-BFGS-B", bounds=[(-20, 20)] * len(widths))
    rises = np.exp(best.x)
    bend = 1 - np.corrcoef(column, bent := ramps @ rises)[0, 1] ** 2
    chance = chdtrc(len(widths) - 1, max(0, 2 * (depth(straight)[0] - best.fun)))
    if chance > _CHANCE or bend * len(column) ** 0.5 < _LEAST_BEND:
        return ()
    heights = (
        column.mean() + (np.append(0, rises.cumsum()) - bent.mean()) * column.std() / bent.std()
    )
    # Beyond the data it goes on straight.
    return tuple(
        (x[0] - _FAR * (x[1] - x[0]), *x.tolist(), x[-1] + _FAR * (x[-1] - x[-2]))
        for x in (knots, heights)
    )
