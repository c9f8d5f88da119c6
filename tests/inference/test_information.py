"""The simulated rows from which a metric is tuned, against the information in closed form."""

import numpy as np
import pandas as pd

import bayes_egm as egm
from bayes_egm.binding.model_file import load_model
from bayes_egm.binding.target import Target
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.simulator import NUM_CHAINS, Simulator


def test_rows_with_unusual_covariates_keep_their_information():
    """At θ = 0 a node has a variance of 1/4 in every row, so an effect has Σ x² / 4."""
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(rng.standard_t(2, (600, 12))).add_prefix("c")
    rows = covariates.assign(a=rng.integers(2, size=600), b=rng.integers(2, size=600))
    table = egm.read_table(rows, covariates=list(covariates), assume="all")
    site = Target(load_model("ising", None), table, "keep", True).sites[0]
    simulator = Simulator(site, Runtime(rng, False, True))
    blocks = [simulator.deviations(np.zeros(site.space.size), 4, NUM_CHAINS) for _ in range(100)]
    found = site.space.effects((np.concatenate(blocks) ** 2).mean(axis=0))
    wanted = (site.design.matrix() ** 2).sum(axis=1) / 4
    # Were one row to carry all of an effect's information, 100 blocks would give it to 10%.
    np.testing.assert_allclose(found / wanted[:, None], 1, atol=0.4)
