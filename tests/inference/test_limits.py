"""How long a run goes on without being told its number of draws."""

import numpy as np
import pytest

import bayes_egm as egm
from bayes_egm.samplers import run


@pytest.mark.filterwarnings("ignore::bayes_egm.UntrustedResultWarning")
@pytest.mark.parametrize(("cap", "fewest", "most"), [(100, 101, 400), (10, 10, 10)])
def test_a_cheap_run_passes_the_cap_only_if_that_promises_enough(monkeypatch, cap, fewest, most):
    monkeypatch.setattr(run, "MOST_DRAWS", cap)
    posterior = egm.sample("ising", np.random.default_rng(0).integers(2, size=(100, 3)))
    assert fewest <= posterior.diagnostics["draws"] <= most


@pytest.mark.filterwarnings("ignore::bayes_egm.UntrustedResultWarning")
@pytest.mark.parametrize(("room", "fewest", "most"), [(150, 151, 300), (20, 20, 20)])
def test_a_run_stores_more_than_usual_only_if_that_will_do(room, fewest, most, monkeypatch):
    monkeypatch.setattr(run, "most_draws", lambda target: 4 * room)
    posterior = egm.sample("ising", np.random.default_rng(0).integers(2, size=(100, 3)))
    assert fewest <= posterior.diagnostics["draws"] <= most
