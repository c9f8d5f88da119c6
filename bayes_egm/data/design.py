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
SINGLE = ("weights", "strata", "cluster", "time", "day", "subject", "exposure")
PARTS = ("covariates", "moderators", *SINGLE, "min_total", "random_effects", "traits")
#: The column that numbers a series' rows, so that a row follows the one that has one less.
MOMENT = "(moment)"
#: The column that counts the clusters in each row's stratum, before any rows were dropped.
DRAWN = "(clusters drawn)"
#: The columns of a series that say how far through its subject's diary a row is, from 0 to 1, and
#: where in its day.
PROGRESS, TIME_OF_DAY = "(progress)", "(time of day)"
NO_END, _MANY_LEVELS = 1e300, 30
#: Of the shipped terms whose effects only a prior tells apart.
POOLED_ROLES = ("curve", "trend", "subject", "random_effect")


def lag_name(node: str) -> str:
    """The covariate that holds a node's value in the row before."""
    return f"{node} (before)"


def missing_name(covariate: str) -> str:
    """The indicator of the rows that lack it."""
    return f"{covariate} (missing)"


def lag_scores(column: np.ndarray, values: list[float], scores: list[float]) -> np.ndarray:
    """By one of ``Design.lags``. A value that stands in for a missing one may lie between two."""
    if values[-1] == NO_END:
        return np.append(scores, np.nan)[
            np.searchsorted(values, column, "right") - 1 + np.isnan(column)
        ]
    return np.interp(column, values, scores)


class Regressor(NamedTuple):
    """A column of numbers, or the indicator of one level of a column of labels.

    Algorithms see (value − mean) / scale, and users see effects per unit as typed. The ``role`` is
    that of the term which it belongs to. The column may be one of a design's ``curves``, and a
    level is then the subject in whose rows alone it counts.
    """

    column: str
    level: str | None
    mean: float
    scale: float
    moderates: bool
    role: str = "covariate"
    shapes: bool = False

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


@dataclass(frozen=True, eq=False)
class Design:
    """The columns that describe each row and are no nodes, and the part that each plays.

    Attributes:
        columns: (n,) floats, or labels in an object array. A kept one may have gaps, and so may
            a covariate until a model has the table.
        covariates: the columns that move only node terms.
        moderators: those that move the edges too.
        regressors: of every term, the moderators' first. ``terms.settled`` sets them.
        levels: of each labelled column among them, in sorted order. The first has no regressor.
        interval: the usual time between prompts, in days, if the times are stamps.
        sentences: what the terms say of themselves.
        own_terms: those that a user added. A stored design has only their regressors.
        lags: once each row has the row before, that of every node as a covariate: the values and
            the scores that go with them, or two empty lists if the value itself serves. Bins of
            counts end in ``NO_END``, and a table that takes any value starts with minus that.
        references: the level that comes first, for the columns that the user gave one.
        assume: the assumptions that are not to be checked.
        curves: functions of a column that serve as regressors: its name, then values and heights
            with straight lines between, or two empty lists for the logarithm.
        personal_trends: how many of the curves of ``PROGRESS`` each subject has of their own.
        shaping: the covariates that move every node term, and not only the score's.
        varies_by_subject: whether each subject's networks vary round the average.
        for_fit: whether the levels of the random effects are regressors, as a fit needs.
        filled: what stands in for each covariate that some rows lack.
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
    exposure: str | None = None
    random_effects: tuple[str, ...] = ()
    traits: int | None = None
    references: dict[str, str] = field(default_factory=dict)
    assume: tuple[str, ...] = ()
    curves: dict[str, list] = field(default_factory=dict)
    personal_trends: int = 0
    shaping: tuple[str, ...] = ()
    varies_by_subject: bool = False
    for_fit: bool = False
    filled: dict[str, Any] = field(default_factory=dict)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a new row needs."""
        named = *self.moderators, *self.covariates, *filter(None, [self.exposure]), *self.lags
        others = (own.column for own in self.regressors if own.column not in self.curves)
        return tuple(dict.fromkeys([*named, *others, *self.levels]))

    @property
    def factors(self) -> tuple[str, ...]:
        """The columns whose labels are a sample from many, so that a new row may have another."""
        return (*self.random_effects, *filter(None, [self.subject]))

    @property
    def unit(self) -> str | None:
        """The column within whose labels rows may repeat each other."""
        return self.cluster or self.subject or next(iter(self.random_effects), None)

    def assumes(self, name: str) -> bool:
        return bool({name, "all"} & {*self.assume})

    def index(self, name: str) -> np.ndarray:
        """(n,) each row's place among a column's ``levels``."""
        return pd.Index(self.levels[name]).get_indexer(self.columns[name])

    def curves_of(self, column: str) -> list[str]:
        """The smooth ones, from the smoothest on."""
        return [name for name, own in self.curves.items() if own[0] == column and own[1]]

    @property
    def for_errors(self) -> "Design":
        """In a fit, subjects whose networks differ are clusters.

        So are the labels of a large random effect, whose many estimated levels fit too well.
        """
        finest = max(self.random_effects, key=lambda name: len(self.levels[name]), default="")
        if len(self.levels.get(finest, ())) >= _MANY_LEVELS and not (self.cluster or self.subject):
            return replace(self, cluster=finest)
        return replace(self, cluster=self.subject) if self.varies_by_subject else self

    def of_role(self, role: str) -> list[Regressor]:
        return [regressor for regressor in self.regressors if regressor.role == role]

    def has_role(self, role: str) -> np.ndarray:
        """(regressors,)."""
        return np.array([regressor.role == role for regressor in self.regressors], bool)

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

    def effect(self, values: np.ndarray) -> float:
        """Kish's design effect of the clusters on the means of (n, k) values, and at least 1."""
        if self.cluster is None:
            return 1.0
        centred = pd.DataFrame(values - values.mean(axis=0))
        totals = centred.groupby(self.clusters(len(values))[0]).sum()
        return max(1.0, (totals**2).sum(axis=None) / max((centred**2).sum(axis=None), 1e-300))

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

    def matrix(self, regressors: Sequence[Regressor] | None = None) -> np.ndarray:
        """(regressors, n) standardised values, by default of them all."""
        chosen = self.regressors if regressors is None else regressors
        return np.array([(self.raw(r.column, r.level) - r.mean) / r.scale for r in chosen])

    def raw(self, column: str, level: str | None) -> np.ndarray:
        if column in self.curves:
            source, *table = self.curves[column]
            own = (
                np.interp(self.columns[source], *table)
                if table[0]
                else np.log(self.columns[source])
            )
            return own if level is None else own * self.raw(str(self.subject), level)
        if self.lags.get(column, [[]])[0]:
            return lag_scores(self.columns[column], *self.lags[column])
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
