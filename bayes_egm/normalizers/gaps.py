"""The exact normalizer of the observed-data likelihood, N(θ) in ``normalizers.population``."""

import itertools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.families.observations import Observations
from bayes_egm.families.space import GAP, StateSpace
from bayes_egm.families.theta import Array
from bayes_egm.normalizers.base import Normalizer
from bayes_egm.normalizers.exact import Exact

MOST_COMPLETIONS = 2**20


def count_completions(data: Observations) -> float:
    """In how many ways the distinct rows with gaps can be filled in, all told."""
    sizes = data.space.possible.sum(axis=1, dtype=float)[:, None]
    return float(np.where(data.incomplete().codes == GAP, sizes, 1).prod(axis=0).sum())


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ExactWithGaps(Normalizer):
    """Sums over all states, and over all completions of each row with gaps.

    Attributes:
        completions: (p, M) codes.
        rows: (M,) which distinct row each completes, in increasing order.
        shares: (distinct rows with gaps,) each one's count over n.
    """

    space: StateSpace = field(metadata={"static": True})
    completions: Array
    rows: Array
    shares: Array

    @classmethod
    def from_data(cls, data: Observations) -> "ExactWithGaps":
        if count_completions(data) > MOST_COMPLETIONS:
            raise InputError(
                f"The gaps can be filled in {count_completions(data):.3g} ways, and the exact "
                "likelihood sums over at most 2^20. Use --likelihood auto, which simulates."
            )
        supports = [np.flatnonzero(row) for row in data.space.possible]
        partial_rows = data.incomplete()
        completions = [
            list(
                itertools.product(
                    *(s if c == GAP else [c] for s, c in zip(supports, row, strict=True))
                )
            )
            for row in partial_rows.codes.T
        ]
        return cls(
            data.space,
            np.concatenate(completions).T.astype(np.int32),
            np.repeat(np.arange(len(completions)), list(map(len, completions))).astype(np.int32),
            partial_rows.counts / data.num_rows,
        )

    def log_z(self, theta: Array) -> jax.Array:
        log_q = self.space.log_q(jnp.asarray(theta), self.completions)
        count = len(self.shares)
        top = jax.ops.segment_max(jax.lax.stop_gradient(log_q), self.rows, count, True)
        sums = jax.ops.segment_sum(jnp.exp(log_q - top[self.rows]), self.rows, count, True)
        return Exact(self.space).log_z(theta) - self.shares @ (top + jnp.log(sums))


def exact_normalizer(data: Observations) -> Normalizer:
    whole = Exact(data.space)
    return ExactWithGaps.from_data(data) if data.has_gaps else whole
