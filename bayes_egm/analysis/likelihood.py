"""The pointwise log-likelihood, log z included, and leave-one-out cross-validation from it."""

import logging
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_egm.analysis.clusters import error_of_sum, leave_clusters_out
from bayes_egm.analysis.densities import densities_of, density_sites, shared_rule
from bayes_egm.analysis.graphs import pareto_smoothing, stacked
from bayes_egm.analysis.observations import blocks_of
from bayes_egm.analysis.pointwise import Pointwise
from bayes_egm.data.design import joined_designs
from bayes_egm.engine import OFTEN, Sums, generator, simulates
from bayes_egm.errors import InputError, UntrustedResultWarning, require_count
from bayes_egm.fitted import Graph, graphs_of
from bayes_egm.model import spaced
from bayes_egm.results import Run
from bayes_egm.scores import Estimate

logger = logging.getLogger("bayes_egm")

#: How many draws are used by default, by whether any sum must be simulated.
_DRAWS = {False: 4000, True: 1000}
_FEWEST_DRAWS = 50
_MOST_CELLS = 2**28
_LARGEST_PARETO_K = 0.7
#: Beyond this variance in a draw's log-likelihood, the correction for it is itself in doubt.
_LARGEST_NOISE = 0.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Loo:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, in nats.

    Attributes:
        elpd: the sum over rows of log p(row | the other rows).
        se: its standard error over the choice of rows.
        p_loo: the effective number of parameters.
        log_z_error: the standard error that simulating log z leaves in ``elpd``: n times the
            error of log z, with that of the sums over gaps. Zero when every sum was exact.
        unreliable_rows: how many rows have too large a Pareto k.
        pointwise: row, elpd and pareto_k. Under weights or clusters also cluster and weight:
            a row is left out with its whole cluster, and its elpd is multiplied by its weight.
        problems: reasons not to trust the result.
        score: "log"; or, for a user's density whose constant cannot be summed, "ratio-log". The
            figures are then of minus that score under common moves, and are not in nats.
    """

    elpd: float
    se: float
    p_loo: float
    log_z_error: float
    unreliable_rows: int
    pointwise: pd.DataFrame
    problems: tuple[str, ...]
    score: str = "log"

    def __repr__(self) -> str:
        head = (
            f"elpd {self.elpd:.1f} (se {self.se:.1f}, error from log z {self.log_z_error:.1f}), "
            f"p_loo {self.p_loo:.1f}, over {len(self.pointwise):,} rows."
        )
        if self.score != "log":
            head = (
                f"Held-out {self.score} score {self.elpd:.1f} (se {self.se:.1f}) over "
                f"{len(self.pointwise):,} rows. Higher is better; it is no log probability."
            )
        return "\n".join([head, *(f"Problem: {problem}" for problem in self.problems)])


def log_likelihood(
    posterior: Run, *, num_draws: int | None = None, enumeration: bool = True, seed: int = 0
) -> xr.DataTree:
    """A copy of the run's tree with a ``log_likelihood`` group. For ArviZ, see ``to_arviz``.

    Each entry is the log probability of a row's observed cells, or of an outcome. Each graph's
    attribute ``log_z_error`` is the standard error of its sum over rows.

    Args:
        posterior: a run with a true likelihood.
        num_draws: the tree is thinned to this many draws over all chains. By default 4,000, or
            1,000 where log z must be simulated.
        enumeration: False simulates log z even where the states can be summed.
        seed: of those simulations.
    """
    graphs, rng = [graph.by_row for graph in graphs_of(posterior, Run)], generator(seed)
    require_likelihood(posterior)
    if graphs[0].design.is_survey:
        logger.warning("ArviZ takes these rows to be independent. `loo` allows for the design.")
    kept = _kept_draws(graphs, num_draws, enumeration)
    cells = len(graphs[0].draws) * len(kept) * sum(len(graph.values) for graph in graphs)
    if cells > _MOST_CELLS:
        raise InputError(
            f"The log-likelihood of every row at every draw would fill {8 * cells / 1e9:.1f} GB. "
            "Lower num_draws, or call `loo`, which never holds it all."
        )
    tree = posterior.tree.map_over_datasets(
        lambda group: group.isel(
            draw=posterior.row_draws[kept], kept_draw=kept, missing_dims="ignore"
        )
    ).copy(deep=True)
    variables = {}
    for graph in graphs:
        rows = Pointwise([graph], kept, rng, enumeration)
        parts = zip(*rows.chunks(), strict=True)
        values, noise, errors = (np.concatenate(part, axis=-1) for part in parts)
        observed = tree["observed_data"][graph.site]
        row = observed.dims[0]
        variables[graph.site] = xr.DataArray(
            values[..., rows.inverse] + rows.within,
            dims=("chain", "draw", row),
            coords={name: tree["posterior"][name] for name in ("chain", "draw")}
            | {row: observed[row].values},
            attrs={"log_z_error": rows.total_error(errors, noise)},
        )
    for name in posterior.outcomes:
        variables[name] = tree["by_row"][f"{name}_log_likelihood"].rename(kept_draw="draw")
    tree["log_likelihood"] = xr.Dataset(variables)
    return tree


def loo(
    posterior: Run | Estimate,
    *,
    num_draws: int | None = None,
    enumeration: bool = True,
    seed: int = 0,
) -> Loo:
    """How well the model predicts each row from the rest. Options: see ``log_likelihood``.

    A user's density needs no options. Its ``scores.Estimate`` is refitted without each of 20 folds.
    """
    result = cross_validate(posterior, num_draws, enumeration, seed)
    if result.problems:
        warnings.warn(" ".join(result.problems), UntrustedResultWarning, stacklevel=2)
    return result


def has_likelihood(posterior: Run) -> bool:
    found = posterior.diagnostics
    return not (found["generalized"] or found["likelihood"] == "pseudo" or found.get("row_latents"))


def require_likelihood(posterior: Run, name: str = "This run") -> None:
    if latents := posterior.diagnostics.get("row_latents"):
        raise InputError(
            f"{name} gives each row its own {latents[0]!r}. To leave a row out, that would have to "
            "be integrated over, which the stored draws cannot do. Use the predictive checks."
        )
    if not has_likelihood(posterior):
        raise InputError(
            f"{name} used {posterior.diagnostics['likelihood']}, a loss in place of the "
            "likelihood, so weighting its draws by the likelihood does not leave a row out. Run "
            "it with --likelihood auto."
        )


def cross_validate(
    posterior: Any, num_draws: int | None, enumeration: bool, seed: int, score: str | None = None
) -> Loo:
    """``score`` chooses among those of a user's density."""
    if density_sites(posterior) and not posterior.graphs:
        return _of_densities(posterior, score)
    graphs, rng = [graph.by_row for graph in graphs_of(posterior, Run)], generator(seed)
    require_likelihood(posterior)
    kept, surveyed = _kept_draws(graphs, num_draws, enumeration), graphs[0].design.is_survey
    if surveyed:  # every row's log-likelihood is then held at once
        cells = len(graphs[0].draws) * sum(len(graph.values) for graph in graphs)
        kept = kept[spaced(len(kept), max(_FEWEST_DRAWS, _MOST_CELLS // 4 // cells))]
    count = len(graphs[0].draws) * len(kept)
    if count < _FEWEST_DRAWS:
        raise InputError(
            f"Cross-validation needs at least {_FEWEST_DRAWS} draws, not {count}. Raise --draws."
        )
    ess = posterior.tree["ess_bulk"].data_vars
    sizes = [np.ravel(ess[name]) for name in posterior.diagnostics.get("judged_on") or ess]
    efficiency = np.clip(np.nanmean(np.concatenate(sizes)) / count, 0.05, 1.0)
    blocks, tables, errors, held = blocks_of(posterior), [], [], []
    for block in blocks:
        if surveyed and not block.graphs:
            raise InputError(
                f"The outcome {block.name!r} has no value for each row, and so belongs to no "
                "cluster that could be left out."
            )
        outcomes = None if block.outcomes is None else block.outcomes[:, kept]
        rows, parts, values = Pointwise(block.graphs, kept, rng, enumeration, outcomes), [], []
        for sums in rows.chunks():
            parts.append(pd.DataFrame({"noise": sums.noise, "error": sums.error}))
            if surveyed:
                values.append(sums.values.reshape(count, -1).T.astype(np.float32))
            else:
                parts[-1] = _leave_out(sums, efficiency).join(parts[-1])
        table = pd.concat(parts)
        errors.append(rows.total_error(table["error"].to_numpy(), table["noise"].to_numpy()))
        table = table.iloc[rows.inverse].reset_index(drop=True)
        if not surveyed:
            table["elpd"] += rows.within
        tables.append(pd.DataFrame({"row": block.rows}).join(table))
        held += (
            [np.vstack(values)[rows.inverse] + rows.within[:, None].astype(np.float32)]
            if surveyed
            else []
        )
    table = stacked([block.name for block in blocks], tables)
    if surveyed:
        design = joined_designs([block.design for block in blocks])
        effects = posterior.diagnostics["design_effect"]
        effect = effects["mean"] * effects.get("widening", 1) ** 2
        powers = np.concatenate([block.graphs[0].weights for block in blocks]) / effect
        table = table.join(leave_clusters_out(np.vstack(held), design, powers, efficiency))
    limit = min(_LARGEST_PARETO_K, 1 - 1 / np.log10(count))
    unreliable = int((~(table["pareto_k"] <= limit)).sum())
    problems = []
    if not posterior.ok:
        problems.append("The run failed its own checks: its report says which.")
    if unreliable:
        problems.append(
            f"Pareto k is above {limit:.2f} for {unreliable:,} of {len(table):,} rows. The "
            "posterior leans on each of those rows, and their elpd is likely too high. More draws, "
            "fewer columns or a tighter prior would help."
        )
    if table["noise"].mean() > _LARGEST_NOISE:
        problems.append(
            "The draws lie too far apart for annealing to follow log z between them, so elpd may "
            "be off by more than its stated error. Use fewer columns, or fewer hidden units."
        )
    return Loo(
        elpd=float(table["elpd"].sum()),
        se=error_of_sum(table["elpd"].to_numpy(), table),
        p_loo=float(table["p_loo"].sum()),
        log_z_error=float(np.linalg.norm(errors)),
        unreliable_rows=unreliable,
        pointwise=table.drop(columns=["p_loo", "noise", "error"]),
        problems=tuple(problems),
    )


def _of_densities(result: Run | Estimate, score: str | None) -> Loo:
    if outcomes := getattr(result, "outcomes", None):
        raise InputError(
            f"The score of a density is not in nats, so the outcome {outcomes[0]!r} cannot be "
            "added to it. Compare models of the density alone."
        )
    records = densities_of(result)
    score = score or shared_rule(records)
    if lacking := [record for record in records if score not in record.held_out]:
        raise InputError(f"This density has no {score} score. {lacking[0].lacks[score]}")
    held_out, fitted, pareto_k = np.hstack([record.held_out[score] for record in records])
    labels = [pd.DataFrame({"row": record.labels}) for record in records]
    table = stacked([record.site for record in records], labels)
    problems = [text for record in records for text in record.problems]
    if not all(record.proper for record in records):
        problems.append(
            "The density has no normalizing constant, so its score vouches for nothing."
        )
    elif not result.ok:
        problems.append("The result failed its own checks: its problems say which.")
    if unreliable := int((pareto_k > _LARGEST_PARETO_K).sum()):
        problems.append(
            f"Pareto k is above {_LARGEST_PARETO_K} for {unreliable:,} of {len(table):,} rows. The "
            "posterior leans on each of those rows, and their score is likely too high. Compare "
            "point estimates too, which are refitted."
        )
    return Loo(
        elpd=float(held_out.sum()),
        se=error_of_sum(held_out, table),
        p_loo=float((fitted - held_out).sum()),
        log_z_error=0.0,
        unreliable_rows=unreliable,
        pointwise=table.assign(elpd=held_out, pareto_k=pareto_k),
        problems=tuple(problems),
        score=score,
    )


def _leave_out(sums: Sums, efficiency: float) -> pd.DataFrame:
    from arviz_stats.base import array_stats  # slow to import, and it loads Matplotlib

    values = np.ascontiguousarray(np.moveaxis(sums.values, -1, 0))
    with pareto_smoothing():
        elpd, pareto_k, p_loo = array_stats.loo(values, r_eff=efficiency)
    # Noise of variance v lowers the log of a harmonic mean by v/2, and raises that of a mean.
    columns = {"elpd": elpd + sums.noise / 2, "pareto_k": pareto_k, "p_loo": p_loo - sums.noise}
    return pd.DataFrame(columns)


def _kept_draws(graphs: list[Graph], num_draws: int | None, enumeration: bool) -> np.ndarray:
    """Which draws of each chain to use."""
    if num_draws is None:
        budget = OFTEN.allowed(enumeration)
        hard = any(simulates(graph.rows, graph.draws, budget) for graph in graphs)
        num_draws = _DRAWS[hard]
        if hard:
            logger.info(
                "Simulating log z at each draw. With many missing values this takes minutes."
            )
    require_count("The number of draws", num_draws, 1)
    num_chains, length = graphs[0].draws.shape[:2]
    return spaced(length, -(-num_draws // num_chains))
