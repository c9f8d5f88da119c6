"""Loading the cells of each kind of source: files, DataFrames and arrays."""

import os
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, Column, Sheet
from bayes_egm.data.delimited import read_delimited
from bayes_egm.data.framing import Chooser, Hints, read_rows
from bayes_egm.data.numerals import THOUSANDS
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.data.surveys import without_extra_headers
from bayes_egm.data.turning import FEATURES, turned
from bayes_egm.errors import InputError
from bayes_egm.options import find_data, tidy

#: Each kind of file, and the package that reads it.
_WORKBOOKS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odfpy"}
_LABELLED = {".sav": "pyreadstat", ".zsav": "pyreadstat", ".dta": "pandas"}
_UNREADABLE = (".rds", ".rda", ".rdata", ".mat", ".pkl", ".json", ".zip", ".npz", ".sas7bdat")


@dataclass(frozen=True)
class File:
    """A path, with those options of ``read_table`` that say how the file is written.

    It serves wherever the path of a table does: for new rows, for knowledge, or for a plan.
    """

    path: Any
    encoding: str = "utf-8-sig"
    header: bool | None = None
    separator: str | None = None
    sheet: str | int | None = None
    skip_rows: int = 0
    transpose: bool | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def _everything(names: list[str]) -> list[int]:
    return list(range(len(names)))


def load(
    source: Any, hints: Hints, choose: Chooser = _everything, named: Container[int] = ()
) -> Sheet:
    """The chosen columns of a path, a ``File``, a DataFrame or an array, with a variable in each.

    Of a survey tool's own columns, only those at the positions ``named`` stay.
    """
    file = source if isinstance(source, File) else File(source)
    turn = file.transpose

    def choose_unless_turned(names: list[str]) -> list[int]:
        nonlocal turn
        turn = any(map(FEATURES.fullmatch, names[:1])) if turn is None else turn
        return _everything(names) if turn else choose(names)

    sheet = _load(file, replace(hints, header=file.header), choose_unless_turned)
    sheet = without_extra_headers(sheet, file.skip_rows, named)
    if not turn:
        return sheet
    frame, notices = turned(sheet)
    return replace(_from_frame(frame, choose), notices=notices)


def _load(file: File, hints: Hints, choose: Chooser) -> Sheet:
    if not isinstance(file.path, str | os.PathLike):
        return _from_frame(_as_frame(file.path), choose, file.transpose)
    path = find_data(file.path)
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        raise InputError(f"{path} is a {suffix} file, which cannot be read. Export it as CSV.")
    if suffix in _WORKBOOKS:
        return _from_workbook(path, hints, choose, file.sheet)
    if file.sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    if suffix in _LABELLED:
        return _from_labelled(path, choose)
    if suffix == ".parquet":
        return _from_parquet(path, choose, file.transpose)
    if suffix == ".npy":
        with _reading(path):
            array = np.load(path)
        return _from_frame(_as_frame(array), choose)
    with _reading(path, (OSError, EOFError)):
        return read_delimited(path, hints, choose, file.encoding, file.separator)


@contextmanager
def _reading(path: Path, failures: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Turn a library's failure into one message. Each library has its own kinds of exception."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs an optional package. Install it with: "
            f"pip install {(_WORKBOOKS | _LABELLED).get(path.suffix.lower(), 'pyarrow')}"
        ) from error
    except failures as error:
        raise InputError(
            f"{path} cannot be read ({tidy(str(error))[:200]}). Check that you may open it and "
            "that its ending matches its format, or save it again as CSV."
        ) from error


def _from_workbook(path: Path, hints: Hints, choose: Chooser, sheet: str | int | None) -> Sheet:
    with _reading(path), pd.ExcelFile(path) as book:
        names = book.sheet_names
        name = names[0] if sheet is None else str(sheet)
        if isinstance(sheet, int) and 0 <= sheet < len(names):
            name = names[sheet]
        if name in names:
            frame = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
    choices = listed([quoted(other) for other in names], most=20)
    if name not in names:
        raise InputError(f"{path} has no sheet {quoted(name)}. Give --sheet one of {choices}.")
    rows = ((i + 1, list(map(_cell_text, cells))) for i, cells in enumerate(frame.to_numpy()))
    notices = []
    if sheet is None and len(names) > 1:
        notices.append(f"Read the first of the sheets {choices}. Choose another with --sheet.")
    try:
        loaded = read_rows(rows, replace(hints, unit="row", doubt_points=True), choose)
    except InputError as error:
        raise InputError(" ".join([str(error), *notices])) from None
    return replace(loaded, notices=notices + loaded.notices)


def _cell_text(cell: object) -> str:
    """The text 1.234 may mean thousands. The number cannot, and a fourth decimal shows that."""
    return f"{cell}0" if isinstance(cell, float) and THOUSANDS.fullmatch(str(cell)) else str(cell)


def _from_parquet(path: Path, choose: Chooser, transpose: bool | None) -> Sheet:
    """Parquet stores a Categorical of numbers as the numbers, and only notes what it was."""
    with _reading(path):
        from pyarrow.parquet import read_schema

        frame, notes = pd.read_parquet(path), (read_schema(path).pandas_metadata or {})
    ordered = {
        tidy(str(note["name"])): note["metadata"]["ordered"]
        for note in notes.get("columns", ())
        if note["pandas_type"] == "categorical"
    }
    sheet = _from_frame(frame, choose, transpose)
    columns = [
        replace(c, is_categorical=True, categories=None if ordered[c.name] else ())
        if c.name in ordered and not c.is_categorical
        else c
        for c in sheet.columns
    ]
    return replace(sheet, columns=columns)


def _from_labelled(path: Path, choose: Chooser) -> Sheet:
    """An SPSS or Stata file: its codes, which carry the order, each with its label."""
    is_stata = path.suffix.lower() == ".dta"
    with _reading(path):
        codes = (pd.read_stata if is_stata else pd.read_spss)(path, convert_categoricals=False)
    sheet = _from_frame(codes.set_axis(pd.RangeIndex(1, len(codes) + 1)), choose)
    names = [codes.columns[column.position] for column in sheet.columns]
    used = {name: codes[name].drop_duplicates() for name in names}
    with _reading(path):
        labels = _stata_labels(path, used) if is_stata else codes.attrs["variable_value_labels"]
    columns = []
    for name, column in zip(names, sheet.columns, strict=True):
        seen = set(used[name])
        own = {float(x): tidy(text) for x, text in labels.get(name, {}).items() if x in seen}
        columns.append(replace(column, labels=own))
    return replace(sheet, columns=columns)


def _stata_labels(path: Path, used: dict[str, pd.Series]) -> dict[str, dict[float, str]]:
    """The labels of each column's codes, which ``used`` gives at the rows where they first occur.

    pandas does not tell which set of labels a column has, so it is asked to label those rows.
    """
    with pd.read_stata(path, iterator=True) as reader:
        sets = reader.value_labels().values()
        for labels in sets:  # pandas refuses two codes that share a label
            labels.update({code: f"{text}\x1f{code}" for code, text in labels.items()})
        known = pd.Index([code for labels in sets for code in labels])
        rows = {name: codes.index[codes.isin(known)] for name, codes in used.items()}
        rows = {name: own for name, own in rows.items() if len(own)}
        if not rows:
            return {}
        shown = reader.read(1 + max(own[-1] for own in rows.values()), columns=list(rows))
    return {
        name: {
            code: text.partition("\x1f")[0]
            for code, text in zip(used[name][own], shown[name][own], strict=True)
            if isinstance(text, str)
        }
        for name, own in rows.items()
    }


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame("" if source.name is None else source.name)
    remedy = "Give a path, a DataFrame, or an array with a row per observation."
    try:
        if isinstance(source, Mapping):
            return pd.DataFrame(source)
        array = np.asanyarray(source)
    except ValueError as error:
        raise InputError(f"The data are not a table ({error}). {remedy}") from None
    if array.ndim not in (1, 2):
        found = f"an array of shape {array.shape}" if array.ndim else type(source).__name__
        raise InputError(f"The data are not a table, but {found}. {remedy}")
    frame = pd.DataFrame(array, copy=False)
    if array.dtype.names is None:
        # Arrays and data frames of other libraries: only the latter have names.
        frame.columns = getattr(source, "columns", [""] * frame.shape[1])
    return frame


def _from_frame(frame: pd.DataFrame, choose: Chooser, transpose: bool | None = False) -> Sheet:
    if transpose or (transpose is None and FEATURES.fullmatch(str(frame.index.name))):
        is_named = frame.index.name or frame.index.dtype.kind != "i"
        frame = frame.reset_index(allow_duplicates=True) if is_named else frame
    names = [
        tidy(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))
        for name in frame.columns
    ]
    columns = [_from_series(frame.iloc[:, j], names[j], j) for j in choose(names)]
    return Sheet(columns, frame.index.to_flat_index().rename(None))


def _from_series(series: pd.Series, name: str, position: int) -> Column:
    is_long = series.dtype.kind in "iu" and (series.abs() > 2**53).any()  # floats would round it
    if series.dtype.kind in "iuf" and not is_long:
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
        return Column(name, position, numbers, np.broadcast_to(np.int32(NO_TEXT), len(series)))
    if series.dtype == object:
        series = series.map(str, na_action="ignore")
    codes, distinct = pd.factorize(series)
    # A gap has the code −1, which picks the empty cell at the end.
    cells = np.array([*map(str, distinct), ""], dtype=object)[codes]
    categorical = isinstance(series.dtype, pd.CategoricalDtype)
    ordered = categorical and series.cat.ordered
    categories = tuple(tidy(str(label)) for label in series.cat.categories) if ordered else ()
    column = Column.of_text(name, position, cells)
    return replace(column, categories=categories, is_categorical=categorical)
