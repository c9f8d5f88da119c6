"""Every assumption that is checked, in order, and the record of what was found."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from bayes_egm.data import Table
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.model import StateSpace
from bayes_egm.terms.base import Assumption
from bayes_egm.terms.curves import Linear
from bayes_egm.terms.cut_off import NoCutOff
from bayes_egm.terms.dispersion import Poisson
from bayes_egm.terms.exposure import EqualExposure, FreeTotal
from bayes_egm.terms.independence import Independent
from bayes_egm.terms.normality import Normal
from bayes_egm.terms.regressors import settled
from bayes_egm.terms.subjects import SameEdges
from bayes_egm.terms.thresholds import SameThresholds
from bayes_egm.terms.trends import NoTrend

#: Those of single columns, which come before a series is paired, and then those of the rows.
OF_COLUMNS: tuple[Assumption, ...] = (NoCutOff(), Normal())
OF_ROWS: tuple[Assumption, ...] = (
    Linear(),
    NoTrend(),
    SameThresholds(),
    SameEdges(),
    Independent(),
    FreeTotal(),
    EqualExposure(),
    Poisson(),
)
WORDS = {own.name: own.words for own in (*OF_COLUMNS, *OF_ROWS)}
#: A large fault hides a smaller one, so a relaxed model is looked at again, up to this many times.
_LOOKS = 5


def require_known(names: tuple[str, ...]) -> None:
    if strangers := [quoted(name) for name in names if name not in (*WORDS, "all")]:
        raise InputError(
            f"--assume names {listed(strangers)}. Choose among {', '.join(WORDS)}, or give all."
        )


def examined(
    table: Table, assumptions: tuple[Assumption, ...], space_of: Callable[[Table], StateSpace]
) -> Table:
    """The table under the model that its data call for, with its ``assumptions``."""
    space = space_of(table)
    for own in assumptions:
        if own.name in table.assumptions or not own.applies(table, space):
            continue
        status = "assumed" if table.design.assumes(own.name) else "holds"
        status = "relaxed" if own.is_relaxed(table.design) else status
        for _ in range(_LOOKS * (status == "holds")):
            if (relaxed := own.examine(table, space)) is None:
                break
            table, status = settled(relaxed), "relaxed"
        table = replace(table, assumptions=table.assumptions | {own.name: status})
    return table


def in_one_line(found: Mapping[str, str]) -> list[str]:
    """For a printed summary."""
    parts = [
        f"{opening} {', '.join(names)}"
        for status, opening in (
            ("holds", "held:"),
            ("relaxed", "relaxed:"),
            ("assumed", "unchecked:"),
        )
        if (names := [name for name, own in found.items() if own == status])
    ]
    return [f"Assumptions {'; '.join(parts)}."] * bool(parts)


def in_sentences(found: Mapping[str, str]) -> list[str]:
    """For the methods text."""
    openings = {
        "holds": "Our checks found nothing against the assumption{} that",
        "relaxed": "We relaxed the assumption{} that",
        "assumed": "We did not check the assumption{} that",
    }
    return [
        f"{opening.format('s' * (len(clauses) > 1))} {'; and that '.join(clauses)}."
        for status, opening in openings.items()
        if (clauses := [WORDS[name] for name, own in found.items() if own == status])
    ]
