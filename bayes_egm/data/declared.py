"""The types that a user gives to columns, and reading a column that has one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, Column
from bayes_egm.data.columns import (
    NotAVariable,
    Rules,
    Unordered,
    code_column,
    code_nominal,
    names_without_missing,
    without_missing,
)
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.study import Study

#: The type that each option of ``read_table`` gives.
TYPES = {"nominal": "nominal", "continuous": "continuous", "counts": "count", "ordinal": "ordinal"}


def declared(study: Study, find: Callable[[Any, str], list[str]]) -> dict[str, str] | None:
    """The type of each column that the study names, or None if no such option is given."""
    kinds: dict[str, str] = {}
    for option, kind in TYPES.items():
        for name in find(getattr(study, option), f"--{option}"):
            if kinds.setdefault(name, kind) != kind:
                raise InputError(
                    f"Column {quoted(name)} is given two types, {kinds[name]} and {kind}. Name it "
                    "in one flag only."
                )
    return kinds if TYPES.keys() & study.given else None


def code_typed(
    raw: Column, kind: str | None, rules: Rules, rows: pd.Index
) -> tuple[np.ndarray, dict[str, float], str | None]:
    """``code_column`` in a table of mixed types, and the column's type if that is now known."""
    column = without_missing(raw, rules)
    is_unordered = raw.is_categorical and not (raw.categories or raw.labels or rules.orders)
    if is_unordered and not kind and len(set(column.numbers[~np.isnan(column.numbers)])) > 2:
        kind = "nominal"
    if kind == "nominal" and (column.labels or (column.texts != NO_TEXT).any()):
        return *code_nominal(names_without_missing(raw, rules)), kind
    if kind:  # the user's word goes before a threshold, and before an order of other columns
        rules = replace(rules, threshold=None, orders=rules.orders * (kind == "ordinal"))
    if kind in ("continuous", "count"):
        column = replace(column, labels={}, categories=())
    try:
        return *code_column(column, rules, rows), kind
    except InputError as error:
        if kind or (column.texts == NO_TEXT).all():
            raise
        raise InputError(f"{error} If its values are categories, name it with --nominal.") from None
    except NotAVariable as error:
        if kind:
            raise InputError(
                f"Column {quoted(raw.title)} was given the type {kind}, but it {error}."
            ) from None
        if not isinstance(error, Unordered):
            raise
    values, coding = code_nominal(names_without_missing(raw, rules))
    return values, coding, "nominal" if len(coding) > 2 else "binary"
