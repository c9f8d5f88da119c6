"""A user's own densities in a result: their held-out losses, and rows drawn from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.coding import Coding, code_of
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError, distrust
from bayes_egm.fitted import Fitted
from bayes_egm.memory import require_memory
from bayes_egm.results import Run
from bayes_egm.scores import Estimate
from bayes_egm.scores.record import COMMON_RULES, DensityRecord, Masses


def density_sites(result: Any) -> list[str]:
    """The names of the sites that are neither a graph nor an outcome."""
    if isinstance(result, Estimate):
        return [] if result.graphs else ["x"]
    if not isinstance(result, Run):
        return []
    others = [*result.record("graphs"), *result.outcomes]
    return [str(site) for site in result.tree["observed_data"].data_vars if site not in others]


def densities_of(result: Any) -> list[DensityRecord]:
    sites = density_sites(result)
    if isinstance(result, Estimate):
        return [result._density_record] if sites else []
    if any(f"density_{site}" not in result.tree.children for site in sites):
        raise InputError(
            "This run kept no record of its density, because it is very short or an earlier "
            "release made it. Sample it again."
        )
    return [
        DensityRecord.from_dataset(
            result.tree[f"density_{site}"].to_dataset(), result.tree["observed_data"][site]
        )
        for site in sites
    ]


def can_replicate(posterior: Run) -> bool:
    """Whether the run has predictive checks."""
    groups = [posterior.tree.children.get(f"density_{site}") for site in density_sites(posterior)]
    summed = bool(groups) and all(group is not None and "masses" in group for group in groups)
    return bool(posterior.graphs) or summed


def shared_rule(records: list[DensityRecord]) -> str:
    """The log rule if all have it, and otherwise ratio-log."""
    for rule in COMMON_RULES:
        if all(rule in record.held_out for record in records):
            return rule
    reason = next(record.lacks["ratio-log"] for record in records if "ratio-log" in record.lacks)
    raise InputError(f"This density cannot be judged under the common moves. {reason}")


def masses_of(record: DensityRecord) -> Masses:
    if record.masses is None:
        other = " Its held-out score, from `loo` or `compare`, needs no simulation." * record.proper
        raise InputError(f"This density cannot be simulated. {record.lacks['masses']}{other}")
    return record.masses


def replicating_masses(result: Fitted, record: DensityRecord) -> Masses:
    """Those that carry the parameters' uncertainty, as a posterior's own do."""
    masses = masses_of(record)
    return (result._scattered_masses or masses) if isinstance(result, Estimate) else masses


def simulate_density(
    result: Fitted,
    num_rows: int,
    given: Mapping[str, Any],
    site: str | None,
    labels: bool,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Rows as the site observed them. Columns that no move changes come from the data's rows."""
    records = densities_of(result)
    chosen = [record for record in records if site in (None, record.site)]
    if len(chosen) != 1:
        sites = listed([quoted(record.site) for record in records], most=20)
        raise InputError(f"This run's densities are {sites}. Name one of them with --graph.")
    record, masses = chosen[0], masses_of(chosen[0])
    require_memory(80.0 * num_rows * len(record.names), "Ask for fewer rows.")
    sources, allowed = _held(record, masses, given, result.coding)
    distrust("These rows come from a doubtful model, and", result.problems, stacklevel=4)
    # Holding a column makes some patterns of the given ones likelier than others.
    chances = (masses.table.mean(axis=0, dtype=float) @ allowed)[masses.patterns] * sources
    if not chances.any():
        raise InputError("The density gives those values no chance. Hold others fixed.")
    picks = rng.choice(len(chances), num_rows, p=chances / chances.sum())
    values = record.values[masses.rows[picks]]
    draws = rng.integers(len(masses.table), size=num_rows)
    for draw in np.unique(draws):
        own = np.flatnonzero(draws == draw)
        drawn = masses.draw(int(draw), masses.patterns[picks[own]], rng, allowed)
        values[np.ix_(own, record.free)] = drawn
    return Coding(record.names, result.coding if labels else {}).write(values)


def _held(
    record: DensityRecord, masses: Masses, given: Mapping[str, Any], coding: dict
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the masses' rows, and which cells of their grid, have the given values."""
    rows, cells = np.ones(len(masses.rows), bool), np.ones(masses.grid.size)
    for name, value in given.items():
        if name not in record.names:
            raise InputError(
                f"There is no column {quoted(name)} to hold fixed. The columns are "
                f"{listed([quoted(known) for known in record.names], most=12)}."
            )
        j, number = record.names.index(name), code_of(str(value), coding.get(name, {}))
        if not record.free[j]:
            rows &= record.values[masses.rows, j] == number
        elif record.free.sum() > 1:
            cells *= masses.grid.centres[:, record.free[:j].sum()] == number
        else:
            raise InputError(f"The density is of {quoted(name)} alone, so leave that column free.")
        if not (rows.any() and cells.any()):
            raise InputError(
                f"Column {quoted(name)} cannot be held at {quoted(value)}. Choose a value that the "
                "data have."
            )
    return rows, cells
