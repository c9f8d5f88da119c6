"""The table that a model gets, whose ``values`` remember which rows and columns they are."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.model import Array


class Cells(np.ndarray):
    """``origin`` is a table with positions of rows and of columns in it, or None.

    It survives picking rows or columns, and work that is done cell by cell.
    """

    origin: tuple["Labelled", np.ndarray, np.ndarray] | None = None

    def _passed_on(self, result: Any, origin: Any = None) -> Any:
        if not isinstance(result, np.ndarray):
            return result
        if origin is None and result.shape != self.shape:
            return np.asarray(result)
        cells = result.view(Cells)
        cells.origin = origin or self.origin
        return cells

    def __getitem__(self, key: Any) -> Any:
        result, keys = np.asarray(self)[key], key if isinstance(key, tuple) else (key, slice(None))
        if not self.origin or np.ndim(result) != 2 or len(keys) != 2:
            return result
        table, *axes = self.origin
        picked = [axis[own].ravel() for axis, own in zip(axes, keys, strict=True)]
        is_block = tuple(map(len, picked)) == result.shape
        return self._passed_on(result, (table, *picked)) if is_block else result

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> Any:
        ufunc, method, *inputs = arguments
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        result = getattr(ufunc, method)(*(_plain(x) for x in inputs), **options)
        return self._passed_on(result) if method == "__call__" and not ufunc.signature else result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, arguments, options)
        return self._passed_on(result) if function in (np.where, np.nan_to_num) else result

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return self._passed_on(np.asarray(self).astype(*arguments, **options))

    def copy(self, order: Any = "C") -> Any:
        return self._passed_on(np.asarray(self).copy(order))


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Cells) else value


@dataclass(frozen=True, eq=False)
class Labelled(Table):
    """``places`` are its rows' positions in the whole table."""

    places: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        cells = self.values.view(Cells)
        cells.origin = self, np.arange(self.num_rows), np.arange(self.num_nodes)
        object.__setattr__(self, "values", cells)

    @classmethod
    def of(cls, table: Table) -> "Labelled":
        parts = {part.name: getattr(table, part.name) for part in fields(Table)}
        return cls(**parts, places=np.arange(table.num_rows))

    def select_rows(self, mask_or_indices: ArrayLike) -> "Labelled":
        places = self.places[np.asarray(mask_or_indices)] if np.size(mask_or_indices) else ()
        return replace(super().select_rows(mask_or_indices), places=places)  # type: ignore


def observed_table(rows: Array, whole: Labelled) -> Labelled | None:
    """The rows and columns that a site observes; None for an array of unknown origin."""
    values = np.asarray(rows, float)
    if not (origin := getattr(rows, "origin", None)):
        return whole if np.array_equal(values, whole.values, equal_nan=True) else None
    table, picked, columns = origin
    names = tuple(table.names[column] for column in columns)
    return replace(table.select_rows(picked), values=values, names=names)
