"""The log-likelihood of a fitted θ, and the reasons to doubt it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_egm.data import Table
from bayes_egm.data.phrases import columns_named
from bayes_egm.engine import (
    ONCE,
    Budget,
    LogZ,
    annealed_log_z,
    clamped_log_z,
    corner_bound,
    exact_log_z,
    mean_error,
    run_sweeps,
    unit_offsets,
)
from bayes_egm.model import GAP, MOST_STATES, Machine, Rows, StateSpace

_LOOSE = 0.1  # an error in log z, in nats, that spoils a comparison of models
#: Exponentials in one sum over all units, which then takes about a second with its gradient.
_MOST_TERMS = 2**23
#: The units in which a missed mode is sought, and the nats by which one must show there.
_SUSPECTS, _UNIT_MARGIN = 3, 1.0


def sparing_budget(space: StateSpace, enumeration: bool) -> Budget:
    """For a few sums. ``ONCE`` charges many units more than their split sums cost."""
    states, units = space.num_states, space.num_units
    is_quick = states * units <= MOST_STATES and states ** (2 / 3) * units <= _MOST_TERMS
    return (ONCE._replace(states=np.inf) if is_quick else ONCE).allowed(enumeration)


class Normalized(NamedTuple):
    """log z, draws from the annealing if there was any, and what is wrong."""

    log_z: LogZ
    draws: np.ndarray | None
    problems: list[str]


def normalize(
    data: Rows, theta: np.ndarray, enumeration: bool, rng: np.random.Generator
) -> Normalized:
    """log z is at the mean of any covariates. A missed mode is sought in every unit."""
    space, budget = data.space, sparing_budget(data.space, enumeration)
    middle, draws = theta[: space.unshifted.size], None
    if (log_z := exact_log_z(space.unshifted, middle, budget)) is None:
        log_z, draws = annealed_log_z(data.unshifted(), middle, rng)
    elif not space.varies or budget.sums(space):
        return Normalized(log_z, None, [])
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
    bound = corner_bound(space.unshifted, middle, rng)
    if space.varies:
        bound = max(bound, _bound_from_units(data, theta, budget, rng))
    if bound > max(log_z.forward, log_z.reverse) + 4 * log_z.error + _LOOSE:
        problems.append(
            "The fitted model puts much of its probability on rows whose values are nearly all "
            f"extreme{', at some values of the covariates' * space.varies}, which the simulation "
            f"missed: log z is at least {bound - log_z.value:.2f} more than it found. Do not use "
            f"this fit. {remedy}"
        )
    return Normalized(log_z, draws, problems)


def _bound_from_units(
    data: Rows, theta: np.ndarray, budget: Budget, rng: np.random.Generator
) -> float:
    """``corner_bound`` less a unit's offset, in the units where the corners stand highest."""
    space, units = data.space, np.flatnonzero(data.unit_shares)
    offsets, errors = unit_offsets(data, theta, rng, budget)
    offsets = offsets + 4 * errors + _UNIT_MARGIN
    starts = space.with_units(np.repeat(space.extremes, len(units), axis=1), np.tile(units, 2))
    heights = space.log_q(theta, run_sweeps(space, theta, starts, 20, rng)).reshape(2, -1)
    suspects = units[np.argsort(offsets[units] - heights.max(axis=0))[:_SUSPECTS]]
    return max(
        corner_bound(space.local, space.localise(theta, unit), rng) - offsets[unit]
        for unit in suspects
    )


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
            budget, shares = sparing_budget(rows.space, enumeration), rows.counts / rows.num_rows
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
