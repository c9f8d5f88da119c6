"""An observed site whose normalizing constant is intractable, with the rows that it observes."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from bayes_egm.binding.handlers import Intractable
from bayes_egm.binding.labels import Labelled, observed_table
from bayes_egm.data import Table
from bayes_egm.data.design import Design
from bayes_egm.data.phrases import listed
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.model import Array, Rows, StateSpace
from bayes_egm.terms.regressors import rows_of


@dataclass(frozen=True, eq=False)
class Site:
    """A site whose θ has groups is one of these for each group.

    Attributes:
        distribution: the site's distribution at u = 0. A graph's θ has a shape but no values.
        values: (n, p) its data.
        names: the name of each of its columns.
        design: of its rows.
        labels: (n,) how the table names those rows, and ``places`` where they stand in it. Both
            are None for rows of unknown origin.
    """

    name: str
    distribution: Intractable
    values: np.ndarray
    names: tuple[str, ...]
    design: Design
    labels: pd.Index | None = None
    places: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, distribution: Intractable, table: Labelled) -> "Site":
        values = np.asarray(table.values)
        return cls(name, distribution, values, table.names, table.design, table.rows, table.places)

    @property
    def is_graph(self) -> bool:
        return isinstance(self.distribution, MarkovField)

    @property
    def field(self) -> MarkovField:
        assert isinstance(self.distribution, MarkovField)
        return self.distribution

    @property
    def prefix(self) -> str:
        """A graph's variables are ``{prefix}_edges`` and ``{prefix}_nodes``."""
        return self.field.theta.name or self.name

    @property
    def hidden(self) -> np.ndarray:
        """(p,) whether a node is never observed."""
        return np.isnan(self.values).all(axis=0)

    @cached_property
    def _under_design(self) -> tuple[StateSpace, Array]:
        return self.field.under(self.design)

    @property
    def space(self) -> StateSpace:
        return self._under_design[0]

    @property
    def unit(self) -> Array:
        """(n,) each row's in ``space``."""
        return self._under_design[1]

    @cached_property
    def rows(self) -> Rows:
        return rows_of(Table(self.values, self.names, design=self.design), *self._under_design)

    @property
    def index(self) -> np.ndarray:
        """(2, n) which free shift and which edge shift each row takes."""
        return self.space.units.index[:, self.unit]

    def flat_theta(self, distribution: Intractable, residual: bool = False) -> Array:
        """Of the site's distribution in any run of the model; or with no traits in its pairs."""
        if not isinstance(distribution, MarkovField):
            return distribution.flat_theta
        if residual:
            distribution = copy(distribution)
            distribution.theta = replace(distribution.theta, traits=None)
        return distribution.flat_theta(self.space, self.design, self.unit)


def sites_of(name: str, distribution: Intractable, rows: Array, whole: Labelled) -> list[Site]:
    """What one ``numpyro.sample`` statement observes."""
    values, table = np.asarray(rows, float), observed_table(rows, whole)
    field = distribution if isinstance(distribution, MarkovField) else None
    if field and (values.ndim != 2 or values.shape[-len(field.shape()) :] != field.shape()):
        raise InputError(
            f"The site {name!r} observes an array of shape {values.shape}, but its θ has "
            f"{field.event_shape[0]} nodes"
            + "".join(f", and its shifts are for {count:,} rows" for count in field.batch_shape)
            + ". Pass rows × nodes, as `data.values` is. What varies from row to row goes into "
            "`shift` or `edge_shift`."
        )
    groups = field.theta.groups if field else ()
    for flag, asked, part in (
        ("--traits", whole.design.traits, "traits"),
        ("--random-effects", whole.design.random_effects, "varying"),
    ):
        if field and asked and not jax.tree.leaves(getattr(field.theta, part)):
            raise InputError(
                f"{flag} needs a θ from one of the `priors`, and that of the site {name!r} lacks "
                f"its `{part}`. To add to a θ's pairs, use `dataclasses.replace(theta, pairs=...)`."
            )
    if table is None and (whole.design.flags or groups):
        raise InputError(
            f"The site {name!r} observes an array whose rows are unknown, so "
            f"{listed(whole.design.flags or ['--group'])} cannot be matched to them. Observe "
            "`data.values`, or rows and columns that you pick from it by index."
        )
    if table is None:
        names = tuple(f"node {at + 1}" for at in range(values[0].size))
        return [Site(name, distribution, values, names, Design())]
    if not (field and groups):
        return [Site.of(name, distribution, table)]
    parts: list = list(table.by_group().values())
    if len(parts) != len(groups):
        raise InputError(
            f"The θ of the site {name!r} has other groups than its rows. Use the same table."
        )
    masks = (table.groups == own.groups[0] for own in parts)  # type: ignore[index]
    fields = field.by_group([None if field.unit is None else field.unit[mask] for mask in masks])
    return [
        Site.of(f"{name}_{own.theta.name}", own, x) for own, x in zip(fields, parts, strict=True)
    ]  # type: ignore[arg-type]
