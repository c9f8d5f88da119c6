"""Where each parameter lies in the flat vector ``theta``, and how users see it.

``theta`` holds p S node terms, and then a coupling for each cell: each pair of scores of two nodes.
With covariates w, standardised, it goes on with the moderation γ (moderators × cells) and the
effects β (terms × scores), whose statistics are w_m 2 T(x_j, x_k) and w_c score(x_j). Codes then
have one more row, the last: which of the distinct rows of covariates, or *patterns*, a state has.

Algorithms see covariates, and the scores of mixed nodes, standardised. A ``Theta`` is as typed.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bayes_egm.data.design import Design, Term
from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace, transformed
from bayes_egm.model.codebook import Codebook
from bayes_egm.model.theta import Theta, as_theta


@dataclass(frozen=True, eq=False)
class Layout(Codebook):
    """A family's tables under a study's design.

    Attributes:
        terms: the covariates, the moderators first.
        patterns: (terms, G) their distinct standardised values.
        min_total: a state whose values sum to less is impossible.
    """

    terms: tuple[Term, ...] = ()
    patterns: np.ndarray = field(default_factory=lambda: np.zeros((0, 1)))
    min_total: float | None = None

    def under(self, design: Design) -> Self:
        """These tables with a design's covariates and cut-off."""
        if design.terms and len(self.signs) > 1:
            raise InputError(
                f"A covariate acts on each node's score, and the {self.name} family has none: its "
                "pair statistic is no product s(x) s(y). Leave the covariates out, or use --group."
            )
        if design.min_total is not None and self.kinds:
            raise InputError(
                f"--min-total is a cut-off on a sum score, which the {self.name} family has not. "
                "Use ising or ordinal on the columns that counted towards it."
            )
        if design.moderators and self.continuous.any():
            raise InputError(
                "A moderator, or in a fit a --group, could push the edges among continuous columns "
                "to where they have no distribution. Pass the column as --covariates, or model it "
                "as a node."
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
    def at_mean(self) -> Self:
        """The space without covariates. The start of ``theta`` is its θ at their mean."""
        return replace(self, terms=(), patterns=np.zeros((0, 1))) if self.terms else self

    @cached_property
    def local(self) -> Self:
        """The space of any one pattern, in which the score is a further node statistic."""
        if not self.terms:
            return self
        statistics = np.concatenate([self.node_statistics, self.node_scores], axis=2)
        return replace(self.at_mean, node_statistics=statistics)

    def localise(self, theta: Array, covariates: Array) -> Array:
        """The θ of ``local`` at (terms,) standardised covariates."""
        if not self.terms:
            return theta
        xp, covariates = namespace(theta, covariates), covariates.astype(theta.dtype)
        nodes = theta[: self.num_node_terms].reshape(self.node_shape)
        nodes = xp.column_stack([nodes, (covariates @ self.effects(theta))[self.slots]])
        moved = covariates[: self.num_moderators] @ self.moderation(theta)
        return xp.concatenate([nodes.ravel(), theta[self.pairs] + moved])

    @property
    def num_node_terms(self) -> int:
        return math.prod(self.node_shape)

    @property
    def size(self) -> int:
        """d, the length of ``theta``."""
        return self.pair_terms.stop + len(self.terms) * self.num_scores

    @property
    def num_moderators(self) -> int:
        return sum(term.moderates for term in self.terms)

    @property
    def num_patterns(self) -> int:
        return self.patterns.shape[1]

    @property
    def pairs(self) -> slice:
        """Where the edges lie in ``theta``."""
        return slice(self.num_node_terms, self.num_node_terms + len(self.cell_set))

    @property
    def pair_terms(self) -> slice:
        """Where the edges lie, and after them each moderator's change in them."""
        return slice(self.pairs.start, self.pairs.stop + self.num_moderators * len(self.cell_set))

    def of_role(self, role: str) -> np.ndarray:
        """(terms,) which are covariates, which lags, or which subjects."""
        return np.array([term.role == role for term in self.terms], bool)

    @property
    def subject_terms(self) -> slice:
        """Where the subjects' own levels lie, at the end."""
        return slice(self.size - int(self.of_role("subject").sum()) * self.num_scores, self.size)

    def moderation(self, theta: Array) -> Array:
        """(..., moderators, cells) per standard deviation."""
        shape = (*theta.shape[:-1], self.num_moderators, len(self.cell_set))
        return theta[..., self.pairs.stop : self.pair_terms.stop].reshape(shape)

    def effects(self, theta: Array) -> Array:
        """(..., terms, A) per standard deviation."""
        shape = (*theta.shape[:-1], len(self.terms), self.num_scores)
        return theta[..., self.pair_terms.stop :].reshape(shape)

    @property
    def units(self) -> np.ndarray:
        """(d,) what divides ``theta`` to give it per unit of each covariate as typed."""
        scales = np.array([term.scale for term in self.terms])
        moderation = scales[: self.num_moderators].repeat(len(self.cell_set))
        return np.concatenate(
            [np.ones(self.pairs.stop), moderation, scales.repeat(self.num_scores)]
        )

    def _conversion(self, loadings: np.ndarray) -> sparse.csr_array:
        """The (d, d) map of ``theta`` that goes with a change of each node's scores."""
        widths = np.bincount(self.owners)
        nodes = [
            sparse.coo_array(own[:width, :width])
            for own, width in zip(loadings, widths, strict=True)
        ]
        effects, (j, k) = sparse.block_diag(nodes, "csr"), self.cell_set.ends
        # The cells are some of the entries of an (A, A) matrix, whose two sides change alike.
        kept = j * self.num_scores + k
        cells = sparse.kron(effects, effects, "csr")[kept][:, kept]
        parts = [cells] * (1 + self.num_moderators) + [effects] * len(self.terms)
        return sparse.block_diag([sparse.eye_array(self.num_node_terms), *parts], "csr")

    @cached_property
    def to_own_scores(self) -> sparse.csr_array:
        """(d, d) from ``theta`` to the same for the user's scores, in the columns' own units."""
        if not self.kinds:
            return sparse.eye_array(self.size, format="csr")
        return self._conversion(self.loadings)

    @cached_property
    def _from_own_scores(self) -> sparse.csr_array:
        return self._conversion(np.linalg.inv(self.loadings))

    def typed(self, theta: Array) -> Array:
        """(..., d) per unit of each column and each covariate as the user typed them."""
        theta = transformed(self.to_own_scores, theta) if self.kinds else theta
        return theta / self.units.astype(theta.dtype) if self.terms else theta

    def untyped(self, typed: Array) -> Array:
        theta = typed * self.units.astype(typed.dtype) if self.terms else typed
        return transformed(self._from_own_scores, theta) if self.kinds else theta

    @cached_property
    def edge_units(self) -> np.ndarray:
        """(pairs,) θ_jk for each unit of ``edge_sizes``. An unsigned edge stays standardised."""
        if not self.kinds:
            return np.ones(len(self.edge_set))
        products = self.edge_set.pairs(np.outer(*[self.loadings[:, 0, 0]] * 2))
        return np.where(self.signed, products, 1)

    def variables(self, theta: Array) -> dict[str, Array]:
        """What results record of (..., d) ``theta``, as typed."""
        typed, shape = self.typed(theta), self.node_shape[: 1 + (self.node_shape[1] > 1)]
        found = {"nodes": theta[..., : self.num_node_terms].reshape(*theta.shape[:-1], *shape)}
        found["edges"] = typed[..., self.pairs]
        if not self.signed.all():
            units = self.edge_units.astype(theta.dtype)[(None,) * (theta.ndim - 1)]
            found |= {
                "cells": found["edges"],
                "edges": self.edge_sizes(theta[..., self.pairs]) * units,
            }
        if self.num_moderators:
            found["moderation"] = self.moderation(typed)
        return found | ({"effects": self.effects(typed)} if self.terms else {})

    def on_pairs(self, marked: np.ndarray) -> np.ndarray:
        """(d,) the edges, and their moderation, of some (pairs,) marked pairs."""
        mask = np.zeros(self.size, bool)
        mask[self.pair_terms] = np.tile(marked[self.cell_set.edge_of], 1 + self.num_moderators)
        return mask

    def titles(self, names: tuple[str, ...], dash: str) -> list[str]:
        """A name for each entry of ``theta`` between the node terms and the subjects'."""
        # The scores of a nominal node are contrasts among its levels, and have no names.
        names = tuple(
            f"{name} (part {1 + at - self.slots[node, 0]})" if level else name
            for at, (node, (name, level)) in enumerate(
                zip(self.owners, self.score_labels(names), strict=True)
            )
        )
        edges, moderators = self.cell_set.titles(names, dash), self.terms[: self.num_moderators]
        moderation = [f"{edge} by {term.name}" for term in moderators for edge in edges]
        terms = [term for term in self.terms if term.role != "subject"]
        return edges + moderation + [f"{term.name} on {name}" for term in terms for name in names]

    def flatten(self, theta: Theta | Array) -> Array:
        """The flat vector of a Theta or a p × p matrix, with its shape checked."""
        theta = as_theta(theta)
        nodes, pairs = np.shape(theta.nodes), np.shape(theta.pairs)
        wanted = (len(self.cell_set),)
        if (nodes if len(nodes) == 2 else (*nodes, 1)) != self.node_shape or pairs != wanted:
            raise InputError(
                f"θ has node terms of shape {nodes} and pairs of shape {pairs}, but the "
                f"{self.name} family on {self.num_nodes} nodes needs {self.node_shape} and "
                f"{wanted}. Give the prior the same data and family as the observed site."
            )
        further = [part for part in (theta.moderation, theta.effects) if part is not None]
        shapes = [(self.num_moderators, *wanted), (len(self.terms), self.num_scores)]
        if [np.shape(part) for part in further] != [shape for shape in shapes if shape[0]]:
            raise InputError(
                "The data have covariates, and θ lacks their effects. Build it with one of the "
                "`priors`, or pass it through `priors.with_covariates`."
                if self.terms
                else "θ has the effects of covariates, whose values are unknown here. Use `sample` "
                "or `bind`, or take the network at their mean: Theta(theta.nodes, theta.pairs)."
            )
        if not further:
            return self.untyped(theta.flatten())
        xp = namespace(theta.nodes, theta.pairs, *further)
        flat = xp.concatenate([theta.flatten(), *(xp.ravel(part) for part in further)])
        return self.untyped(flat)

    def unflatten(self, theta: Array) -> Theta:
        return self.as_theta(self.typed(theta))

    def as_theta(self, typed: Array) -> Theta:
        """Node terms are (p,) where each node has one."""
        split, (_, width) = self.num_node_terms, self.node_shape
        return Theta(
            typed[:split].reshape(self.node_shape[: 1 + (width > 1)]),
            typed[self.pairs],
            moderation=self.moderation(typed) if self.num_moderators else None,
            effects=self.effects(typed) if self.terms else None,
        )

    def without_edges(self, theta: Array) -> Array:
        """φ = diag(θ): independent nodes, whose z has a closed form."""
        return theta * (np.arange(self.size) < self.num_node_terms)

    def edges(self, theta: Array) -> Array:
        """(A, A) the couplings."""
        return self.cell_set.matrix(theta[self.pairs])

    def encode(
        self, values: np.ndarray, names: tuple[str, ...] | None = None, design: Design | None = None
    ) -> np.ndarray:
        """``node_codes``, with the patterns of the ``design`` that this space is ``under``."""
        patterns = design.patterns[1] if design and self.terms else 0
        return self.with_patterns(self.node_codes(values, names), patterns)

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
