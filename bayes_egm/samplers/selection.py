"""The kernel for spike-and-slab priors: Gibbs jumps for the edges, and HMC for the rest.

Under a quadratic stand-in Q for the smooth part of the log posterior, an edge's indicator and
weight have a closed-form joint conditional. A random scan of such jumps is reversible for Q, so
accepting it with probability exp(Δ smooth part − ΔQ) samples the posterior under the likelihood
that was given, whatever its shape. Under ``expansion`` Q is that likelihood, and nothing is lost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, ndtri

from bayes_egm.binding.target import Target
from bayes_egm.model.edges import Array
from bayes_egm.samplers.chains import evenly_spaced
from bayes_egm.samplers.kernel import Draws, Kernel, acceptance, choose_state, repeat
from bayes_egm.samplers.runtime import Runtime

#: The sample statistic that holds each edge's conditional log odds of inclusion.
LOG_ODDS = "inclusion_log_odds"
_SWEEPS_PER_DRAW, _LEAPFROG_STEPS, _TARGET_ACCEPTANCE = 2, 3, 0.8
_SCAN, _QUADRATIC_SCAN, _TANGENTS = 8, 512, 32


class Surrogate(NamedTuple):
    """∇Q(u) = intercept − precision @ u for the selected edges, and a metric for the rest."""

    intercept: Array  # (edges,)
    precision: Array  # (edges, size)
    among_edges: Array  # (edges, edges) the columns of ``precision`` for the edges themselves
    factor: Array  # (others, others)


class SelectionState(NamedTuple):
    position: Array
    step_size: Array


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


@dataclass(frozen=True, eq=False)
class Selection(Kernel):
    """``arrays`` holds each site's log-likelihood; ``quadratic`` says that all are quadratic."""

    target: Target
    arrays: dict[str, Callable]
    quadratic: bool

    name = "Gibbs selection and HMC"

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.concatenate([self.target.indices(name) for name in self.target.slabs])

    @cached_property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.target.size), self._edges)

    def _folded(self, positions: np.ndarray) -> np.ndarray:
        """A one-sided edge is −|u|. The pilot visits both signs of u, and this kernel only one."""
        positions = positions.copy()
        for name, slab in self.target.slabs.items():
            if slab.one_sided:
                at = self.target.indices(name)
                positions[..., at] = np.abs(positions[..., at])
        return positions

    def _densities(self, position: Array, arrays: dict[str, Callable]) -> jax.Array:
        """The smooth part of the log posterior, and the slabs' part."""
        parts = self.target.parts(position)
        smooth = parts.smooth + sum(arrays[name](theta) for name, theta in parts.thetas.items())
        return jnp.stack([smooth, sum(parts.selection.values())])

    def _slab_settings(self, position: Array) -> jax.Array:
        """(3, edges) the ``prior`` of ``log_masses``."""
        columns = []
        for slab in self.target.parts(position).slabs.values():
            ones = np.ones(slab.allowed.sum())
            height = jnp.log(slab.inclusion / (1 - slab.inclusion) / slab.scale) * ones
            sides: list = [height, -np.inf * ones] if slab.one_sided else [height - np.log(2)] * 2
            columns.append(jnp.stack([*sides, ones / slab.scale]))
        return jnp.hstack(columns)

    def init(self, position: np.ndarray, rng: np.random.Generator) -> SelectionState:
        return SelectionState(self._folded(position), np.float64(0.5))

    def adopt(self, metric: Any, positions: np.ndarray, runtime: Runtime) -> Surrogate:
        """Q has the mean gradient and the mean curvature of the smooth part over ``positions``."""
        positions, size = self._folded(positions), self.target.size
        edges, others = self._edges, self._others

        def differentiate(position: Array, tangents: Array, arrays: dict) -> tuple:
            gradients, bend = jax.linearize(
                jax.jacrev(lambda u: self._densities(u, arrays)), position
            )
            return gradients[0], jax.vmap(bend)(tangents)

        arrays = jax.device_put(self.arrays)
        bases = [np.eye(_TANGENTS, size, start) for start in range(0, size, _TANGENTS)]
        compiled = runtime.compile("curvature", differentiate, positions[0], bases[0], arrays)
        slope, precision, of_slabs = np.zeros(size), np.zeros((size, size)), np.zeros(size)
        for position in positions:
            results = jax.device_get([compiled(position, basis, arrays) for basis in bases])
            bends = np.concatenate([bend for _, bend in results])[:size] / len(positions)
            slope += results[0][0] / len(positions)
            precision -= bends[:, 0]
            of_slabs -= bends[:, 1].diagonal()
        precision = (precision + precision.T) / 2
        precision[edges, edges] = precision[edges, edges].clip(min=1e-6)
        intercept = slope + precision @ positions.mean(axis=0)
        rest = precision[np.ix_(others, others)] + np.diag(of_slabs[others])
        spectrum, directions = np.linalg.eigh(rest)
        return Surrogate(
            intercept[edges],
            precision[edges],
            precision[np.ix_(edges, edges)],
            directions / np.sqrt(np.abs(spectrum).clip(min=0.01)),
        )

    def retune(
        self, metric: Any, positions: np.ndarray, gradients: np.ndarray, runtime: Runtime
    ) -> Surrogate:
        return self.adopt(metric, evenly_spaced(positions[None], 8), runtime)

    def _jump(self, position: Array, arrays: dict, surrogate: Surrogate, key: jax.Array) -> tuple:
        """Visit every edge in a random order, with a Metropolis test after each short scan."""
        count, prior = len(self._edges), self._slab_settings(position)
        length = min(count, _QUADRATIC_SCAN if self.quadratic else _SCAN)
        order_key, noise_key, accept_key = jax.random.split(key, 3)
        order = scan_orders(order_key, count, length)
        shape = order.shape
        noise = jax.random.uniform(noise_key, (*shape, 2), minval=1e-300)

        def visit(carry: tuple, inputs: tuple) -> tuple:
            (values, slopes, gain), (edge, uniforms) = carry, inputs
            row, old, slope = surrogate.among_edges[edge], values[edge], slopes[edge]
            new = draw_edge(slope + row[edge] * old, row[edge], prior[:, edge], uniforms)
            gain += (new - old) * (slope - row[edge] * (new - old) / 2)
            return (values.at[edge].set(new), slopes - (new - old) * row, gain), None

        def scan(current: tuple, inputs: tuple) -> tuple:
            (values, slopes, smooth), (*visits, uniform) = current, inputs
            (values, slopes, gain), _ = jax.lax.scan(visit, (values, slopes, 0.0), tuple(visits))
            proposed = self._densities(position.at[self._edges].set(values), arrays)[0]
            chance = acceptance(proposed - smooth - gain)
            return choose_state(uniform < chance, (values, slopes, proposed), current), chance

        slopes = surrogate.intercept - surrogate.precision @ position
        start = (position[self._edges], slopes, self._densities(position, arrays)[0])
        inputs = (order, noise, jax.random.uniform(accept_key, shape[:1]))
        chances: Array
        (values, _, _), chances = jax.lax.scan(scan, start, inputs)
        return position.at[self._edges].set(values), chances.mean()

    def _glide(
        self, state: SelectionState, arrays: dict, surrogate: Surrogate, key: jax.Array
    ) -> tuple:
        """HMC on all but the selected edges. Returns u, its log density and gradient, and more."""
        momentum_key, accept_key = jax.random.split(key)
        momentum = jax.random.normal(momentum_key, (len(self._others),))
        jitter, uniform = jax.random.uniform(accept_key, (2,))
        step_size = state.step_size * (0.7 + 0.6 * jitter)

        def leap(carry: tuple, kick: Array) -> tuple:
            position, momentum = carry
            value, gradient = jax.value_and_grad(self.target.log_density)(position, arrays)
            momentum += kick * step_size * (gradient[self._others] @ surrogate.factor)
            moved = position.at[self._others].add(step_size * surrogate.factor @ momentum)
            return (moved, momentum), (position, value, gradient)

        kicks = np.array([0.5, *[1.0] * (_LEAPFROG_STEPS - 1), 0.5])
        path: Any
        (_, final), path = jax.lax.scan(leap, (state.position, momentum), kicks)
        first, last = ([part[at] for part in path] for at in (0, -1))
        chance = acceptance(last[1] - first[1] + (momentum @ momentum - final @ final) / 2)
        return *choose_state(uniform < chance, last, first), chance

    def block(
        self,
        state: SelectionState,
        arrays: dict[str, Callable],
        metric: Surrogate,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[SelectionState, Draws]:
        def step(index: int, state: SelectionState) -> tuple[SelectionState, Draws]:
            jump_key, glide_key = jax.random.split(jax.random.fold_in(key, index))
            position, jump_chance = self._jump(state.position, arrays, metric, jump_key)
            state = state._replace(position=position)
            position, value, gradient, chance = self._glide(state, arrays, metric, glide_key)
            # The smooth part's slope at zero: take out the slab's, and go back along Q.
            prior, edges = self._slab_settings(position), position[self._edges]
            curvature = metric.among_edges.diagonal()
            slope = gradient[self._edges] + jnp.sign(edges) * prior[2] + curvature * edges
            statistics = {
                "diverging": jnp.array(False),
                "lp": value,
                "acceptance_rate": chance,
                "jump_acceptance_rate": jump_chance,
                "step_size": state.step_size,
                LOG_ODDS: jnp.logaddexp(*log_masses(slope, curvature, prior)[0]),
            }
            step_size = state.step_size * jnp.exp(adapt * 0.2 * (chance - _TARGET_ACCEPTANCE))
            state = SelectionState(position, jnp.minimum(step_size, 0.7))
            return state, Draws(position, 0 * position, statistics)

        blank: dict = dict.fromkeys(("lp", "acceptance_rate", "jump_acceptance_rate"), 0.0)
        blank |= {"diverging": False, "step_size": 0.0}
        blank[LOG_ODDS] = np.zeros(len(self._edges), np.float32)
        return repeat(step, state, count, blank, self.target.size)
