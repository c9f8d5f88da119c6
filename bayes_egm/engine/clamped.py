"""log z(θ | a row's observed nodes): log q summed over every way to fill the row's gaps.

Given the observed nodes, the gaps follow a pairwise model of their own, with the same couplings
and shifted node terms. ``Exact`` sums that smaller model.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.data.nodes import Continuous, NodeType
from bayes_egm.data.nodes.continuous import POINTS
from bayes_egm.engine.exact import Exact, ExactByUnit
from bayes_egm.engine.normalizer import Normalizer
from bayes_egm.engine.truncation import log_admitted
from bayes_egm.errors import InputError
from bayes_egm.model import GAP, MOST_STATES, Array, Rows, StateSpace, namespace, pytree

_IMPOSSIBLE = -1e4  # a log odds that exponentiates to zero, yet survives a matrix product
_ROWS_AT_ONCE = 128
#: Rows with more states than this are too dear to add for the sake of a common shape.
_MOST_PADDED = 32


def condition(space: StateSpace, theta: Array, codes: Array) -> tuple[Array, Array]:
    """(rows,) log q of the observed nodes alone, and (p, K, rows) node logits given them."""
    xp = namespace(theta, codes)
    seen, codes = codes[: space.num_nodes] != GAP, xp.maximum(codes, 0)
    scores = space.scores_at(codes, theta.dtype) * space.by_score(seen)[:, None]
    fields, shifts = space.fields(theta, scores, codes), space.row_shifts(theta, codes)
    own = space.look_up(space.node_logits(theta), codes) + space.shape_terms_at(theta, codes)
    observed = xp.where(seen, own, 0).sum(axis=0)
    logits = space.logits_under(theta, fields + shifts, codes)
    return observed + ((fields / 2 + shifts) * scores).sum(axis=(0, 1)), logits


def unjoined_log_z(space: StateSpace, theta: Array, codes: Array) -> Array:
    """(rows,) the closed form, which holds where no edge joins two of a row's gaps."""
    xp, (observed, logits) = namespace(theta, codes), condition(space, theta, codes)
    total = observed + xp.where(codes[: space.num_nodes] == GAP, space.log_sums(logits), 0).sum(0)
    return total if space.least_total is None else total + log_admitted(space, logits, codes)


def joined(space: StateSpace, thetas: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(rows,) whether any of the (..., d) θ has an edge between two of a row's gaps."""
    gaps = space.by_score(codes) == GAP
    used = space.couplings(thetas != 0).reshape(-1, len(space.cell_set)).any(axis=0)
    links = space.cell_set.matrix(used.astype(np.float32))
    return ((links @ gaps.astype(np.float32) > 0) & gaps).any(axis=0)


def completions(space: StateSpace, codes: np.ndarray) -> np.ndarray:
    """(rows,) how many states ``Clamped`` sums for each row, with what its integrals cost."""
    states = float(len(_shared_values(space)[0])) ** np.minimum(_padded_sizes(space, codes), 64)
    return states + (codes[np.flatnonzero(space.continuous)] == GAP).sum(axis=0) ** 2


@pytree
class Clamped:
    """The exact sum, for fixed rows.

    Attributes:
        codes: (p, rows), with GAP for the nodes to sum over.
        groups: for each group of rows with about as many gaps, their positions (r,), their
            discrete gap nodes (r, g), padded with −1, and their continuous ones, padded with −2.
            Grouping bounds the number of compiled sums.
    """

    space: StateSpace
    codes: Array
    groups: tuple[tuple[Array, Array, Array], ...]

    @classmethod
    def from_codes(cls, space: StateSpace, codes: np.ndarray) -> "Clamped":
        gaps, sizes = (codes[: space.num_nodes] == GAP).T, _padded_sizes(space, codes)

        def listed(marked: np.ndarray, size: int, padding: int) -> np.ndarray:
            nodes = np.argsort(~marked, axis=1, kind="stable")[:, :size]
            return np.where(np.take_along_axis(marked, nodes, axis=1), nodes, padding)

        groups = []
        for size in np.unique(sizes[gaps.any(axis=1)]):
            rows = np.flatnonzero((sizes == size) & gaps.any(axis=1))
            discrete, continuous = gaps[rows] & ~space.continuous, gaps[rows] & space.continuous
            most = continuous.sum(axis=1).max()
            groups.append((rows, listed(discrete, size, -1), listed(continuous, most, -2)))
        return cls(space, codes, tuple(groups))

    def _over_groups(
        self, function: Callable, theta: Array, logits: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Each group's rows and nodes, and ``function(exact, flat θ, row)`` of each row's model."""
        whole, codes = self.space, jnp.asarray(self.codes)
        own_codes = _shared_values(whole)[1]
        logits = jnp.take_along_axis(logits, own_codes.clip(0)[..., None], axis=1)
        logits = jnp.where((own_codes[..., None] < 0) | jnp.isneginf(logits), _IMPOSSIBLE, logits)
        # The padding nodes have no edges. Node −1 has one state, and −2 is a standard normal.
        edges = jnp.pad(whole.cell_set.matrix(whole.couplings(theta)), ((0, 0), (0, 1), (0, 1)))
        slots = jnp.asarray(np.pad(whole.slots, ((0, 2), (0, 0)), constant_values=-1))
        scores: Array = jnp.pad(jnp.asarray(whole.scores, theta.dtype), ((0, 1), (0, 0), (0, 0)))
        padding = np.full((2, logits.shape[1], 1), _IMPOSSIBLE)
        padding[1, 0] = 0
        if whole.continuous.any():
            padding[0, :3, 0] = -(POINTS**2 + np.log(2 * np.pi)) / 2
        padding = np.broadcast_to(padding.astype(theta.dtype), (2, *logits.shape[1:]))
        logits = jnp.concatenate([logits, padding])

        def of_row(entry: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
            row, discrete, continuous = entry
            space, nodes = _gap_space(whole, len(discrete), len(continuous)), jnp.hstack(entry[1:])
            own = jnp.hstack([slots[discrete].ravel(), slots[continuous, 0]])
            j, k = space.cell_set.ends
            pairs, count = edges[0, own[j], own[k]], whole.num_edge_regressors
            if count:
                by = whole.units.regressors_of(codes[-1, row], theta.dtype)[:count]
                pairs += by @ edges[1 : 1 + count, own[j], own[k]]
            if whole.units.num_edge_shifts:
                index = whole.units.index_of(codes[-1, row], True)
                pairs += edges[1 + count + index, own[j], own[k]]
            least = whole.least_total
            if least is not None:  # a padding node holds the lowest value
                state = codes[: whole.num_nodes, row, None]
                seen = jnp.where(state.T == GAP, 0, whole.decode(state.clip(0)))
                least += space.values[0, 0] * (nodes < 0).sum() - seen.sum()
            flat = jnp.concatenate([logits[nodes, :, row].ravel(), pairs])
            space = replace(space, scores=scores[own]) if whole.kinds else space
            return function(Exact(space, least), flat, row)

        for group in self.groups:
            rows, nodes = group[0], jnp.hstack(group[1:])
            if len(rows) <= 16 * _ROWS_AT_ONCE:
                yield rows, nodes, jax.vmap(of_row)(group)
            else:
                yield rows, nodes, jax.lax.map(of_row, group, batch_size=_ROWS_AT_ONCE)

    def log_z(self, theta: Array, tilt: Array = 0.0) -> jax.Array:
        """(rows,) for use under ``jit`` and ``grad``. ``tilt`` is added to the node logits."""
        theta = jnp.asarray(theta)
        total, logits = condition(self.space, theta, jnp.asarray(self.codes))
        for rows, _, sums in self._over_groups(
            lambda e, flat, _: e.log_z(flat), theta, logits + tilt
        ):
            total = total.at[rows].add(sums)
        return total

    @jax.jit
    def marginals(self, theta: Array) -> jax.Array:
        """(p, K, rows) the probability of each code of each gap."""
        zero = jnp.zeros((*self.space.values.shape, self.codes.shape[1]), theta.dtype)
        return jax.grad(lambda tilt: self.log_z(theta, tilt).sum())(zero)

    @jax.jit
    def filled(self, theta: Array, key: jax.Array) -> jax.Array:
        """The codes, with the gaps of each row drawn together."""

        def draw(exact: Exact, flat: Array, row: Array) -> jax.Array:
            return exact.draw(flat, jax.random.fold_in(key, row), 1)[:, 0]

        own_codes = jnp.asarray(_shared_values(self.space)[1], jnp.int32)
        codes = jnp.pad(self.codes.astype(jnp.int32), ((0, 2), (0, 0)))
        logits = condition(self.space, theta, self.codes)[1]
        for rows, nodes, values in self._over_groups(draw, theta, logits):
            found = values if self.space.kinds else own_codes[nodes, values]
            codes = codes.at[nodes, rows[:, None]].set(found)
        return codes[:-2]


@pytree
class ExactForRows(Normalizer):
    """N(θ) of ``engine.population``. ``shares`` are the clamped rows' counts over n."""

    space: StateSpace
    unit_shares: Array
    clamped: Clamped | None = None
    shares: Array = None

    def log_z(self, theta: Array) -> jax.Array:
        free = ExactByUnit(self.space).log_z(theta) @ self.unit_shares
        return free if self.clamped is None else free - self.shares @ self.clamped.log_z(theta)


def exact_normalizer(rows: Rows) -> Normalizer:
    space, partial = ExactByUnit(rows.space).space, rows.incomplete()
    if space.num_states * space.num_units > MOST_STATES:
        raise InputError(
            f"The exact likelihood would sum over {space.num_states:,} states in each of "
            f"{np.count_nonzero(rows.unit_shares):,} distinct rows' models, and its limit is 2^30 "
            "in all. Use --likelihood auto, which simulates."
        )
    if not rows.has_gaps:
        return ExactForRows(space, rows.unit_shares) if space.varies else Exact(space)
    if (count := completions(rows.space, partial.codes).sum()) > MOST_STATES:
        raise InputError(
            f"The missing values can be filled in {count:.3g} ways, and the exact likelihood sums "
            "over at most 2^30. Use --likelihood auto, which simulates."
        )
    sizes = _padded_sizes(rows.space, partial.codes)
    groups = [partial.select(sizes == size) for size in np.unique(sizes)]
    groups = [g.padded() if completions(g.space, g.codes)[0] <= _MOST_PADDED else g for g in groups]
    clamped = Clamped.from_codes(rows.space, np.hstack([group.codes for group in groups]))
    shares = np.concatenate([group.counts for group in groups]) / rows.num_rows
    return ExactForRows(rows.space, rows.unit_shares, clamped, shares)


def _padded_sizes(space: StateSpace, codes: np.ndarray) -> np.ndarray:
    """(rows,) the discrete gaps, rounded up so that each size has about 16 times the states."""
    num_gaps = (codes[np.flatnonzero(~space.continuous)] == GAP).sum(axis=0)
    step = max(1, round(4 / np.log2(len(_shared_values(space)[0]))))
    return np.minimum(-(-num_gaps // step) * step, num_gaps.max(initial=0))


def _shared_values(space: StateSpace) -> tuple[np.ndarray, np.ndarray]:
    """The V values that any node takes, and (p, V) each node's code for them, or −1.

    Nodes of mixed types share no values, and keep their codes.
    """
    if space.kinds:
        return np.arange(space.num_codes), np.tile(np.arange(space.num_codes), (space.num_nodes, 1))
    values = np.unique(space.values[space.possible])
    matches = (space.values[..., None] == values) & space.possible[..., None]
    return values, np.where(matches.any(axis=1), matches.argmax(axis=1), -1)


def _gap_space(space: StateSpace, num_discrete: int, num_continuous: int) -> StateSpace:
    """Interchangeable nodes, with one node term for each value. Mixed ones bring their scores."""
    (values, own_codes), size = _shared_values(space), num_discrete + num_continuous
    holders = (own_codes >= 0).argmax(axis=0)
    scores = space.scores[holders, own_codes[holders, np.arange(len(values))]]
    kinds = (NodeType.name,) * num_discrete + (Continuous.name,) * num_continuous
    levels = (("",) * space.slots.shape[1],) * num_discrete + (("",),) * num_continuous
    return StateSpace(
        space.name,
        values=np.tile(values, (size, 1)),
        node_statistics=np.tile(np.eye(len(values)), (size, 1, 1)),
        scores=namespace(scores).tile(scores, (sum(map(len, levels)), 1, 1)),
        signs=space.signs,
        log_base=np.zeros((size, len(values))),
        kinds=kinds if space.kinds else (),
        levels=levels,
    )
