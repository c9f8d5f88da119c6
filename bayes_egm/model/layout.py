"""Where each parameter lies in the flat vector ``theta``, and how users see it.

``theta`` holds p S node terms, and then a coupling for each cell: each pair of scores of two nodes.
With ``Units`` it goes on with what moves those from row to row:

    moderation   (moderators, cells)   whose statistics are w_m 2 T(x_j, x_k)
    shapes       (shaped, p, S)        w_c T_s(x_j)
    effects      (regressors, A)       w_c score(x_j)
    edge shifts  (indices, cells)      2 T(x_j, x_k) in the rows that take each, and 0 elsewhere
    shifts       (indices, A)          score(x_j) likewise

Codes then have one more row, the last, which holds each state's unit.

Algorithms see regressors, and the scores of mixed nodes, standardised. A ``Theta`` is as typed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.codebook import Codebook
from bayes_egm.model.theta import Theta, as_theta
from bayes_egm.model.units import Units

#: For a space in which all rows share θ.
NO_UNITS = Units(np.zeros((0, 1)), np.zeros(0), np.zeros((2, 1), np.int32))


@dataclass(frozen=True, eq=False)
class Layout(Codebook):
    """A family's tables, and the units of the rows if they do not all share θ."""

    units: Units = NO_UNITS

    @property
    def varies(self) -> bool:
        """Whether the natural parameters vary from row to row."""
        return bool(self.num_regressors) or self.has_free_shifts

    @property
    def has_free_shifts(self) -> bool:
        return bool(self.units.num_free)

    @property
    def code_type(self) -> Any:
        """The smallest in which codes can be stored."""
        return np.int32 if self.continuous.any() or self.num_units >= 2**15 else np.int16

    @cached_property
    def unshifted(self) -> Self:
        """The space of a row whose regressors and shifts are zero. Its θ starts ``theta``."""
        return replace(self, units=NO_UNITS) if self.varies else self

    @property
    def local(self) -> Self:
        """The space of any one unit, in which the scores are further node statistics."""
        if not self.varies:
            return self
        statistics = np.concatenate([self.node_statistics, self.node_scores], axis=2)
        return replace(self.unshifted, node_statistics=statistics)

    def of_unit(self, theta: Array, unit: Array) -> tuple[Array, Array]:
        """One unit's θ in ``unshifted``, and the (A,) shift of its scores."""
        xp, units, unit = namespace(theta, unit), self.units, unit[None]
        shift = units.shifts(self.effects(theta), self.shifts(theta), unit)[:, 0]
        nodes, pairs = theta[: self.num_node_terms], theta[self.pairs]
        if units.shaped:
            nodes = nodes + units.shaping(unit, theta.dtype)[:, 0] @ self.shapes(theta)
        if (count := units.num_edge_regressors) or units.num_edge_shifts:
            slopes = xp.pad(self.moderation(theta), ((0, self.num_regressors - count), (0, 0)))
            pairs = pairs + units.shifts(slopes, self.edge_shifts(theta), unit, True)[:, 0]
        return xp.concatenate([nodes, pairs]), shift

    def localise(self, theta: Array, unit: Array) -> Array:
        """One unit's θ in ``local``."""
        if not self.varies:
            return theta
        xp = namespace(theta, unit)
        own, shift = self.of_unit(theta, xp.asarray(unit))
        nodes = xp.hstack([self.node_terms(own), shift[self.slots].repeat(len(self.signs), 1)])
        return xp.concatenate([nodes.ravel(), own[self.pairs]])

    @property
    def num_node_terms(self) -> int:
        return math.prod(self.node_shape)

    @property
    def num_regressors(self) -> int:
        return len(self.units.scales)

    @property
    def num_edge_regressors(self) -> int:
        return self.units.num_edge_regressors

    @property
    def num_units(self) -> int:
        return self.units.index.shape[1]

    @property
    def pairs(self) -> slice:
        """Where the edges lie in ``theta``."""
        return slice(self.num_node_terms, self.num_node_terms + len(self.cell_set))

    @property
    def pair_terms(self) -> slice:
        """Where the edges lie, and after them each moderator's change in them."""
        return slice(
            self.pairs.start, self.pairs.stop + self.num_edge_regressors * len(self.cell_set)
        )

    @property
    def shape_terms(self) -> slice:
        start = self.pair_terms.stop
        return slice(start, start + len(self.units.shaped) * self.num_node_terms)

    @property
    def pooled_terms(self) -> slice:
        """Where the effects lie that only their prior tells apart."""
        return slice(self.num_shared - self.units.num_pooled * self.num_scores, self.num_shared)

    @property
    def num_shared(self) -> int:
        """The length of ``theta`` without the free shifts."""
        return self.shape_terms.stop + self.num_regressors * self.num_scores

    @property
    def _first_shift(self) -> int:
        return self.num_shared + self.units.num_edge_shifts * len(self.cell_set)

    @property
    def size(self) -> int:
        """d, the length of ``theta``."""
        return self._first_shift + self.units.num_shifts * self.num_scores

    def node_terms(self, theta: Array) -> Array:
        """(..., p, S)."""
        return _block(theta, 0, *self.node_shape)

    def moderation(self, theta: Array) -> Array:
        return _block(theta, self.pairs.stop, self.num_edge_regressors, len(self.cell_set))

    def shapes(self, theta: Array) -> Array:
        """(..., shaped, p S)."""
        return _block(theta, self.pair_terms.stop, len(self.units.shaped), self.num_node_terms)

    def effects(self, theta: Array) -> Array:
        return _block(theta, self.shape_terms.stop, self.num_regressors, self.num_scores)

    def edge_shifts(self, theta: Array) -> Array:
        return _block(theta, self.num_shared, self.units.num_edge_shifts, len(self.cell_set))

    def shifts(self, theta: Array) -> Array:
        return _block(theta, self._first_shift, self.units.num_shifts, self.num_scores)

    def couplings(self, theta: Array) -> Array:
        """(..., stack, cells) the edges, their moderation, and the edge shifts."""
        shared = _block(theta, self.pairs.start, 1 + self.num_edge_regressors, len(self.cell_set))
        if not self.units.num_edge_shifts:
            return shared
        return namespace(theta).concatenate([shared, self.edge_shifts(theta)], axis=-2)

    def edges(self, theta: Array) -> Array:
        """(A, A) the couplings of θ itself."""
        return self.cell_set.matrix(theta[self.pairs])

    def without_edges(self, theta: Array) -> Array:
        """φ = diag(θ): independent nodes, whose z has a closed form."""
        return theta * (np.arange(self.size) < self.num_node_terms)

    def on_pairs(self, marked: np.ndarray) -> np.ndarray:
        """(d,) all the ``couplings`` of some (pairs,) marked pairs."""
        mask = np.zeros(self.size, bool)
        mask[self.couplings(np.arange(self.size))] = marked[self.cell_set.edge_of]
        return mask

    @property
    def regressor_scales(self) -> np.ndarray:
        """(shared,) what divides ``theta`` to give it per unit of each regressor as typed."""
        return self.by_regressor(np.append(1, self.units.scales))

    def by_regressor(self, values: np.ndarray) -> np.ndarray:
        """(shared,) from one value for θ itself, and one for each regressor's terms."""
        moderation = values[1 : 1 + self.num_edge_regressors].repeat(len(self.cell_set))
        shapes = values[1:][list(self.units.shaped)].repeat(self.num_node_terms)
        effects = values[1:].repeat(self.num_scores)
        return np.hstack([values[:1].repeat(self.pairs.stop), moderation, shapes, effects])

    def _block_diagonal(self, loadings: np.ndarray) -> np.ndarray:
        """(A, A) from (p, W, W)."""
        places = np.arange(self.num_scores) - self.slots[self.owners, 0]
        own = self.owners[:, None]
        return loadings[own, places[:, None], places] * (own == self.owners)

    def typed_scores(self, rows: Array, power: int = 1) -> Array:
        """(..., A) what multiplies the scores, in the columns' own units. −1 goes back."""
        if not self.kinds:
            return rows
        change = self._block_diagonal(np.linalg.matrix_power(self.loadings, power))
        return rows @ change.T.astype(rows.dtype)

    def typed_cells(self, rows: Array, power: int = 1) -> Array:
        """(..., cells) the same for couplings."""
        if not self.kinds:
            return rows
        j, k = self.cell_set.ends
        if not self.has_blocks:
            units = (self.loadings[:, 0, 0] ** power).astype(rows.dtype)
            return namespace(rows).einsum("...c,c->...c", rows, units[j] * units[k])
        half = self.typed_scores(self.cell_set.matrix(rows), power)
        return self.typed_scores(half.swapaxes(-1, -2), power)[..., j, k]

    def rescored(self, theta: Array, power: int) -> Array:
        cells, scores = (partial(f, power=power) for f in (self.typed_cells, self.typed_scores))
        shared = _block(theta, self.pairs.start, 1 + self.num_edge_regressors, len(self.cell_set))
        parts = [self.node_terms(theta), cells(shared), self.shapes(theta)]
        parts += [scores(self.effects(theta))]
        if theta.shape[-1] > self.num_shared:
            parts += [cells(self.edge_shifts(theta)), scores(self.shifts(theta))]
        flat = [x.reshape(*theta.shape[:-1], math.prod(x.shape[-2:])) for x in parts]
        return namespace(theta).concatenate(flat, -1)

    @property
    def to_own_scores(self) -> sparse.csr_array:
        """(shared, shared) takes ``theta`` to the scores in the columns' own units."""
        if not self.kinds:
            return sparse.eye_array(self.num_shared, format="csr")
        effects, (j, k) = sparse.csr_array(self._block_diagonal(self.loadings)), self.cell_set.ends
        # The cells are some of the entries of an (A, A) matrix, whose two sides change alike.
        kept = j * self.num_scores + k
        cells = sparse.kron(effects, effects, "csr")[kept][:, kept]
        nodes = [sparse.eye_array(self.num_node_terms)]
        parts = nodes + [cells] * (1 + self.num_edge_regressors) + nodes * len(self.units.shaped)
        return sparse.block_diag(parts + [effects] * self.num_regressors, "csr")

    def _scaled(self, theta: Array, power: int) -> Array:
        if not self.num_regressors:
            return theta
        scales = np.append(self.regressor_scales, np.ones(theta.shape[-1] - self.num_shared))
        return theta * (scales**power).astype(theta.dtype)[(None,) * (theta.ndim - 1)]

    def typed(self, theta: Array) -> Array:
        """(..., d or shared) per unit of each column and each regressor as the user typed them."""
        return self._scaled(self.rescored(theta, 1) if self.kinds else theta, -1)

    def untyped(self, typed: Array) -> Array:
        theta = self._scaled(typed, 1)
        return self.rescored(theta, -1) if self.kinds else theta

    @cached_property
    def edge_units(self) -> np.ndarray:
        """(pairs,) θ_jk for each unit of ``edge_sizes``. An unsigned edge stays standardised."""
        if not self.kinds:
            return np.ones(len(self.edge_set))
        products = self.edge_set.pairs(np.outer(*[self.loadings[:, 0, 0]] * 2))
        return np.where(self.signed, products, 1)

    def variables(self, theta: Array) -> dict[str, Array]:
        """What results record of (..., shared) ``theta``, as typed."""
        own = self.as_theta(self.typed(theta))
        found = {"nodes": own.nodes, "edges": own.pairs}
        if not self.signed.all():
            units = self.edge_units.astype(theta.dtype)[(None,) * (theta.ndim - 1)]
            found |= {"cells": own.pairs, "edges": self.edge_sizes(theta[..., self.pairs]) * units}
        further = {"moderation": own.moderation, "shapes": own.shapes, "effects": own.effects}
        return found | {name: draws for name, draws in further.items() if draws is not None}

    def flatten(self, theta: Theta | Array, *shifts: Array) -> Array:
        """The flat vector of a Theta or a p × p matrix, and of any edge shifts and shifts."""
        theta = as_theta(theta)
        nodes, pairs = np.shape(theta.nodes), np.shape(theta.pairs)
        wanted = (len(self.cell_set),)
        if (nodes if len(nodes) == 2 else (*nodes, 1)) != self.node_shape or pairs != wanted:
            raise InputError(
                f"θ has node terms of shape {nodes} and pairs of shape {pairs}, but the "
                f"{self.name} family on {self.num_nodes} nodes needs {self.node_shape} and "
                f"{wanted}. Give the prior the same data and family as the observed site. What "
                "varies from row to row goes into `shift` or `edge_shift`."
            )
        further = [x for x in (theta.moderation, theta.shapes, theta.effects) if x is not None]
        shapes = [(self.num_edge_regressors, *wanted), (len(self.units.shaped), *self.node_shape)]
        shapes += [(self.num_regressors, self.num_scores)]
        if [np.shape(part) for part in further] != [shape for shape in shapes if shape[0]]:
            raise InputError(
                "The data have covariates, and θ lacks their effects. Build it with one of the "
                "`priors`, or pass it through `priors.with_covariates`."
                if self.num_regressors
                else "θ has the effects of covariates, whose values are unknown here. Use `sample` "
                "or `bind`, or take the network at their mean: Theta(theta.nodes, theta.pairs)."
            )
        if theta.traits is not None:
            theta = replace(theta, pairs=theta.pairs + self.through_traits(theta.traits))
        parts = [theta.flatten(), *further, *shifts]
        xp = namespace(*parts)
        return self.untyped(xp.concatenate([xp.ravel(x) for x in parts]) if parts[1:] else parts[0])

    def through_traits(self, traits: Array) -> Array:
        """(..., cells) the couplings that (..., traits, A) weights make."""
        if np.shape(traits)[-1:] != (self.num_scores,) or np.ndim(traits) < 2:
            raise InputError(
                f"θ has traits of shape {np.shape(traits)}. Give one row for each trait, and "
                f"{self.num_scores} columns, one for each node's score."
            )
        j, k = self.cell_set.ends
        return (traits[..., j] * traits[..., k]).sum(axis=-2) / 2

    def unflatten(self, theta: Array) -> Theta:
        return self.as_theta(self.typed(theta))

    def as_theta(self, typed: Array) -> Theta:
        """Node terms are (..., p) where each node has one."""
        nodes, shapes = self.node_terms(typed), self.shapes(typed)
        return Theta(
            nodes if self.node_shape[1] > 1 else nodes.reshape(nodes.shape[:-1]),
            typed[..., self.pairs],
            moderation=self.moderation(typed) if self.num_edge_regressors else None,
            effects=self.effects(typed) if self.num_regressors else None,
            shapes=shapes.reshape(*shapes.shape[:-1], *self.node_shape) if shapes.size else None,
        )

    def encode(
        self, values: np.ndarray, names: tuple[str, ...] | None = None, unit: Array = 0
    ) -> np.ndarray:
        return self.with_units(self.node_codes(values, names).astype(self.code_type), unit)

    def with_units(self, codes: Array, unit: Array) -> Array:
        """The nodes' codes and, where rows vary, their (rows,) units below them."""
        if not self.varies:
            return codes
        xp = namespace(codes, unit)
        last = xp.broadcast_to(xp.asarray(unit, codes.dtype), codes.shape[1:])
        return xp.vstack([codes[: self.num_nodes], last[None]])

    def unit_of(self, codes: np.ndarray) -> np.ndarray:
        """(rows,)."""
        return codes[-1] if self.varies else np.zeros(codes.shape[1], int)


def _block(theta: Array, start: int, count: int, width: int) -> Array:
    return theta[..., start : start + count * width].reshape(*theta.shape[:-1], count, width)
