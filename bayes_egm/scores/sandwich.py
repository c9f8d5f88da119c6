"""The two halves of a sandwich covariance H⁻¹ J H⁻¹, in double precision.

H is the curvature of a loss, and J the variance of its gradient from one sample to the next.
Both are held in coordinates in which H is the identity.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import isotonic_regression

from bayes_egm.likelihoods.likelihood import value_and_gradient_of
from bayes_egm.model import Array
from bayes_egm.scores.loss import Loss
from bayes_egm.scores.support import batches

_NUM_FOLDS = 5
#: About how many numbers one batch of derivatives may hold.
_BATCH_SIZE = 2**21
#: Curvature below this, on the scale of correlations, is rounding error.
FLAT = 1e-9
#: The share of a Newton step over which the change in curvature is measured.
_PROBE = 1e-3


@jax.jit
def _curvature_times(loss: Loss, theta: Array, directions: Array) -> Array:
    _, product = jax.linearize(jax.grad(loss), theta)
    batch = _BATCH_SIZE // sum(leaf.size for leaf in jax.tree.leaves(loss.rows))
    if batch >= len(directions):
        return -jax.vmap(product)(directions)
    return -jax.lax.map(product, directions)


@jax.jit
def _row_gradients(loss: Loss, theta: Array) -> Array:
    def gradient(row: dict[str, Array]) -> Array:
        alone = jax.tree.map(lambda leaf: leaf[..., None], row)
        return jax.grad(replace(loss, rows=alone, counts=jnp.ones(1)))(theta)

    return jax.vmap(gradient, in_axes=-1)(loss.rows)


def value_and_gradient(loss: Loss, theta: np.ndarray) -> tuple[float, np.ndarray]:
    with jax.enable_x64():
        value, gradient = value_and_gradient_of(loss, theta)
    return float(value), np.asarray(gradient)


def curvature_times(loss: Loss, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(d, r) H times the columns of ``directions``."""
    with jax.enable_x64():
        return np.asarray(_curvature_times(loss, theta, directions.T)).T


def principal_axes(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curvatures c and axes A with Aᵀ H A = diag(c), free of the parameters' units."""
    units = np.sqrt(np.abs(np.diag(hessian)))
    units[units < 1e-150] = 1
    curvature, axes = np.linalg.eigh(hessian / np.outer(units, units))
    return curvature, axes / units[:, None]


def row_gradients(loss: Loss, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """The (rows, d) gradients of single rows' terms of the loss, a batch of rows at a time."""
    for part in batches(len(loss.counts), max(_BATCH_SIZE // len(theta), 1)):
        with jax.enable_x64():
            gradients = _row_gradients(loss.part(part), theta)
        yield part, np.asarray(gradients)


@dataclass(frozen=True)
class Sandwich:
    """A loss near one point, along the r directions in which it curves towards an optimum.

    Attributes:
        centre: (d,) the point.
        directions: (d, r) V, with Vᵀ H V = I and Vᵀ J V diagonal.
        duals: (d, r) H V. A change δ in θ has the coordinates dualsᵀ δ.
        gradient: (r,) of the loss; also the Newton step, in these coordinates.
        variances: (r,) the diagonal of Vᵀ J V. They are all 1 for a log-likelihood.
        held_out: (r,) the same, measured on rows that did not choose the directions.
        drift: (r,) the relative change of each curvature over the Newton step, at most 1.
            It is 1 along a direction in which the optimum is infinitely far.
        left_out: (d, ·) the directions in which the loss is flat or curves the wrong way.
        left_out_curvature: (·,) H along them.
        effective_rows: how many rows of equal influence J is worth.
    """

    centre: np.ndarray
    directions: np.ndarray
    duals: np.ndarray
    gradient: np.ndarray
    variances: np.ndarray
    held_out: np.ndarray
    drift: np.ndarray
    left_out: np.ndarray
    left_out_curvature: np.ndarray
    effective_rows: float


def sandwich(loss: Loss, theta: np.ndarray, basis: np.ndarray) -> Sandwich | None:
    """The sandwich at ``theta`` within the span of a (d, k) basis; None if there is none."""
    gradient = value_and_gradient(loss, theta)[1]
    products = curvature_times(loss, theta, basis)
    if not (np.isfinite(gradient).all() and np.isfinite(products).all()):
        return None
    curvature, axes = principal_axes(basis.T @ products)
    curved = curvature > FLAT
    if not curved.any():
        return None
    whitening = axes[:, curved] / np.sqrt(curvature[curved])
    directions = basis @ whitening
    folds, effective_rows = _fold_variances(loss, theta, directions, gradient)
    if not np.isfinite(folds).all():
        return None
    variances, rotation = np.linalg.eigh(folds.sum(axis=0))
    whitening, directions = whitening @ rotation, directions @ rotation

    gradient = directions.T @ gradient
    nearby = curvature_times(loss, theta + _PROBE * directions @ gradient, basis)
    with np.errstate(invalid="ignore", over="ignore"):
        drift = np.abs((directions * ((nearby - products) @ whitening)).sum(axis=0)) / _PROBE
    return Sandwich(
        centre=theta,
        directions=directions,
        duals=products @ whitening,
        gradient=gradient,
        variances=variances.clip(min=0),
        held_out=_held_out_variances(folds),
        drift=np.fmin(drift, 1),
        left_out=basis @ axes[:, ~curved],
        left_out_curvature=curvature[~curved],
        effective_rows=effective_rows,
    )


def _fold_variances(
    loss: Loss, theta: np.ndarray, directions: np.ndarray, total_gradient: np.ndarray
) -> tuple[np.ndarray, float]:
    """(folds, r, r) each fold's share of Vᵀ J V, and the effective number of rows."""
    counts = np.asarray(loss.counts, float)
    num_rows = counts.sum()
    shares = np.random.default_rng(0).multinomial(counts.astype(int), [1 / _NUM_FOLDS] * _NUM_FOLDS)
    folds = np.zeros((_NUM_FOLDS, directions.shape[1], directions.shape[1]))
    influence = np.zeros(len(counts))
    for part, gradients in row_gradients(loss, theta):
        centred = (gradients - total_gradient / num_rows) @ directions
        influence[part] = (centred**2).sum(axis=1)
        for fold, share in zip(folds, shares[part].T, strict=True):
            members = centred[share > 0] * np.sqrt(share[share > 0, None])
            fold += members.T @ members
    influence /= influence.max() or 1
    effective_rows = (counts @ influence) ** 2 / (counts @ influence**2 or 1)
    return folds * num_rows / max(num_rows - 1, 1), float(effective_rows)


def _held_out_variances(folds: np.ndarray) -> np.ndarray:
    """Cross-validated eigenvalues, in increasing order.

    A sample covariance spreads its eigenvalues too far, and has zeros once r exceeds the rows.
    The variance of held-out rows along the other rows' eigenvectors has neither fault.
    """
    total = folds.sum(axis=0)
    variances = np.zeros(len(total))
    for fold in folds:
        seen, axes = np.linalg.eigh(total - fold)
        held_out = (axes * (fold @ axes)).sum(axis=0)
        unseen = seen <= 1e-12 * seen[-1]
        if unseen.any():  # these axes are arbitrary, so they share one variance
            held_out[unseen] = held_out[unseen].mean()
        variances += held_out
    return isotonic_regression(variances).x.clip(min=0)
