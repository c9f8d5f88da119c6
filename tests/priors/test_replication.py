"""An earlier run as a prior, and the Bayes factor for the same network."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import naive
import numpy as np
import pytest
import xarray as xr
from numpyro.infer import Predictive

import bayes_egm as egm
from bayes_egm.binding.model_file import load_model
from bayes_egm.binding.target import Target
from bayes_egm.cli.main import main
from bayes_egm.workflows import replication

CASE = naive.ising(3)
FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = egm.load(FIXTURES / "run_v1")
NAMES = STORED.graph().names
MEAN, ROOT = np.array([0.5, -0.2, 0.1]), np.array([[0.1, 0, 0], [-0.15, 0.1, 0], [0, 0.1, 0.3]])


def rows(first_edge, count, seed):
    theta = egm.Theta(np.full(3, -0.5), np.array([first_edge, 0.2, -0.1]))
    return CASE.enumerate(theta).draw(count, seed)


def run_of(values, names=NAMES, coding=None):
    """The stored run, with other rows and with draws whose distribution is known."""
    tree, noise = STORED.tree.copy(), np.random.default_rng(0).normal(size=(4, 2000, 3))
    variables = {
        "theta_edges": (("chain", "draw", "edge"), MEAN + noise @ ROOT.T),
        "theta_nodes": (("chain", "draw", "node"), noise),
    }
    tree["posterior"] = xr.DataTree(xr.Dataset(variables, {"node": list(names)}))
    tree["observed_data"] = xr.DataTree(xr.Dataset({"x": (("x_row", "node"), values)}))
    tree.attrs["coding"] = json.dumps(coding or {})
    tree.attrs["diagnostics"] = json.dumps(STORED.diagnostics | {"ok": True, "problems": []})
    return egm.Posterior(tree)


EARLIER = run_of(rows(0.5, 200, 0), coding={NAMES[0]: {"n": 0, "y": 1}})
LATER = egm.Table(rows(0.1, 200, 1), NAMES)


def test_the_prior_keeps_the_means_and_correlations_under_any_order_of_columns():
    data = egm.Table(LATER.values, (NAMES[2], NAMES[0], NAMES[1]), {NAMES[0]: {"No": 0, "Yes": 1}})
    simulate = Predictive(
        lambda: egm.priors.from_run("t", data, EARLIER, weight=0.25), None, num_samples=4000
    )
    edges = np.array(jax.jit(simulate)(jax.random.key(0))["t_edges"])[:, [2, 0, 1]]
    standard = np.linalg.solve(2 * ROOT, (edges - MEAN).T)
    np.testing.assert_allclose(standard.mean(axis=1), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=0.12)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (replace(LATER, names=(NAMES[0] + "_", *NAMES[1:])), f"Is it the other's '{NAMES[0]}'"),
        (LATER.select_columns(list(NAMES[:2])), "Only the first study has"),
        (replace(LATER, coding={NAMES[0]: {"y": 0, "n": 1}}), "codes 'y' as 1"),
        (replace(LATER, coding={NAMES[0]: {"for": 0, "against": 1}}), "same labels"),
        (replace(LATER, values=EARLIER.graph().values[::-1]), "count twice"),
    ],
)
def test_studies_that_disagree_are_refused(data, message):
    with pytest.raises(egm.InputError, match=message):
        egm.priors.from_run("theta", data, EARLIER)


def test_another_family_is_refused():
    with pytest.raises(egm.InputError, match="Ising family"):
        egm.priors.from_run("theta", LATER, EARLIER, egm.families.ordinal(LATER))


def test_two_runs_become_two_groups_whose_columns_match(monkeypatch):
    def stored_groups(model, table):
        assert table.names == NAMES
        first, second = (part.values for part in table.by_group().values())
        np.testing.assert_array_equal(first, EARLIER.graph().values)
        np.testing.assert_array_equal(second, LATER.values)
        with jax.enable_x64():
            target = Target(load_model(model), table)
        assert [slab.groups for slab in target.slabs.values()] == [(), ("first", "second")]
        return egm.load(FIXTURES / "run_v2")

    monkeypatch.setattr(replication, "sample", stored_groups)
    found = egm.same_network(EARLIER, run_of(LATER.values[:, [2, 0, 1]], np.roll(NAMES, 1)))
    for_a_difference = egm.analysis.group_evidence(found.posterior)["log10_bayes_factor"][0]
    assert found.log10_bayes_factor == -for_a_difference != 0


def test_the_command_refuses_one_run_twice(capsys):
    assert main(["compare", *[str(FIXTURES / "run_v1")] * 2, "--same-network"]) == 2
    assert "count twice" in capsys.readouterr().err
