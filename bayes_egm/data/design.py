"""How the rows came about: their covariates, weights and clusters, their times, any cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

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
NO_END = 1e300


def lag_name(node: str) -> str:
    """The covariate that holds a node's value in the row before."""
    return f"{node} (before)"


class Term(NamedTuple):
    """A numeric covariate, or the indicator of one level of a labelled one.

    Algorithms see (value − mean) / scale, and users see effects per unit as typed. The ``role`` is
    covariate, lag for a node in the row before, or subject.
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
        columns: (n,) floats, or labels in an object array, with no gaps.
        covariates: the columns that move only node terms.
        moderators: those that move the edges too.
        terms: of both, the moderators' first. They are set once the rows to use are known.
        levels: of each labelled one, in sorted order. The first has no term.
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
    terms: tuple[Term, ...] = ()
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    time: str | None = None
    day: str | None = None
    subject: str | None = None
    lags: dict[str, list[list[float]]] = field(default_factory=dict)

    @property
    def predictors(self) -> tuple[str, ...]:
        people = [self.subject] if self.subject in self.levels else []
        return (*self.moderators, *self.covariates, *self.lags, *map(str, people))

    @property
    def series(self) -> list[str]:
        """The columns that say which row follows which."""
        return [name for name in (self.subject, self.day, self.time) if name is not None]

    def role(self, column: str) -> str:
        return (
            "lag" if column in self.lags else "subject" if column == self.subject else "covariate"
        )

    @property
    def is_survey(self) -> bool:
        """Whether the spread of estimates must come from the design."""
        return any(name is not None for name in (self.weights, self.strata, self.cluster))

    @property
    def flags(self) -> list[str]:
        """The flags that are in use; none for independent rows from one population."""
        return [f"--{p.replace('_', '-')}" for p in PARTS if getattr(self, p) not in (None, ())]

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

    def units(self, num_rows: int) -> tuple[np.ndarray, np.ndarray]:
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

    def written(self, rows: np.ndarray) -> pd.DataFrame:
        """The covariates of some rows, as the user wrote them."""
        frame = pd.DataFrame({name: self.columns[name][rows] for name in self.predictors})
        numeric = frame.select_dtypes(float)
        return frame.astype({name: int for name, x in numeric.items() if not (x % 1).any()})

    def matrix(self) -> np.ndarray:
        """(terms, n) standardised values."""
        return np.array([(self.raw(t.column, t.level) - t.mean) / t.scale for t in self.terms])

    def raw(self, column: str, level: str | None) -> np.ndarray:
        values, scores = self.lags.get(column, ([], []))
        if values:
            return np.array(scores)[np.searchsorted(values, self.columns[column], "right") - 1]
        return self.columns[column] if level is None else (self.columns[column] == level) * 1.0

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """(terms, patterns) the distinct columns of ``matrix``, and (n,) each row's among them."""
        distinct, index = np.unique(self.matrix(), axis=1, return_inverse=True)
        return distinct, index.ravel()

    def describe(self, num_rows: int) -> list[str]:
        """One sentence for each part of the design."""
        sentences = []
        for names, verb in ((self.covariates, "node terms"), (self.moderators, "nodes and edges")):
            shown = [
                quoted(name) + (f" (against {quoted(levels[0])})" if levels else "")
                for name, levels in ((name, self.levels.get(name)) for name in names)
            ]
            sentences += [f"The {verb} are adjusted for {listed(shown, 12)}."] * bool(names)
        if self.moderators:
            sentences[-1] += " The table of edges holds them at the moderators' mean."
        if len(self.levels.get(str(self.subject), ())) > 1:
            sentences.append(
                f"Each of the {len(self.levels[str(self.subject)]):,} subjects in "
                f"{quoted(self.subject)} has levels of their own, under a shared normal prior. "
                "Both networks are within subjects."
            )
        if self.is_survey:
            strata = self.units(num_rows)[1]
            parts = [f"the weights in {quoted(self.weights)}"] * (self.weights is not None)
            parts += [counted(len(strata), "cluster")] * (self.cluster is not None)
            parts += [f"{strata.max() + 1:,} strata"] * (self.strata is not None)
            sentences.append(f"The uncertainty allows for {listed(parts)}.")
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
