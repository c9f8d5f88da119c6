"""A family and a data set, made ready for any number of fits to all or some of the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import quoted
from bayes_egm.data.reader import read_table
from bayes_egm.data.table import Table, with_notices
from bayes_egm.engine import generator
from bayes_egm.errors import InputError
from bayes_egm.memory import release_programs
from bayes_egm.model import GAP, Family
from bayes_egm.optimisers.estimator import Estimator
from bayes_egm.optimisers.limits import check_size
from bayes_egm.optimisers.methods import Diagonal, Method, Persistent
from bayes_egm.preparation import prepare
from bayes_egm.terms.regressors import rows_of, settled, under
from bayes_egm.terms.subjects import MOST_SUBJECTS
from bayes_egm.workflows.family_source import FamilyLike, family_for, nominal_of


class Fitter(Estimator):
    """Checks its inputs, and hands out solvers. ``raw`` is the table before any recoding."""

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
        rng = generator(seed)
        data = data if isinstance(data, Table) else read_table(data, nominal=nominal_of(family))
        if data.design.traits:
            raise InputError(
                "A fit cannot take --traits: the likelihood cannot tell a trait from the edges "
                "that it makes, and only a prior can. Use `bayes-egm sample`."
            )
        seen: list[Table] = []

        def family_of(table: Table) -> Family:
            seen.append(table)
            self.family = family_for(family, table)
            return self.family

        self.table = prepare(_groups_as_moderator(data), family_of, missing)
        self.table = _for_fit(self.table)
        if self.table.design.lags:  # a family's tables may depend on the rows that it is built from
            family_of(self.table)
        self.raw, design = seen[0], self.table.design
        space, unit = under(self.family.space(self.table.num_nodes), design)
        check_size(space, self.table)
        rows = rows_of(self.table, space, unit)
        if isinstance(method, Diagonal):
            design.refuse("The diagonal method", "it has no terms for that. Use the default one.")
            if rows.has_gaps:
                raise InputError(
                    "The diagonal method cannot use rows with missing values. The default method "
                    "and --method persistent can; or pass --missing drop."
                )
        release_programs()
        # Only the full prior removes the bias of lags.
        super().__init__(rows, method, enumeration, rng, constrained=not design.lags)
        self._clusters = design.clusters(self.table.num_rows)[0]
        self.num_clusters = int(self._clusters.max()) + 1

    def shuffled(self) -> np.ndarray:
        """The clusters, or without any the rows, in random order."""
        by_value = self._clusters[np.argsort(np.asarray(self.data.index), kind="stable")]
        return self.rng.permutation(pd.unique(by_value))

    def subsample(self, units: np.ndarray) -> np.ndarray:
        """The distinct rows' counts in ``units``, and any that keep a node term finite."""
        data, weights = self.data, self.table.design.row_weights(self.table.num_rows)
        assert data.index is not None
        counts = np.bincount(data.index, weights * np.isin(self._clusters, units), len(data.counts))
        for node in np.flatnonzero(~self.space.continuous):
            codes, table = data.node_codes[node], self.space.node_statistics[node]
            everywhere, here = (np.setdiff1d(seen, GAP) for seen in (codes, codes[counts > 0]))
            if _dimension(table[here]) < _dimension(table[everywhere]):
                for code in np.setdiff1d(everywhere, here):
                    row = self.rng.choice(np.flatnonzero(codes == code))
                    counts[row] = min(1, data.counts[row])
        return counts


def _for_fit(table: Table) -> Table:
    design = table.design
    if (count := sum(len(design.levels[name]) for name in design.random_effects)) > MOST_SUBJECTS:
        raise InputError(
            f"The random effects have {count:,} levels, and a fit takes up to {MOST_SUBJECTS:,}. "
            "Use `bayes-egm sample`, which takes any number, or --cluster."
        )
    return settled(replace(table, design=replace(design, for_fit=True))) if count else table


def _groups_as_moderator(table: Table) -> Table:
    if table.groups is None:
        return table
    name, design = table.group_column, table.design
    if name == design.subject:
        raise InputError(
            f"Column {quoted(name)} is both the group and the subject. Leave --group out. "
            "For each person's own networks, use `bayes-egm sample`."
        )
    design = replace(
        design,
        columns=design.columns | {name: table.groups},
        moderators=tuple(dict.fromkeys([name, *design.moderators])),
        covariates=tuple(other for other in design.covariates if other != name),
    )
    notice = (
        "A fit takes groups as a moderator: the table of moderation holds each group's "
        "differences from the first."
    )
    return with_notices(replace(table, design=design, groups=None), [notice])


def _dimension(points: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(points - points[:1])) if len(points) else -1
