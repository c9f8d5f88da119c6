"""Gradients of log z from fresh draws at each step, for noisy HMC and stochastic optimisers."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from bayes_egm.families.gibbs import sweeps
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array
from bayes_egm.normalizers.geyer import importance_weights
from bayes_egm.normalizers.independent import diagonal_draws, diagonal_part
from bayes_egm.normalizers.population import Population


class NoisyGradient(NamedTuple):
    """An estimate of ∇ log z, and the number of independent draws that it is worth at most."""

    gradient: jax.Array
    effective_draws: jax.Array


class GradientSource(Protocol):
    """A pytree that carries its own state from step to step."""

    def step(self, theta: Array, key: jax.Array) -> tuple["GradientSource", NoisyGradient]: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PersistentChains:
    """Gibbs chains that follow θ, by ``num_sweeps`` sweeps at each step."""

    chains: Population
    num_sweeps: Array = 1

    def step(self, theta: Array, key: jax.Array) -> tuple["PersistentChains", NoisyGradient]:
        old = self.chains
        new = replace(
            old, codes=sweeps(old.space, theta, old.codes, key, self.num_sweeps, old.free)
        )
        num_free = (new.weights > 0).sum().astype(jnp.float32)
        return replace(self, chains=new), NoisyGradient(new.moments(theta), num_free)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class FreshDiagonal:
    """Geyer's estimate with φ = diag(θ) and new draws each time (Chen, Bhadra and Chakraborty)."""

    space: StateSpace = field(metadata={"static": True})
    num_draws: int = field(metadata={"static": True})

    def step(self, theta: Array, key: jax.Array) -> tuple["FreshDiagonal", NoisyGradient]:
        theta = jnp.asarray(theta, jnp.float32)
        codes = diagonal_draws(self.space, theta, key, self.num_draws)
        change = theta - diagonal_part(self.space, theta)
        ones = jnp.ones(self.num_draws, jnp.float32)
        shares = importance_weights(self.space, change, codes, ones)[1]
        return self, NoisyGradient(self.space.sum_statistics(codes, shares), 1 / (shares @ shares))
