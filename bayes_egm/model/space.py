"""A family laid out as tables for p nodes: all that the algorithms know about a state.

A state is held as *codes*, an integer array of shape (p, rows) that indexes each node's support.
Parameters are the flat vector ``theta`` of length d = p S + p (p − 1) / 2, and

    log q(x) = theta · T(x) + Σ_j C(x_j),    T(x) = (T_s(x_j) for j, s;  2 T(x_j, x_k) for j < k).

The pair statistic is held in the factored form T(x, y) = Σ_r sign_r score_r(x) score_r(y), which
makes every sum over pairs a matrix product. The built-in families have one factor.

With covariates w, standardised, ``theta`` goes on with the moderation γ (moderators × pairs) and
the effects β (terms × p), whose statistics are w_m 2 T(x_j, x_k) and w_c score(x_j). Codes then
have one more row, the last: which of the distinct rows of covariates, or *patterns*, a state has.

Methods take NumPy or JAX arrays and answer in kind.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_egm.data.design import Design, Term
from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.edges import EdgeSet
from bayes_egm.model.theta import Theta, as_theta

#: The code of a cell that was not observed.
GAP = -1


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Tables over p nodes and K codes. Equal tables compare equal, so they share compiled code.

    Attributes:
        name: the family's name.
        values: (p, K) each node's support in increasing order, padded with NaN.
        node_statistics: (p, K, S).
        scores: (p, K, R) factors of the pair statistic.
        signs: (R,).
        log_base: (p, K) the base measure C; −inf where a code is impossible.
        negative_edges: whether only θ_jk ≤ 0 is valid.
        unbounded: whether the true support goes on past the last code.
        terms: the covariates, the moderators first.
        patterns: (terms, G) their distinct standardised values.
        min_total: a state whose values sum to less is impossible.
    """

    name: str
    values: np.ndarray
    node_statistics: np.ndarray
    scores: np.ndarray
    signs: np.ndarray
    log_base: np.ndarray
    negative_edges: bool = False
    unbounded: bool = False
    terms: tuple[Term, ...] = ()
    patterns: np.ndarray = field(default_factory=lambda: np.zeros((0, 1)))
    min_total: float | None = None

    def under(self, design: Design) -> "StateSpace":
        """These tables with a design's covariates and cut-off."""
        if design.terms and len(self.signs) > 1:
            raise InputError(
                f"A covariate acts on each node's score, and the {self.name} family has none: its "
                "pair statistic is no product s(x) s(y). Leave the covariates out, or use --group."
            )
        if design.min_total is not None and (self.values[self.possible] % 1).any():
            raise InputError(
                f"--min-total needs whole numbers, and the {self.name} family has not."
            )
        if design.moderators and self.negative_edges:
            raise InputError(
                f"A moderator could push an edge above zero, where the {self.name} family has no "
                "distribution. Use truncated_poisson, or pass the column as --covariates."
            )
        patterns = design.patterns[0] if design.terms else np.zeros((0, 1))
        return replace(self, terms=design.terms, patterns=patterns, min_total=design.min_total)

    @cached_property
    def at_mean(self) -> "StateSpace":
        """The space without covariates. The start of ``theta`` is its θ at their mean."""
        return replace(self, terms=(), patterns=np.zeros((0, 1))) if self.terms else self

    @cached_property
    def local(self) -> "StateSpace":
        """The space of any one pattern, in which the score is a further node statistic."""
        if not self.terms:
            return self
        statistics = np.concatenate([self.node_statistics, self.scores], axis=2)
        return replace(self.at_mean, node_statistics=statistics)

    def localise(self, theta: Array, covariates: Array) -> Array:
        """The θ of ``local`` at (terms,) standardised covariates."""
        if not self.terms:
            return theta
        xp, covariates = namespace(theta, covariates), covariates.astype(theta.dtype)
        nodes = theta[: self.num_node_terms].reshape(self.node_shape)
        nodes = xp.column_stack([nodes, covariates @ self.effects(theta)])
        moved = covariates[: self.num_moderators] @ self.moderation(theta)
        return xp.concatenate([nodes.ravel(), theta[self.pairs] + moved])

    @cached_property
    def _identity(self) -> tuple:
        return tuple(
            (item.shape, item.tobytes()) if isinstance(item, np.ndarray) else item
            for item in (getattr(self, name) for name in self.__dataclass_fields__)
        )

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StateSpace) and self._identity == other._identity

    @property
    def num_nodes(self) -> int:
        return self.values.shape[0]

    @property
    def edge_set(self) -> EdgeSet:
        return EdgeSet(self.num_nodes, self.negative_edges)

    @property
    def num_codes(self) -> int:
        return self.values.shape[1]

    @property
    def node_shape(self) -> tuple[int, int]:
        return self.num_nodes, self.node_statistics.shape[2]

    @property
    def num_node_terms(self) -> int:
        return math.prod(self.node_shape)

    @property
    def size(self) -> int:
        """d, the length of ``theta``."""
        return self.pair_terms.stop + len(self.terms) * self.num_nodes

    @property
    def num_moderators(self) -> int:
        return sum(term.moderates for term in self.terms)

    @property
    def num_patterns(self) -> int:
        return self.patterns.shape[1]

    @property
    def pairs(self) -> slice:
        """Where the edges lie in ``theta``."""
        return slice(self.num_node_terms, self.num_node_terms + len(self.edge_set))

    @property
    def pair_terms(self) -> slice:
        """Where the edges lie, and after them each moderator's change in them."""
        return slice(self.pairs.start, self.pairs.stop + self.num_moderators * len(self.edge_set))

    def moderation(self, theta: Array) -> Array:
        """(..., moderators, pairs) per standard deviation."""
        shape = (*theta.shape[:-1], self.num_moderators, len(self.edge_set))
        return theta[..., self.pairs.stop : self.pair_terms.stop].reshape(shape)

    def effects(self, theta: Array) -> Array:
        """(..., terms, p) per standard deviation."""
        shape = (*theta.shape[:-1], len(self.terms), self.num_nodes)
        return theta[..., self.pair_terms.stop :].reshape(shape)

    @property
    def units(self) -> np.ndarray:
        """(d,) what divides ``theta`` to give it per unit of each covariate as typed."""
        scales = np.array([term.scale for term in self.terms])
        moderation = scales[: self.num_moderators].repeat(len(self.edge_set))
        return np.concatenate([np.ones(self.pairs.stop), moderation, scales.repeat(self.num_nodes)])

    def on_pairs(self, marked: np.ndarray) -> np.ndarray:
        """(d,) the edges, and their moderation, of some (pairs,) marked pairs."""
        mask = np.zeros(self.size, bool)
        mask[self.pair_terms] = np.tile(marked, 1 + self.num_moderators)
        return mask

    def titles(self, names: tuple[str, ...], dash: str) -> list[str]:
        """A name for each entry of ``theta`` after the node terms."""
        edges, moderators = self.edge_set.titles(names, dash), self.terms[: self.num_moderators]
        moderation = [f"{edge} by {term.name}" for term in moderators for edge in edges]
        return edges + moderation + [f"{t.name} on {name}" for t in self.terms for name in names]

    @property
    def possible(self) -> np.ndarray:
        """(p, K) whether a code is in its node's support."""
        return np.isfinite(self.log_base)

    @property
    def num_states(self) -> int:
        return math.prod(int(count) for count in self.possible.sum(axis=1))

    @property
    def free_nodes(self) -> np.ndarray:
        """(p, S) whether a node statistic varies. One that does not has no parameter."""
        inside = np.where(self.possible[..., None], self.node_statistics, np.nan)
        return np.nanmax(inside, axis=1) > np.nanmin(inside, axis=1)

    def flatten(self, theta: Theta | Array) -> Array:
        """The flat vector of a Theta or a p × p matrix, with its shape checked."""
        theta = as_theta(theta)
        nodes, pairs = np.shape(theta.nodes), np.shape(theta.pairs)
        wanted = (len(self.edge_set),)
        if (nodes if len(nodes) == 2 else (*nodes, 1)) != self.node_shape or pairs != wanted:
            raise InputError(
                f"θ has node terms of shape {nodes} and pairs of shape {pairs}, but the "
                f"{self.name} family on {self.num_nodes} nodes needs {self.node_shape} and "
                f"{wanted}. Give the prior the same data and family as the observed site."
            )
        further = [part for part in (theta.moderation, theta.effects) if part is not None]
        shapes = [(self.num_moderators, *wanted), (len(self.terms), self.num_nodes)]
        if [np.shape(part) for part in further] != [shape for shape in shapes if shape[0]]:
            raise InputError(
                "The data have covariates, and θ lacks their effects. Build it with one of the "
                "`priors`, or pass it through `priors.with_covariates`."
                if self.terms
                else "θ has the effects of covariates, whose values are unknown here. Use `sample` "
                "or `bind`, or take the network at their mean: Theta(theta.nodes, theta.pairs)."
            )
        if not further:
            return theta.flatten()
        xp = namespace(theta.nodes, theta.pairs, *further)
        flat = xp.concatenate([theta.flatten(), *(xp.ravel(part) for part in further)])
        return flat * self.units.astype(flat.dtype)

    def unflatten(self, theta: Array) -> Theta:
        """Node terms are (p,) where each node has one."""
        split, (_, width) = self.num_node_terms, self.node_shape
        typed = theta / self.units if self.terms else theta
        return Theta(
            theta[:split].reshape(self.node_shape[: 1 + (width > 1)]),
            theta[self.pairs],
            moderation=self.moderation(typed) if self.num_moderators else None,
            effects=self.effects(typed) if self.terms else None,
        )

    def without_edges(self, theta: Array) -> Array:
        """φ = diag(θ): independent nodes, whose z has a closed form."""
        return theta * (np.arange(self.size) < self.num_node_terms)

    def edges(self, theta: Array) -> Array:
        """(p, p) the couplings."""
        return self.edge_set.matrix(theta[self.pairs])

    def _node_terms(self, theta: Array) -> Array:
        nodes = theta[: self.num_node_terms].reshape(self.num_nodes, 1, -1)
        return (self.node_statistics.astype(theta.dtype) * nodes).sum(axis=-1)

    def node_logits(self, theta: Array) -> Array:
        """(p, K) log q of each node alone: its node terms and base measure."""
        return self._node_terms(theta) + self.log_base.astype(theta.dtype)

    def encode(
        self, values: np.ndarray, names: tuple[str, ...] | None = None, design: Design | None = None
    ) -> np.ndarray:
        """(p, n) codes of an n × p array of values, with GAP for NaN and for any further node.

        With covariates, ``design`` is the one that this space is ``under``.
        """
        codes = np.full((self.num_nodes, len(values)), GAP, np.int16)
        for node, column in enumerate(np.asarray(values).T):
            support = self.values[node][~np.isnan(self.values[node])]
            found = np.searchsorted(support, column).clip(max=len(support) - 1)
            gaps = np.isnan(column)
            wrong = np.flatnonzero((support[found] != column) & ~gaps)
            if wrong.size:
                shown = [f"{value:g}" for value in support]
                listed = ", ".join(shown if len(shown) < 9 else [*shown[:3], "…", shown[-1]])
                raise InputError(
                    f"Column {names[node] if names else node + 1!r} has the value "
                    f"{column[wrong[0]]:g} in data row {wrong[0] + 1}, but the {self.name} family "
                    f"allows only {listed}. Recode the column, or choose another family."
                )
            codes[node] = np.where(gaps, GAP, found)
        return self.with_patterns(codes, design.patterns[1] if design and self.terms else 0)

    def with_patterns(self, codes: Array, patterns: Array) -> Array:
        """The nodes' codes, and where there are covariates, (rows,) ``patterns`` below them."""
        if not self.terms:
            return codes
        xp = namespace(codes, patterns)
        last = xp.broadcast_to(xp.asarray(patterns, codes.dtype), codes.shape[1:])
        return xp.vstack([codes[: self.num_nodes], last[None]])

    def pattern_of(self, codes: np.ndarray) -> np.ndarray:
        """(rows,) which pattern each state has."""
        return codes[-1] if self.terms else np.zeros(codes.shape[1], int)

    def covariates(self, codes: Array, dtype: type = np.float64) -> Array:
        """(terms, rows) each state's standardised covariates."""
        return namespace(codes).asarray(self.patterns.astype(dtype))[:, codes[-1]]

    @property
    def greatest(self) -> np.ndarray:
        """(p,) each node's greatest possible value."""
        return np.where(self.possible, self.values, -np.inf).max(axis=1)

    def _admitted(self, codes: Array) -> Array:
        """(p, K, rows) whether a node may take a code, given the others, under the cut-off.

        Its greatest value is always allowed, so that a chain that starts too low climbs.
        """
        xp, values = namespace(codes), np.nan_to_num(self.values).astype(np.float32)
        own = self.look_up(values, codes)
        needed = self.min_total - (own.sum(axis=0, keepdims=True) - own)
        return values[..., None] >= xp.minimum(needed, self.greatest[:, None])[:, None]

    def look_up(self, table: Array, codes: Array) -> Array:
        """(p, ..., rows) the entries of a (p, K, ...) table at ``codes``."""
        xp = namespace(table, codes)
        table = xp.moveaxis(table, 1, -1)
        codes = codes[: self.num_nodes]
        codes = codes.reshape(self.num_nodes, *[1] * (table.ndim - 2), codes.shape[-1])
        if self.num_codes == 2:  # a select vectorises; a gather does not
            return xp.where(codes == 1, table[..., 1:], table[..., :1])
        return xp.take_along_axis(table, codes, axis=-1)

    def decode(self, codes: Array) -> Array:
        """(rows, p) the values of ``codes``."""
        return self.look_up(np.nan_to_num(self.values), codes).T

    def fields(self, theta: Array, scores: Array, codes: Array = None) -> Array:
        """(p, R, rows) what the other nodes add to a node's log odds, per unit of its score.

        With moderators, ``codes`` gives the rows' patterns.
        """
        pull = (self.edges(theta) @ scores.reshape(self.num_nodes, -1)).reshape(scores.shape)
        if self.num_moderators:
            matrices = self.edge_set.matrix(self.moderation(theta))
            for matrix, by in zip(matrices, self.covariates(codes, theta.dtype), strict=False):
                pull += ((matrix @ scores[:, 0]) * by[None])[:, None]
        return pull * (2 * self.signs[:, None]).astype(theta.dtype)

    def shifts(self, theta: Array, codes: Array) -> Array:
        """(p, 1, rows) what the covariates add to a node's log odds, per unit of its score."""
        if not self.terms:
            return 0
        return (self.effects(theta).T @ self.covariates(codes, theta.dtype))[:, None]

    def dot_statistics(self, theta: Array, codes: Array) -> Array:
        """(rows,) theta · T(x), without forming T."""
        scores = self.look_up(self.scores.astype(theta.dtype), codes)
        pull = self.fields(theta, scores, codes) / 2 + self.shifts(theta, codes)
        nodes = self.look_up(self._node_terms(theta), codes).sum(axis=0)
        return nodes + (pull * scores).sum(axis=(0, 1))

    def log_q(self, theta: Array, codes: Array) -> Array:
        """(rows,) the unnormalized log density."""
        base = self.look_up(self.log_base.astype(theta.dtype), codes).sum(axis=0)
        return self.dot_statistics(theta, codes) + base

    def conditional_logits(self, theta: Array, codes: Array) -> Array:
        """(p, K, rows) log p(x_j = code | the other nodes), up to a constant per node and row."""
        table = self.scores.astype(theta.dtype)
        fields = self.fields(theta, self.look_up(table, codes), codes) + self.shifts(theta, codes)
        logits = self.node_logits(theta)[..., None] + (table[..., None] * fields[:, None]).sum(2)
        if self.min_total is None:
            return logits
        return namespace(logits).where(self._admitted(codes), logits, -np.inf)

    def statistics(self, codes: Array, dtype: type = np.float64) -> Array:
        """(rows, d) T(x) of each state."""
        xp = namespace(codes)
        j, k = self.edge_set.ends
        nodes = self.look_up(self.node_statistics.astype(dtype), codes)
        scores = self.look_up(self.scores.astype(dtype), codes)
        pairs = (scores[j] * scores[k] * (2 * self.signs[:, None]).astype(dtype)).sum(axis=1)
        parts = [nodes.reshape(self.num_node_terms, -1), pairs]
        if self.terms:
            by = self.covariates(codes, dtype)[:, None]
            parts += [*(by[: self.num_moderators] * pairs[None]), *(by * scores[None, :, 0])]
        return xp.concatenate(parts).T

    def sum_statistics(self, codes: Array, weights: Array) -> Array:
        """(d,) Σ_i weights_i T(x_i), without forming T."""
        nodes = self.look_up(self.node_statistics.astype(weights.dtype), codes) @ weights
        scores = self.look_up(self.scores.astype(weights.dtype), codes)
        weighted = scores * weights[None, None]
        return self.stack(codes, self.pack(nodes, weighted, scores), weighted, scores)

    def stack(self, codes: Array, packed: Array, left: Array, right: Array) -> Array:
        """(d,) ``pack(..., left, right)``, and after it the sums that covariates bring.

        ``left`` holds the weighted scores, or their expectations.
        """
        if not self.terms:
            return packed
        by, none = self.covariates(codes, left.dtype), packed[:0]
        moderation = [
            self.pack(none, left * w[None, None], right) for w in by[: self.num_moderators]
        ]
        effects = (by @ left[:, 0].T).ravel()
        return namespace(packed).concatenate([packed, *moderation, effects])

    def pack(self, nodes: Array, left: Array, right: Array) -> Array:
        """The sums of the node and pair statistics, from two (p, R, rows) factors of the pairs."""
        xp = namespace(nodes, left, right)
        signed = left * self.signs[:, None].astype(left.dtype)
        products = signed.reshape(self.num_nodes, -1) @ right.reshape(self.num_nodes, -1).T
        return xp.concatenate([nodes.ravel(), self.edge_set.pairs(products + products.T)])
