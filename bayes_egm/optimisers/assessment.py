"""The log-likelihood of a fitted θ, and the reasons to doubt it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_egm.data import Table
from bayes_egm.data.phrases import columns_named
from bayes_egm.engine import (
    ONCE,
    LogZ,
    annealed_log_z,
    clamped_log_z,
    corner_bound,
    exact_log_z,
    mean_error,
    unit_offsets,
)
from bayes_egm.model import GAP, Machine, Rows, StateSpace

_LOOSE = 0.1  # an error in log z, in nats, that spoils a comparison of models


class Normalized(NamedTuple):
    """log z, draws from the annealing if there was any, and what is wrong."""

    log_z: LogZ
    draws: np.ndarray | None
    problems: list[str]


def normalize(
    data: Rows, theta: np.ndarray, enumeration: bool, rng: np.random.Generator
) -> Normalized:
    """At the mean of any covariates."""
    data, theta = data.unshifted(), theta[: data.space.unshifted.size]
    log_z = exact_log_z(data.space, theta, ONCE.allowed(enumeration))
    if log_z is not None:
        return Normalized(log_z, None, [])
    log_z, draws = annealed_log_z(data, theta, rng)
    problems = []
    remedy = (
        "Use fewer hidden units, or more --sweeps."
        if isinstance(data.space, Machine)
        else "Add a penalty with --l1 or, for counts, lower --max-count."
    )
    if log_z.error > _LOOSE:
        problems.append(
            f"log z is uncertain: annealing gives {log_z.forward:.2f} forward and "
            f"{log_z.reverse:.2f} in reverse, with an error of {log_z.error:.2f}. The model has "
            "modes that Gibbs sampling rarely moves between, so its log-likelihood is no more "
            f"certain. {remedy}"
        )
    bound = corner_bound(data.space, theta, rng)
    if bound > max(log_z.forward, log_z.reverse) + 4 * log_z.error + _LOOSE:
        problems.append(
            "The fitted model puts much of its probability on rows whose values are nearly all "
            f"extreme, which the simulation missed: log z is at least {bound:.2f}, not "
            f"{log_z.value:.2f}. Do not use this fit. {remedy}"
        )
    return Normalized(log_z, draws, problems)


def log_likelihoods(
    data: Rows,
    test: Rows | None,
    theta: np.ndarray,
    log_z: LogZ,
    enumeration: bool,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The fields of a ``Fit`` that hold log-likelihoods per row, and their errors."""
    fields: dict[str, Any] = {"log_z": log_z}
    for name, rows in (("log_likelihood", data), ("test_log_likelihood", test)):
        if rows is not None:
            budget, shares = ONCE.allowed(enumeration), rows.counts / rows.num_rows
            values, errors = clamped_log_z(rows.space, theta, rows.codes, rng, budget)
            offsets, of_offsets = unit_offsets(rows, theta, rng, budget)
            common = mean_error(log_z.error, of_offsets, rows.unit_shares)
            fields[name] = float(shares @ values - log_z.value - rows.unit_shares @ offsets)
            fields[f"{name}_error"] = mean_error(common, errors, shares)
    return fields


def mean_log_within(space: StateSpace, table: Table) -> float:
    """What puts a log-likelihood per row into the data's own units."""
    return (
        float(table.design.row_weights(table.num_rows) @ space.log_within(table.values))
        / table.num_rows
    )


def cut_tails(data: Rows, theta: np.ndarray, names: tuple[str, ...]) -> list[str]:
    """A problem if a support that stands in for an infinite one ends too soon."""
    space = data.space
    if not space.unbounded:
        return []
    rows = data.codes[:, :: max(1, data.codes.shape[1] // 2000)]
    mass = softmax(space.conditional_logits(theta, np.where(rows == GAP, 0, rows)), axis=1)
    last = mass[np.arange(space.num_nodes), space.possible.sum(axis=1) - 1].mean(axis=1)
    heavy = [name for name, share in zip(names, last, strict=True) if share > 1e-3]
    if not heavy:
        return []
    return [
        f"The {space.name} family's sums stop at {np.nanmax(space.values):g}, and "
        f"{columns_named(heavy)} would go beyond that. Widen the support, or use a truncated "
        "family."
    ]
