"""How the rows came about, and what their columns are: the options that every verb shares.

Only the standard library is imported, since the command builds its flags from these fields.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from bayes_egm.options import Items

_Verb = TypeVar("_Verb", bound=Callable)


def _option(takes: str, meaning: str) -> Any:
    """``takes`` is "A,B" for a list of columns, "NAME" for one, "K" for a number, or choices.

    An option with no ``meaning`` is there only to be refused with advice.
    """
    return field(default=None, metadata={"takes": takes, "meaning": meaning})


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """Each field is a flag of the command, and a keyword of the verbs that read a table."""

    covariates: Items | None = _option("A,B", "columns of numbers or labels that move node terms")
    moderators: Items | None = _option("A,B", "covariates that move the edges too")
    reference: Items | None = _option(
        "A,B", "a covariate's level to set the others against: soil=clay"
    )
    exposure: str | None = _option("NAME", "the column of depth, effort or time at risk; or total")
    offset: str | None = _option("NAME", "")
    random_effects: Items | None = _option(
        "A,B", "sites, plots or people, with levels of their own"
    )
    traits: int | None = _option("K", "this many latent traits, beside a residual network")
    weights: str | None = _option("NAME", "the column of survey weights")
    strata: str | None = _option("NAME", "the column that gives each row's stratum")
    cluster: str | None = _option("NAME", "the column that joins rows that are not independent")
    min_total: float | None = _option("K", "rows entered only if their codes sum to this or more")
    time: str | None = _option("NAME", "the column that numbers or stamps a diary's prompts")
    dates: str | None = _option("dmy|mdy", "how to read 05/03/2024, if no date shows it")
    repeats: str | None = _option("first|last", "the row to keep of a prompt answered twice")
    day: str | None = _option("NAME", "the column of days; no row follows one of another day")
    subject: str | None = _option("NAME", "the column of people, each with networks of their own")
    group: str | None = _option("NAME", "the column that gives each row's group")
    transpose: bool | None = _option("", "whether the file has variables in rows, as OTU tables do")
    keep: Items | None = _option("A,B", "columns that are no nodes, for the model file to read")
    reverse: Items | None = _option("A,B", "reverse-keyed items, whose scales are to be turned")
    nominal: Items | None = _option("A,B", "categories with no order; labels need not be named")
    continuous: Items | None = _option("A,B", "measurements; fractions need not be named")
    counts: Items | None = _option("A,B", "counts of any size")
    ordinal: Items | None = _option("A,B", "ordered categories, where they have more than 11")
    assume: Items | None = _option("A,B", "keep these simple assumptions unchecked; or all")

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}


def takes_study(verb: _Verb) -> _Verb:
    """Spell out a verb's ``**study`` in its signature, for ``help`` and for completion."""
    signature = inspect.signature(verb)
    *own, _ = signature.parameters.values()
    shared = [
        inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for option in fields(Study)
        if option.metadata["meaning"]
    ]
    verb.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    return verb
