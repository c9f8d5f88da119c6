"""Lags: the row before moves each node, through the scores that the family gives its nodes."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.data.design import NO_END, Design, Regressor, lag_name
from bayes_egm.data.phrases import quoted
from bayes_egm.data.series import paired
from bayes_egm.errors import InputError
from bayes_egm.model import Array, Family, StateSpace
from bayes_egm.terms.base import (
    EFFECT_SCALE,
    Term,
    drawn,
    node_units,
    scatter,
    score_moments,
    shrunken,
)
from bayes_egm.terms.notes import note_part

#: Draws each node's effects on the others. It takes a name, which of all the effects those are, and
#: each one's ``node_units``. It gives them, the ends of its sites' names, and itself in words.
CrossedPrior: TypeAlias = Callable[[str, np.ndarray, np.ndarray], tuple[Array, list[str], str]]


class Lags(Term):
    role, table, headers = "lag", "temporal", ("source", "target")

    def __init__(self, crossed: CrossedPrior | None = None) -> None:
        self.crossed = crossed

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        for node in data.names:
            if len(set(data.design.columns[lag_name(node)])) < 2:
                raise InputError(
                    f"Column {quoted(node)} has one value in all the rows that another follows, so "
                    "it has no effect on the next row to estimate. Leave it out with --exclude."
                )
        return {name: data.design.columns[name] for name in data.design.lags}

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        """A wide prior for each node's effect on itself, and ``crossed`` for the rest."""
        sources = [regressor.column for regressor in data.design.of_role(self.role)]
        own = np.equal.outer(sources, [lag_name(data.names[node]) for node in space.owners])
        units, variances = node_units(space, data), score_moments(space, data)[1][:, 0]
        wide = dist.StudentT(3.0, 0.0, EFFECT_SCALE * units[np.nonzero(own)[1]])
        inertia = drawn(f"{name}_inertia", wide, (1, int(own.sum())))[0]
        others, stem = np.nonzero(~own)[1], f"{name}_temporal"
        if self.crossed and len(others):
            crossed, parts, words = self.crossed(stem, ~own.ravel(), units[others])
        else:
            information = 0.6 * data.num_rows * variances[others]
            crossed = shrunken(stem, (1, len(others)), 2 * units[others], information)[0]
            parts, words = (
                ["base", "scale_base"],
                "logistic priors with mean 0 and one learnt scale",
            )
        note_part(
            name,
            [f"{name}_inertia_base", *(f"{stem}_{part}" for part in parts)],
            "Each node's effect on itself at the next moment had a wide Student's t prior, and the "
            f"other temporal effects {words}.",
        )
        return (scatter(inertia, own.ravel()) + scatter(crossed, ~own.ravel())).reshape(shape)

    def sentences(self, design: Design) -> list[str]:
        return []  # pairing the rows leaves a notice

    def labels(self, regressor: Regressor, node: str, names: tuple[str, ...]) -> tuple[str, str]:
        source = next(name for name in names if lag_name(name) == regressor.column)
        return regressor._replace(column=source).name, node


def with_lags(table: Table, family: Family) -> Table:
    """A series that ``family`` has prepared, as the rows that follow another."""
    space, lags = family.space(table.num_nodes), {}
    space.node_codes(table.values, table.names)  # a row that is only ever the one before counts too
    for node, (name, inside) in enumerate(zip(table.names, space.possible, strict=True)):
        scores = space.node_scores[node, inside, 0]
        scores = scores / space.loadings[node, 0, 0] if space.kinds else scores
        own = np.array([space.values[node, inside], scores])
        if space.continuous[node] or not space.ordered[node]:
            own = np.reshape(table.transforms.get(name, ()), (2, -1))
        if space.types[node].logged:
            own = np.column_stack([own, [NO_END, scores[-1]]])
        elif space.measured[node] and own.size:
            own[0] = space.types[node].summaries(own[0])[0] if space.binned[node] else own[0]
            own = np.column_stack([[-NO_END, own[1, 0]], own])
        lags[name] = own.tolist()
    return paired(table, lags, family.prepare)
