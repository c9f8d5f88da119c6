"""Subjects: each person has a level of their own on every node, and networks round the average."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.data.design import MOMENT, PROGRESS, Design, Regressor
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.model import Array, StateSpace, Theta, Varying
from bayes_egm.terms.base import Assumption, Term, drawn, scatter, spread
from bayes_egm.terms.levels import normal_levels, record_spread, spread_variables
from bayes_egm.terms.notes import note_part
from bayes_egm.terms.residuals import Residuals, label_means

MOST_SUBJECTS = 500
#: With fewer rows for each subject, what their first row says of their level matters.
SHORT_PANEL = 15
#: For binary nodes: the scale of the half-normal prior on the usual sd of an edge among subjects.
#: Then the sd of the logarithm of one edge's own, about that.
_USUAL_SD, _UNEVENNESS = 0.3, 0.5
#: How far a subject's answers range, in their sds, and the sd of what deviations add beyond that.
_RANGE, _MOST_NATS = 2.5, 2.5


class Subjects(Term):
    """``allowed`` marks the cells that the prior does not fix at zero."""

    role, table, pooled = "subject", "subjects", True

    def __init__(self, allowed: np.ndarray | None = None) -> None:
        self.allowed = allowed

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        name = str(data.design.subject)
        if (count := len(set(data.design.columns[name]))) > MOST_SUBJECTS:
            raise InputError(
                f"Column {quoted(name)} has {count:,} subjects, each with terms of their own, and "
                f"the limit is {MOST_SUBJECTS:,}. Take a sample of the subjects."
            )
        return {name: data.design.columns[name]}

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        """Each subject's levels less the first's."""
        if len(data.levels(str(data.design.subject))) <= shape[0]:
            raise InputError(
                f"Some subjects have no rows in the group {name!r}, and so no levels there. To "
                "compare groups of people, pass the grouping column as --moderators in place of "
                "--group."
            )
        self._residuals, about = Residuals.of(data, space), (name, "Subjects' levels")
        levels, self._covariance = normal_levels(
            f"{name}_subject", 1 + shape[0], self._residuals, space, about
        )
        if data.design.lags and data.num_rows < SHORT_PANEL * len(levels):
            carried = _from_first_rows(name, data.design, self._residuals.units(space))
            levels, self._covariance = levels + carried, self._covariance + jnp.cov(carried.T)
        scales = np.array([[regressor.scale] for regressor in data.design.of_role(self.role)])
        return (levels[1:] - levels[:1]) * scales

    def varying(self, name: str, data: Table, space: StateSpace, theta: Theta) -> list[Varying]:
        design, site = data.design, f"{name}_subject"
        if not (design.lags and design.of_role(self.role)):
            return []
        temporal = jnp.asarray(theta.effects)[design.has_role("lag")]
        lags = 0
        if len(temporal) == space.num_scores:  # else the rows before lack a nominal node's level
            lags = space.typed_scores(space.typed_scores(temporal, -1).T, -1).T
        record_spread(site, self._covariance, self._residuals, space, theta, lags)
        if not design.varies_by_subject:
            return []
        own = self._deviations(name, data, space)
        numpyro.deterministic(f"{site}_offsets", own.nodes)
        numpyro.deterministic(f"{site}_temporal", temporal[None] + jnp.asarray(own.slopes))
        if own.pairs is not None:
            numpyro.deterministic(f"{site}_edges", theta.pairs[None] + own.pairs)
        return [own]

    def variables(self, name: str, design: Design) -> dict[str, tuple[str, ...]]:
        own = {
            "offsets": ("subject", "score"),
            "edges": ("subject", "cell"),
            "temporal": ("subject", "lag", "score"),
            "edges_sd": ("edge",),
            "temporal_sd": ("lag", "score"),
            "edges_usual_sd": (),
            "temporal_usual_sd": (),
        }
        site = f"{name}_subject"
        return spread_variables(site) | {f"{site}_{part}": dims for part, dims in own.items()}

    def _deviations(self, name: str, data: Table, space: StateSpace) -> Varying:
        """They act about each subject's own means, and so leave the subject's level alone.

        What all of them share acts as the average does. Otherwise it could cancel a large average,
        through which each subject's own mean would pass for their level.
        """
        design, site, residuals = data.design, f"{name}_subject", self._residuals
        index, before = design.index(str(design.subject)), design.matrix(design.of_role("lag")).T
        means, count = label_means(before, index), index.max() + 1
        within, centres = (
            (before - means[index]).std(axis=0).clip(min=0.3),
            label_means(residuals.scores, index),
        )
        if data.num_rows < SHORT_PANEL * count:  # such a mean gives away the rows that it is of
            means, centres = 0 * means, 0 * centres + centres.mean(axis=0)
        units, spreads = residuals.units(space), residuals.covariance.diagonal() ** 0.5
        rows, scales = data.num_rows / count, np.array([[r.scale] for r in design.of_role("lag")])

        information = rows * np.outer(within, spreads) ** 2
        slopes, sd = _about_zero(
            f"{site}_temporal", count, np.outer(0.5 / within, units), information
        )
        shares, change = np.bincount(index) / len(index), space.typed_scores(np.eye(len(units)))
        nodes = -jnp.einsum("nl,nla->na", means, slopes - jnp.tensordot(shares, slopes, 1)[None])
        numpyro.deterministic(f"{site}_temporal_sd", jnp.sqrt(sd**2 @ change**2) / scales)
        pairs = None
        if not space.negative_edges and self.allowed is not None and self.allowed.any():
            unit, product = (
                space.cell_set.pairs(np.outer(x, x))[self.allowed] for x in (units, spreads)
            )
            limits = _limits(space, residuals.scores, index)[:, self.allowed]
            cells, sd = _about_zero(f"{site}_edges", count, unit, 4 * rows * product**2, limits)
            pairs = scatter(cells, self.allowed)
            own, shared = space.cell_set.matrix(pairs), space.cell_set.matrix(shares @ pairs)
            pulls = jnp.einsum("nab,nb->na", own, centres) - (centres - shares @ centres) @ shared
            nodes -= 2 * space.signs[0] * pulls
            sizes = space.edge_sizes(scatter(sd, self.allowed)) * abs(space.edge_units)
            numpyro.deterministic(f"{site}_edges_sd", sizes)
            pairs = space.typed_cells(pairs)
        words = (
            "Each subject's same-time and temporal edges were normal about the average. An edge's "
            "standard deviation was log-normal about its network's, which was half-normal. It was "
            "held lower for a subject who kept to one end of the scales."
        )
        parts = ("usual_base", "sd_base", "base")
        note_part(
            name,
            [f"{site}_{kind}_{part}" for kind in ("edges", "temporal") for part in parts],
            words,
        )
        typed = space.typed_scores(slopes) / scales[None]
        return Varying(str(design.subject), space.typed_scores(nodes), pairs, typed)

    def sentences(self, design: Design) -> list[str]:
        count = len(design.levels[str(design.subject)])
        return [
            f"Each of the {count:,} subjects in {quoted(design.subject)} has levels of their own, "
            "under a shared normal prior. Both networks are within subjects"
            + ", and are averages over subjects who may differ" * design.varies_by_subject
            + "."
        ] * (count > 1)

    def labels(self, regressor: Regressor, node: str, names: tuple[str, ...]) -> tuple[str, str]:
        return node, str(regressor.level)


def short_panel(table: Table) -> list[str]:
    """The problem of a fit whose subjects have too few rows to be given their estimated levels."""
    count = 1 + len(table.design.of_role("subject"))
    return [
        f"The subjects have {table.num_rows / count:.3g} modelled rows each. With under "
        f"{SHORT_PANEL}, a fit takes some of their levels for each node's effect on itself. Use "
        "`bayes-egm sample`, which allows for that."
    ] * (count > 1 and table.num_rows < SHORT_PANEL * count)


def _from_first_rows(name: str, design: Design, units: np.ndarray) -> Array:
    """(subjects, A) levels in proportion to each subject's first row, which is never modelled.

    That row already carries its subject's level. Were the two taken as unrelated, the level would
    pass for each node's effect on itself.
    """
    order = np.argsort(design.columns.get(PROGRESS, design.columns[MOMENT]), kind="stable")
    firsts = order[np.unique(design.index(str(design.subject))[order], return_index=True)[1]]
    before = design.matrix(design.of_role("lag")).T[firsts]
    words = (
        "Those levels were regressed on each subject's first row (Wooldridge, 2005), with normal "
        "priors on the slopes."
    )
    note_part(name, [f"{name}_first_row_base"], words)
    shape = before.shape[1], len(units)
    own = np.eye(*shape) if shape[0] == shape[1] else 1
    slopes = drawn(f"{name}_first_row", dist.Normal(0.0, (0.5 + own) * units), shape)
    return (before - before.mean(axis=0)) @ slopes


def _limits(space: StateSpace, scores: np.ndarray, index: np.ndarray) -> np.ndarray:
    """(subjects, cells) the largest sd of each deviation.

    For someone at the floor of every scale, slightly stronger edges would make the far corner the
    likeliest state. The likelihood forbids that, but by a wall that no Gibbs chain gets to see. So
    the deviations may add only a few nats beyond the range of a subject's own answers.
    """
    centres, rows = label_means(scores, index), np.bincount(index)[:, None]
    squares = (scores - centres[index]) ** 2
    variances = (rows * label_means(squares, index) + 3 * np.nanmean(squares, axis=0)) / (rows + 2)
    table = np.where(space.by_score(space.possible), space.scores[..., 0], np.nan)
    reach = np.maximum(np.nanmax(table, axis=1) - centres, centres - np.nanmin(table, axis=1))
    usual = np.where(
        space.by_score(space.continuous), reach, reach.clip(max=_RANGE * variances**0.5)
    )
    j, k = space.cell_set.ends
    beyond = reach[:, j] * reach[:, k] - usual[:, j] * usual[:, k]
    return _MOST_NATS / (2 * len(j) ** 0.5 * beyond.clip(min=1e-6))


def _about_zero(
    site: str, count: int, units: np.ndarray, information: np.ndarray, limits: Array = np.inf
) -> tuple[Array, Array]:
    """(count, ...) normal deviations, centred as far as the data are strong, and their sds."""
    usual = numpyro.deterministic(f"{site}_usual_sd", spread(f"{site}_usual_base", _USUAL_SD))
    own = numpyro.sample(f"{site}_sd_base", dist.Normal().expand(units.shape).to_event())
    sd = usual * units[None] * jnp.exp(_UNEVENNESS * (own - own.mean()))[None]
    sd = sd / (1 + (sd / limits) ** 4) ** 0.25
    width = jnp.sqrt(1 + information[None] * sd**2)
    law = dist.Normal(0.0, width).expand((count, *units.shape)).to_event()
    return numpyro.sample(f"{site}_base", law) * sd / width, jnp.sqrt((sd**2).mean(axis=0))


class SameEdges(Assumption):
    """People nearly always differ, and a prior shrinks what is not there. So no test is made."""

    name, words = "same-edges", "all subjects have the same edges"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return bool(table.design.of_role("subject"))

    def examine(self, table: Table, space: StateSpace) -> Table | None:
        if table.design.varies_by_subject:
            return None
        return replace(table, design=replace(table.design, varies_by_subject=True))
