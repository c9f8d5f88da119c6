"""Arrays of either library, and the classes that carry them into compiled programs."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from scipy import sparse

#: A NumPy or a JAX array, traced or not.
Array = Any
_Class = TypeVar("_Class", bound=type)


def namespace(*arrays: Array) -> Any:
    """NumPy unless a JAX array is involved, so that set-up work compiles nothing."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def static(**options: Any) -> Any:
    """A field of a ``pytree`` that is part of the program, so that a new value compiles anew."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree(cls: _Class) -> _Class:
    """A frozen dataclass whose other fields are arguments of any program that it is passed to."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))  # type: ignore


def principal_directions(rows: np.ndarray, rank: int, rng: np.random.Generator) -> tuple:
    """The largest (rank,) eigenvalues of rowsᵀ rows, and their (rank, d) axes."""
    basis = rng.standard_normal((rows.shape[1], rank), np.float32)
    for _ in range(3):  # subspace iteration
        basis = scipy.linalg.qr(rows.T @ (rows @ basis), mode="economic")[0]
    projected = (rows @ basis).astype(float)
    values, rotation = np.linalg.eigh(projected.T @ projected)
    return values.astype(np.float32), (basis @ rotation).T.astype(np.float32, order="C")


def summing(labels: np.ndarray, weights: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """The matrix that sums weighted rows by their labels, which count from 0."""
    shape = None if count is None else (count, len(labels))
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))), shape)


def bucket(count: int, least_step: int = 32) -> int:
    """``count`` rounded up by at most a quarter, so that similar sizes share a compiled program."""
    step = max(least_step, 2 ** int(count).bit_length() // 8)
    return -(-count // step) * step


def spaced(count: int, most: int) -> np.ndarray:
    """At most ``most`` positions, spread evenly over ``range(count)``."""
    kept = min(count, most)
    return (np.arange(kept) * 2 + 1) * count // (2 * kept)
