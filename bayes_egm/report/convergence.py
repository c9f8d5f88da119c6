"""The section on the chains: R-hat, effective sample sizes, traces, ranks and energy."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import counted, listed
from bayes_egm.plots import sampling
from bayes_egm.plots.chart import Chart
from bayes_egm.plots.lettering import shortened
from bayes_egm.report.page import Block, Figure, Heading, Section, Table
from bayes_egm.results import Posterior
from bayes_egm.results.posterior import element_labels
from bayes_egm.samplers.convergence import LARGEST_R_HAT, LEAST_ESS, MOST_DIVERGENT, USUAL_R_HAT

_NUM_TRACES, _MOST_GROUPS = 4, 5

Checks = dict[str, tuple[np.ndarray, np.ndarray]]


def convergence_section(posterior: Posterior) -> Section:
    tree, found = posterior.tree, posterior.diagnostics
    names = [str(name) for name in tree["ess_bulk"].data_vars]
    checks = {
        n: (tree["ess_bulk"].data_vars[n].values.ravel(), tree["r_hat"].data_vars[n].values.ravel())
        for n in names
    }
    # A fixed element, such as a masked edge, has NaN for both.
    checks = {name: pair for name, pair in checks.items() if not np.isnan(pair[0]).all()}
    judged = {name: checks[name] for name in found.get("judged_on") or checks if name in checks}
    blocks: list[Block] = [
        f"The chains must give an effective sample size (ESS) of at least {LEAST_ESS}, in the bulk "
        "and in the tails, where intervals end. They must give an "
        f"R-hat of at most {USUAL_R_HAT} for 99% of the parameters and {LARGEST_R_HAT} for all. "
        f"Under {MOST_DIVERGENT:.1%} of the transitions may diverge, and "
        f"{found['divergences']:,} of {found['chains'] * found['draws']:,} did."
    ]
    if found["chains"] == 1:
        blocks.append(
            "With one chain, R-hat compares parts of that chain, and cannot see a mode that it "
            "never reached. Several chains are a stronger check."
        )
    if not judged:
        return Section("Convergence", [*blocks, "No parameter moved, so there is nothing to plot."])
    if len(judged) < len(checks):
        blocks.append(
            f"The verdict rests on {listed(list(judged))}. The other variables need not agree "
            "between chains for the model's predictions to agree, and are left out of the plots."
        )
    caption = "One dot for each parameter. The limits are the lines: good dots are low and right."
    blocks += [
        Table(_by_variable(checks, judged, tree.children.get("ess_tail", {}))),
        Figure([sampling.convergence_chart(_grouped(judged))], caption),
        *_traces(posterior, judged),
    ]
    if "energy" in tree["sample_stats"]:
        blocks += _energy(tree["sample_stats"].data_vars["energy"].values)
    return Section("Convergence", blocks)


def _by_variable(checks: Checks, judged: Checks, tails: Any) -> pd.DataFrame:
    rows = [
        {
            "variable": name,
            "parameters": int((~np.isnan(ess)).sum()),
            "least ESS": round(np.nanmin(ess)),
            "median ESS": round(np.nanmedian(ess)),
            "largest R-hat": np.nanmax(r_hat),
            f"R-hat above {USUAL_R_HAT}": int((r_hat > USUAL_R_HAT).sum()),
        }
        | ({"least tail ESS": round(np.nanmin(tails[name]))} if name in tails else {})
        | ({"judged": name in judged} if len(judged) < len(checks) else {})
        for name, (ess, r_hat) in checks.items()
    ]
    return pd.DataFrame(rows)


def _grouped(checks: Checks) -> Checks:
    """The largest variables first, so that they hide no others, and the smallest pooled."""
    names = sorted(checks, key=lambda name: -checks[name][0].size)
    if len(names) <= _MOST_GROUPS + 1:
        return {name: checks[name] for name in names}
    ess, r_hat = np.hstack([checks[name] for name in names[_MOST_GROUPS:]])
    return {name: checks[name] for name in names[:_MOST_GROUPS]} | {"the others": (ess, r_hat)}


def _worst(checks: Checks) -> list[tuple[str, int]]:
    """The least ESS and the largest R-hat of all, then each variable's least ESS."""
    by_ess = sorted(checks, key=lambda name: np.nanmin(checks[name][0]))
    by_r_hat = max(checks, key=lambda name: np.nanmax(checks[name][1]))
    slowest = [(name, int(np.nanargmin(checks[name][0]))) for name in by_ess]
    runners_up = [
        (name, int(index))
        for name in by_ess
        for index in np.argsort(checks[name][0])[:_NUM_TRACES]
        if not np.isnan(checks[name][0][index])
    ]
    picks = [slowest[0], (by_r_hat, int(np.nanargmax(checks[by_r_hat][1]))), *slowest, *runners_up]
    return list(dict.fromkeys(picks))[:_NUM_TRACES]


def _traces(posterior: Posterior, checks: Checks) -> list[Block]:
    diverging = posterior.tree["sample_stats"].data_vars["diverging"].values
    blocks: list[Block] = [Heading("Trace and rank plots")]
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
    blocks.append(text)
    for name, index in _worst(checks):
        variable = posterior.tree["posterior"].data_vars[name]
        draws = variable.values.reshape(*variable.shape[:2], -1)[..., index]
        ess, r_hat = (values[index] for values in checks[name])
        label = shortened([element_labels(name, variable)[index]], 52)[0]
        title = f"{label}: ESS {ess:.0f}, R-hat {r_hat:.3f}"
        charts: list[Chart] = [sampling.trace_chart(draws, diverging, title)]
        if len(draws) > 1:
            charts.append(sampling.rank_chart(draws, label))
        blocks.append(Figure(charts))
    return blocks


def _energy(energy: np.ndarray) -> list[Block]:
    least = sampling.energy_fractions(energy).min()
    if not np.isfinite(least):
        return [Heading("Energy"), "A chain's energy never changed, or was not finite."]
    caption = (
        "When the changes are much narrower than the energy itself, the sampler is slow to reach "
        f"the tails. The least E-BFMI of a chain is {least:.2f}; below 0.3 is poor."
    )
    return [Heading("Energy"), Figure([sampling.energy_chart(energy)], caption)]
