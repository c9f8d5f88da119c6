"""A fit and a posterior go into the same calls, and new rows are coded as the data were."""

import naive
import numpy as np
import pandas as pd
import pytest
import truth
from matplotlib.figure import Figure

import bayes_egm as egm

BINARY = truth.rows(naive.ising(4), 250, seed=3)
RATINGS = pd.DataFrame(
    1 + 2 * BINARY + np.random.default_rng(0).integers(2, size=BINARY.shape), columns=list("abcd")
).astype(int)
TABLE = egm.read_table(RATINGS, threshold=3)


@pytest.fixture(scope="module", params=[egm.fit, egm.sample])
def result(request):
    return request.param("ising", TABLE)


def test_the_same_pictures(result):
    drawn = egm.plots.network(result, Figure().subplots(), edges="all")
    assert sum(len(lines.get_segments()) for lines in drawn.collections) == 6
    image = egm.plots.heat_map(result, Figure().subplots()).images[0].get_array()
    np.testing.assert_allclose(image[np.triu_indices(4, 1)], result.intervals["mean"])
    for plot, count in ((egm.plots.intervals, 6), (egm.plots.centrality, 4)):
        assert len(plot(result, Figure().subplots()).get_yticks()) == count


def test_prediction_and_simulation_follow_the_same_conditional(result):
    # Under the threshold, ratings of 1 and 2 are both 0: a 1 must not be taken for the code 1.
    new = pd.DataFrame({"a": [1, 2, 5], "b": [4, 3, 1], "c": [1, 1, 2]})
    found = egm.analysis.predict(result, new).groupby("row")["probability"].last().to_numpy()
    thetas = result.graph().pooled(4000)
    logits = thetas[:, [3]] + 2 * thetas[:, [6, 8, 9]] @ (new >= 3).to_numpy().T
    np.testing.assert_allclose(found, (1 / (1 + np.exp(-logits))).mean(axis=0), atol=0.02)
    rows = egm.simulate(result, 20_000, given={"a": 0, "b": 1, "c": 0})
    assert rows["d"].mean() == pytest.approx(found[0], abs=0.03)


def test_held_out_rows_are_coded_as_those_to_predict():
    fit = egm.fit("ising", TABLE)
    row = pd.DataFrame({"a": 1, "b": 1, "c": 1, "d": [1, 4]})
    chances = np.exp(fit.log_prob(row))
    predicted = egm.analysis.predict(fit, row[:1], nodes="d")["probability"]
    np.testing.assert_allclose(chances / chances.sum(), predicted)
    zeros = fit.log_prob(egm.Table(np.zeros((1, 4)), tuple("abcd")))
    assert np.log(chances[0]) == pytest.approx(zeros[0])
