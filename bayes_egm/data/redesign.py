"""A table that was read already, with further types or more of a design."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_egm.data.choice import finder
from bayes_egm.data.coding import Coding, sheet_of
from bayes_egm.data.columns import Rules
from bayes_egm.data.declared import declared
from bayes_egm.data.design import PARTS, Design
from bayes_egm.data.design_columns import named_columns, requested, with_design, without_design_gaps
from bayes_egm.data.sheet_coding import with_groups
from bayes_egm.data.table import Table
from bayes_egm.errors import InputError
from bayes_egm.study import Study


@contextmanager
def _among(names: Iterable[str]) -> Iterator[Callable[[Any, str], list[str]]]:
    """A ``finder`` among the columns that a table has kept."""
    try:
        yield finder({name: [j] for j, name in enumerate(names)})
    except InputError as error:
        raise InputError(
            f"{error} A table holds only the columns that it read as nodes, so name any others "
            "to `read_table` itself."
        ) from None


def restudied(table: Table, study: Study) -> Table:
    """The table with more of a study, whose columns are taken from among its nodes."""
    if {*PARTS, "keep"} & study.given.keys():
        table = _redesigned(table, study)
    with _among(table.names) as find:
        if study.group is not None and (table.groups is None or study.group != table.group_column):
            name = find([study.group], "--group")[0]
            cells = sheet_of(_written(table)[[name]]).columns[0]
            table = with_groups(_without(table, [name]), cells, Rules())
    with _among(table.names) as find:
        kinds = declared(study, find)
    return replace(table, kinds=table.kinds | kinds) if kinds else table


def _written(table: Table) -> pd.DataFrame:
    return Coding(table.names, table.coding).write(table.values, separator=None)


def _without(table: Table, names: list[str]) -> Table:
    return table.select_columns([name for name in table.names if name not in names])


def _redesigned(table: Table, study: Study) -> Table:
    old = table.design
    if old.series:  # rows may have been dropped since, and the breaks that they left would be lost
        raise InputError(
            "This table is a series already, and its design cannot be added to. Give the whole "
            "design to `read_table` at once."
        )
    frame = _written(table)
    for name, values in old.columns.items():
        frame[name] = pd.Categorical(values) if values.dtype == object else values
    study = Study(**{part: getattr(old, part) for part in PARTS} | study.given)
    with _among(frame) as find:
        design = requested(study, find)
    if design.series and design.time is None and table.dropped:
        raise InputError(
            "This table has lost rows, and without a time nothing shows where. Give `day` and "
            "`subject` to `read_table` itself."
        )
    moderators = tuple(dict.fromkeys(old.moderators + design.moderators))
    covariates = dict.fromkeys(c for c in old.covariates + design.covariates if c not in moderators)
    keep = tuple(dict.fromkeys(old.keep + design.keep))
    design = replace(design, covariates=tuple(covariates), moderators=moderators, keep=keep)
    names = named_columns(design)
    cells = {c.title: c for c in sheet_of(frame[names]).columns} if names else {}
    nodes = replace(_without(table, names), design=Design())
    return without_design_gaps(with_design(nodes, design, cells, Rules()))
