"""Curves: what a covariate does to the nodes beyond a straight line."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.data.design import Design, Regressor
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.model import Array, StateSpace
from bayes_egm.terms.base import EFFECT_SCALE, Assumption, Term, drawn, node_units
from bayes_egm.terms.nodewise import Nodewise, Test
from bayes_egm.terms.splines import smooth_basis

#: How often a curve that is not there is added, and how often one that is gets a needless bend.
CHANCE, FURTHER_CHANCE = 0.002, 0.02
#: Functions of one column: at most, beyond the last that shows, and the rows that each needs.
_MOST_FUNCTIONS, _MARGIN, _ROWS_PER_FUNCTION = 12, 1, 15


class Curves(Term):
    role, table, pooled = "curve", "curves", True

    def sources(self, design: Design) -> list[str]:
        """The columns that may act in a curve."""
        named = *design.moderators, *design.covariates, *filter(None, [design.exposure])
        return [name for name in named if name not in design.levels]

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        return {}

    def regressors(self, design: Design, names: list[str]) -> list[tuple[str, str | None]]:
        return [
            (name, None) for source in self.sources(design) for name in design.curves_of(source)
        ]

    def pools(self, own: list[Regressor]) -> list[tuple[int, bool]]:
        """The curves of one column share a prior, and so do all the subjects' of one order."""
        keys = (r.column if r.level else r.column.rpartition(" ")[0] for r in own)
        return [(len(list(members)), False) for _, members in itertools.groupby(keys)]

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        shared = [own for own in data.design.of_role(self.role) if own.level is None]
        orders = np.concatenate([np.arange(1, size + 1) for size, _ in self.pools(shared)])
        prior = dist.StudentT(
            3.0, 0.0, EFFECT_SCALE * np.outer(1 / orders, node_units(space, data))
        )
        subject = f"The coefficients of a {self.role}, whose scale fell as one over their order,"
        return drawn(f"{name}_{self.table}", prior, (len(shared), shape[1]), (name, subject))

    def sentences(self, design: Design) -> list[str]:
        bent = [quoted(name) for name in self.sources(design) if design.curves_of(name)]
        return [
            f"The nodes follow {listed(bent)} in a curve, which is modelled by a shrunk spline. "
            "The table of effects holds the average slope."
        ]


def with_curves(table: Table, nodewise: Nodewise, source: str, stem: str, line: bool) -> Table:
    """The table with as many functions of a column as show, which may be the same table.

    With ``line``, the first is the straight line. Otherwise the model has that already.
    """
    design = table.design
    scale: Callable = np.log if source == design.exposure else np.asarray
    back: Callable = np.exp if source == design.exposure else np.asarray
    knots, heights = smooth_basis(scale(design.columns[source]))
    heights = heights[1 - line :][: min(_MOST_FUNCTIONS, table.num_rows // _ROWS_PER_FUNCTION)]
    have, column = len(design.curves_of(source)), nodewise.table.design.columns[source]
    tests = [nodewise.test(np.interp(column, back(knots), own)[:, None]) for own in heights[have:]]
    if not (count := shown(tests, FURTHER_CHANCE if have else CHANCE)):
        return table
    return with_functions(table, source, stem, back(knots), heights[: have + count + _MARGIN])


def with_functions(table: Table, source: str, stem: str, knots: Array, heights: Array) -> Table:
    curves = {
        f"{stem} {order})": [source, knots.tolist(), own.tolist()]
        for order, own in enumerate(heights, 1)
    }
    return replace(table, design=replace(table.design, curves=table.design.curves | curves))


def shown(tests: list[Test], chance: float) -> int:
    """How many of some functions, from the smoothest on, the data call for."""
    totals = np.cumsum(np.reshape(tests, (-1, 2)), axis=0)
    if not any(Test(*total).chance < chance / len(tests) for total in totals):
        return 0
    # Each must add what chance would, and one and a half standard deviations of that.
    gains = [statistic - degrees - 1.5 * (2 * degrees) ** 0.5 for statistic, degrees in tests]
    return 1 + int(np.cumsum(gains).argmax())


class Linear(Assumption):
    name, words = "linear", "each covariate acts in a straight line"

    def applies(self, table: Table, space: StateSpace) -> bool:
        columns = map(table.design.columns.__getitem__, Curves().sources(table.design))
        return any(len(np.unique(column)) > 2 for column in columns)

    def examine(self, table: Table, space: StateSpace) -> Table | None:
        nodewise, bent = Nodewise(table, space), table
        for source in Curves().sources(table.design):
            bent = with_curves(bent, nodewise, source, f"{source} (curve", line=False)
        return None if bent is table else bent
