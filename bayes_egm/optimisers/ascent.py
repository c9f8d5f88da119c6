"""The one stochastic optimiser loop, and the rules by which it steps."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bayes_egm.likelihoods.fresh import GradientSource
from bayes_egm.model import Array, pytree, static
from bayes_egm.optimisers.coordinates import Coordinates, Penalty
from bayes_egm.optimisers.curvature import Curvature

#: In log odds. ``ProximalNewton`` shortens any step that is longer.
LONGEST_STEP = 0.1


class Rule(Protocol):
    """A pytree that turns gradients into positions.

    ``point`` is the iterate before the penalty acts on it. Averaging points and settling the
    average removes Monte Carlo noise, and leaves zeros that are exact.
    """

    @property
    def position(self) -> Array: ...

    @property
    def point(self) -> Array: ...

    def step(
        self, gradient: Array, step_size: Array, coordinates: Coordinates
    ) -> tuple["Rule", Array]:
        """The next state, and the length in log odds of the step that the gradient asked for."""

    def settle(self, point: np.ndarray) -> np.ndarray:
        """The position that belongs to a point."""


class Progress(NamedTuple):
    """The state after some steps, two means over them, and the longest step in log odds."""

    rule: Any
    source: Any
    point: Array
    effective_draws: Array
    longest_step: Array


@jax.jit
def ascend(
    rule: Rule,
    source: GradientSource,
    coordinates: Coordinates,
    step_size: Array,
    num_steps: Array,
    key: jax.Array,
) -> Progress:
    """Climb the log-likelihood per row, whose gradient ``source`` estimates."""

    def step(index: int, state: Progress) -> Progress:
        theta = coordinates.to_theta(state.rule.position)
        source, noisy = state.source.step(theta, jax.random.fold_in(key, index))
        rule, length = state.rule.step(
            coordinates.pull_back(noisy.gradient), step_size, coordinates
        )
        worth = state.effective_draws + noisy.effective_draws
        longest = jnp.maximum(state.longest_step, length).astype(jnp.float32)
        return Progress(rule, source, state.point + rule.point, worth, longest)

    start = Progress(rule, source, jnp.zeros_like(rule.point), jnp.float32(0), jnp.float32(0))
    rule, source, point, worth, longest = jax.lax.fori_loop(0, num_steps, step, start)
    return Progress(rule, source, point / num_steps, worth / num_steps, longest)


@pytree
class ProximalNewton:
    """Proximal steps in the metric H, with the noise averaged before the penalty acts.

    The point z is a moving average of gradient + H u, and u maximises z·u − ½ uᵀH u − penalty.
    Without a penalty that is the step u += γ H⁻¹ gradient. With one, each step makes one pass
    of the alternating direction method of multipliers, which keeps up because z moves slowly.

    Attributes:
        position: u, which may stray a little from ``sparse``.
        sparse: the copy of u that has been through the proximal map.
        dual: the penalty's subgradient.
        tie: how strongly the two copies are held together.
    """

    curvature: Curvature
    penalty: Penalty
    tie: Array
    point: Array
    position: Array
    sparse: Array
    dual: Array

    @classmethod
    def start(
        cls, curvature: Curvature, penalty: Penalty, position: np.ndarray, gradient: Array = 0.0
    ) -> "ProximalNewton":
        """At ``position``, with the subgradient there that is nearest to ``gradient``."""
        pushed = position + gradient
        dual = pushed - penalty.proximal(pushed, 1.0)
        dual = np.where(position == 0, dual, penalty.weights * np.sign(position))
        tie = np.float64(1e-6 if penalty.is_void else 1.0)
        point = curvature.times(position) + dual
        return cls(curvature, penalty, tie, point, position, position, dual)

    def _pass(self, point: Array) -> "ProximalNewton":
        position = self.curvature.solve(point - self.dual + self.tie * self.sparse, self.tie)
        sparse = self.penalty.proximal(position + self.dual / self.tie, 1 / self.tie)
        dual = self.dual + self.tie * (position - sparse)
        return replace(self, point=point, position=position, sparse=sparse, dual=dual)

    def step(
        self, gradient: Array, step_size: Array, coordinates: Coordinates
    ) -> tuple["ProximalNewton", Array]:
        aim = gradient + self.curvature.times(self.position)
        new = self._pass(self.point + step_size * (aim - self.point))
        # Chains that burst into a rare mode would throw an edge too far ever to come back.
        length = coordinates.log_odds_change(new.position - self.position)
        share = LONGEST_STEP / jnp.maximum(length, LONGEST_STEP)
        moving = ("point", "position", "sparse", "dual")
        ends = {name: (getattr(self, name), getattr(new, name)) for name in moving}
        return replace(self, **{name: a + share * (b - a) for name, (a, b) in ends.items()}), length

    def settle(self, point: np.ndarray) -> np.ndarray:
        rule = jax.device_get(self)
        for _ in range(2000):
            before, rule = rule.sparse, rule._pass(point)
            moved = np.abs(rule.sparse - before) + np.abs(rule.sparse - rule.position)
            if moved.max() < 1e-5:
                break
        return rule.sparse


@pytree
class ProximalGradient:
    """u ← proximal(u + γ direction), where an Optax transformation gives the direction."""

    transform: optax.GradientTransformation = static()
    penalty: Penalty
    memory: Any
    point: Array
    step_size: Array

    @classmethod
    def start(
        cls, transform: optax.GradientTransformation, penalty: Penalty, position: np.ndarray
    ) -> "ProximalGradient":
        return cls(transform, penalty, transform.init(position), position, position.dtype.type(0))

    @property
    def position(self) -> Array:
        return self.penalty.proximal(self.point, self.step_size)

    def step(
        self, gradient: Array, step_size: Array, coordinates: Coordinates
    ) -> tuple["ProximalGradient", Array]:
        direction, memory = self.transform.update(gradient, self.memory, self.position)
        point = self.position + step_size * direction
        length = coordinates.log_odds_change(step_size * direction)
        return replace(self, memory=memory, point=point, step_size=step_size), length

    def settle(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(replace(self, point=point).position)
