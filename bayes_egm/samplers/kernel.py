"""What every kind of transition offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.model.edges import Array
from bayes_egm.samplers.metric import SlowedMetric, adapted_metric
from bayes_egm.samplers.runtime import Runtime

BLOCK = 50


class Draws(NamedTuple):
    """Arrays with a leading axis of draws: u, Lᵀ ∇ log π(u), and ArviZ's sample statistics."""

    positions: Array
    gradients: Array
    statistics: dict[str, Array]


class Kernel(ABC):
    """``init`` makes one chain's state, and the pure function ``block`` advances it.

    Kernels of one name share compiled code, so every setting must travel in the state or in
    ``arrays``, the pytree that ``block`` needs to score θ.
    """

    target: Target
    name: str
    arrays: Any

    @abstractmethod
    def init(self, position: np.ndarray, rng: np.random.Generator) -> Any: ...

    @abstractmethod
    def block(
        self, state: Any, arrays: Any, metric: Any, key: jax.Array, count: Array, adapt: Array
    ) -> tuple[Any, Draws]:
        """``count`` draws, at most BLOCK. With ``adapt``, the step size is tuned on the way."""

    def restart(self, state: Any) -> Any:
        """The state after a change of metric."""
        return state

    def adopt(self, metric: Any, positions: np.ndarray, runtime: Runtime) -> Any:
        """The first metric, from a pilot's metric and its (draws, size) positions."""
        return metric.base if isinstance(metric, SlowedMetric) else metric

    def retune(
        self, metric: Any, positions: np.ndarray, gradients: np.ndarray, runtime: Runtime
    ) -> Any:
        """The next metric, from the draws of a warm-up window."""
        return adapted_metric(self.target, positions, metric.unpull(gradients), runtime)


def repeat(step: Callable, state: Any, count: Array, blank: dict[str, Any], size: int) -> tuple:
    """Call ``step(index, state) -> (state, one draw)`` ``count`` times, into BLOCK-long buffers.

    ``blank`` holds an example of each statistic.
    """
    vectors = jnp.zeros((BLOCK, size), jnp.float32)
    statistics = {n: jnp.zeros((BLOCK, *np.shape(x)), np.result_type(x)) for n, x in blank.items()}

    def body(index: int, carry: tuple) -> tuple:
        state, draw = step(index, carry[0])
        return state, jax.tree.map(
            lambda all_, one: jax.lax.dynamic_update_index_in_dim(
                all_, one.astype(all_.dtype), index, 0
            ),
            carry[1],
            draw,
        )

    return jax.lax.fori_loop(0, count, body, (state, Draws(vectors, vectors, statistics)))


def choose_state(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def acceptance(log_ratio: Array) -> jax.Array:
    """The Metropolis probability, which is zero where the ratio is not a number."""
    return jnp.where(jnp.isnan(log_ratio), 0, jnp.exp(jnp.minimum(log_ratio, 0)))
