"""The kernel for spike-and-slab priors: Gibbs jumps for the edges, and HMC for the rest.

Let Q be the quadratic with the true gradient of the smooth part of the log posterior, and with its
typical curvature. Under Q, an edge's indicator and weight have a closed-form joint conditional. A
scan of such jumps is a proposal, and the scan back under the new point's Q is its reverse, so a
Metropolis-Hastings test samples the posterior under the given likelihood, whatever its shape.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, ndtri

from bayes_egm.binding.density import Density
from bayes_egm.binding.target import Target
from bayes_egm.model import Array, pytree, static
from bayes_egm.samplers.chains import evenly_spaced
from bayes_egm.samplers.kernel import (
    Batch,
    Draws,
    Kernel,
    Position,
    acceptance,
    choose_state,
    tuned,
)
from bayes_egm.samplers.runtime import Runtime

#: The sample statistic that holds each edge's conditional log odds of inclusion.
LOG_ODDS = "inclusion_log_odds"
_SWEEPS_PER_DRAW, _LEAPFROG_STEPS, _TARGET_ACCEPTANCE = 2, 3, 0.8
#: In the metric's standard deviations. Longer steps would carry a trajectory past half an orbit.
_FIRST_STEP, _LONGEST_STEP = 0.5, 0.7
#: Edges between two tests, unless the likelihood is a quadratic and passes every test.
_SCAN = 8
#: The curvature is averaged over this many draws, and found for this many directions at a time.
_CURVATURE_DRAWS, _TANGENTS = 8, 32


class Surrogate(NamedTuple):
    among_edges: Array  # (edges, edges) of Q
    factor: Array  # (others, others) a metric for the rest


class _Point(NamedTuple):
    """u, and there the smooth part of the log posterior and its gradient in the edges."""

    position: Array
    smooth: Array
    slopes: Array


def log_masses(slope: Array, curvature: Array, prior: Array) -> tuple[jax.Array, jax.Array]:
    """Log odds, against zero, of an edge t > 0 and t < 0, whose likelihood is exp(h t − a t²/2).

    ``prior`` stacks the log odds times height of each side of the slab, and its rate. The first
    axis of both results is the side; the second result is each side's mean over its sd.
    """
    centres = (jnp.stack([slope, -slope]) - prior[2]) / jnp.sqrt(curvature)
    integrals = centres**2 / 2 + log_ndtr(centres) + jnp.log(2 * np.pi / curvature) / 2
    return prior[:2] + integrals, centres


def draw_edge(slope: Array, curvature: Array, prior: Array, uniforms: Array) -> jax.Array:
    """Zero, or a weight from one side's truncated normal."""
    masses, centres = log_masses(slope, curvature, prior)
    top = jnp.maximum(masses.max(), 0)
    positive, negative = jnp.exp(masses - top)
    pick = uniforms[0] * (positive + negative + jnp.exp(-top))
    centre = jnp.where(pick < positive, centres[0], centres[1])
    # Far below zero the normal's tail is exponential, and its distribution function underflows.
    inverted = centre - ndtri(uniforms[1] * jax.lax.erfc(-centre / 2**0.5) / 2)
    size = jnp.where(centre > -30, inverted, jnp.log(uniforms[1]) / centre) / jnp.sqrt(curvature)
    return jnp.where(pick < positive, size, jnp.where(pick < positive + negative, -size, 0))


def scan_orders(key: jax.Array, count: int, length: int) -> jax.Array:
    """(scans, length) the edges to visit. Each sweep has a permutation of its own.

    A scan is reversible only if its order is as likely as the reverse, whatever the other scans
    are. A sweep's last scan wraps round to edges of its first, so each gets its own coin too.
    """
    shuffle_key, coin_key = jax.random.split(key)
    orders = jnp.argsort(jax.random.uniform(shuffle_key, (_SWEEPS_PER_DRAW, count)), axis=1)
    scans = orders[:, np.arange(-(-count // length) * length) % count].reshape(-1, length)
    return jnp.where(jax.random.bernoulli(coin_key, shape=(len(scans), 1)), scans, scans[:, ::-1])


@pytree
class Selection(Kernel):
    """``edges`` and ``others`` index u. ``slabs`` has each one's name, size and one-sidedness."""

    density: Density
    likelihoods: dict[str, Any]
    edges: Array
    others: Array
    slabs: tuple[tuple[str, int, bool], ...] = static()
    scan_length: int = static()
    name = "Gibbs selection and HMC"

    @classmethod
    def of(cls, target: Target, likelihoods: dict[str, Any], quadratic: bool) -> "Selection":
        slabs = tuple((n, int(s.allowed.sum()), s.one_sided) for n, s in target.slabs.items())
        edges = np.concatenate([target.indices(name) for name in target.slabs])
        others = np.setdiff1d(np.arange(target.size), edges)
        length = len(edges) if quadratic else min(len(edges), _SCAN)
        return cls(target.density, likelihoods, edges, others, slabs, length)

    def _folded(self, positions: np.ndarray) -> np.ndarray:
        """A one-sided edge is −|u|. The pilot visits both signs of u, and this kernel only one."""
        at = self.edges[np.concatenate([[sided] * count for _, count, sided in self.slabs])]
        return np.where(np.isin(np.arange(self.density.size), at), abs(positions), positions)

    def _densities(self, position: Array) -> jax.Array:
        """The smooth part of the log posterior, and the slabs' part."""
        parts = self.density.parts(position)
        data = sum(self.likelihoods[name](theta) for name, theta in parts.thetas.items())
        return jnp.stack([parts.smooth + data, parts.selection])

    def _point(self, position: Array) -> _Point:
        value, gradient = jax.value_and_grad(lambda u: self._densities(u)[0])(position)
        return _Point(position, value, gradient[self.edges])

    def _slab_settings(self, position: Array) -> jax.Array:
        """(3, edges) the ``prior`` of ``log_masses``."""
        columns, settings = [], self.density.parts(position).slabs
        for name, count, one_sided in self.slabs:
            (inclusion, scale), ones = settings[name], np.ones(count)
            height = jnp.log(inclusion / (1 - inclusion) / scale) * ones
            sides: list = [height, -np.inf * ones] if one_sided else [height - np.log(2)] * 2
            columns.append(jnp.stack([*sides, ones / scale]))
        return jnp.hstack(columns)

    def init(self, position: np.ndarray, target: Target, rng: np.random.Generator) -> Position:
        return Position(self._folded(position), np.float64(_FIRST_STEP))

    @jax.jit
    def _bends(self, position: Array, tangents: Array) -> jax.Array:
        """(tangents, 2, size) the Hessians of the two densities times each tangent."""
        return jax.vmap(jax.linearize(jax.jacrev(self._densities), position)[1])(tangents)

    def adopt(self, metric: Any, positions: np.ndarray, target: Target, runtime: Runtime) -> Any:
        """The mean curvature of the smooth part over some of ``positions``."""
        positions = self._folded(evenly_spaced(positions[None], _CURVATURE_DRAWS))
        size, edges, others, held = target.size, self.edges, self.others, jax.device_put(self)
        precision, of_slabs = np.zeros((size, size)), np.zeros(size)
        for position, start in itertools.product(positions, range(0, size, _TANGENTS)):
            bends = np.asarray(held._bends(position, np.eye(_TANGENTS, size, start)))
            bends = bends[: size - start] / len(positions)
            precision[start : start + _TANGENTS] -= bends[:, 0]
            of_slabs[start : start + _TANGENTS] -= bends[:, 1].diagonal(start)
        precision[edges, edges] = precision[edges, edges].clip(min=1e-6)
        rest = precision[np.ix_(others, others)] + np.diag(of_slabs[others])
        spectrum, directions = np.linalg.eigh(rest)
        factor = directions / np.sqrt(np.abs(spectrum).clip(min=0.01))
        return Surrogate(precision[np.ix_(edges, edges)], factor)

    def retune(self, metric: Any, seen: Draws, target: Target, runtime: Runtime) -> Surrogate:
        return self.adopt(metric, seen.positions, target, runtime)

    def _jump(self, position: Array, curvature: Array, key: jax.Array) -> tuple[Array, Array]:
        """Visit every edge in a random order, with a test after each scan."""
        prior, diagonal = self._slab_settings(position), curvature.diagonal()
        order_key, noise_key, accept_key = jax.random.split(key, 3)
        orders = scan_orders(order_key, len(self.edges), self.scan_length)
        noise = jax.random.uniform(noise_key, (*orders.shape, 2), minval=1e-300)

        def visit(slopes: Array, inputs: tuple) -> tuple:
            edge, old, uniforms = inputs
            at_zero = slopes[edge] + diagonal[edge] * old
            new = draw_edge(at_zero, diagonal[edge], prior[:, edge], uniforms)
            return slopes - (new - old) * curvature[edge], (new, at_zero)

        def scan(here: _Point, inputs: tuple) -> tuple:
            order, uniforms, uniform = inputs
            old = here.position[self.edges[order]]
            visited: Any = jax.lax.scan(visit, here.slopes, (order, old, uniforms))
            slopes, (new, at_zero) = visited
            there = self._point(here.position.at[self.edges[order]].set(new))

            def log_chance(values: Array, slopes: Array) -> jax.Array:
                """Of a scan's values, less their prior, which cancels."""
                masses = log_masses(slopes, diagonal[order], prior[:, order])[0]
                heights = values * (slopes - diagonal[order] * values / 2)
                return (heights - jax.nn.softplus(jnp.logaddexp(*masses))).sum()

            # On the way back each edge meets the others as it did on the way out.
            back = log_chance(old, at_zero + (there.slopes - slopes)[order])
            chance = acceptance(there.smooth - here.smooth + back - log_chance(new, at_zero))
            return choose_state(uniform < chance, there, here), chance

        inputs = (orders, noise, jax.random.uniform(accept_key, orders.shape[:1]))
        chances: Array
        end, chances = jax.lax.scan(scan, self._point(position), inputs)
        return end.position, chances.mean()

    def _glide(self, state: Position, factor: Array, key: jax.Array) -> tuple:
        """HMC on all but the selected edges. Returns u, its log density and gradient, and more."""
        momentum_key, accept_key = jax.random.split(key)
        momentum = jax.random.normal(momentum_key, (len(self.others),))
        jitter, uniform = jax.random.uniform(accept_key, (2,))
        step_size = state.step_size * (0.7 + 0.6 * jitter)

        def leap(carry: tuple, kick: Array) -> tuple:
            position, momentum = carry
            value, gradient = jax.value_and_grad(lambda u: self._densities(u).sum())(position)
            momentum += kick * step_size * (gradient[self.others] @ factor)
            moved = position.at[self.others].add(step_size * factor @ momentum)
            return (moved, momentum), (position, value, gradient)

        kicks = np.array([0.5, *[1.0] * (_LEAPFROG_STEPS - 1), 0.5])
        path: Any
        (_, final), path = jax.lax.scan(leap, (state.position, momentum), kicks)
        first, last = ([part[at] for part in path] for at in (0, -1))
        chance = acceptance(last[1] - first[1] + (momentum @ momentum - final @ final) / 2)
        return *choose_state(uniform < chance, last, first), chance

    def run(self, state: Position, metric: Surrogate, batch: Batch) -> tuple[Position, Draws]:
        def step(state: Position, key: jax.Array) -> tuple[Position, Draws]:
            jump_key, glide_key = jax.random.split(key)
            position, jump_chance = self._jump(state.position, metric.among_edges, jump_key)
            state = state._replace(position=position)
            position, value, gradient, chance = self._glide(state, metric.factor, glide_key)
            # The smooth part's slope at zero: take out the slab's, and go back along Q.
            prior, edges = self._slab_settings(position), position[self.edges]
            curvature = metric.among_edges.diagonal()
            slope = gradient[self.edges] + jnp.sign(edges) * prior[2] + curvature * edges
            statistics = {
                "lp": value,
                "acceptance_rate": chance,
                "jump_acceptance_rate": jump_chance,
                "step_size": state.step_size,
                LOG_ODDS: jnp.logaddexp(*log_masses(slope, curvature, prior)[0]),
            }
            step_size = tuned(state.step_size, chance, _TARGET_ACCEPTANCE, batch)
            state = Position(position, jnp.minimum(step_size, _LONGEST_STEP))
            return state, Draws(position, None, statistics)

        return batch.repeat(step, state)
