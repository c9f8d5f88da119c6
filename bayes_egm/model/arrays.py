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


def summing(labels: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """The matrix that sums weighted rows by their labels, which count from 0."""
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))))


def transformed(matrix: sparse.csr_array, vectors: Array) -> Array:
    """A sparse matrix times each of (..., d) vectors."""
    flat = vectors.reshape(-1, vectors.shape[-1])
    if namespace(vectors) is np:
        product = (matrix @ flat.T).astype(vectors.dtype)
    else:
        entries = matrix.tocoo()
        terms = entries.data.astype(flat.dtype)[:, None] * flat.T[entries.col]
        product = jax.ops.segment_sum(terms, entries.row, matrix.shape[0])
    return product.T.reshape(*vectors.shape[:-1], -1)


def bucket(count: int) -> int:
    """``count`` rounded up by at most a quarter, so that similar sizes share a compiled program."""
    step = max(32, 2 ** int(count).bit_length() // 8)
    return -(-count // step) * step
