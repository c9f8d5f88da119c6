"""Slips in a model file or a call are named before anything is sampled."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import bayes_egm as egm

ROWS = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 4)), columns=[*"abc", "grade"])


@pytest.mark.parametrize(
    ("observed", "message"),
    [
        (lambda data: None, "name of a kept column, and no data"),
        (lambda data: data.column("grad"), "Did you mean 'grade'"),
    ],
)
def test_an_outcome_without_its_column(observed, message):
    def model(data):
        numpyro.sample("x", egm.Ising(egm.priors.normal("theta", data)), obs=data.values)
        numpyro.sample("grade", dist.Normal(data.values.sum(axis=1), 1), obs=observed(data))

    with pytest.raises(egm.InputError, match=message):
        egm.sample(model, ROWS, keep="grade")


def test_a_misspelt_keyword_gets_the_nearest():
    with pytest.raises(TypeError, match="Did you mean 'covariates'"):
        egm.sample("ising", ROWS, covariate="grade")
