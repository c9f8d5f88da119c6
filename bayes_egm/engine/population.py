"""Gibbs chains whose weighted moments are the gradient of a normalizer.

With complete data the log-likelihood is θ · ΣT − n log z(θ). A row with gaps contributes
log z(θ | its observed nodes) in place of θ · T, so the same form holds with

    N(θ) = log z(θ) − (1/n) Σ_{rows with gaps} log z(θ | the row's observed nodes)

in place of log z. Free chains of weight 1/C estimate the gradient of the first term, and one
clamped chain of weight −1/n for each row with gaps that of the second.

Where rows vary the first term is a mean over them, and each unit has free chains of its own.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine.gibbs import expected_statistics, sweep, sweeps
from bayes_egm.model import GAP, Array, Rows, StateSpace, bucket, pytree


@pytree
class Population:
    """Chains, the free ones first.

    Attributes:
        codes: (p, chains) their states.
        weights: (chains,).
        free: (p, chains) False where a cell is clamped; None if none is.
    """

    space: StateSpace
    codes: Array
    weights: Array
    free: Array | None = None

    @classmethod
    def from_codes(cls, space: StateSpace, codes: Array) -> "Population":
        """Free chains, for log z itself."""
        return cls(space, codes, np.full(codes.shape[1], 1 / codes.shape[1], np.float32))

    @classmethod
    def from_data(cls, data: Rows, num_chains: int, rng: np.random.Generator) -> "Population":
        """``num_chains`` or more free chains at data rows, and a clamped one per row with gaps."""
        codes, weights = data.stratified(num_chains, rng)
        if not data.has_gaps:
            return cls(data.space, codes, weights.astype(np.float32))
        incomplete = data.incomplete()
        copies = incomplete.copies
        rows = np.repeat(incomplete.codes, copies, axis=1)
        shares = np.repeat(incomplete.counts / copies, copies) / data.num_rows
        return cls(
            data.space,
            np.hstack([codes, data.filled(rows, rng)]),
            np.append(weights, -shares).astype(np.float32),
            np.hstack([np.ones(codes.shape, bool), rows == GAP]),
        )

    @property
    def num_free(self) -> int:
        return int((self.weights > 0).sum())

    def by_unit(self) -> "Population":
        """With the free chains in order of their units, so that two populations line up."""
        order, count = np.arange(len(self.weights)), self.num_free
        order[:count] = np.argsort(self.space.unit_of(self.codes)[:count], kind="stable")
        return replace(self, codes=self.codes[:, order], weights=self.weights[order])

    def padded(self) -> "Population":
        """With copies of the last chain, which weigh nothing, up to a ``bucket``."""
        more = 0, bucket(len(self.weights)) - len(self.weights)
        codes, free = jax.tree.map(
            lambda x: np.pad(x, ((0, 0), more), "edge"), (self.codes, self.free)
        )
        return Population(self.space, codes, np.pad(self.weights, more), free)

    def swept(self, theta: Array, key: jax.Array, count: Array = None) -> "Population":
        """After one sweep, or ``count`` of them."""
        move = sweep if count is None else partial(sweeps, count=count)
        return replace(self, codes=move(self.space, theta, self.codes, key, free=self.free))

    def moments(self, theta: Array) -> jax.Array:
        """(d,) the chains' estimate of ∇N(θ)."""
        return expected_statistics(self.space, theta, self.codes, self.weights, self.free)


class Simulated(NamedTuple):
    """The chains after a run, and their moments averaged over it."""

    chains: Population
    moments: Array


@jax.jit
def simulate(
    chains: Population, theta: Array, key: jax.Array, burn_in: Array, num_sweeps: Array
) -> Simulated:
    """Sweep ``burn_in`` times, then average the moments over ``num_sweeps`` more sweeps."""

    def step(index: int, state: Simulated) -> Simulated:
        chains = state.chains.swept(theta, jax.random.fold_in(key, index))
        total = jax.lax.cond(
            index < burn_in,
            lambda: state.moments,
            lambda: state.moments + chains.moments(theta),
        )
        return Simulated(chains, total)

    start = Simulated(chains, jnp.zeros(chains.space.size, float))
    chains, total = jax.lax.fori_loop(0, burn_in + num_sweeps, step, start)
    return Simulated(chains, total / jnp.maximum(num_sweeps, 1))
