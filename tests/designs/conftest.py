import itertools
from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import bayes_egm as egm
from bayes_egm.terms.regressors import rows_of, settled


class Study:
    """Rows under a design, and the model of each row as written out from its definition."""

    def __init__(self, case, seed=0, num_rows=40, min_total=None, terms=True, gaps=0.0, ages=12):
        rng, self.case, self.min_total = np.random.default_rng(seed), case, min_total
        self.whole = case.enumerate(base := case.theta(seed))
        self.names = [f"v{j}" for j in range(len(case.supports))]
        others = pd.DataFrame(
            {
                "arm": np.resize(["b", "a"], num_rows),
                "age": 40.0 + 3 * rng.integers(ages, size=num_rows),
                "w": rng.uniform(0.5, 3, num_rows),
            }
        )
        typed = np.array([others.arm == "b", others.age], float)
        self.centred = (typed - np.average(typed, 1, others.w)[:, None]).T * terms
        self.theta = replace(
            base,
            moderation=rng.normal(0, 0.2, (1, len(base.pairs))) if terms else None,
            effects=rng.normal(0, 0.4, (2, len(self.names))) * [[1], [0.1]] if terms else None,
        )
        masses = np.exp(self.log_mass(self.theta))
        values = np.array([rng.choice(self.whole.states, p=mass) for mass in masses])
        values[:, 1:][rng.random(values[:, 1:].shape) < gaps] = np.nan
        self.frame = pd.DataFrame(values, columns=self.names).join(others)
        self.options = {"covariates": "age", "moderators": "arm"} if terms else {}
        self.options |= {"weights": "w", "min_total": min_total, "columns": self.names}
        self.table = settled(egm.read_table(self.frame, **self.options))
        self.rows = rows_of(self.table, case.space)
        self.space = self.rows.space
        self.codes, self.flat = self.rows.codes[:, self.rows.index], self.space.flatten(self.theta)
        self.weights = (others.w / others.w.mean()).to_numpy()

    def log_q(self, theta):
        """(rows, states)."""
        states = self.whole.states
        flat = np.concatenate([np.ravel(theta.nodes), theta.pairs])
        log_q = self.whole.statistics @ flat + [sum(map(self.case.base, x)) for x in states]
        log_q = np.tile(log_q, (len(self.centred), 1))
        if theta.effects is not None:
            pairs = [[2 * x * y for x, y in itertools.combinations(state, 2)] for state in states]
            log_q += self.centred @ theta.effects @ states.T
            log_q += self.centred[:, :1] @ theta.moderation @ np.transpose(pairs)
        return np.where(states.sum(axis=1) < (self.min_total or -np.inf), -np.inf, log_q)

    def log_mass(self, theta):
        return self.log_q(theta) - logsumexp(self.log_q(theta), axis=1, keepdims=True)

    def log_likelihood(self, theta):
        """(rows,)."""
        values = self.frame[self.names].to_numpy()[:, None]
        fits = ((values == self.whole.states) | np.isnan(values)).all(axis=2)
        return logsumexp(np.where(fits, self.log_mass(theta), -np.inf), axis=1)

    def scores(self, flat):
        """(rows, d) by central differences."""
        sides = [
            [self.log_likelihood(self.space.unflatten(flat + h)) for h in step * np.eye(len(flat))]
            for step in (1e-5, -1e-5)
        ]
        return np.subtract(*sides).T / 2e-5


@pytest.fixture(scope="session")
def study():
    def build(case="ising", **options):
        return Study(naive.CASES[case] if isinstance(case, str) else case, **options)

    return build
