"""After a run: whether each of the user's densities is proper, and what is kept for its checks."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from bayes_egm.binding.target import Target
from bayes_egm.data.phrases import quoted
from bayes_egm.samplers.chains import evenly_spaced
from bayes_egm.samplers.generalized import ScoreMethod
from bayes_egm.samplers.run import Attempt
from bayes_egm.scores import Unnormalized
from bayes_egm.scores.calibration import calibrate
from bayes_egm.scores.held_out import Draws
from bayes_egm.scores.record import DensityRecord
from bayes_egm.scores.support import Support
from bayes_egm.scores.tails import affordable_draws, search_tails

_MOST_DRAWS, _FEWEST_DRAWS = 1000, 20


@dataclass
class Inspection:
    """``groups`` go into the run's tree, and the sentences into its diagnostics."""

    groups: dict[str, xr.Dataset] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def inspect_densities(target: Target, attempt: Attempt) -> Inspection:
    found, method = Inspection(), attempt.method
    if not isinstance(method, ScoreMethod) or len(target.graphs) == len(target.sites):
        return found
    by_site = target.density.thetas(evenly_spaced(attempt.draws.positions, _MOST_DRAWS))
    for site in target.sites:
        if not isinstance(site.distribution, Unnormalized):
            continue
        support = Support.of(site.distribution, method.rule, site.values, site.names)
        thetas = np.asarray(by_site[site.name], float)
        thetas = thetas[affordable_draws(support, thetas)]
        tails = search_tails(support, thetas)
        start = f"At the site {quoted(site.name)}: " * (len(target.sites) > 1)
        found.problems += [start + text for text in tails.problems()]
        found.notices += [start + text for text in support.assumptions() + tails.notices()]
        if len(thetas) >= _FEWEST_DRAWS:
            draws = Draws(thetas, calibrate(method.loss(site), thetas, method.calibration))
            record = DensityRecord.of(site.name, support, draws, tails.improper)
            found.groups[f"density_{site.name}"] = record.to_dataset()
    return found
