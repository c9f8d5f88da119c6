"""The regularised horseshoe, with its local scales integrated out.

An edge's density has a pole at zero, a peak as wide as the global scale τ, and tails that reach
past the likelihood's width. No form with the local scales as unknowns suits all three. Here an edge
is a monotone function of one latent variable u, in which each of them is about one unit wide:

    t = width · asinh(ratio · sinh u)     linear, then exponential, and past ``width`` linear again
    θ = τ · Q(asinh(t / τ))               Q takes a logistic variable to a unit horseshoe

``width`` follows an edge's standard error, and width · ratio is the smaller of that and τ. Q takes
away the pole, whose infinite slope would make transitions diverge. The density of u follows by the
change of variables, so the prior is the same whatever the width is.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike
from scipy.special import erfc, exp1

from bayes_egm.data import Table
from bayes_egm.errors import require_positive
from bayes_egm.model import ISING, Array, Family, Theta
from bayes_egm.priors.knowledge import EACH_CELL, Knowledge, NamedPairs
from bayes_egm.priors.latents import information, note_density
from bayes_egm.terms.base import TermPrior
from bayes_egm.terms.notes import value_text

#: The map turns linear at this many standard errors of an edge. Much more ties the edges' sum to τ
#: along a curve, which noisy HMC follows badly, and much less leaves strong edges slow.
_WIDTH = 0.55
#: Tables hold values at the x for which √(x / (1 + x)) is evenly spaced.
_KNOTS = 1 / (((np.arange(2048) + 0.5) / 2048) ** -2 - 1)
#: The trapezoid rule for a half-Cauchy λ, in log λ. At this spacing it is exact to rounding.
_LOCAL = np.exp(np.arange(-36, 36, 0.25))
_LOCAL_MASSES = 0.25 * 2 / np.pi / (_LOCAL + 1 / _LOCAL)


def horseshoe(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    scale: float = 0.25,
    slab_scale: float = 1.0,
    slab_df: float = 4.0,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """The regularised horseshoe, which shrinks weak edges hard and strong ones little.

    Its density is in proportion to that of the horseshoe, Normal(0, τ λ) with λ ~ HalfCauchy(1),
    times that of a slab, Normal(0, c). Given λ, an edge has the precision 1 / (τ λ)² + 1 / c².

    Args:
        scale: of the half-normal prior on the global scale τ, which is ``{name}_global_scale``.
        slab_scale: c², whose root is ``{name}_slab_scale``, is this squared times an inverse
            gamma variable. The slab is then like Student's t with this scale.
        slab_df: the degrees of freedom of that t.
    """
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    for argument, value in (("scale", scale), ("slab_scale", slab_scale), ("slab_df", slab_df)):
        require_positive(f"The horseshoe's {argument}", value)
    overall = numpyro.sample(f"{name}_global_base", dist.HalfNormal(1.0)) * scale
    squared = numpyro.sample(f"{name}_slab_base", dist.InverseGamma(slab_df / 2, slab_df / 2))
    numpyro.deterministic(f"{name}_global_scale", overall)
    slab = numpyro.deterministic(f"{name}_slab_scale", slab_scale * jnp.sqrt(squared))
    widths = _WIDTH * (information(known)[known.allowed] + slab_scale**-2.0) ** -0.5
    cells = known.partition.block_of
    form = _Latent(overall, slab, widths[cells], known.signs[known.allowed][cells])
    edges = form.edges(numpyro.sample(f"{name}_edges_base", form))
    note_density(
        f"{name}_edges", jnp.log(_plain_density(edges / overall) / overall) + form.log_slab(edges)
    )
    theta = known.theta(edges, node_scale, effects, moderation)
    words = (
        "a regularised horseshoe prior (Piironen & Vehtari, 2017), as the product of a horseshoe "
        "and a normal slab (Nishimura & Suchard, 2023). Its global scale was "
        f"half-normal with scale {value_text(scale)}, and the slab's variance was scaled "
        "inverse χ² with "
        f"{value_text(slab_df)} degrees of freedom and scale {value_text(slab_scale)}"
    )
    return known.noted(theta, words, EACH_CELL, "global_base", "slab_base")


class _Latent(dist.Distribution):
    """Of u. For an edge with a sign, a softplus first takes u to the positive half."""

    support = dist.constraints.real_vector
    pytree_data_fields = ("overall", "slab", "widths", "signs")

    def __init__(self, overall: Array, slab: Array, widths: Array, signs: Array) -> None:
        self.overall, self.slab, self.widths, self.signs = overall, slab, widths, signs
        super().__init__(event_shape=np.shape(widths))

    @property
    def _ratio(self) -> Array:
        return self.overall / jnp.hypot(self.overall, self.widths)

    def _standard(self, latent: Array) -> tuple[Array, Array]:
        """t / τ, and the log of its slope in u, which counts twice for an edge with a sign."""
        is_signed, shifted = self.signs != 0, latent + np.log(2)
        bent, log_slope = _bend(jnp.where(is_signed, jax.nn.softplus(shifted), latent), self._ratio)
        log_slope += jnp.where(is_signed, jax.nn.log_sigmoid(shifted) + np.log(2), 0)
        stretch = self.widths / self.overall
        return stretch * bent, log_slope + jnp.log(stretch * self._ratio)

    def edges(self, latent: Array) -> Array:
        unit = _unit_horseshoe(self._standard(latent)[0])
        return jnp.where(self.signs < 0, -1, 1) * self.overall * unit

    @property
    def _local_masses(self) -> Array:
        """The prior of λ at the ``_LOCAL`` scales under the slab. It sums to the slab's mean."""
        return _LOCAL_MASSES / jnp.hypot(1, _LOCAL * self.overall / self.slab)

    def log_slab(self, edges: Array) -> Array:
        """What turns the plain horseshoe's log density into the regularised one's."""
        return -((edges / self.slab) ** 2) / 2 - jnp.log(self._local_masses.sum())

    def log_prob(self, value: Array) -> jax.Array:  # type: ignore[override]
        standard, log_slope = self._standard(value)
        cosh = jnp.sqrt(1 + standard**2)
        plain = log_slope - jnp.log(2 * cosh * (1 + cosh))
        return (plain + self.log_slab(self.edges(value))).sum(axis=-1)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:  # type: ignore[override]
        shape, keys = sample_shape + self.event_shape, jax.random.split(key)
        local = jax.random.choice(keys[0], _LOCAL, shape, p=self._local_masses)
        normal = jax.random.normal(keys[1], shape)
        size = abs(normal) / jnp.hypot(1 / local, self.overall / self.slab)
        standard = size * jnp.interp(size, _quantiles(), _KNOTS / _quantiles())
        latent = _bend(standard * self.overall / self.widths, 1 / self._ratio)[0]
        unfolded = latent + jnp.log(-jnp.expm1(-latent) / 2)
        return jnp.where(self.signs != 0, unfolded, jnp.sign(normal) * latent)


def _bend(value: Array, ratio: Array) -> tuple[Array, Array]:
    """asinh(ratio · sinh(value)) without overflow, and the log of its slope over ``ratio``."""
    limit = jax.lax.stop_gradient(15 + jnp.maximum(0, -jnp.log(ratio)))
    near = value.clip(-limit, limit)
    sinh = jnp.sinh(near)
    log_slope = jnp.log((1 + sinh**2) / (1 + (ratio * sinh) ** 2)) / 2
    return jnp.arcsinh(ratio * sinh) + (value - near), log_slope


def _unit_horseshoe(standard: Array) -> Array:
    """Q(asinh y)."""
    return standard * _look_up(_quantiles() / _KNOTS, standard)


def _plain_density(unit: Array) -> Array:
    """Of a unit horseshoe, which is exp(h) E₁(h) / √(2π³), where h is half the square."""
    halves = _KNOTS**2 / 2
    near = halves.clip(max=500)
    table = np.where(halves < 500, np.exp(near) * exp1(near) * (1 + near), 1)
    return _look_up(table, unit) / (1 + unit**2 / 2) / (2 * np.pi**3) ** 0.5


def _look_up(table: np.ndarray, value: Array) -> Array:
    """An even function, from its values at the ``_KNOTS``."""
    size, last = abs(value), len(table) - 1
    place = (jnp.sqrt((size + 1e-12) / (1 + size)) * len(table) - 0.5).clip(0, last)
    below = place.astype(np.int32).clip(max=last - 1)
    return jnp.asarray(table)[below] + (place - below) * jnp.asarray(np.diff(table))[below]


@cache
def _quantiles() -> np.ndarray:
    """Q(asinh y) at the ``_KNOTS``: the horseshoe's value with the same tail probability."""
    sizes = np.geomspace(1e-11, 1e5, 3000)
    tails = erfc(sizes[:, None] / (_LOCAL * 2**0.5)) @ _LOCAL_MASSES
    # The logistic variable asinh y has the two tails 2 / (1 + exp(asinh y)).
    reached = 2 * (1 - tails) / (tails * (2 - tails))
    return np.exp(np.interp(np.log(_KNOTS), np.log(reached), np.log(sizes)))
