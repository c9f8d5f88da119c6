"""The chance that an edge is born or dies in one step, from a noisy slope of the likelihood.

Along one cell, the log-likelihood changes by g δ − a (exp(b δ) − 1 − b δ) / b², with the slope g,
the curvature a and the skew b. That is exact for a rare pair, whose count is Poisson, and right to
third order for any other. The curvature then falls in proportion to the slope.

A flip whose Metropolis ratio is r happens in proportion to √r, which is locally balanced (Zanella,
2020). A birth and the death that undoes it then share any error in a, and any inflation by the
slope's noise, so both cancel from the odds that the edge is present.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine import HALF_STEP, uniforms
from bayes_egm.model import Array, pytree
from bayes_egm.samplers.candidates import Candidates

#: The integral over a present cell has this many points, to this many proposal scales either way.
_POINTS, _REACH = 24, 7.0


class _Line(NamedTuple):
    """By cell: its value, folded if one-sided, and the likelihood and the slab along it."""

    value: Array
    slope: Array
    curvature: Array
    skew: Array
    rate: Array
    precision: Array  # of a block's normal slab, and zero under a Laplace

    def gain(self, new: Array) -> jax.Array:
        change = new - self.value
        bend = (self.skew * change).clip(max=30)
        slight = abs(bend) < 0.1
        safe = jnp.where(slight, 1, bend)
        share = jnp.where(slight, 0.5 + bend / 6, (jnp.exp(safe) - 1 - safe) / safe**2)
        return change * (self.slope - self.curvature * change * share)

    def log_slab(self, value: Array) -> jax.Array:
        laplace = jnp.log(self.rate / 2) - self.rate * abs(value)
        if self.precision is None:
            return laplace
        normal = (jnp.log(self.precision / (2 * np.pi)) - self.precision * value**2) / 2
        return jnp.where(self.precision > 0, normal, laplace)


@pytree
class Flips:
    """What warm-up has learnt. All is in single precision.

    Attributes:
        curvature: (cells,) a where the slope is zero, and ``skew`` b.
        centre: (cells,) of the logistic distribution of a newborn cell, and ``spread`` its scale.
        doubt: (edges,) 4 P (1 − P) of its inclusion probability, whose root multiplies √r.
        pace: how often an edge flips in a unit of time, if r and ``doubt`` are 1.
        headroom: how many times that it may. Where √r would pass this, min(1, r) takes its place.
    """

    curvature: Array
    skew: Array
    centre: Array
    spread: Array
    doubt: Array
    pace: Array = 1.0
    headroom: Array = 8.0

    def _line(self, edges: Candidates, rates: Array, value: Array, slope: Array) -> _Line:
        value, slope = jnp.float32(value), jnp.float32(slope)
        rate, precision = edges.by_cell(jnp.float32(rates)), None
        own = rate * jnp.sign(value)
        if edges.has_blocks:
            sizes = edges.by_cell((edges.members >= 0).sum(axis=1, dtype=jnp.float32))
            precision = (sizes > 1) * sizes * rate**2 / 2
            own = jnp.where(sizes > 1, precision * value, own)
        turned = edges.by_cell(edges.one_sided) & (value < 0)
        value, slope = (jnp.where(turned, -x, x) for x in (value, slope + own))
        curvature = (self.curvature - self.skew * slope).clip(min=0)
        return _Line(value, slope, curvature, self.skew, rate, precision)

    def chances(
        self,
        edges: Candidates,
        odds: Array,
        rates: Array,
        values: Array,
        slopes: Array,
        key: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """(edges,) the chance of a flip in a unit of time, and (cells,) where it leads.

        ``odds`` and ``rates`` are ``Candidates.priors``. The cells' ``slopes`` are those of the
        whole log posterior, in which an absent edge has no slab.
        """
        present = edges.present(values)
        line, sided = self._line(edges, rates, values, slopes), edges.by_cell(edges.one_sided)
        uniform = uniforms(key, line.value.shape) + HALF_STEP
        # A one-sided edge takes either sign of u, from the coin in one of the uniform's last bits.
        turned = sided & (jnp.int32(uniform * 2**20) & 1 == 1)
        born = self.centre + self.spread * jnp.log(uniform / (1 - uniform))
        born = jnp.where(sided, abs(born), born)
        value = jnp.where(edges.by_cell(present), line.value, born)

        def density(x: Array) -> jax.Array:
            tail = jnp.exp(-abs(x - self.centre) / self.spread)
            return tail / (1 + tail) ** 2 / self.spread

        proposal = jnp.where(sided, (density(value) + density(-value)) / 2, density(value))
        prior = jnp.float32(odds) + edges.sums(line.log_slab(value) - jnp.log(proposal))
        new = jnp.where(edges.by_cell(present), 0, born)
        ratio = edges.sums(line.gain(new)) + jnp.where(present, -prior, prior)
        root, headroom = jnp.exp(ratio.clip(max=40) / 2), jnp.float32(self.headroom)
        rate = jnp.minimum(root * jnp.sqrt(self.doubt), headroom * jnp.minimum(root**2, 1))
        return jnp.float32(self.pace) * jnp.nan_to_num(rate), jnp.where(turned, -new, new)

    def log_odds(
        self,
        edges: Candidates,
        odds: Array,
        rates: Array,
        values: Array,
        slopes: Array,
        noise: Array,
    ) -> jax.Array:
        """(edges,) of being present, given the rest of u. ``noise`` is the slopes' variance.

        A noisy log ratio, less half its variance, has an unbiased exponential.
        """
        line, sided = self._line(edges, rates, values, slopes), edges.by_cell(edges.one_sided)
        noise = jnp.float32(noise)

        def height(value: Array) -> jax.Array:
            return line.gain(value) - noise * (value - line.value) ** 2 / 2

        low, high = self.centre - _REACH * self.spread, self.centre + _REACH * self.spread
        low = jnp.where(sided, low.clip(min=0), low)
        width = (jnp.maximum(high, low + _REACH * self.spread) - low) / _POINTS

        def add(at: Array, total: Array) -> jax.Array:
            value = low + (jnp.float32(at) + 0.5) * width
            return jnp.logaddexp(total, height(value) + line.log_slab(value))

        total = jax.lax.fori_loop(0, _POINTS, add, jnp.full_like(low, -np.inf))
        return odds + edges.sums(total + jnp.log(width * (1 + sided)) - height(0 * low))
