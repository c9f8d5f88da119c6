"""Latent traits beside a residual network, in the marginal form of Chen, Li, Liu and Ying (2018).

A row's traits are Normal(W s(x), I), so that summing over them adds WᵀW / 2 to the couplings. The
rows stay exchangeable, and every likelihood, design and finding serves as it is.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.model import Array, StateSpace, namespace
from bayes_egm.terms.notes import note_part
from bayes_egm.terms.residuals import Residuals

#: The root of the expected sum of one trait's squared weights, over standardised scores.
_SCALE, _FIRST_SIZE = 2.0, 1.0
#: What an edge must gain in squared z-scores to be worth a parameter of its own.
PRICE = 6.0


class Traits:
    """Draws the (traits, A) ``weights`` W, under the sample sites of this name."""

    def __init__(self, name: str, data: Table, space: StateSpace) -> None:
        count, size = data.design.traits or 0, space.num_scores
        _refuse_misfit(count, space)
        self._space, self._covariance = space, Residuals.of(data, space).covariance
        spreads = self._covariance.diagonal() ** 0.5
        sizes, axes = np.linalg.eigh(self._covariance / np.outer(spreads, spreads))
        sizes, axes = sizes[::-1], axes[:, ::-1]
        # A rotation of the traits changes nothing, so W is triangular along the principal axes.
        self._site, upper = f"{name}_traits_base", np.triu_indices(count, 0, size)
        start = _FIRST_SIZE * np.equal(*upper)
        entries = start + numpyro.sample(self._site, dist.Normal(-start).to_event(1))
        triangle = jnp.zeros((count, size)).at[upper].set(entries)
        self.weights = triangle @ (_SCALE / size**0.5 * axes.T / spreads)
        self._aim = _varimax(axes[:, :count] * sizes[:count] ** 0.5).T * spreads

    def record(self, name: str) -> Array:
        """Record the loadings of the θ with this name, and return W as typed.

        Each draw is turned to lie nearest the varimax rotation of the data's principal axes.
        """
        weights, typed = jax.lax.stop_gradient(self.weights), self._space.typed_scores
        loadings = trait_scale(weights, self._covariance, 0.5) @ weights
        left, _, right = jnp.linalg.svd(self._aim @ loadings.T)
        numpyro.deterministic(f"{name}_loadings", typed(left @ right @ loadings))
        numpyro.deterministic(f"{name}_trait_weights", typed(left @ right @ weights))
        words = (
            "The weights that give the traits from the standardised nodes were triangular along "
            "the principal axes, and had normal priors with mean 0 and sd "
            f"{_SCALE / self._space.num_scores**0.5:.2g}."
        )
        note_part(name, [self._site], words)
        return typed(self.weights)


def trait_scale(weights: Array, covariance: np.ndarray, power: float) -> Array:
    """A power of the traits' covariance, from (..., traits, A) W and that of the scores."""
    xp = namespace(weights)
    sizes, axes = xp.linalg.eigh(weights @ covariance @ weights.swapaxes(-1, -2))
    return (axes * ((1 + sizes) ** power)[..., None, :]) @ axes.swapaxes(-1, -2)


def _varimax(loadings: np.ndarray) -> np.ndarray:
    """(A, traits) with the largest trait first, and each mostly positive."""
    turned = loadings
    for _ in range(100 * (loadings.shape[1] > 1)):
        left, _, right = np.linalg.svd(loadings.T @ (turned**3 - turned * (turned**2).mean(axis=0)))
        turned = loadings @ left @ right
    turned = turned[:, np.argsort(-(turned**2).sum(axis=0), kind="stable")]
    return turned * np.where(turned.sum(axis=0) < 0, -1, 1)


def _refuse_misfit(count: int, space: StateSpace) -> None:
    if space.signs.tolist() != [1] or space.negative_edges:
        raise InputError(
            f"A trait adds edges of either sign through each node's score, and the {space.name} "
            "family cannot have them. For counts, use the model counts or truncated_poisson."
        )
    if (space.num_nodes - count) ** 2 < space.num_nodes + count or count >= space.num_nodes:
        raise InputError(
            f"--traits is {count}, and {space.num_nodes} columns have too few pairs to tell so "
            "many traits apart. Ask for fewer, or model more columns."
        )


def one_trait_hint(table: Table, space: StateSpace) -> list[str]:
    """A notice if one trait would explain most of the network.

    Under one trait the partial correlations are products a_j a_k. Those must hold half of what is
    beyond noise, reach more pairs than a tree has, and cost less than an edge for each clear pair.
    """
    size = space.num_scores
    if table.design.traits or size < 4 or space.negative_edges or len(space.signs) > 1:
        return []
    z = Residuals.of(table, space).associations
    line = z[(z**2).sum(axis=1).argmax()] / 3
    for _ in range(200):
        line = (line + z @ line / (line @ line - line**2 + 1e-9)) / 2
    found, fitted = (space.cell_set.pairs(x) for x in (z, np.outer(line, line)))
    misses, price = (found - fitted) ** 2, max(PRICE, np.mean(fitted**2) / 2)
    share = (fitted @ fitted - size) / max(found @ found - len(found), 1)
    saving = np.minimum(found**2, price).sum() - np.minimum(misses, price).sum()
    if (
        share < 0.5
        or saving < size * price / 2
        or (fitted @ fitted) ** 2 < size * (fitted**4).sum()
    ):
        return []
    model = space.name.lower() if space.name in ("Ising", "ordinal", "counts") else "mixed"
    return [
        f"One latent trait would explain about {min(share, 1):.0%} of this network, so its edges "
        "may all reflect a common cause. To see what is left beside a trait, try `bayes-egm sample "
        f"{model}_selection DATA --traits 1 -o traits`."
    ]
