"""Trends: slow drifts over a diary, which all subjects share or each has, and the time of day."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.design import PROGRESS, TIME_OF_DAY, Design
from bayes_egm.model import Array, StateSpace
from bayes_egm.terms.base import Assumption
from bayes_egm.terms.curves import (
    CHANCE,
    FURTHER_CHANCE,
    Curves,
    shown,
    with_curves,
    with_functions,
)
from bayes_egm.terms.levels import normal_levels
from bayes_egm.terms.nodewise import Nodewise, Test, indicators
from bayes_egm.terms.residuals import Residuals
from bayes_egm.terms.splines import smooth_basis

_STEMS = {PROGRESS: "(trend", TIME_OF_DAY: "(time of day"}
#: A subject's own functions: at most, the rows that each needs, and the parameters of them all.
_MOST_ORDERS, _ROWS_PER_ORDER, _MOST_PARAMETERS = 6, 5, 1500
#: Slow changes look this much too large where subjects differ in their carry-over, and where the
#: trends that were taken out have made it seem smaller.
_ALLOWANCES = 1.1, 1.4
#: In squared z-scores, so that one odd subject does not give everyone a trend.
_MOST_OF_ONE = 9.0


class Trends(Curves):
    role, table = "trend", "trends"

    def sources(self, design: Design) -> list[str]:
        return [name for name in _STEMS if name in design.columns]

    def regressors(self, design: Design, names: list[str]) -> list[tuple[str, str | None]]:
        own = design.curves_of(PROGRESS)[: design.personal_trends]
        people = design.levels.get(str(design.subject), ())
        return super().regressors(design, names) + [(n, who) for n in own for who in people]

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        design, parts = data.design, [super().effects(name, data, space, shape)]
        residuals, people = Residuals.of(data, space), design.levels.get(str(design.subject), ())
        for order, curve in enumerate(design.curves_of(PROGRESS)[: design.personal_trends], 1):
            scales = [[own.scale] for own in design.regressors if own.column == curve and own.level]
            about = name, "The coefficients of subjects' own trends"
            site = f"{name}_trend_{order}"
            levels = normal_levels(site, len(people), residuals, space, about, 0.5 / order)[0]
            parts.append(levels * np.array(scales))
        return jnp.concatenate(parts)

    def sentences(self, design: Design) -> list[str]:
        whose = "each subject's own" if design.personal_trends else "a"
        return [
            f"The nodes drift over the diary, which is modelled by {whose} smooth trend, shrunk "
            "towards none. Both networks are of the changes about it."
        ] * bool(design.curves_of(PROGRESS)) + [
            "The nodes follow the time of day, which is modelled by a smooth curve."
        ] * bool(design.curves_of(TIME_OF_DAY))


class NoTrend(Assumption):
    name, words = "no-trend", "no node drifts over the diary or through the day"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return PROGRESS in table.design.columns

    def examine(self, table: Table, space: StateSpace) -> Table | None:
        """What all subjects share comes first. The next look finds what each has."""
        nodewise, bent = Nodewise(table, space), table
        for source in Trends().sources(table.design):
            bent = with_curves(bent, nodewise, source, _STEMS[source], line=True)
        return _with_personal(table, nodewise, space) if bent is table else bent


def _with_personal(table: Table, nodewise: Nodewise, space: StateSpace) -> Table | None:
    design, have = table.design, table.design.personal_trends
    if (count := len(design.levels.get(str(design.subject), ()))) < 2:
        return None
    room = max(1, _MOST_PARAMETERS // (count * space.num_scores))
    most = min(_MOST_ORDERS, table.num_rows // (count * _ROWS_PER_ORDER), room)
    (knots, heights), rows = smooth_basis(design.columns[PROGRESS]), nodewise.table.design
    people = indicators(rows.index(str(design.subject)))
    waves = (np.interp(rows.columns[PROGRESS], knots, own)[:, None] for own in heights[have:most])
    tests = [nodewise.test(people * wave, _MOST_OF_ONE) for wave in waves]
    tests = [Test(statistic / _ALLOWANCES[bool(have)], degrees) for statistic, degrees in tests]
    if not (more := shown(tests, FURTHER_CHANCE if have else CHANCE)):
        return None
    table = with_functions(table, PROGRESS, _STEMS[PROGRESS], knots, heights[: have + more])
    return replace(table, design=replace(table.design, personal_trends=have + more))
