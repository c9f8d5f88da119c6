"""A cut-off: rows that were admitted by their total."""

from dataclasses import replace

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.apart import BEYOND_CHANCE, cliff_evidence
from bayes_egm.data.design import Design
from bayes_egm.data.phrases import counted, number_text
from bayes_egm.model import StateSpace
from bayes_egm.terms.base import Assumption

#: With fewer columns, strong edges alone can empty the lowest total.
_FEWEST_TOTALLED = 4
#: Totals are binned to about this share of their standard deviation.
_BIN_WIDTH = 1 / 3
#: At a cliff, the outer third of the last bin holds this share of it; in a tight cluster, less.
_LEAST_AT_EDGE = 0.1
_SHUFFLES = 10
#: A cut-off among four or more like columns gives correlations of −1/3 at worst.
_OPPOSED = -0.6


class NoCutOff(Assumption):
    name, words = "no-cut-off", "no row was admitted by its total"

    def applies(self, table: Table, space: StateSpace) -> bool:
        is_scale = not space.measured.any() and space.ordered.all()
        is_whole = not (np.nan_to_num(table.values) % 1).any()
        return bool(is_scale and is_whole and table.num_nodes >= _FEWEST_TOTALLED)

    def is_relaxed(self, design: Design) -> bool:
        return design.min_total is not None

    def examine(self, table: Table, space: StateSpace) -> None:
        """Stop if the totals of the complete rows end at a cliff, short of what is possible."""
        complete = ~np.isnan(table.values).any(axis=1)
        if not len(rows := table.values[complete]):
            return
        totals, design = rows.sum(axis=1), table.design.select_rows(complete)
        width = max(1, round(_BIN_WIDTH * totals.std()))
        for end, extremes, side in (
            (totals.min(), rows.min(axis=0), "less"),
            (totals.max(), rows.max(axis=0), "more"),
        ):
            possible = extremes.sum()
            bins = np.abs(totals - end) // width
            last, before = int((bins == 0).sum()), int((bins == 1).sum())
            tapers = (np.abs(totals - end) < width / 3).sum() < _LEAST_AT_EDGE * last
            if tapers or abs(end - possible) < width:
                continue
            copies = _copies(rows, bins == 0, design)
            if cliff_evidence(last / copies, before / copies) <= BEYOND_CHANCE:
                continue
            if abs(end - possible) < width + _exclusions(rows == extremes):
                continue
            if _is_rare_anyway(rows if side == "more" else -rows):
                continue
            least = end if side == "less" else possible - end
            how = "Pass" if side == "less" else "Name every column in --reverse, and pass"
            raise self.stop(
                f"The totals look cut off: as coded, the total is {number_text(end)} in "
                f"{counted(int((totals == end).sum()), 'row')} and {side} in none. If rows were "
                "admitted by their total, every edge is pulled negative (Berkson's bias).",
                f"{how} --min-total {number_text(least)} to allow for that"
                + ", with the model ising or ordinal" * bool(space.kinds)
                + ".",
            )


def _copies(rows: np.ndarray, chosen: np.ndarray, design: Design) -> float:
    """How many chosen rows are worth one, since clusters repeat rows more than chance would.

    The design effect would overstate that, and hide a cliff, where large clusters differ in level.
    """
    if design.unit is None:
        return 1.0
    clusters = replace(design, cluster=design.unit).clusters(len(rows))[0]
    by_chance, found = (
        len(np.unique(np.column_stack([labels, rows])[chosen], axis=0))
        for labels in (np.random.default_rng(0).permutation(clusters), clusters)
    )
    return max(1.0, by_chance / found)


def _is_rare_anyway(rows: np.ndarray) -> bool:
    """Whether chance explains that no total is greater, as after a steep tail of negative edges.

    Where totals vary less than those of independent columns, such columns overstate the tail.
    """
    totals = rows.sum(axis=1)
    shuffled = np.random.default_rng(0).permuted(np.tile(rows, (_SHUFFLES, 1)), axis=0)
    expected = (shuffled.sum(axis=1) > totals.max()).sum() / _SHUFFLES
    return bool(totals.var() <= rows.var(axis=0).sum() and expected <= BEYOND_CHANCE)


def _exclusions(at_end: np.ndarray) -> int:
    """How far short of one end the total must stay, since some columns seldom reach it together.

    That is so for the indicators of one question's answers, and for items that are keyed in
    opposite ways, and needs no cut-off.
    """
    both = at_end.T.astype(np.float32) @ at_end / len(at_end)
    shares = both.diagonal()
    spreads = np.sqrt(shares * (1 - shares))
    opposed = both - np.outer(shares, shares) < _OPPOSED * np.outer(spreads, spreads)
    apart, sets = (both == 0) | opposed, list[list[int]]()
    for column, others in enumerate(apart):
        if own := next((members for members in sets if others[members].all()), None):
            own.append(column)
        else:
            sets.append([column])
    return len(apart) - len(sets)
