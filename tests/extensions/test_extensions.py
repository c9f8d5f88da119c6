"""A term and a type of node that the package does not know, from the table to the report."""

import itertools

import numpy as np
import numpyro
import pandas as pd
import pytest
from extensions.compass import Compass
from extensions.season import Season

import bayes_egm as egm


def model(data):
    data = egm.terms.add(data, Season())
    family = egm.families.mixed(data, types={"wind": Compass()})
    theta = egm.priors.normal("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Rain goes with an east wind, and frost with the cosine of the month."""
    rng, month = np.random.default_rng(0), np.arange(600) % 12
    states = np.array(list(itertools.product([0, 1], [0, 1], range(8))))
    rain, frost, wind = states.T
    log_q = 2 * 0.5 * rain * np.sin(wind * np.pi / 4) + np.outer(np.cos(np.pi * month / 6), frost)
    picks = (log_q + rng.gumbel(size=log_q.shape)).argmax(axis=1)
    frame = pd.DataFrame(states[picks], columns=["rain", "frost", "wind"]).assign(month=month)
    folder = tmp_path_factory.mktemp("weather")
    assert egm.sample(model, frame, keep="month", output=folder).ok
    return folder


def test_both_find_the_truth_in_a_run_that_is_opened_without_their_code(run):
    posterior = egm.load(run)
    season, cells = posterior.term("season"), posterior.cells
    true = ((season["node"] == "frost") & (season["season"] == "cosine")) * 1.0
    assert len(season) == 8 and (abs(season["mean"] - true) < 4 * season["sd"]).all()
    true = ((cells["source"] == "rain") & (cells["target_level"] == "east")) * 0.5
    assert len(cells) == 4 and (abs(cells["mean"] - true) < 4 * cells["sd"]).all()
    assert season["sd"].max() < 0.15 and cells["sd"].max() < 0.1
    assert set(egm.simulate(posterior, 200)["wind"]) == set(range(8))


def test_the_folder_and_the_report_have_both(run):
    assert list(pd.read_csv(run / "season.csv"))[:3] == ["node", "season", "mean"]
    page = (run / "report.html").read_text("utf-8")
    for words in ("The term season", "Each node followed a yearly cycle.", "1 compass"):
        assert words in page
