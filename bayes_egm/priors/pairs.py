"""Pairs of nodes as a user names them: in a list, a mapping, a labelled table or a file."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import fold
from bayes_egm.data.matrix import NAMING_COLUMNS, read_labelled
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.model import EdgeSet
from bayes_egm.options import tidy

#: In a mapping of pairs, the key that stands for every pair that it does not name.
OTHERS = "others"
_DASH = re.compile(r" (?:--|–|—) ")


def is_table(given: object) -> bool:
    return isinstance(given, Mapping | pd.Series | pd.DataFrame | str | os.PathLike)


def nearest(name: object, names: Sequence[str]) -> str:
    folded = {fold(own): own for own in names}
    return folded[difflib.get_close_matches(fold(str(name)), folded, n=1, cutoff=0)[0]]


class Pairs:
    """Reads one ``argument`` of a prior. A pair is known by its place among the pairs j < k."""

    def __init__(self, argument: str, names: Sequence[str]) -> None:
        self.argument, self.names, self.edge_set = argument, names, EdgeSet(len(names))
        self._places = self.edge_set.matrix(np.arange(len(self.edge_set)))

    def title(self, place: int) -> str:
        return " – ".join(quoted(self.names[end[place]]) for end in self.edge_set.ends)

    def marked(self, given: Any) -> np.ndarray:
        """(pairs,) those in a list of pairs or of edges, or where a square table is true."""
        marks = np.zeros(len(self.edge_set), bool)
        if given is None:
            return marks
        if isinstance(given, str) and _DASH.search(given) and not os.path.isfile(given):
            given = [given]
        if is_table(given) or np.shape(getattr(given, "real", ())) == self._places.shape:
            for place, value in self.values(given, flags=True)[0].items():
                if np.ndim(value) or value not in (0, 1):
                    raise InputError(
                        f"`{self.argument}` has {value} for {self.title(place)}. Mark each pair "
                        "that you mean with 1 or True, and the others with 0, False or a blank."
                    )
                marks[place] = value
            return marks
        pairs = list(given) if isinstance(given, Iterable) else [given]
        is_one = len(pairs) == 2 and all(isinstance(x, str) and not _DASH.search(x) for x in pairs)
        marks[[self._place(pair) for pair in ([pairs] if is_one else pairs)]] = True
        return marks

    def values(self, given: Any, flags: bool = False) -> tuple[dict[int, Any], Any]:
        """The value of each pair that has one, and that for the ``OTHERS`` or None."""
        others = None
        found: dict[int, Any] = {}
        if isinstance(given, str | os.PathLike):
            given = self._read(given)
        if isinstance(given, Mapping | pd.Series):
            items = dict(given.items()) if isinstance(given, Mapping) else {}
            others = None if flags else items.pop(OTHERS, None)
            named = (items if isinstance(given, Mapping) else given).items()
            entries: Iterable = ((self._place(pair), value) for pair, value in named)
        else:
            entries = self._entries(given, flags)
        for place, value in entries:
            if value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value)):
                continue
            if isinstance(value, str) or np.ndim(value):
                raise InputError(
                    f"`{self.argument}` has {quoted(value)} for {self.title(place)}. Give a number."
                )
            first = found.setdefault(place, value)
            if first is not value and not np.isclose(first, value, rtol=1e-6, atol=0):
                raise InputError(
                    f"`{self.argument}` gives {self.title(place)} both {first} and {value}. An "
                    "edge has no direction, so give it once, or the same in both triangles of a "
                    "symmetric table. One triangle may be blank."
                )
        return found, others

    def _read(self, path: str | os.PathLike[str]) -> pd.DataFrame:
        try:
            return read_labelled(path, self.names)
        except InputError as error:
            if " --" not in error.args[0]:
                raise
            raise InputError(  # the flags in its remedy are those of the data
                f"In `{self.argument}`: {error.args[0].split('. ')[0]}. Save it as CSV in UTF-8, "
                'or say how it is written, as in `egm.data.File(path, encoding="cp1252")`, which '
                "also takes `separator`, `sheet` and `header`."
            ) from None

    def _entries(self, table: Any, flags: bool) -> Iterator[tuple[int, Any]]:
        if not isinstance(table, pd.DataFrame):
            table = pd.DataFrame(np.asarray(table), list(self.names), list(self.names))
        headers = [fold(str(header)) for header in table.columns]
        for ends in (NAMING_COLUMNS[:2], NAMING_COLUMNS[2:]):
            if {*ends} <= {*headers} and not {*ends} <= {fold(str(x)) for x in table.index}:
                return self._edge_list(table.set_axis(headers, axis=1), ends, flags)
        if lone := {*headers} & {*NAMING_COLUMNS} - {*map(fold, self.names)}:
            raise InputError(
                f"The table in `{self.argument}` has the column {lone.pop()} without its partner. "
                "A list of edges needs both source and target."
            )
        return self._square(table)

    def _edge_list(
        self, table: pd.DataFrame, ends: tuple[str, ...], flags: bool
    ) -> Iterator[tuple[int, Any]]:
        table = table.dropna(how="all")
        rest = [name for name in table if name and name not in ends and "unnamed" not in name]
        own = [name for name in (self.argument, "value") if name in rest] or rest * (not flags)
        places = map(self._place, zip(*(table[end] for end in ends), strict=True))
        if flags and own[:1] == ["value"] and not table["value"].eq(1).all():
            raise InputError(
                f"The column value of `{self.argument}` could be read in two ways. List only the "
                f"pairs that you mean, or mark them with 1 in a column called {self.argument}."
            )
        if not own and flags:
            return ((place, True) for place in places)
        if not own or (len(own) > 1 and own[0] not in (self.argument, "value")):
            raise InputError(
                f"The list of edges in `{self.argument}` has the columns "
                f"{listed([*map(quoted, table)])}. Put the numbers in one called value."
            )
        return zip(places, table[own[0]].tolist(), strict=True)

    def _square(self, table: pd.DataFrame) -> Iterator[tuple[int, Any]]:
        spare = table.columns.astype(str).str.startswith("Unnamed") & table.isna().all().to_numpy()
        table = table.loc[:, ~spare]
        if isinstance(table.index, pd.RangeIndex) and table.size:  # read without `index_col=0`
            if isinstance(table.iloc[0, 0], str):
                table = table.set_index(table.columns[0])
            elif table.shape[0] == table.shape[1]:
                table = table.set_axis(table.columns)
        # A table of more nodes than the data's serves, unless one of theirs may be misspelt in it.
        sides = [[tidy(str(label)) for label in axis] for axis in table.axes]
        if all({*self.names} <= {*side} for side in sides):
            table = table.iloc[tuple(np.isin(side, self.names) for side in sides)]
        rows, columns = ([self._node(label) for label in axis] for axis in table.axes)
        for j, values in zip(rows, table.to_numpy(object), strict=True):
            yield from (
                (int(self._places[j, k]), value)
                for k, value in zip(columns, values, strict=True)
                if j != k
            )

    def _place(self, pair: Any) -> int:
        ends = _DASH.split(pair) if isinstance(pair, str) else pair
        if not isinstance(ends, Iterable) or len(ends := list(ends)) != 2:
            raise InputError(
                f"`{self.argument}` has {quoted(pair)}, which is not a pair. Name two columns, as "
                f"in {tuple(self.names[:2])}."
            )
        j, k = map(self._node, ends)
        if j == k:
            raise InputError(
                f"`{self.argument}` pairs {quoted(self.names[j])} with itself. An edge joins two "
                "different nodes."
            )
        return int(self._places[j, k])

    def _node(self, name: object) -> int:
        if pd.isna(name) is True:
            raise InputError(f"`{self.argument}` has a blank where the name of a node should be.")
        for spelling in (str(name), tidy(str(name))):
            if spelling in self.names:
                return self.names.index(spelling)
        raise InputError(
            f"`{self.argument}` names {quoted(name)}, which is not a node. Did you mean "
            f"{quoted(nearest(name, self.names))}? The nodes are "
            f"{listed([*map(quoted, self.names)], 12)}."
        )
