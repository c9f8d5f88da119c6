"""How the rows came about: their covariates, weights and clusters, their times, any cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.errors import InputError

HIDDEN_UNITS = (
    "hidden units can stand in for a covariate or a cut-off, and have no weights of their own to "
    "which a design's errors could apply. Use a network of the observed columns."
)


#: The options of ``read_table`` that describe a study: those that name one column, and all.
SINGLE = ("weights", "strata", "cluster", "time", "day", "subject")
PARTS = ("covariates", "moderators", *SINGLE[:3], "min_total", *SINGLE[3:])
#: The column that numbers a series' rows, so that a row follows the one that has one less.
MOMENT = "(moment)"
#: The column that counts the clusters in each row's stratum, before any rows were dropped.
DRAWN = "(clusters drawn)"
NO_END = 1e300


def lag_name(node: str) -> str:
    """The covariate that holds a node's value in the row before."""
    return f"{node} (before)"


class Regressor(NamedTuple):
    """A column of numbers, or the indicator of one level of a column of labels.

    Algorithms see (value − mean) / scale, and users see effects per unit as typed. The ``role`` is
    that of the term which it belongs to.
    """

    column: str
    level: str | None
    mean: float
    scale: float
    moderates: bool
    role: str = "covariate"

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


@dataclass(frozen=True, eq=False)
class Design:
    """The columns that describe each row and are no nodes, and the part that each plays.

    Attributes:
        columns: (n,) floats, or labels in an object array. Only a kept one may have gaps.
        covariates: the columns that move only node terms.
        moderators: those that move the edges too.
        regressors: of every term, the moderators' first. ``terms.settled`` sets them.
        levels: of each labelled column among them, in sorted order. The first has no regressor.
        interval: the usual time between prompts, in days, if the times are stamps.
        sentences: what the terms say of themselves.
        own_terms: those that a user added. A stored design has only their regressors.
        lags: once each row has the row before, that of every node as a covariate: the values and
            the scores that go with them, or two empty lists if the value itself serves. Bins of
            counts end in ``NO_END``.
    """

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    covariates: tuple[str, ...] = ()
    moderators: tuple[str, ...] = ()
    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None
    min_total: float | None = None
    keep: tuple[str, ...] = ()
    regressors: tuple[Regressor, ...] = ()
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    time: str | None = None
    day: str | None = None
    subject: str | None = None
    dates: str | None = None
    repeats: str | None = None
    interval: float | None = None
    lags: dict[str, list[list[float]]] = field(default_factory=dict)
    sentences: tuple[str, ...] = ()
    own_terms: tuple[Any, ...] = ()

    @property
    def predictors(self) -> tuple[str, ...]:
        named = *self.moderators, *self.covariates, *self.lags
        return tuple(
            dict.fromkeys([*named, *(own.column for own in self.regressors), *self.levels])
        )

    def of_role(self, role: str) -> list[Regressor]:
        return [regressor for regressor in self.regressors if regressor.role == role]

    @property
    def series(self) -> list[str]:
        """The columns that say which row follows which."""
        return [name for name in (self.subject, self.day, self.time) if name is not None]

    @property
    def is_survey(self) -> bool:
        """Whether the spread of estimates must come from the design."""
        return any(name is not None for name in (self.weights, self.strata, self.cluster))

    @property
    def flags(self) -> list[str]:
        """The flags and terms in use; none for independent rows from one population."""
        used = [f"--{p.replace('_', '-')}" for p in PARTS if getattr(self, p) not in (None, ())]
        roles = dict.fromkeys(regressor.role for regressor in self.regressors)
        return used or [f"the term {quoted(role)}" for role in roles]

    def refuse(self, subject: str, reason: str) -> None:
        """For a method that takes only independent rows from one population."""
        if self.flags:
            raise InputError(f"{subject} cannot take {listed(self.flags)}: {reason}")

    def select_rows(self, chosen: np.ndarray) -> "Design":
        return replace(self, columns={name: x[chosen] for name, x in self.columns.items()})

    def row_weights(self, num_rows: int) -> np.ndarray:
        """(n,) with a mean of 1."""
        if self.weights is None:
            return np.ones(num_rows)
        return self.columns[self.weights] / self.columns[self.weights].mean()

    def clusters(self, num_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each row's cluster and (clusters,) each one's stratum, both numbered from 0.

        Clusters are nested in strata. Without any, each row is a cluster of its own.
        """
        strata, clusters = (
            default if name is None else pd.factorize(self.columns[name], sort=True)[0]
            for name, default in (
                (self.strata, np.zeros(num_rows, int)),
                (self.cluster, np.arange(num_rows)),
            )
        )
        keys, clusters = np.unique(strata * num_rows + clusters, return_inverse=True)
        return clusters, keys // num_rows

    def drawn(self, num_rows: int) -> np.ndarray:
        """(strata,) how many clusters each had in the whole sample, with rows left or not."""
        clusters, strata = self.clusters(num_rows)
        counts = np.bincount(strata)
        if DRAWN in self.columns:
            counts[strata[clusters]] = self.columns[DRAWN]
        return counts

    def written(self, rows: np.ndarray) -> pd.DataFrame:
        """The covariates of some rows, as the user wrote them."""
        frame = pd.DataFrame({name: self.columns[name][rows] for name in self.predictors})
        numeric = frame.select_dtypes(float)
        return frame.astype({name: int for name, x in numeric.items() if not (x % 1).any()})

    def matrix(self) -> np.ndarray:
        """(regressors, n) standardised values."""
        return np.array([(self.raw(r.column, r.level) - r.mean) / r.scale for r in self.regressors])

    def raw(self, column: str, level: str | None) -> np.ndarray:
        values, scores = self.lags.get(column, ([], []))
        if values:
            return np.array(scores)[np.searchsorted(values, self.columns[column], "right") - 1]
        return self.columns[column] if level is None else (self.columns[column] == level) * 1.0

    def describe(self, num_rows: int) -> list[str]:
        """One sentence for each part of the design."""
        sentences = list(self.sentences)
        if self.is_survey:
            strata = self.clusters(num_rows)[1]
            parts = [f"the weights in {quoted(self.weights)}"] * (self.weights is not None)
            parts += [counted(len(strata), "cluster")] * (self.cluster is not None)
            parts += [f"{strata.max() + 1:,} strata"] * (self.strata is not None)
            sentences.append(f"The uncertainty allows for {listed(parts)}.")
            if self.cluster and (empty := self.drawn(num_rows).sum() - len(strata)):
                sentences.append(f"It also counts {counted(empty, 'cluster')} with no rows left.")
        if self.min_total is not None:
            sentences.append(
                f"Only rows whose codes sum to {number_text(self.min_total)} or more could enter "
                "the sample. The estimates describe the population before that screening."
            )
        return sentences


def joined_designs(designs: Sequence[Design]) -> Design:
    """The design of some parts of one table, one below another."""
    first = designs[0]
    columns = {name: np.concatenate([d.columns[name] for d in designs]) for name in first.columns}
    return replace(first, columns=columns)
