"""A vector cut into blocks, as the cells of θ are cut into edges."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from bayes_egm.model.arrays import Array, namespace


@dataclass(frozen=True)
class Partition:
    """Blocks of these lengths, one after another.

    Indices are 32-bit, since JAX keeps a constant in the precision in which it first met it.
    """

    lengths: tuple[int, ...]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array(self.lengths, np.int32)

    @cached_property
    def block_of(self) -> np.ndarray:
        """(entries,)."""
        return np.arange(len(self.sizes), dtype=np.int32).repeat(self.sizes)

    @cached_property
    def members(self) -> np.ndarray:
        """(blocks, longest) the entries of each block, padded with −1."""
        places, sizes = np.arange(self.sizes.max(initial=1)), self.sizes[:, None]
        return np.where(places < sizes, sizes.cumsum(axis=0) - sizes + places, -1).astype(np.int32)

    def select(self, marked: np.ndarray) -> "Partition":
        return Partition(tuple(itertools.compress(self.lengths, marked)))

    def sums(self, entries: Array) -> Array:
        """(..., blocks) from (..., entries)."""
        if len(self.block_of) == len(self.sizes):
            return entries
        if namespace(entries) is np:
            return np.add.reduceat(entries, self.members[:, 0], axis=-1)
        return jax.ops.segment_sum(entries.T, self.block_of, len(self.sizes)).T

    def any(self, marked: Array) -> np.ndarray:
        return self.sums(marked.astype(np.float32)) > 0

    def norms(self, entries: Array) -> Array:
        """(..., blocks) the root of each block's sum of squares, whose slope at zero is zero."""
        xp, squares = namespace(entries), self.sums(entries**2)
        return xp.where(squares == 0, 0, xp.sqrt(xp.where(squares == 0, 1, squares)))
