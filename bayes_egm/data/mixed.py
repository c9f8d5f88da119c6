"""Giving each column of a table its type, for a family whose nodes are of mixed types."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bayes_egm.data.network import refuse_unusable
from bayes_egm.data.nodes import TYPES
from bayes_egm.data.nodes.base import MANY_CELLS, WIDEST_RATING, NodeType
from bayes_egm.data.nodes.recoding import distinct_values
from bayes_egm.data.phrases import columns_named, counted, number_text, quoted
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

_Function = TypeVar("_Function", bound=Callable)


def reads_labels(model: _Function) -> _Function:
    """Mark a model, so that columns of unordered labels reach it as nominal and are not skipped."""
    model.reads_labels = True  # type: ignore[attr-defined]
    return model


def as_mixed(
    table: Table, default: str | None = None, types: Mapping[str, NodeType] | None = None
) -> Table:
    """The table with a type for every column, each checked and coded for its type.

    ``types`` gives some columns a type of your own. A column of numbers with no stated type gets
    ``default``, or else one from its values.
    """
    refuse_unusable(table)
    types, levels = types or {}, dict(zip(table.names, distinct_values(table), strict=True))
    if strangers := [name for name in types if name not in levels]:
        raise InputError(f"`types` names {columns_named(strangers)}, which the table lacks.")
    stated = table.kinds | {name: own.name for name, own in types.items()}
    kinds = {
        name: stated.get(name) or _kind(table, j, seen, default)
        for j, (name, seen) in enumerate(levels.items())
    }
    if unsure := [name for name, kind in kinds.items() if not kind]:
        raise _which_type(unsure, levels[unsure[0]])
    table, known = replace(table, kinds={}), TYPES | {own.name: own for own in types.values()}
    used = [own for kind, own in known.items() if kind in kinds.values()]
    for own in used:
        table = _in_columns(table, [name for name in kinds if kinds[name] == own.name], own.prepare)
    table = replace(table, kinds=kinds)
    return with_notices(table, [notice for own in used for notice in own.check(table)])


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
    return "ordinal" if is_labelled or np.ptp(seen) <= WIDEST_RATING else ""


def _refuse_stray(table: Table, j: int, seen: np.ndarray) -> None:
    """Refuse to let a few cells decide a column's type."""
    column = table.values[:, j]
    stray, kind = np.floor(column) < column, "ordinal"
    if len(seen) == 3 and not stray.any():
        stray, kind = column == min(seen, key=lambda value: (column == value).sum()), "binary"
    count, most = int(stray.sum()), int(np.isfinite(column).sum()) // MANY_CELLS
    if 0 < count <= (min(1, most) if kind == "binary" else most) and np.ptp(seen) <= WIDEST_RATING:
        raise InputError(
            f"Column {quoted(table.names[j])} would be {kind} but for {counted(count, 'cell')}, "
            f"such as {number_text(column[stray][0])} in "
            f"{name_row(table.rows, int(stray.argmax()))}. "
            "Correct that, or give the column its type with --continuous, --counts or --ordinal."
        )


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
    part, values = prepare(table.select_columns(names)), table.values.copy()
    values[:, np.isin(table.names, names)] = part.values
    coding = table.coding | part.coding
    coding = {name: coding[name] for name in table.names if name in coding}
    return replace(table, values=values, coding=coding, notices=part.notices)
