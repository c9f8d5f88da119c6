"""What a survey's weights, strata and clusters can support, and on how many degrees of freedom."""

import numpy as np
import pandas as pd

from bayes_egm.data.design import POOLED_ROLES, Design
from bayes_egm.data.phrases import counted, listed, quoted
from bayes_egm.data.table import Table, name_row
from bayes_egm.errors import InputError

#: Labels that start again in each stratum are at most as many as the strata, within these bounds.
_RESTARTING_LABELS = 5, 10
#: With fewer degrees of freedom, t exceeds the normal's 95% limit by over 5%.
_FEW_DEGREES = 24
_LEAST_DEGREES = 2
#: How far 1 / degrees may fall short of Kish's figure, and of Satterthwaite's, which takes the
#: worst case. An error of 0.05 adds about one point to the 5% of false findings.
_SLACK = np.array([0.02, 0.05])
#: Weights that leave less than this share of the rows' worth are more likely a mistake.
_LEAST_WORTH = 0.1
#: Rows that uneven weights must be worth, or cells that the heavy ones miss go unnoticed.
_FEWEST_ROWS = 60


def degrees_of_freedom(design: Design) -> np.ndarray:
    """(1 + regressors,) of Student's t: for the network, and for each regressor's terms.

    They are the clusters that have rows less their strata, as in R's survey package, unless a few
    clusters or strata hold most of the information. Then they are Kish's effective number of
    clusters less one, or Satterthwaite's figure over the strata.
    """
    if not design.is_survey:
        return np.full(1 + len(design.regressors), np.inf)
    count = len(next(iter(design.columns.values())))
    (clusters, strata), drawn = design.clusters(count), design.drawn(count)
    # A subpopulation with one cluster in each stratum still varies against the empty ones.
    nominal = np.clip(_LEAST_DEGREES, len(strata) - len(drawn), (drawn - 1).sum())
    weights, basis = design.row_weights(count), np.ones((1, count))
    # A prior holds the levels, curves and trends, which go by the network's figure.
    free = [at for at, r in enumerate(design.regressors) if r.role not in POOLED_ROLES]
    if design.cluster and free:
        basis = np.vstack([basis, design.matrix([design.regressors[at] for at in free])])
    degrees = []
    for residuals in np.linalg.pinv((basis * weights) @ basis.T) @ basis:
        information = np.bincount(clusters, weights * residuals**2)
        variances = np.bincount(strata, information**2)
        effective = (
            information.sum() ** 2 / variances.sum() - 1,
            variances.sum() ** 2 / (variances**2 / (drawn - 1).clip(min=1)).sum(),
        )
        degrees.append(1 / max(1 / nominal, *(1 / np.maximum(effective, 0.1) - _SLACK)))
    found = np.full(1 + len(design.regressors), degrees[0])
    found[1:][free] = degrees[1:] or degrees[0]
    return found.clip(min=1)


def survey_problems(table: Table) -> list[str]:
    """Why the design can support no interval, overall or within a group."""
    if not table.design.is_survey:
        return []
    groups = {} if table.groups is None else table.by_group()
    parts = {"": table} | {f" in group {quoted(name)}": rows for name, rows in groups.items()}
    for where, part in parts.items():
        if (worth := _worth(part)) < min(_FEWEST_ROWS, part.num_rows / 3):
            return [
                f"The design can support no interval{where}. {_uneven(part, worth)} If it is "
                "none, trim the weights."
            ]
        few = degrees_of_freedom(part.design) < _LEAST_DEGREES
        if few.any():
            names = [
                quoted(r.name)
                for r, own in zip(part.design.regressors, few[1:], strict=True)
                if own
            ]
            return [
                f"The design can support no interval{f' for {listed(names)}' * (not few[0])}"
                f"{where}: nearly all the information lies in one or two clusters or strata, which "
                f"leaves under {_LEAST_DEGREES} degrees of freedom. "
                + (
                    "Use more subjects, or pass --assume same-edges, which describes these only."
                    if few[0] and table.design.varies_by_subject
                    else "Use more clusters, or name them with --covariates in place of --cluster, "
                    "which describes these clusters only."
                    if few[0]
                    else "Merge its levels, or leave it out."
                )
            ]
    return []


def _worth(table: Table) -> float:
    """Kish's effective number of rows."""
    return table.num_rows / (table.design.row_weights(table.num_rows) ** 2).mean()


def _uneven(table: Table, worth: float) -> str:
    heaviest = int(table.design.row_weights(table.num_rows).argmax())
    return (
        f"The weights are so uneven that the {table.num_rows:,} rows are worth {worth:,.0f}. Check "
        f"the largest, in {name_row(table.rows, heaviest)}: it may be a code for a missing value."
    )


def check_survey(table: Table) -> list[str]:
    """Refuse clusters that are ambiguous or can give no variance, and tell of a poor one."""
    design, worth = table.design, _worth(table)
    if not design.is_survey:
        return []
    clusters, strata = design.clusters(table.num_rows)
    notices = [_uneven(table, worth)] * bool(worth < _LEAST_WORTH * table.num_rows)
    notices += _recurring_labels(design, strata)
    _refuse_lonely(design, design.drawn(table.num_rows)[strata[clusters]] == 1)
    if design.cluster:
        _refuse_confounded(table, clusters)
    if (degrees := degrees_of_freedom(design)[0]) < _FEW_DEGREES:
        notices.append(
            f"The design has {degrees:.3g} degree{'s' * bool(degrees > 1)} of freedom, so the "
            "intervals are Student's, and wider than two standard errors."
        )
    return notices


def _recurring_labels(design: Design, strata: np.ndarray) -> list[str]:
    """A label in several strata may be one cluster, or a numbering that starts again in each."""
    if design.cluster is None or design.strata is None:
        return []
    labels = design.columns[design.cluster]
    spans = pd.Series(design.columns[design.strata]).groupby(labels).nunique()
    if spans.max() == 1:
        return []
    found = (
        f"In column {quoted(design.cluster)}, {counted(int((spans > 1).sum()), 'label')} (such as "
        f"{quoted(spans.idxmax())}) turned up in several strata of {quoted(design.strata)}"
    )
    remedy = "If a label means the same person or place in each, as over waves, leave --strata out."
    is_few = len(spans) <= np.clip(strata.max() + 1, *_RESTARTING_LABELS)
    if is_few and len(labels) >= 2 * len(strata):
        return [f"{found}, and the clusters were taken as numbered within each. {remedy}"]
    raise InputError(
        f"{found}, and a cluster must lie in one. {remedy} If the numbering starts again in each "
        "stratum, join the two columns into one, and name that with --cluster."
    )


def _refuse_lonely(design: Design, lonely: np.ndarray) -> None:
    if not lonely.any():
        return
    if design.strata is None:
        raise InputError(
            f"Column {quoted(design.cluster)} has one value, so the rows form a single "
            "cluster, and nothing shows how clusters vary. Name another with --cluster."
        )
    names = [quoted(label) for label in pd.unique(design.columns[design.strata][lonely])]
    raise InputError(
        f"In column {quoted(design.strata)}, there is only one "
        f"{'cluster' if design.cluster else 'row'} in the "
        f"{'stratum' if len(names) == 1 else 'strata'} {listed(names)}, and a variance needs two. "
        "For a subpopulation, keep the other rows and give them a weight of 0. Otherwise merge "
        "each such stratum with a similar one."
    )


def _refuse_confounded(table: Table, clusters: np.ndarray) -> None:
    """What is estimated from one group or level has only that part's clusters to vary over."""
    columns = {name: table.design.columns[name] for name in table.design.predictors}
    columns = {n: x for n, x in columns.items() if x.dtype == object or len(pd.unique(x)) == 2}
    columns |= {} if table.groups is None else {table.group_column: table.groups}
    for name, values in columns.items():
        if (counts := pd.Series(clusters).groupby(values).nunique()).min() == 1:
            raise InputError(
                f"The rows where {quoted(name)} is {quoted(counts.idxmin())} all lie in one "
                f"cluster of {quoted(table.design.cluster)}, so what sets them apart cannot be "
                "told from how clusters vary. Merge that level with another, or use that column "
                "or --cluster but not both."
            )
