"""The normal distribution in the terms of a discrete one: tables of a parabola's three heights.

A logit table is then a normal distribution, and three signed *masses* give the mean of any other
parabola.
"""

import numpy as np

from bayes_egm.data.nodes.continuous import POINTS
from bayes_egm.model.arrays import Array, namespace

#: A standardised score is this times z, so that twice the product of two is that of their z.
SCORE = 0.5**0.5
_REACH, _LEAST_PRECISION = float(POINTS[-1]), 1e-6


def parabola(table: Array) -> tuple[Array, Array, Array]:
    """(c, a, b) in c + a z − b z² / 2, from a table whose second axis starts with the heights."""
    low, middle, high = (table[:, point] for point in range(3))
    return middle, (high - low) / (2 * _REACH), (2 * middle - low - high) / 3


def height(table: Array, z: Array) -> Array:
    level, slope, bend = parabola(table)
    return level + z * (slope - bend * z / 2)


def moments(logits: Array) -> tuple[Array, Array]:
    """The mean and the variance of z."""
    _, slope, bend = parabola(logits)
    variance = 1 / namespace(logits).maximum(bend, _LEAST_PRECISION)
    return slope * variance, variance


def log_integral(logits: Array) -> Array:
    (mean, variance), xp = moments(logits), namespace(logits)
    return logits[:, 1] + (mean**2 / variance + xp.log(2 * np.pi * variance)) / 2


def masses(mean: Array, variance: Array, count: int) -> Array:
    """On a new second axis, padded with zeros to the length ``count``."""
    square, lean = (mean**2 + variance) / 6, mean / (2 * _REACH)
    heads = [square - lean, 1 - 2 * square, square + lean]
    return namespace(mean).stack(heads + [0 * square] * (count - 3), axis=1)


def moments_of_masses(masses: Array) -> tuple[Array, Array]:
    mean = _REACH * (masses[:, 2] - masses[:, 0])
    return mean, namespace(masses).maximum(3 * (masses[:, 2] + masses[:, 0]) - mean**2, 0)
