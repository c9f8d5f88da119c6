"""The section on the chains: R-hat, effective sample sizes, traces, ranks and energy."""

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import counted, listed
from bayes_egm.plots import sampling
from bayes_egm.plots.lettering import shortened
from bayes_egm.report.page import Blocks, Figure, Heading, Table
from bayes_egm.results import Run
from bayes_egm.results.run import element_labels
from bayes_egm.samplers.convergence import LARGEST_R_HAT, LEAST_ESS, MOST_DIVERGENT, USUAL_R_HAT

_NUM_TRACES = 4


def convergence(posterior: Run) -> Blocks:
    tree, found, checks = posterior.tree, posterior.diagnostics, _checks(posterior)
    judged = checks[checks["variable"].isin(found.get("judged_on") or checks["variable"])]
    yield (
        f"The chains must give an effective sample size (ESS) of at least {LEAST_ESS}, in the bulk "
        "and in the tails, where intervals end. They must give an "
        f"R-hat of at most {USUAL_R_HAT} for 99% of the parameters and {LARGEST_R_HAT} for all. "
        f"Under {MOST_DIVERGENT:.1%} of the transitions may diverge, and "
        f"{found['divergences']:,} of {found['chains'] * found['draws']:,} did."
    )
    if found["chains"] == 1:
        yield (
            "With one chain, R-hat compares parts of that chain, and cannot see a mode that it "
            "never reached. Several chains are a stronger check."
        )
    if judged.empty:
        yield "No parameter moved, so there is nothing to plot."
        return
    table, names = _by_variable(checks), list(judged["variable"].unique())
    if len(judged) < len(checks):
        table["judged"] = table["variable"].isin(names)
        yield (
            f"The verdict rests on {listed(names)}. The other variables need not agree "
            "between chains for the model's predictions to agree, and are left out of the plots."
        )
    caption = "One dot for each parameter. The limits are the lines: good dots are low and right."
    yield Table(table)
    yield Figure([sampling.convergence_chart(judged)], caption)
    yield from _traces(posterior, judged)
    if "energy" in tree["sample_stats"]:
        yield Heading("Energy")
        yield _energy(tree["sample_stats"].data_vars["energy"].values)


def _checks(posterior: Run) -> pd.DataFrame:
    """A row for each element of each variable. A fixed one, such as a masked edge, has none."""
    tree, tables = posterior.tree, []
    for name in tree["ess_bulk"].data_vars:
        kinds = [k for k in ("ess_bulk", "r_hat", "ess_tail") if name in tree.children.get(k, {})]
        columns = {kind: tree[kind].data_vars[name].values.ravel() for kind in kinds}
        tables.append(pd.DataFrame(columns).assign(variable=name))
    return pd.concat(tables).reset_index(names="element").dropna(subset="ess_bulk")


def _by_variable(checks: pd.DataFrame) -> pd.DataFrame:
    parts = checks.assign(high=checks["r_hat"] > USUAL_R_HAT).groupby("variable", sort=False)
    columns = {
        "parameters": parts.size(),
        "least ESS": parts["ess_bulk"].min().round().astype("Int64"),
        "median ESS": parts["ess_bulk"].median().round().astype("Int64"),
        "largest R-hat": parts["r_hat"].max(),
        f"R-hat above {USUAL_R_HAT}": parts["high"].sum(),
    }
    if "ess_tail" in checks:
        columns["least tail ESS"] = parts["ess_tail"].min().round().astype("Int64")
    return pd.DataFrame(columns).reset_index()


def _worst(checks: pd.DataFrame) -> pd.DataFrame:
    """The least ESS and the largest R-hat of all, then each variable's least ESS, then the rest."""
    by_ess = checks.sort_values("ess_bulk", kind="stable")
    picks = by_ess[:1], checks.nlargest(1, "r_hat"), by_ess.drop_duplicates("variable"), by_ess
    return pd.concat(picks).drop_duplicates(["variable", "element"]).head(_NUM_TRACES)


def _traces(posterior: Run, checks: pd.DataFrame) -> Blocks:
    diverging = posterior.tree["sample_stats"].data_vars["diverging"].values
    text = (
        "These are the parameters that mixed worst. When the chains agree, their traces overlap "
        "and every histogram of ranks is flat."
    )
    if diverging.any():
        text += " Black ticks mark divergences."
    if len(diverging) > sampling.MOST_CHAINS:
        text += (
            f" The first {sampling.MOST_CHAINS} of {counted(len(diverging), 'chain')} are drawn."
        )
    yield Heading("Trace and rank plots")
    yield text
    for row in _worst(checks).itertuples():
        variable = posterior.tree["posterior"].data_vars[row.variable]
        draws = variable.values.reshape(*variable.shape[:2], -1)[..., row.element]
        label = shortened([element_labels(row.variable, variable)[row.element]], 52)[0]
        title = f"{label}: ESS {row.ess_bulk:.0f}, R-hat {row.r_hat:.3f}"
        charts = [sampling.trace_chart(draws, diverging, title)]
        if len(draws) > 1:
            charts.append(sampling.rank_chart(draws, label))
        yield Figure(charts)


def _energy(energy: np.ndarray) -> str | Figure:
    least = sampling.energy_fractions(energy).min()
    if not np.isfinite(least):
        return "A chain's energy never changed, or was not finite."
    caption = (
        "When the changes are much narrower than the energy itself, the sampler is slow to reach "
        f"the tails. The least E-BFMI of a chain is {least:.2f}; below 0.3 is poor."
    )
    return Figure([sampling.energy_chart(energy)], caption)
