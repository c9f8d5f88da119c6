"""NumPyro distributions over the states of a graph."""

from dataclasses import replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from bayes_egm.data.design import Design
from bayes_egm.engine import OFTEN, ExactByUnit, annealed_draws, exact_draws
from bayes_egm.errors import InputError
from bayes_egm.model import GAP, ISING, Array, Family, StateSpace, Theta, as_theta
from bayes_egm.terms.regressors import under
from bayes_egm.terms.varying import Shifts


class MarkovField(Distribution):
    """The pairwise model of a ``Family``. An event is one row of p values.

    On its own, ``log_prob`` sums over all states. ``bayes_egm.sample`` and ``bayes_egm.bind``
    put their own likelihood in its place. Each row is normalised by its own z.

    Args:
        family: what a state is.
        theta: a ``Theta``, or a symmetric p × p matrix with the node terms on its diagonal.
        shift: (rows, scores), or (units, scores) with ``unit``. Adds Σ_j shift_j s(x_j) to log q.
        edge_shift: (rows or units, edges), which is added to θ_jk.
        unit: (rows,) each row's unit, from 0.
    """

    support = constraints.independent(constraints.real, 1)
    pytree_data_fields = ("theta", "shift", "edge_shift", "unit")
    pytree_aux_fields = ("family",)

    def __init__(
        self,
        family: Family,
        theta: Theta | Array,
        shift: Array | None = None,
        edge_shift: Array | None = None,
        unit: Array | None = None,
    ) -> None:
        if not isinstance(family, Family):
            raise InputError(
                f"MarkovField got a {type(family).__name__} as its family. Pass a Family first, "
                "as in MarkovField(bayes_egm.families.ordinal(data), theta)."
            )
        self.family, self.theta = family, as_theta(theta)
        self.shift, self.edge_shift = shift, edge_shift
        self.unit = _checked_units(family.space(self.theta.num_nodes), shift, edge_shift, unit)
        rows = () if self.unit is None else self.unit.shape
        super().__init__(batch_shape=rows, event_shape=(self.theta.num_nodes,))

    def under(self, design: Design) -> tuple[StateSpace, Array]:
        """The space of rows with this design and these shifts, and each row's unit in it."""
        return under(self.family.space(self.event_shape[0]), design, *self._shifts.taken(design))

    @property
    def _shifts(self) -> Shifts:
        return Shifts(self.shift, self.edge_shift, self.unit, self.theta.varying)

    def flat_theta(self, space: StateSpace, design: Design, unit: Array) -> Array:
        """In the space that ``under`` gave for the design, with these units."""
        return space.flatten(self.theta, *self._shifts.values(design, space.units.index[:, unit]))

    def by_group(self, units: list[Array]) -> list["MarkovField"]:
        """The distribution of each of θ's groups, given the ``unit`` of its rows."""
        leaves, structure = jax.tree.flatten(replace(self.theta, groups=()))
        each = zip(self.theta.groups, units, *map(jnp.unstack, leaves), strict=True)
        shifts = self.shift, self.edge_shift
        return [
            MarkovField(
                self.family,
                replace(jax.tree.unflatten(structure, arrays), name=name),
                *shifts,
                unit,
            )
            for name, unit, *arrays in each
        ]

    @cached_property
    def _alone(self) -> tuple[StateSpace, Array]:
        if self.theta.groups or self.theta.varying:
            raise InputError(
                "A θ with groups or random effects needs `bayes_egm.sample` or `bayes_egm.bind`."
            )
        return self.under(Design())

    def _valid_theta(self) -> jax.Array:
        """The flat θ; NaN if it is traced and invalid, and an error if it is known to be."""
        space, unit = self._alone
        theta = self.flat_theta(space, Design(), unit)
        pairs = theta[space.pairs]
        if not isinstance(pairs, jax.core.Tracer):
            space.edge_set.require_valid(pairs, space.name)
        return jnp.where((pairs > space.edge_set.upper_bound).any(), jnp.nan, theta)

    def log_prob(self, value: Array) -> jax.Array:
        """log p(x) of each row. A value outside the support is an error, or −inf if traced."""
        (space, unit), theta, shape = self._alone, self._valid_theta(), np.shape(value)
        if shape[-len(self.shape()) :] != self.shape():
            raise InputError(
                f"The rows have shape {shape}, but θ has {space.num_nodes} nodes"
                + "".join(f", and shifts for {count:,} rows" for count in self.batch_shape)
                + ". Give one column for each node."
            )
        rows = value.reshape(-1, space.num_nodes) if hasattr(value, "reshape") else value
        codes: Array
        inside: Array = True
        if isinstance(rows, jax.core.Tracer):
            matches = rows.T[:, None] == space.values.astype(theta.dtype)[..., None]
            codes, inside = matches.argmax(axis=1), matches.any(axis=1).all(axis=0)
        else:
            codes = space.node_codes(np.asarray(rows, float).reshape(-1, space.num_nodes))
            if (codes == GAP).any():
                raise InputError(
                    "log_prob needs complete rows, and these have missing values. Drop those rows, "
                    "or run the model with `bayes_egm.sample` or `bayes_egm.bind`."
                )
        unit = np.resize(unit, codes.shape[1])
        log_q = space.log_q(theta, space.with_units(codes, unit))
        log_p = log_q - ExactByUnit(space).log_z(theta)[unit]
        return jnp.where(inside, log_p, -jnp.inf).reshape(shape[:-1])

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Exact draws up to 2^24 states; beyond that, annealed Gibbs chains."""
        (space, unit), theta = self._alone, self._valid_theta()
        draw = exact_draws if OFTEN.sums(space.local) else annealed_draws

        def of_row(row: tuple[Array, jax.Array]) -> jax.Array:
            own = space.localise(theta, row[0])
            return space.decode(draw(space.local, own, row[1], int(np.prod(sample_shape))))

        if not space.varies:
            return of_row((0, key)).reshape(self.shape(sample_shape))
        rows = jax.lax.map(of_row, (unit, jax.random.split(key, len(unit))))
        return rows.swapaxes(0, 1).reshape(self.shape(sample_shape))


class Ising(MarkovField):
    """Binary nodes coded 0 and 1: log q(x) = Σ_j θ_jj x_j + Σ_{j≠k} θ_jk x_j x_k.

    The arguments are those of ``MarkovField``.
    """

    def __init__(
        self,
        theta: Theta | Array,
        shift: Array | None = None,
        edge_shift: Array | None = None,
        unit: Array | None = None,
    ) -> None:
        super().__init__(ISING, theta, shift, edge_shift, unit)


def _checked_units(space: StateSpace, shift: Array, edge_shift: Array, unit: Array) -> Array:
    """(rows,) which row of the shifts each row of the data takes; None without any shifts."""
    counts = set()
    for name, given, width, column in (
        ("shift", shift, space.num_scores, "score" if space.has_blocks else "node"),
        ("edge_shift", edge_shift, len(space.cell_set), "cell" if space.has_blocks else "pair"),
    ):
        if given is not None and np.shape(given)[1:] != (width,):
            raise InputError(
                f"`{name}` has shape {np.shape(given)}. Give it one row for each "
                f"{'row of the data' if unit is None else 'unit'}, and {width:,} columns, one for "
                f"each {column}."
            )
        counts |= set(np.shape(given)[:1])
    if len(counts) > 1 or (unit is not None and not counts):
        raise InputError("`unit` needs a `shift`, an `edge_shift`, or both with equally many rows.")
    if unit is None:
        return np.arange(*counts) if counts else None
    wanted = np.arange(*counts)
    if isinstance(unit, jax.core.Tracer) or np.ndim(unit) != 1 or not np.isin(unit, wanted).all():
        raise InputError(
            f"`unit` must be a NumPy array with a whole number from 0 to {len(wanted) - 1:,} for "
            "each row, as `data.index` gives."
        )
    return np.asarray(unit, int)
