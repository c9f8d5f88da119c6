"""Fits whose Gibbs chains never reach a mode of extreme rows, under a covariate."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp

import bayes_egm as egm
from bayes_egm.optimisers import monte_carlo
from bayes_egm.optimisers.assessment import normalize
from bayes_egm.terms.regressors import rows_of, settled

FAMILY = partial(egm.families.truncated_poisson, max_count=60)
RNG = np.random.default_rng(0)
AGE, SHARED = RNG.normal(size=(2, 300))
COUNTS = RNG.poisson(np.exp(1 + 0.2 * AGE + 0.35 * SHARED), (2, 300)).T
FRAME = pd.DataFrame(COUNTS, columns=["a", "b"]).assign(age=AGE)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(monte_carlo, "_MOST_BATCHES", 16)


def log_likelihood(nodes, edge, effects):
    x, fields = np.arange(61), nodes + np.outer(AGE - AGE.mean(), effects)
    own = fields[..., None] * x - gammaln(x + 1)
    log_q = own[:, 0, :, None] + own[:, 1, None] + 2 * edge * np.outer(x, x)
    return (log_q[np.arange(300), *COUNTS.T] - logsumexp(log_q, axis=(1, 2))).mean()


def test_the_true_maximum_is_found():
    fit = egm.fit(FAMILY, FRAME, covariates="age")
    assert fit.ok and "Simulation missed the maximum" in fit.notices[-1]
    best = np.hstack([fit.theta.nodes, fit.theta.pairs, fit.theta.effects[0]])
    values = [
        log_likelihood(x[:2], x[2], x[3:])
        for x in best + 1e-4 * np.vstack([np.zeros(5), np.eye(5), -np.eye(5)])
    ]
    assert np.argmax(values) == 0 and fit.log_likelihood == pytest.approx(values[0])


def test_a_fit_below_a_nested_model_is_not_ok():
    with pytest.warns(egm.UntrustedResultWarning, match="without covariates would do better"):
        fit = egm.fit(
            FAMILY, FRAME, covariates="age", method=egm.fitting.Persistent(), assume="poisson"
        )
    assert fit.log_likelihood < egm.fit(FAMILY, FRAME[["a", "b"]], assume="poisson").log_likelihood


@pytest.mark.parametrize(("effect", "is_missed"), [(0.0, False), (0.1, True)])
def test_a_mode_is_sought_at_every_value_of_a_covariate(effect, is_missed):
    table = settled(egm.read_table(FRAME, covariates="age"))
    rows = rows_of(table, FAMILY(table).space(2))
    theta = egm.Theta(np.full(2, 0.9), np.array([0.036]), effects=np.full((1, 2), effect))
    problems = normalize(rows, rows.space.flatten(theta), False, np.random.default_rng(0)).problems
    corner = 120 * (0.9 + effect * AGE.max()) + 7200 * 0.036 - 2 * gammaln(61)
    assert (corner > 20) == is_missed == any("simulation missed" in text for text in problems)
