"""Categories with no order."""

import numpy as np
import pandas as pd

from bayes_egm.data.columns import MOST_NOMINAL_LEVELS, too_many_levels
from bayes_egm.data.nodes.base import Support
from bayes_egm.data.nodes.ordinal import Ordinal
from bayes_egm.data.nodes.recoding import as_levels, label_of
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.data.table import Table, name_row
from bayes_egm.errors import InputError


class Nominal(Ordinal):
    """Each level but the first has a score, its indicator."""

    name, ordered = "nominal", False

    def prepare(self, table: Table) -> Table:
        for j, (name, column) in enumerate(zip(table.names, table.values.T, strict=True)):
            tally = pd.Series(column).value_counts()
            if len(tally) > MOST_NOMINAL_LEVELS:
                raise too_many_levels(name, len(tally))
            if lonely := tally.index[tally == 1].tolist():
                also = listed([label_of(table, j, level) for level in lonely[1:]])
                raise InputError(
                    f"Only {name_row(table.rows, int((column == lonely[0]).argmax()))} has the "
                    f"level {label_of(table, j, lonely[0])} in the nominal column {quoted(name)}"
                    f"{f' (likewise {also})' * bool(also)}, and one row says nothing of a "
                    "level's edges. Correct it if it is a slip, merge it with another level, or "
                    "read it as missing with --missing-codes."
                )
        return as_levels(table, keep_labels=True)

    def tabulate(self, column: np.ndarray, weights: np.ndarray) -> Support:
        support = super().tabulate(column, weights)
        return support._replace(scores=support.statistics)

    def contrasts(self, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Each level is set against the commoner ones, so that the labels play no part."""
        if scores.shape[1] == 1:
            return scores
        return np.eye(len(scores))[:, np.argsort(shares, kind="stable")[:-1]]

    def score_labels(self, support: Support, coding: dict[str, float]) -> tuple[str, ...]:
        labels = {code: label for label, code in reversed(coding.items())}
        return tuple(labels[value] for value in support.values[1:])
