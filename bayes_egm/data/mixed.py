"""Giving each column of a table its type, for a family whose nodes are of mixed types."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from bayes_egm.data.columns import MOST_NOMINAL_LEVELS, too_many_levels
from bayes_egm.data.kinds import as_counts, as_ordinal, distinct_values, label_of, recode
from bayes_egm.data.network import refuse_unusable
from bayes_egm.data.phrases import columns_named, counted, listed, number_text, quoted
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

#: Whole numbers within this range, that of a scale from 0 to 10, are taken for ratings.
_WIDEST_RATING = 10
#: Beyond this, a float holds no whole number exactly.
_LARGEST_COUNT = 10**15
#: The share of a continuous column's variance that the others must leave unexplained, and the
#: share below which the user is told. The first allows for a sum that was rounded.
_LEAST_OWN_VARIANCE, _LITTLE_OWN_VARIANCE = 1e-4, 0.1
_SPARE_ROWS = 5
#: From this many cells on, one that differs from all the rest is more likely a slip.
_MANY_CELLS = 40
#: A normal node misdescribes a column that is more skewed, or has more of one value.
_MOST_SKEWNESS, _MOST_TIES = 2.0, 0.3

_Function = TypeVar("_Function", bound=Callable)


def reads_labels(model: _Function) -> _Function:
    """Mark a model, so that columns of unordered labels reach it as nominal and are not skipped."""
    model.reads_labels = True  # type: ignore[attr-defined]
    return model


def as_mixed(table: Table, default: str | None = None) -> Table:
    """The table with a type for every column, each checked and coded for its type.

    A column of numbers with no stated type gets ``default``, or else one from its values.
    """
    refuse_unusable(table)
    levels = dict(zip(table.names, distinct_values(table), strict=True))
    kinds = {
        name: table.kinds.get(name) or _kind(table, j, seen, default)
        for j, (name, seen) in enumerate(levels.items())
    }
    if unsure := [name for name, kind in kinds.items() if not kind]:
        raise _which_type(unsure, levels[unsure[0]])
    table = replace(table, kinds={})
    for kind, prepare in (
        ("binary", _as_levels),
        ("nominal", _as_nominal),
        ("ordinal", as_ordinal),
        ("count", partial(as_counts, largest=_LARGEST_COUNT)),
    ):
        table = _in_columns(table, [name for name in table.names if kinds[name] == kind], prepare)
    table = replace(table, kinds=kinds)
    shapes = (_check_shape(table, name) for name, kind in kinds.items() if kind == "continuous")
    return with_notices(table, [*itertools.chain(*shapes), *_check_collinear(table)])


def _kind(table: Table, j: int, seen: np.ndarray, default: str | None) -> str:
    """Empty where the values leave it open."""
    is_labelled = table.names[j] in table.coding
    if default and not is_labelled:
        return default
    if not is_labelled:
        _refuse_stray(table, j, seen)
    if len(seen) == 2:
        return "binary"
    if (seen % 1).any():
        return "continuous"
    return "ordinal" if is_labelled or np.ptp(seen) <= _WIDEST_RATING else ""


def _refuse_stray(table: Table, j: int, seen: np.ndarray) -> None:
    """Refuse to let a few cells decide a column's type."""
    column = table.values[:, j]
    stray, kind = np.floor(column) < column, "ordinal"
    if len(seen) == 3 and not stray.any():
        stray, kind = column == min(seen, key=lambda value: (column == value).sum()), "binary"
    count, most = int(stray.sum()), np.isfinite(column).sum() // _MANY_CELLS
    if 0 < count <= (min(1, most) if kind == "binary" else most) and np.ptp(seen) <= _WIDEST_RATING:
        raise InputError(
            f"Column {quoted(table.names[j])} would be {kind} but for {counted(count, 'cell')}, "
            f"such as {number_text(column[stray][0])} in "
            f"{name_row(table.rows, int(stray.argmax()))}. "
            "Correct that, or give the column its type with --continuous, --counts or --ordinal."
        )


def _check_shape(table: Table, name: str) -> list[str]:
    """Refuse a measurement that one cell decides, and tell of one that is far from normal."""
    column = pd.Series(table.values[:, table.names.index(name)])
    squares, count = (column - column.mean()) ** 2, column.count()
    if count < _MANY_CELLS:
        return []
    far = int(squares.idxmax())
    if squares[far] > squares.sum() / 2 and column[far] not in table.real_values:
        raise InputError(
            f"Column {quoted(name)} has {number_text(column[far])} in {name_row(table.rows, far)}, "
            f"which holds {squares[far] / squares.sum():.0%} of its variance and would decide all "
            "its edges. Correct it if it is a slip, or take the logarithm of a skewed column. To "
            f"keep it, pass --real-values={number_text(column[far])}."
        )
    ties = column.value_counts(normalize=True)
    if ties.iloc[0] > _MOST_TIES and len(ties) > _WIDEST_RATING:
        found = f"is {number_text(ties.index[0])} in {ties.iloc[0]:.0%} of its rows"
    elif abs(column.skew()) > _MOST_SKEWNESS:
        found = f"has a skewness of {column.skew():.1f}"
    else:
        return []
    return [
        f"The continuous column {quoted(name)} {found}, and is modelled as normal given the "
        "others. Its logarithm, or the type count or ordinal, may describe it better."
    ]


def _which_type(names: list[str], seen: np.ndarray) -> InputError:
    example = ",".join(names) if len(names) <= 6 and all(map(str.isidentifier, names)) else "A,B"
    others = f" The same goes for {columns_named(names[1:])}." if names[1:] else ""
    return InputError(
        f"Column {quoted(names[0])} holds {len(seen):,} different whole numbers from "
        f"{number_text(seen[0])} to {number_text(seen[-1])}, which could be measurements, counts "
        f"or codes.{others} Give each its type with --continuous, --counts, --ordinal or "
        f"--nominal, as in --continuous {example}."
    )


def _in_columns(table: Table, names: list[str], prepare: Callable[[Table], Table]) -> Table:
    """The table with ``prepare`` applied to some of its columns."""
    if not names:
        return table
    part, values = prepare(table.select_columns(names)), table.values.copy()
    values[:, np.isin(table.names, names)] = part.values
    coding = table.coding | part.coding
    coding = {name: coding[name] for name in table.names if name in coding}
    return replace(table, values=values, coding=coding, notices=part.notices)


def _as_levels(table: Table, keep_labels: bool = False) -> Table:
    """Each column's values numbered from 0."""
    maps = {
        j: {float(level): float(code) for code, level in enumerate(seen)}
        for j, seen in enumerate(distinct_values(table))
        if keep_labels or list(seen) != [*range(len(seen))]
    }
    return recode(table, maps)


def _as_nominal(table: Table) -> Table:
    for j, (name, column) in enumerate(zip(table.names, table.values.T, strict=True)):
        tally = pd.Series(column).value_counts()
        if len(tally) > MOST_NOMINAL_LEVELS:
            raise too_many_levels(name, len(tally))
        if lonely := tally.index[tally == 1].tolist():
            also = listed([label_of(table, j, level) for level in lonely[1:]])
            raise InputError(
                f"Only {name_row(table.rows, int((column == lonely[0]).argmax()))} has the level "
                f"{label_of(table, j, lonely[0])} in the nominal column {quoted(name)}"
                f"{f' (likewise {also})' * bool(also)}, and one row says nothing of a level's "
                "edges. Correct it if it is a slip, merge it with another level, or read it as a "
                "gap with --missing-codes."
            )
    return _as_levels(table, keep_labels=True)


def _check_collinear(table: Table) -> list[str]:
    """Refuse a continuous column that the others determine, and tell of one that they nearly do."""
    frame = pd.DataFrame(table.values, columns=table.names)
    continuous = [name for name in table.names if table.kinds[name] == "continuous"]
    if not continuous:
        return []
    terms = [
        frame[[name]] if table.kinds[name] != "nominal" else _indicators(frame[name])
        for name in frame
    ]
    terms += [
        pd.DataFrame({t.column: table.design.raw(t.column, t.level)}) for t in table.design.terms
    ]
    # With gaps or few rows, only smaller sets of columns have enough complete rows to tell.
    squares = frame[continuous].corr(min_periods=_SPARE_ROWS).fillna(0).to_numpy() ** 2
    closest = np.unravel_index(np.triu(squares, 1).argmax(), squares.shape)
    pair = frame[list(dict.fromkeys(continuous[at] for at in closest))]
    for part in (pair, frame[continuous]):
        _determined(part.dropna(), continuous)
    return _determined(pd.concat(terms, axis=1).dropna(), continuous)


def _indicators(column: pd.Series) -> pd.DataFrame:
    table = pd.get_dummies(column, drop_first=True, dtype=float).mask(column.isna())
    return table.set_axis([column.name] * table.shape[1], axis=1)


def _determined(rows: pd.DataFrame, continuous: list[str]) -> list[str]:
    spare = len(rows) - rows.shape[1]
    rows = rows.loc[:, (rows.max() > rows.min()).to_numpy()]
    if spare < _SPARE_ROWS or rows.shape[1] < 2 or not rows.columns.isin(continuous).any():
        return []
    precision = np.linalg.inv(np.corrcoef(rows.to_numpy().T) + 1e-10 * np.eye(rows.shape[1]))
    own = np.where(rows.columns.isin(continuous), len(rows) / spare / precision.diagonal(), 1)
    worst = int(own.argmin())
    slopes = np.abs(precision[worst]) / precision[worst, worst]
    name, others = rows.columns[worst], rows.columns[slopes > 0.02 * slopes.max()].unique()
    partners = listed([quoted(other) for other in others if other != name])
    if own[worst] < _LEAST_OWN_VARIANCE:
        raise InputError(
            f"The continuous column {quoted(name)} is collinear with {partners}: it has no "
            "variance of its own, so its edges would be infinite. Leave one of these columns out "
            "with --exclude."
        )
    return [
        f"The column {quoted(name)} is nearly determined by {partners} "
        f"(R² = {1 - own[worst]:.3f}). "
        "Such edges are far larger than the rest, and a prior shrinks them. If one column was "
        "worked out from the others, leave it out with --exclude."
    ] * bool(own[worst] < _LITTLE_OWN_VARIANCE and spare > rows.shape[1])
