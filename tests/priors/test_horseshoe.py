"""The horseshoe's latent variables give the density that its definition does."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

from bayes_egm.priors.regularised_horseshoe import _Latent

WIDTHS, SIGNS = np.array([0.3, 0.004, 0.1, 0.1]), np.array([0, 0, 1, -1])


def by_definition(overall, slab):
    """The distribution function of an edge's size, from weighted draws of a plain horseshoe."""
    rng = np.random.default_rng(0)
    sizes = np.sort(abs(overall * rng.standard_cauchy(10**6) * rng.normal(size=10**6)))
    totals = stats.norm.pdf(sizes / slab).cumsum()
    return lambda size: np.interp(size, sizes, totals / totals[-1])


@jax.jit
def evaluate(overall, slab, grid):
    def of_one(width, sign):
        form = _Latent(overall, slab, width[None], sign[None])
        drawn = form.edges(form.sample(jax.random.key(0), (4000,))[:, 0])
        return form.edges(grid), jax.vmap(form.log_prob)(grid[:, None]), drawn

    return jax.vmap(of_one)(WIDTHS, SIGNS)


@pytest.mark.parametrize(("overall", "slab"), [(0.002, 1.0), (0.2, 0.7), (3.0, 0.5)])
def test_density_and_draws(overall, slab):
    grid, expected = np.sinh(np.linspace(-9, 9, 8001)), by_definition(overall, slab)
    with jax.enable_x64():
        found = jax.device_get(evaluate(overall, slab, grid))
    for edges, log_density, drawn, sign in zip(*found, SIGNS, strict=True):
        shares = integrate.cumulative_trapezoid(np.exp(log_density), grid, initial=0)
        wanted = expected(abs(edges)) if sign else (1 + np.sign(edges) * expected(abs(edges))) / 2
        np.testing.assert_allclose(shares, wanted, atol=0.004)
        assert shares[-1] == pytest.approx(1, abs=1e-4)
        assert (sign * edges >= 0).all()
        assert stats.kstest(abs(drawn), expected).pvalue > 1e-4
