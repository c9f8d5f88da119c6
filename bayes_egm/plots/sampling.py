"""Pictures of how the chains behaved. Draws have the shape (chain, draw)."""

import numpy as np
import pandas as pd

from bayes_egm.plots.chart import (
    BLUE,
    INK,
    ORANGE,
    SERIES,
    Axis,
    Chart,
    Curve,
    Dots,
    Mark,
    Segments,
    horizontal,
    vertical,
)
from bayes_egm.samplers.convergence import LARGEST_R_HAT, LEAST_ESS, USUAL_R_HAT

#: Trace and rank plots draw no more chains than there are colours.
MOST_CHAINS = len(SERIES)
_TRACE_POINTS, _RANK_BINS, _MOST_VARIABLES = 250, 20, 6


def convergence_chart(checks: pd.DataFrame) -> Chart:
    """ess_bulk and r_hat by variable, and the limits. What is off the scale sits on its edge."""
    ess, r_hat = checks["ess_bulk"].clip(lower=1), checks["r_hat"].clip(upper=3)
    title = "bulk effective sample size"
    x = Axis.around(ess, 0.8 * LEAST_ESS, 1.25 * LEAST_ESS, title=title, log=True)
    y = Axis.around(r_hat, 1, USUAL_R_HAT + 0.002, title="R-hat")
    # The largest variables come first, so that they hide no others, and the smallest are pooled.
    names = checks["variable"].value_counts().index.tolist()
    names = (
        names if len(names) <= _MOST_VARIABLES else [*names[: _MOST_VARIABLES - 1], "the others"]
    )
    variables = checks["variable"].where(checks["variable"].isin(names), "the others")
    marks: list[Mark] = []
    for name, colour in zip(names, SERIES, strict=False):
        own = variables == name
        radius = 3 if own.sum() < 500 else 2
        marks.append(Dots(ess[own], r_hat[own], colour, radius, 0.65, label=name))
    marks += [vertical(LEAST_ESS, y, INK, True), horizontal(USUAL_R_HAT, x, INK, True)]
    if y.end > LARGEST_R_HAT:
        marks.append(horizontal(LARGEST_R_HAT, x, INK))
    return Chart(x, y, marks, "R-hat against effective sample size", width=620, height=240)


def trace_chart(draws: np.ndarray, diverging: np.ndarray, title: str) -> Chart:
    steps = np.arange(0, draws.shape[1], 1 + (draws.shape[1] - 1) // _TRACE_POINTS)
    thinned = draws[:MOST_CHAINS, steps]
    x, y = Axis(0, draws.shape[1], "draw"), Axis.around(thinned)
    marks: list[Mark] = [
        Curve(steps, chain, colour, 0.8, 0.8)
        for chain, colour in zip(thinned, SERIES, strict=False)
    ]
    divergent = np.flatnonzero(diverging.any(axis=0))
    divergent = divergent[:: 1 + len(divergent) // _TRACE_POINTS]
    marks.append(Segments(divergent, y.start, divergent, 0.92 * y.start + 0.08 * y.end, INK))
    return Chart(x, y, marks, f"The trace of {title}", title, width=500, height=96)


def rank_counts(draws: np.ndarray, num_bins: int) -> np.ndarray:
    """(chain, bin) how many of each chain's draws have their pooled rank in each bin.

    Ties, such as the zeros of a selection prior, are shared out evenly among the chains.
    """
    pooled = np.sort(draws, axis=None)
    cuts = np.linspace(0, pooled.size, num_bins + 1)
    # A chain's draws are spread evenly over the ranks that their value takes up.
    values, starts = np.unique(pooled, return_index=True)
    bounds = np.append(starts, pooled.size)
    counts = []
    for chain in draws:
        below = np.append(0, np.searchsorted(np.sort(chain), values, side="right"))
        counts.append(np.diff(np.interp(cuts, bounds, below)))
    return np.array(counts)


def _histogram(
    edges: np.ndarray, heights: np.ndarray, colour: str, label: str = "", base: float = 0
) -> Curve:
    outline = base + np.pad(np.repeat(heights, 2), 1)
    return Curve(np.repeat(edges, 2), outline, colour, 0, 0.65, label=label, fill=colour)


def rank_chart(draws: np.ndarray, title: str) -> Chart:
    """A histogram of ranks for each chain. They are all flat when the chains agree."""
    num_bins = int(np.clip(draws.shape[1] // 10, 2, _RANK_BINS))
    counts = rank_counts(draws, num_bins)[:MOST_CHAINS]
    unit, edges = 0.9 / counts.max(), np.linspace(0, 100, num_bins + 1)
    bases = np.arange(len(counts)) - 0.5
    marks: list[Mark] = [
        _histogram(edges, unit * row, colour, base=base)
        for base, row, colour in zip(bases, counts, SERIES, strict=False)
    ]
    even = bases + unit * draws.shape[1] / num_bins
    marks.append(Segments(0, even, 100, even, INK, 0.8, dashed=True))
    y = Axis.of_names([f"chain {chain}" for chain in range(len(counts))])
    x = Axis(0, 100, "rank among all draws (%)")
    return Chart(x, y, marks, f"The ranks of {title}", width=300, height=96, font_size=10)


def energy_fractions(energy: np.ndarray) -> np.ndarray:
    """(chain,) the estimated Bayesian fraction of missing information, E-BFMI."""
    with np.errstate(all="ignore"):
        return (np.diff(energy, axis=1) ** 2).mean(axis=1) / energy.var(axis=1, ddof=1)


def energy_chart(energy: np.ndarray) -> Chart:
    spreads = {
        "energy, about its mean": (energy - energy.mean(axis=1, keepdims=True), BLUE),
        "change from draw to draw": (np.diff(energy, axis=1), ORANGE),
    }
    x = Axis.around(*(values for values, _ in spreads.values()), title="energy")
    edges = np.linspace(x.start, x.end, int(np.clip(np.sqrt(energy.size), 8, 40)))
    marks = [
        _histogram(edges, np.histogram(values, edges, density=True)[0], colour, label)
        for label, (values, colour) in spreads.items()
    ]
    y = Axis(0, 1.05 * float(np.hstack([mark.y for mark in marks]).max()), "density")
    return Chart(x, y, marks, "The energy and its changes", width=500, height=170)


def audit_chart(errors: np.ndarray, noise: float) -> Chart:
    """The audit's estimate of each edge's error, beside what its own noise would give."""
    errors = errors[np.isfinite(errors)]
    reach = 1.05 * max(np.abs(errors).max(initial=0), 3.5 * noise, 0.2)
    edges = np.linspace(-reach, reach, int(np.clip(3 * np.sqrt(errors.size), 16, 50)))
    counts = np.histogram(errors, edges)[0]
    marks: list[Mark] = [_histogram(edges, counts, BLUE, "edges")]
    tallest = float(counts.max())
    if noise > (edges[1] - edges[0]) / 3:  # a narrower curve would be a spike
        grid = np.linspace(-reach, reach, 120)
        expected = np.exp(-((grid / noise) ** 2) / 2) / (noise * np.sqrt(2 * np.pi))
        expected *= errors.size * (edges[1] - edges[0])
        marks.append(Curve(grid, expected, INK, dashed=True, label="the audit's noise alone"))
        tallest = max(tallest, float(expected.max()))
    x = Axis(-reach, reach, "error of the posterior mean, in posterior standard deviations")
    y = Axis(0, 1.05 * max(tallest, 3), "edges")
    marks.append(vertical(0, y))
    return Chart(x, y, marks, "The estimated error of each edge", width=500, height=170)
