"""What a node predicts at the next prompt, beside a vector autoregression and beside sums."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import softmax

import bayes_egm as egm
from bayes_egm import analysis


def test_normal_nodes_give_the_coefficients_of_least_squares():
    rng, rows = np.random.default_rng(0), [np.zeros(3)]
    carried = np.array([[0.5, 0, 0.3], [0, 0.5, 0], [0, 0, 0.2]])
    for noise in rng.multivariate_normal(np.zeros(3), 0.4 * np.eye(3) + 0.6, 500):
        rows.append(rows[-1] @ carried + noise)
    frame = pd.DataFrame(np.array(rows) * [1, 20, 0.1], columns=list("abc"))
    posterior = egm.sample("mixed", frame.reset_index(), time="index", assume="all")
    found = analysis.cross_lagged(posterior)

    standard = ((frame - frame.mean()) / frame.std()).to_numpy()
    before, now = standard[:-1], standard[1:]
    slopes = np.linalg.lstsq(before, now)[0]
    spreads = np.linalg.inv(before.T @ before).diagonal(), (now - before @ slopes).var(axis=0)
    errors = np.sqrt(np.outer(*spreads)).ravel()
    assert (abs(found["mean"] - slopes.ravel()) < 0.7 * errors).all()  # the prior shrinks a little
    np.testing.assert_allclose(found["sd"], errors, rtol=0.25)  # 200 draws give an sd to 7%
    # Since a and b go together at one moment, a has a direct effect on b, and predicts nothing.
    assert (
        posterior.temporal.loc[1, "upper"] < 0 and found.loc[1, "lower"] < 0 < found.loc[1, "upper"]
    )
    axes = egm.plots.temporal(posterior, Figure().subplots(), cross_lagged=True)
    assert axes.collections


def test_binary_nodes_give_the_slopes_of_their_chances():
    states = np.array(list(itertools.product([0, 1], repeat=2)))

    def chances(before, nodes, edge, lags):
        return softmax((before @ lags + nodes) @ states.T + 2 * edge * states.prod(axis=1), axis=-1)

    rng, rows = np.random.default_rng(0), [states[0]]
    for _ in range(1000):
        rows.append(rng.choice(states, p=chances(rows[-1], -1.5, 0.8, np.diag([1.5, 0.5]))))
    frame = pd.DataFrame(rows, columns=["a", "b"])
    posterior = egm.sample("ising", frame.reset_index(), time="index", assume="all")
    means = posterior.tree["posterior"].mean(["chain", "draw"])
    theta = [means[f"theta_{part}"].values for part in ("nodes", "edges", "effects")]
    before = (frame - frame.mean()).to_numpy()[:-1]  # the node terms are at the mean
    slopes = [
        (chances(before + step, *theta) - chances(before - step, *theta)).mean(axis=0) @ states
        for step in 1e-4 * np.eye(2)
    ]
    expected = np.array(slopes) / 2e-4 * np.outer(frame.std(), 1 / frame.std())
    found = analysis.cross_lagged(posterior)
    assert (abs(found["mean"] - expected.ravel()) < 0.3 * found["sd"]).all()
    assert found.loc[1, "lower"] > 0 and posterior.temporal.loc[1, "lower"] < 0
    with pytest.raises(egm.InputError, match="average network"):
        egm.plots.temporal(posterior, subject=1, cross_lagged=True)
