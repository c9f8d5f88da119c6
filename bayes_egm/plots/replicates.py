"""Pictures of posterior predictive checks, from rows of ``predictive_checks(...).statistics``."""

from functools import partial

import numpy as np
import pandas as pd

from bayes_egm.analysis.misfit import TITLES
from bayes_egm.plots.chart import BLUE, GREY, INK, SKY, VERMILION, Axis, Chart, Dots, Mark, Segments
from bayes_egm.plots.lettering import shortened

_MOST_NAMED, _MOST_DEPARTURES = 300, 30
#: Means whose errors differ by this factor do not fit on one axis.
_UNLIKE = 10
_Plot = tuple[Axis, Axis, list[Mark]]


def check_chart(rows: pd.DataFrame, check: str) -> Chart:
    """Row totals as a distribution; the other checks as the data against the replicates."""
    spreads, title = rows["sd"][rows["sd"] > 0], TITLES[check]
    chart = partial(Chart, description=f"Observed and replicated {title}", title=title, width=390)
    if check in ("total", "distribution"):
        return chart(*_totals(rows, check))
    if check == "shape" or (check == "mean" and spreads.max() > _UNLIKE * spreads.min()):
        x, y, marks = _departures(rows)
        return chart(x, y, marks, width=300, height=max(60, 14 * len(y.names or ())), font_size=11)
    return chart(*_agreement(rows))


def _departures(rows: pd.DataFrame) -> _Plot:
    """For quantities in different units: how far the data lie from the replicates' mean."""
    scores = ((rows["observed"] - rows["mean"]) / rows["sd"].where(rows["sd"] > 0)).dropna()
    rows = rows.loc[scores.abs().nlargest(_MOST_DEPARTURES).index].sort_index()
    places, scores = pd.Series(range(len(rows)), rows.index), scores[rows.index]
    x = Axis.around(scores, -3, 3, title="the data, in sd of the replicates")
    y = Axis.of_names(shortened(rows["item"], 32), downward=True)
    lower, upper = ((rows[end] - rows["mean"]) / rows["sd"] for end in ("lower", "upper"))
    ranges = Segments(lower, places, upper, places, SKY, 4, 0.7)
    return x, y, [ranges, *_observed(rows, scores, places, BLUE)]


def _observed(rows: pd.DataFrame, x: pd.Series, y: pd.Series, inside: str) -> list[Mark]:
    marks: list[Mark] = []
    for outside, colour, label in ((False, inside, "inside"), (True, VERMILION, "outside")):
        members = rows["outside"] == outside
        tips = list(rows["item"][members]) if members.sum() <= _MOST_NAMED else []
        radius, opacity = (3, 0.9) if len(rows) <= _MOST_NAMED else (1.8, 0.6)
        label = f"data {label} the 95% range"
        marks.append(Dots(x[members], y[members], colour, radius, opacity, label=label, tips=tips))
    return marks


def _agreement(rows: pd.DataFrame) -> _Plot:
    ranged = rows if len(rows) <= _MOST_NAMED else rows[:0]
    values = (rows["observed"], rows["mean"], ranged["lower"], ranged["upper"])
    x, y = (Axis.around(*values, title=name) for name in ("in the data", "in the replicates"))
    marks: list[Mark] = [
        Segments(x.start, y.start, x.end, y.end, GREY),
        Segments(ranged["observed"], ranged["lower"], ranged["observed"], ranged["upper"], SKY),
        *_observed(rows, rows["observed"], rows["mean"], BLUE),
    ]
    return x, y, marks


def _totals(rows: pd.DataFrame, check: str) -> _Plot:
    totals = rows["item"].astype(float)
    margin = 0.3 if check == "total" else 0.02 * np.ptp(totals)
    name = "row total" if check == "total" else "value, or the start of its bin"
    x = Axis.around(totals, totals.min() - margin, totals.max() + margin, title=name)
    y = Axis.around(0, rows["upper"], rows["observed"], title="share of rows")
    width = np.clip(240 / len(rows), 2, 12)
    ranges = Segments(totals, rows["lower"], totals, rows["upper"], SKY, width, 0.7)
    return x, y, [ranges, *_observed(rows, totals, rows["observed"], INK)]
