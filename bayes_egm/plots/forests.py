"""Estimates with their intervals."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_egm.model import excludes_zero
from bayes_egm.plots.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    VERMILION,
    Axis,
    Chart,
    Dots,
    Mark,
    Segments,
    horizontal,
    vertical,
)
from bayes_egm.plots.lettering import shortened

_ROW_HEIGHT = 16
_MOST_RANKS = 700


def pair_labels(sources: Iterable[str], targets: Iterable[str]) -> list[str]:
    """'a — b' for each pair, with long names cut short."""
    pairs = list(zip(sources, targets, strict=True))
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    short = dict(zip(names, shortened(names), strict=True))
    return [f"{short[source]} — {short[target]}" for source, target in pairs]


def _by_sign(
    lower: np.ndarray, upper: np.ndarray, sizes: pd.DataFrame | None = None
) -> list[tuple[np.ndarray, str, str]]:
    """``sizes`` has the columns signed and clear, where some of the estimates may be sizes."""
    unsigned = (
        np.zeros(len(lower), bool) if sizes is None else np.asarray(sizes["signed"].eq(False))
    )
    clear = unsigned if sizes is None else unsigned & excludes_zero(sizes)
    groups = [
        (~unsigned & ~(lower > 0) & ~(upper < 0), GREY, "includes zero"),
        (~unsigned & (lower > 0), BLUE, "above zero"),
        (~unsigned & (upper < 0), VERMILION, "below zero"),
        (clear, GREEN, "nominal: not zero"),
        (unsigned & ~clear, GREY, "nominal: may be zero"),
    ]
    return [group for group in groups if group[0].any()]


def by_verdict(table: pd.DataFrame) -> list[tuple[np.ndarray, str, str]]:
    """The members, colour and label of each kind of edge under a prior that selects edges."""
    present, signed = (
        table["verdict"] == "present",
        table.get("signed", True) & (table["mean"] != 0),
    )
    groups = [
        (present & signed & (table["mean"] > 0), BLUE, "present, positive"),
        (present & signed & (table["mean"] < 0), VERMILION, "present, negative"),
        (present & ~signed, GREEN, "present, nominal"),
        (table["verdict"] == "undecided", GREY, "undecided"),
        (table["verdict"] == "absent", INK, "absent"),
    ]
    return [(np.asarray(rows), colour, label) for rows, colour, label in groups if rows.any()]


def interval_chart(
    labels: Sequence[str],
    centre: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    title: str,
    *,
    signed: bool = True,
    width: float = 400,
    sizes: pd.DataFrame | None = None,
    kinds: list[tuple[np.ndarray, str, str]] | None = None,
) -> Chart:
    """One named row for each estimate, from the top.

    ``signed`` colours it by its side of zero, unless ``kinds`` gives the colours.
    """
    centre, lower, upper = (np.asarray(values, float) for values in (centre, lower, upper))
    x = Axis.around(centre, lower, upper, [0] * signed, title=title)
    y = Axis.of_names(shortened(labels, 64), downward=True)
    marks: list[Mark] = [vertical(0, y)] if x.start < 0 < x.end else []
    groups = _by_sign(lower, upper, sizes) if signed else [(np.ones(len(centre), bool), BLUE, "")]
    for members, colour, label in groups if kinds is None else kinds:
        rows = np.flatnonzero(members).tolist()
        tips = [f"{labels[i]}: {centre[i]:.3g} ({lower[i]:.3g} to {upper[i]:.3g})" for i in rows]
        marks += [
            Segments(lower[rows], rows, upper[rows], rows, colour, 2.0),
            Dots(centre[rows], rows, colour, 3.5, hollow=colour == GREY, label=label, tips=tips),
        ]
    height = max(len(labels) * _ROW_HEIGHT, 60)
    return Chart(x, y, marks, f"Intervals of {title}", width=width, height=height, font_size=11)


def summary_chart(table: pd.DataFrame, names: str, title: str, width: float = 400) -> Chart:
    """The mean, lower and upper of each row of a table, in one colour, by its column ``names``."""
    mean, lower, upper = table["mean"], table["lower"], table["upper"]
    return interval_chart(list(table[names]), mean, lower, upper, title, signed=False, width=width)


def ranked_chart(table: pd.DataFrame, title: str) -> Chart:
    """Any number of intervals, unnamed and in order. Those that share a pixel are merged."""
    table = table.sort_values("mean", kind="stable")
    centre, lower, upper = (table[name].to_numpy(float) for name in ("mean", "lower", "upper"))
    ranks = np.arange(1, len(table) + 1)
    x = Axis.around(ranks, title="rank")
    y = Axis.around(centre, lower, upper, 0, title=title)
    marks: list[Mark] = []
    for members, colour, label in _by_sign(lower, upper, table if "signed" in table else None):
        pixels = (ranks[members] - 1) * _MOST_RANKS // len(ranks)
        starts = np.unique(pixels, return_index=True)[1]
        low = np.minimum.reduceat(lower[members], starts)
        high = np.maximum.reduceat(upper[members], starts)
        at, opacity = ranks[members][starts], 0.45 if colour == GREY else 0.9
        width = np.clip(400 / len(ranks), 1.1, 3)
        marks.append(Segments(at, low, at, high, colour, width, opacity, label=label))
    marks += [horizontal(0, x), Dots(ranks, centre, INK, 1.4)]
    return Chart(x, y, marks, f"Every interval of {title}, in order", width=800, height=240)
