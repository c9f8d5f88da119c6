"""Sites such as loadings, whose sign the model cannot tell: the posterior has two halves."""

import jax
import numpy as np

from bayes_egm.binding.target import Target


def mirrored(target: Target, positions: np.ndarray) -> np.ndarray:
    """(chains, size) signs that bring (chains, draws, size) positions to the first chain's half.

    A site is turned only where that leaves the density and every θ as they are.
    """
    signs = np.ones(positions[:, 0].shape, np.float32)
    late = positions[:, positions.shape[1] // 2 :]
    for name in (name for name in target.shapes if name not in target.slabs):
        means = late[..., (own := target.indices(name))].mean(axis=1)
        opposed = means @ means[0] < 0
        if not opposed.any():
            continue
        pair = np.tile(late[opposed.argmax(), -1].astype(float), (2, 1))
        pair[1, own] *= -1
        found = target.density.at(pair, lambda parts: (parts.smooth, parts.selection, parts.thetas))
        if all(np.allclose(a, b, rtol=1e-10, atol=1e-10) for a, b in jax.tree.leaves(found)):
            signs[np.ix_(opposed, own)] = -1
    return signs
