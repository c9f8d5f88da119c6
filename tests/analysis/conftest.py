"""Posteriors with chosen draws, so that findings can be held against enumeration."""

import json

import numpy as np
import pytest
import xarray as xr
from naive import Case

from bayes_egm import Posterior, Theta
from bayes_egm.results.storage import space_to_dataset


class Stated:
    """A posterior of one or more graphs on the nodes a, b, c and so on."""

    def __init__(self, case: Case, graphs: dict, coding=None, log_prior=None, **diagnostics):
        """``graphs`` maps each label to its (draws, d) θ and its (n, p) rows."""
        self.case, space = case, case.space
        names = [chr(ord("a") + j) for j in range(space.num_nodes)]
        j, k = np.triu_indices(len(names), 1)
        ends = {"source": ("edge", np.array(names)[j]), "target": ("edge", np.array(names)[k])}
        variables, observed, groups = {}, {}, {}
        for label, (draws, rows) in graphs.items():
            nodes, edges = np.split(draws.reshape(2, -1, space.size), [space.num_node_terms], -1)
            nodes = nodes.reshape(2, -1, *space.node_shape)
            variables[f"{label}_nodes"] = (("chain", "draw", "node", "statistic"), nodes)
            variables[f"{label}_edges"] = (("chain", "draw", "edge"), edges)
            observed[f"x_{label}"] = ((f"x_{label}_row", "node"), np.asarray(rows, float))
            groups[f"family_x_{label}"] = space_to_dataset(space)
        counters = {"chain": [0, 1], "draw": np.arange(edges.shape[1])}
        posterior = xr.Dataset(variables, {"node": names} | ends | counters)
        ones = xr.ones_like(posterior.isel(chain=0, draw=0, drop=True))
        groups |= {"posterior": posterior, "r_hat": ones, "ess_bulk": ones * len(draws)}
        groups["observed_data"] = xr.Dataset(observed, {"node": names})
        if log_prior is not None:
            sites = {name: (("chain", "draw"), x.reshape(2, -1)) for name, x in log_prior.items()}
            groups["log_prior"] = xr.Dataset(sites)
        tree = xr.DataTree.from_dict(groups)
        usual = {
            "ok": True,
            "problems": [],
            "likelihood": "exact",
            "generalized": False,
            "audit": None,
        }
        records = {
            "graphs": {f"x_{label}": label for label in graphs},
            "coding": coding or {},
            "diagnostics": usual | diagnostics,
        }
        tree.attrs = {"model_name": "stated"} | {k: json.dumps(v) for k, v in records.items()}
        self.posterior = Posterior(tree)
        self.draws, self.rows = draws, np.asarray(rows, float)

    @classmethod
    def around(cls, case, num_rows=40, num_draws=60, gaps=0.0, hidden=0, spread=0.05, **options):
        """Draws scattered around one θ, and rows from that θ."""
        rng, theta = np.random.default_rng(1), case.theta(2)
        draws = theta.flatten() + rng.normal(0, spread, (num_draws, case.space.size))
        if case.family.negative_edges:
            draws[:, case.space.num_node_terms :] = -abs(draws[:, case.space.num_node_terms :])
        rows = case.enumerate(theta).draw(num_rows, 3)
        rows[rng.random(rows.shape) < gaps] = np.nan
        rows[:, rows.shape[1] - hidden :] = np.nan
        return cls(case, {"theta": (draws, rows)}, **options)

    def masses(self):
        """(states, p) every state, and (draws, states) its probability at each draw."""
        space = self.case.space
        zero = Theta(np.zeros(space.node_shape), np.zeros(space.size - space.num_node_terms))
        base = self.case.enumerate(zero)
        mass = base.mass * np.exp(self.draws @ base.statistics.T)
        return base.states, mass / mass.sum(axis=1, keepdims=True)

    def agrees(self, states, rows):
        """(states, rows) whether a state has a row's observed cells."""
        return ((states[:, None] == rows) | np.isnan(rows)).all(axis=2)

    def log_likelihood(self):
        states, mass = self.masses()
        return np.log(mass @ self.agrees(states, self.rows))


@pytest.fixture(scope="session")
def stated():
    return Stated
