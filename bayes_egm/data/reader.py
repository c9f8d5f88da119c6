"""The one way in for data."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.table import Table


def read_table(
    source: Any,
    *,
    columns: Any = None,
    exclude: Any = None,
    missing_codes: Any = None,
    threshold: Any = None,
    order: Any = None,
    group: Any = None,
    encoding: str = "utf-8-sig",
    header: Any = None,
    separator: Any = None,
    sheet: Any = None,
) -> Table:
    """Read a file, a DataFrame or an array as a table of numbers."""
    if isinstance(source, Table):
        return source
    if hasattr(source, "__fspath__") or isinstance(source, str):
        frame = pd.read_csv(source, encoding=encoding, sep=separator or ",")
    elif isinstance(source, pd.DataFrame):
        frame = source
    else:
        frame = pd.DataFrame(np.asarray(source)).rename(columns=lambda j: f"x{j + 1}")
    groups = None if group is None else frame[group].astype(str).to_numpy(dtype=str)
    names, kept, coding, notices = [], [], {}, []
    for name in columns.split(",") if isinstance(columns, str) else columns or frame.columns:
        column = frame[name]
        if name == group or name in (
            exclude.split(",") if isinstance(exclude, str) else exclude or ()
        ):
            continue
        if not pd.api.types.is_numeric_dtype(column):
            if not set(column.dropna()) <= {"y", "n"}:
                notices.append(f"Skipped column {name!r}, which holds text.")
                continue
            coding[str(name)] = {"n": 0.0, "y": 1.0}
            column = column.map(coding[str(name)])
        names.append(str(name))
        kept.append(column.to_numpy(dtype=float))
    values = np.column_stack(kept)
    if threshold is not None:
        values = np.where(np.isnan(values), np.nan, values >= threshold)
    return Table(values, tuple(names), coding, tuple(notices), frame.index, groups)
