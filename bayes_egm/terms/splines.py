"""Smooth functions of a column, in order of roughness (the Demmler-Reinsch basis of a P-spline)."""

import numpy as np

_KNOTS = 33
#: A function is left out if the ones before it explain all but this share of it on the data.
_LEAST_NEW = 0.02


def smooth_basis(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots, and the (functions, knots) heights there. The first function is the straight line.

    Over the column they are uncorrelated, with the mean 0 and the variance 1. The knots are evenly
    spaced halfway between the column's ranks and its values, which suits a skewed one too.
    """
    knots, counts = np.unique(column, return_counts=True)
    if len(knots) > _KNOTS:
        places = counts.cumsum() / counts.sum() + (knots - knots[0]) / np.ptp(knots)
        knots = np.interp(np.linspace(places[0], places[-1], _KNOTS), places, knots)
    bending = np.diff(np.eye(len(knots)), 2, axis=0)
    waves = np.linalg.eigh(bending.T @ bending)[1].T[2:]
    heights, values = np.ones((1, len(knots))), np.ones((1, len(column)))
    for wave in (knots - knots.mean(), np.arange(len(knots)), *(waves * np.sign(waves[:, :1]))):
        own = np.interp(column, knots, wave)
        overlap = values @ own / len(column)
        new = own - overlap @ values
        if new.var() > _LEAST_NEW * own.var() + 1e-20:
            heights = np.vstack([heights, (wave - overlap @ heights) / new.std()])
            values = np.vstack([values, new / new.std()])
    return knots, heights[1:]
