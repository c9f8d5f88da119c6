"""A family and a data set, made ready for any number of fits to all or some of the rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_egm.data.network import check_network, usable_rows
from bayes_egm.data.reader import read_table
from bayes_egm.data.table import Table
from bayes_egm.engine import OFTEN, generator
from bayes_egm.errors import InputError
from bayes_egm.model import GAP, Rows
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.curvature import Curvature
from bayes_egm.optimisers.exact import ExactSolver
from bayes_egm.optimisers.limits import check_size
from bayes_egm.optimisers.methods import Diagonal, Method, Persistent
from bayes_egm.optimisers.monte_carlo import MonteCarloSolver
from bayes_egm.workflows.family_source import FamilyLike, family_for


def training_rows(data: Any, missing: str) -> Table:
    table = read_table(data)
    if table.groups is not None:
        raise InputError(
            "fit estimates one network, and the data have groups. Fit each group's rows in turn, "
            "or leave the grouping column out with --exclude in place of --group."
        )
    return usable_rows(table, missing)


class Fitter:
    """Checks its inputs, and hands out solvers.

    Attributes:
        raw: the table before the family recoded it.
        exact: whether the solvers enumerate.
    """

    def __init__(
        self,
        family: FamilyLike,
        data: Any,
        method: Method | None,
        enumeration: bool,
        missing: str,
        seed: int,
    ) -> None:
        if not isinstance(method, Persistent | Diagonal | None):
            raise InputError(
                f"The method is {method!r}. Choose Persistent or Diagonal; contrastive divergence "
                "is for Boltzmann machines only."
            )
        self.rng = generator(seed)
        self.raw = training_rows(data, missing)
        self.family = family_for(family, self.raw)
        self.table = check_network(self.family.prepare(self.raw))
        self.space = self.family.space(self.table.num_nodes)
        check_size(self.space, self.table)
        self.data = Rows.from_values(self.space, self.table.values, self.table.names)
        if isinstance(method, Diagonal) and self.data.has_gaps:
            raise InputError(
                "The diagonal method cannot use rows with gaps. The default method and "
                "--method persistent can; or pass --missing drop."
            )
        self.enumeration = enumeration
        self.exact = method is None and OFTEN.allowed(enumeration).sums_likelihood(self.data)
        self.method = method or Persistent()
        self.coordinates = Coordinates.from_data(self.data)

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature.from_data(self.data, self.coordinates, self.rng)

    def solver(self, counts: np.ndarray | None = None) -> ExactSolver | MonteCarloSolver:
        """For all rows, or for the subsample that has ``counts`` of each distinct row."""
        rows = self.data if counts is None else replace(self.data, counts=counts)
        if self.exact:
            return ExactSolver(rows, self.coordinates)
        return MonteCarloSolver(
            self.data, rows, self.coordinates, self._curvature, self.method, self.rng
        )

    def shuffled(self) -> np.ndarray:
        """(n,) each row's position among the distinct rows, in random order."""
        positions = np.arange(len(self.data.counts))
        return self.rng.permutation(np.repeat(positions, self.data.counts.astype(int)))

    def subsample(self, rows: np.ndarray) -> np.ndarray:
        """The counts of ``rows``, plus any row without which a node term would be infinite."""
        counts = np.bincount(rows, minlength=len(self.data.counts)).astype(float)
        for codes, table in zip(self.data.codes, self.space.node_statistics, strict=True):
            everywhere, here = (np.setdiff1d(seen, GAP) for seen in (codes, codes[counts > 0]))
            if _dimension(table[here]) < _dimension(table[everywhere]):
                for code in np.setdiff1d(everywhere, here):
                    counts[self.rng.choice(np.flatnonzero(codes == code))] = 1
        return counts


def _dimension(points: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(points - points[:1])) if len(points) else -1
