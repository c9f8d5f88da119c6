"""Few, uneven, crossing and emptied clusters, against a linearization that is written out here."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_egm as egm
from bayes_egm import analysis

NAMES = list("abc")
STATES = np.array(list(itertools.product([0, 1], repeat=3)))
DESIGN = {"cluster": "psu", "strata": "stratum"}


def survey(num_clusters=8, size=100, seed=0):
    """In some clusters all answers agree, and in others they clash, so edges rise together."""
    rng, psu = np.random.default_rng(seed), np.arange(num_clusters).repeat(size)
    agreement = (STATES.sum(axis=1) - 1.5) ** 2
    masses = np.exp(np.outer(rng.normal(0.3, 0.4, num_clusters), agreement))
    picks = np.hstack([rng.choice(8, size, p=mass / mass.sum()) for mass in masses])
    return pd.DataFrame(STATES[picks], columns=NAMES).assign(psu=psu, stratum=psu // 2, w=1.0)


def linearized(frame, fit):
    """The covariance of the three edges. Every cluster of the frame counts, whatever its weight."""

    def statistics(x):
        return np.column_stack([x, *(2 * a * b for a, b in itertools.combinations(x.T, 2))])

    mass = np.exp(statistics(STATES) @ np.append(fit.theta.nodes, fit.theta.pairs))
    scores = statistics(frame[NAMES].to_numpy()) - np.average(statistics(STATES), 0, mass)
    bread = np.linalg.inv(np.cov(statistics(STATES).T, aweights=mass, ddof=0) * frame.w.sum())
    totals = pd.DataFrame(scores).mul(frame.w, axis=0).groupby([frame.stratum, frame.psu]).sum()
    meat = sum(len(own) * np.cov(own.T) for _, own in totals.groupby("stratum"))
    return (bread @ meat @ bread)[3:, 3:]


def fitted(frame, **more):
    return egm.fit("ising", frame, weights="w", **DESIGN | more)


def degrees(table):
    """Of the t that gave a table's first interval."""
    grid = np.arange(1, 100, 0.01)
    reach = ((table.upper - table.estimate) / table.se).iloc[0]
    return grid[np.abs(stats.t.ppf(0.975, grid) - reach).argmin()]


def test_every_table_of_a_fit_has_students_limits(tmp_path):
    fit = fitted(survey().assign(arm=np.resize(["x", "y"], 800)), moderators="arm")
    fit.save(tmp_path)
    for name in ("edges", "nodes", "effects", "moderation"):
        table = pd.read_csv(tmp_path / f"{name}.csv")
        half = stats.t.ppf(0.975, 4) * table.se
        np.testing.assert_allclose(table.lower, table.estimate - half, rtol=1e-5)
        np.testing.assert_allclose(table.upper, table.estimate + half, rtol=1e-5)
    ratios = analysis.odds_ratios(egm.load_fit(tmp_path))
    np.testing.assert_allclose(ratios.lower, np.exp(2 * fit.edges.lower))
    plain = egm.fit("ising", survey()[NAMES]).edges
    np.testing.assert_allclose(plain.upper - plain.estimate, stats.norm.ppf(0.975) * plain.se)


def test_a_posterior_has_students_width_for_edges_and_for_their_sums(tmp_path):
    frame = survey(size=400)
    covariance = linearized(frame, fitted(frame))
    egm.save(egm.sample("ising_normal", frame.drop(columns="w"), **DESIGN), tmp_path)
    run, incidence = egm.load(tmp_path), np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]])
    sums = analysis.centrality(run).query("measure == 'expected_influence'")
    assert run.ok and covariance.sum() > 2 * covariance.trace()  # the correlations matter
    for table, loads in ((run.edges, np.eye(3)), (sums, incidence)):
        wanted = 2 * stats.t.ppf(0.975, 4) * np.sqrt(np.diag(loads @ covariance @ loads.T))
        # A width has a relative error of about 1 / √ESS, and the prior narrows it a little.
        slack = 4.5 / np.sqrt(run.edges.ess_bulk.min()) + 0.05
        np.testing.assert_allclose(table.upper - table.lower, wanted, rtol=slack)


def test_what_few_clusters_carry_has_few_degrees():
    frame = survey(20, 40).assign(stratum=0, arm=lambda x: np.where(x.psu < 3, "x", "y"))
    fit = fitted(frame, covariates="arm")
    assert fit.ok and degrees(fit.edges) == pytest.approx(19) and 2 < degrees(fit.effects) < 4
    assert degrees(fitted(frame.assign(w=np.where(frame.psu < 4, 1000, 1))).edges) < 3.5


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (survey(2), {}, "under 2 degrees"),
        (survey().assign(w=lambda x: 1 + 999 * (x.stratum == 0)), {}, "under 2 degrees"),
        (survey().assign(w=lambda x: 1 + 9999 * (x.index < 3), psu=range(800)), {}, "worth 3"),
        (survey(20).assign(stratum=0, g=lambda x: x.psu < 2), {"covariates": "g"}, "for 'g"),
    ],
)
def test_a_design_that_can_support_no_interval_is_not_ok(frame, options, message):
    with pytest.warns(egm.UntrustedResultWarning, match=message):
        assert not fitted(frame, **options).ok


def test_nor_is_its_posterior():
    with pytest.warns(egm.UntrustedResultWarning, match="can support no interval"):
        assert not egm.sample("ising_normal", survey(2).drop(columns="w"), **DESIGN).ok


@pytest.mark.parametrize(("people", "waves"), [(400, 2), (8, 2), (4, 200), (20, 20)])
def test_clusters_that_cross_strata_stop_the_run(people, waves):
    rows = np.arange(800)
    frame = survey().assign(psu=rows % people, stratum=rows * waves // 800)
    for verb in (egm.fit, egm.sample):
        with pytest.raises(egm.InputError, match="leave --strata out"):
            verb("ising", frame, weights="w", **DESIGN)


def test_a_numbering_that_starts_again_in_each_stratum_is_nested():
    frame = survey(12).assign(stratum=lambda x: x.psu // 3)
    again = fitted(frame.assign(psu=1 + frame.psu % 3))
    assert any("numbered within each" in notice for notice in again.notices)
    pd.testing.assert_frame_equal(again.edges, fitted(frame).edges)


def test_a_subpopulation_keeps_its_emptied_clusters(tmp_path):
    frame = survey(16).assign(stratum=lambda x: np.minimum(x.psu // 2, 6))
    frame.loc[frame.psu.isin([0, 2, 3, 15]) | (frame.index % 3 == 0), "w"] = 0
    fit = fitted(frame)
    np.testing.assert_allclose(fit.edges.se, np.diag(linearized(frame, fit)) ** 0.5, rtol=1e-4)
    assert fit.ok and degrees(fit.edges) == pytest.approx(12 - 6, abs=0.5)
    # So do rows that are lost in any other way, and a table whose design is added to.
    gappy = frame.assign(a=frame.a.where(frame.w > 0), w=1)
    np.testing.assert_allclose(fitted(gappy, missing="drop").edges.se, fit.edges.se)
    table = egm.read_table(frame.assign(k=frame.index % 2), weights="w", **DESIGN)
    np.testing.assert_allclose(egm.fit("ising", table, keep="k").edges.se, fit.edges.se)
