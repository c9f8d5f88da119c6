"""From the options of a study to its design, before any column is read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from bayes_egm.data.design import SINGLE, Design
from bayes_egm.data.phrases import quoted
from bayes_egm.data.totals import TOTAL
from bayes_egm.errors import InputError, require_choice
from bayes_egm.options import split_list
from bayes_egm.study import Study

#: Gives the titles of the columns that an option names. It also takes the flag, for a message.
Finder = Callable[[Any, str], list[str]]


def requested(study: Study, find: Finder) -> Design:
    least = study.min_total
    if least is not None and not (isinstance(least, Real) and math.isfinite(least)):
        raise InputError(f"--min-total is {least!r}. Give a number, such as 4.")
    require_choice("--dates", study.dates or "dmy", ("dmy", "mdy"))
    require_choice("--repeats", study.repeats or "first", ("first", "last"))
    single: dict[str, Any] = {
        part: _exposure(str(name), find) if part == "exposure" else find([name], f"--{part}")[0]
        for part, name in study.given.items()
        if part in SINGLE
    }
    moderators, covariates, keep, factors = (
        tuple(dict.fromkeys(find(getattr(study, part), f"--{part.replace('_', '-')}")))
        for part in ("moderators", "covariates", "keep", "random_effects")
    )
    design = Design(
        covariates=tuple(name for name in covariates if name not in moderators),
        moderators=moderators,
        min_total=None if least is None else float(least),
        keep=keep,
        random_effects=factors,
        dates=study.dates,
        repeats=study.repeats,
    )
    design = replace(design, **single | settings(study, find))
    if len(set(design.series)) < len(design.series) or design.subject in design.predictors:
        raise InputError(
            "--time, --day and --subject each need a column of their own, and the subject cannot "
            "be a covariate too. Name the column once."
        )
    for name in (*factors, design.exposure):
        if name is not None and name in (*moderators, *covariates, design.subject):
            flag = "--random-effects" if name in factors else "--exposure"
            raise InputError(
                f"Column {quoted(name)} is named by {flag}, and as a covariate or the subject "
                "too. Name it once."
            )
    if design.subject is not None and design.is_survey:
        raise InputError(
            "--subject allows for what a person's rows share, and cannot be joined with --weights, "
            "--strata or --cluster. Leave those out."
        )
    return design


def settings(study: Study, find: Finder) -> dict[str, Any]:
    """The fields of a design that need no column to be read, as far as the study gives them."""
    if study.offset is not None:
        raise InputError(
            "No offset is taken. Give depth, effort or time at risk to --exposure, as typed and "
            "not as a logarithm."
        )
    found: dict[str, Any] = {}
    if (traits := study.traits) is not None:
        if not (isinstance(traits, Real) and traits >= 0 and traits % 1 == 0):
            raise InputError(f"--traits is {traits!r}. Give a whole number, such as 1.")
        found["traits"] = int(traits) or None
    if study.assume is not None:
        found["assume"] = tuple(name.lower().replace("_", "-") for name in split_list(study.assume))
    if isinstance(given := study.reference, Mapping):
        given = [f"{name}={level}" for name, level in given.items()]
    for name, _, level in (item.partition("=") for item in split_list(given)):
        if not level:
            raise InputError(
                f"--reference is {quoted(name)}. Give a column and its level, as in soil=clay."
            )
        found.setdefault("references", {})[find([name], "--reference")[0]] = level.strip()
    return found


def _exposure(name: str, find: Finder) -> str:
    try:
        return find([name], "--exposure")[0]
    except InputError:
        if name.lower() != TOTAL:
            raise
    return TOTAL
