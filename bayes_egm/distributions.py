"""NumPyro distributions over the states of a graph."""

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from bayes_egm.engine import OFTEN, Exact, annealed_draws, exact_draws
from bayes_egm.errors import InputError
from bayes_egm.model import GAP, ISING, Array, Family, StateSpace, Theta, as_theta


class MarkovField(Distribution):
    """The pairwise model of a ``Family``. An event is one row of p values.

    On its own, ``log_prob`` sums over all states. ``bayes_egm.sample`` and ``bayes_egm.bind``
    put their own likelihood in its place.

    Args:
        family: what a state is.
        theta: a ``Theta``, or a symmetric p × p matrix with the node terms on its diagonal.
    """

    support = constraints.independent(constraints.real, 1)
    pytree_data_fields = ("theta",)
    pytree_aux_fields = ("family",)

    def __init__(self, family: Family, theta: Theta | Array) -> None:
        if not isinstance(family, Family):
            raise InputError(
                f"MarkovField got a {type(family).__name__} as its family. Pass a Family first, "
                "as in MarkovField(bayes_egm.families.ordinal(data), theta)."
            )
        self.family = family
        self.theta = as_theta(theta)
        super().__init__(event_shape=(len(self.theta.nodes),))

    @property
    def space(self) -> StateSpace:
        return self.family.space(self.event_shape[0])

    @property
    def flat_theta(self) -> Array:
        return self.space.flatten(self.theta)

    def _valid_theta(self) -> jax.Array:
        """The flat θ; NaN if it is traced and invalid, and an error if it is known to be."""
        theta = self.flat_theta
        space = self.space
        pairs = theta[space.pairs]
        if not isinstance(pairs, jax.core.Tracer):
            space.edge_set.require_valid(pairs, space.name)
        return jnp.where((pairs > space.edge_set.upper_bound).any(), jnp.nan, theta)

    def log_prob(self, value: Array) -> jax.Array:
        """log p(x) of each row. A value outside the support is an error, or −inf if traced."""
        space, theta = self.space, self._valid_theta()
        if np.shape(value)[-1:] != self.event_shape:
            raise InputError(
                f"The rows have shape {np.shape(value)}, but θ has {space.num_nodes} nodes. "
                "Give one column for each node."
            )
        rows = value.reshape(-1, space.num_nodes) if hasattr(value, "reshape") else value
        codes: Array
        inside: Array
        if isinstance(rows, jax.core.Tracer):
            matches = rows.T[:, None] == space.values.astype(theta.dtype)[..., None]
            codes, inside = matches.argmax(axis=1), matches.any(axis=1).all(axis=0)
        else:
            codes, inside = space.encode(np.asarray(rows, float).reshape(-1, space.num_nodes)), True
            if (codes == GAP).any():
                raise InputError(
                    "log_prob needs complete rows, and these have gaps. Drop those rows, or run "
                    "the model with `bayes_egm.sample` or `bayes_egm.bind`."
                )
        log_p = space.log_q(theta, codes) - Exact(space).log_z(theta)
        return jnp.where(inside, log_p, -jnp.inf).reshape(np.shape(value)[:-1])

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Exact draws up to 2^24 states; beyond that, annealed Gibbs chains."""
        draw = exact_draws if OFTEN.sums(self.space) else annealed_draws
        codes = draw(self.space, self._valid_theta(), key, int(np.prod(sample_shape)))
        return self.space.decode(codes).reshape(*sample_shape, self.space.num_nodes)


class Ising(MarkovField):
    """Binary nodes coded 0 and 1: log q(x) = Σ_j θ_jj x_j + Σ_{j≠k} θ_jk x_j x_k."""

    def __init__(self, theta: Theta | Array) -> None:
        super().__init__(ISING, theta)
