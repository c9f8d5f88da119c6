"""Each assumption: what fails it is found, what meets it is left alone, and the result is right."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.special import logsumexp

import bayes_egm as egm
from bayes_egm import analysis
from bayes_egm.cli.main import main
from bayes_egm.plots.parts import curve_charts
from bayes_egm.plots.views import GraphView
from bayes_egm.terms.splines import smooth_basis
from bayes_egm.workflows.fitter import Fitter

LEVELS = np.arange(5) - 2


def frame(values, **columns):
    return pd.DataFrame(values).add_prefix("x").assign(**columns)


def ratings(shifts, rng, bend=-0.25):
    logits = shifts[..., None] * LEVELS + np.multiply.outer(bend, LEVELS**2)
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)


def normal_chain(rng, count=500):
    steps = abs(np.subtract.outer(range(4), range(4)))
    return rng.multivariate_normal(np.zeros(4), 0.6**steps, count)


def curved(size, rng):
    age = rng.integers(20, 80, 500)
    shifts = np.outer(size * np.cos(age / 9) + age / 60 - 1, np.ones(4))
    return "ordinal", frame(ratings(shifts, rng), age=age), {"covariates": "age"}


def drifting(size, rng):
    drift = size * np.sin(np.arange(300) / 60)[:, None]
    return "mixed", frame(rng.normal(size=(300, 4)) + drift, t=range(300)), {"time": "t"}


def drifting_people(size, rng):
    who, t = np.divmod(np.arange(300), 30)
    drift = size * rng.normal(size=10)[who] * (t / 15 - 1)
    rows = frame(rng.normal(size=(300, 3)) + drift[:, None], who=who, t=t)
    return "mixed", rows, {"time": "t", "subject": "who"}


def scale_use(size, rng):
    arm = np.arange(600) % 2
    values = ratings(np.zeros((600, 3)), rng, 0.4 * size * arm[:, None] - 0.3)
    return "ordinal", frame(values, arm=np.array(["a", "b"])[arm]), {"moderators": "arm"}


def skewed(size, rng):
    values = normal_chain(rng)
    return "mixed", frame(np.expm1(0.6 * size * values) if size else values), {}


def piled(size, rng):
    values = (50 + (12 + 25 * size) * normal_chain(rng)).round().clip(0, 100)
    return "mixed", frame(values), {"continuous": "x0:x3"}


def screened(size, rng):
    values = 1 * (rng.random((3000, 7)) < 0.4)
    return "ising", frame(values[values.sum(axis=1) >= 3 * size][:500]), {}


def repeated(size, rng):
    who = np.arange(400) // 4
    return "ordinal", frame(ratings(size * rng.normal(size=(100, 4))[who], rng), id=who), {}


def unequal_depth(size, rng):
    depth = np.exp(0.6 * size * rng.normal(size=(300, 1)))
    return "counts", frame(rng.poisson(rng.gamma(3, 5, (300, 6)) * depth)), {}


def rarefied(size, rng):
    taxa = rng.gamma(3, 50, (300, 6))
    shares = taxa / taxa.sum(axis=1, keepdims=True)
    return "counts", frame(rng.multinomial(900, shares) if size else rng.poisson(taxa)), {}


def overdispersed(size, rng):
    return "truncated_poisson", frame(rng.poisson(rng.gamma(2, 1.5, (300, 3)) ** size)), {}


def prepared(maker, size, **more):
    model, rows, study = maker(size, np.random.default_rng(1))
    return Fitter(model, egm.read_table(rows, **study | more), None, True, "keep", 0).table


@pytest.mark.parametrize(
    ("maker", "name"),
    [
        (curved, "linear"),
        (drifting, "no-trend"),
        (drifting_people, "no-trend"),
        (scale_use, "same-thresholds"),
        (skewed, "normal"),
        (piled, "normal"),
    ],
)
def test_what_the_data_contradict_is_relaxed(maker, name):
    assert prepared(maker, 1).assumptions[name] == "relaxed"
    assert prepared(maker, 0).assumptions[name] == "holds"
    kept = prepared(maker, 1, assume=name)
    assert kept.assumptions[name] == "assumed"
    assert not (kept.design.curves or kept.design.shaping or kept.transforms)


@pytest.mark.parametrize(
    ("maker", "name", "remedy"),
    [
        (screened, "no-cut-off", "--min-total 3"),
        (repeated, "independent", "--cluster 'id'"),
        (unequal_depth, "equal-exposure", "--exposure"),
        (rarefied, "free-total", "before rarefying"),
        (overdispersed, "poisson", "the model counts"),
    ],
)
def test_what_only_the_user_can_tell_stops_the_run(maker, name, remedy):
    model, rows, study = maker(1, np.random.default_rng(1))
    for verb in (egm.fit, egm.sample):
        with pytest.raises(egm.InputError, match=f"{remedy}.*--assume {name}"):
            verb(model, rows, **study)
    assert prepared(maker, 0).assumptions[name] == "holds"
    assert prepared(maker, 1, assume="all").assumptions[name] == "assumed"


def in_clusters_of_copies(model, rows, copies):
    rows = rows.loc[rows.index.repeat(copies)].reset_index(names="home")
    return Fitter(model, egm.read_table(rows, cluster="home"), None, True, "keep", 0).table


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        ("ising", lambda rng: 1 * (rng.random((400, 8)) < 0.2)),
        ("counts", lambda rng: rng.poisson(rng.gamma(3, 5, (100, 6)))),
    ],
)
def test_rows_that_a_cluster_repeats_are_no_more_evidence_than_one(model, draw):
    for seed in range(15):
        table = in_clusters_of_copies(model, frame(draw(np.random.default_rng(seed))), 12)
        assert {name for name, x in table.assumptions.items() if x != "holds"} == {"independent"}


@pytest.mark.parametrize(
    ("maker", "name"),
    [(screened, "no-cut-off"), (unequal_depth, "equal-exposure"), (rarefied, "free-total")],
)
def test_clusters_hide_no_failed_assumption(maker, name):
    model, rows, _ = maker(1, np.random.default_rng(1))
    with pytest.raises(egm.InputError, match=f"--assume {name}"):
        in_clusters_of_copies(model, rows, 4)


def test_large_clusters_that_differ_in_level_hide_no_cut_off():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        site = rng.integers(4, size=3000)
        values = 1 * (rng.logistic(size=(3000, 4)) < rng.normal(size=4)[site, None] - 0.4)
        rows = frame(values, site=site)[values.sum(axis=1) >= 2][:500]
        with pytest.raises(egm.InputError, match="--min-total 2"):
            egm.fit("ising", rows, cluster="site")


def test_one_person_who_always_gives_the_same_high_answers_is_no_cut_off():
    values = ratings(np.zeros((1200, 5)), np.random.default_rng(0))
    values[:60] = 4, 4, 4, 3, 3
    rows = frame(values, who=np.arange(1200) // 60, t=np.arange(1200) % 60)
    table = egm.read_table(rows, subject="who", time="t")
    fitter = Fitter("ordinal", table, None, True, "keep", 0)
    assert fitter.table.assumptions["no-cut-off"] == "holds"


def test_a_missing_code_is_seen_in_a_column_that_clusters_share():
    answers = np.random.default_rng(0).integers(1, 6, (200, 3))
    answers[:10, 0] = 9
    with pytest.raises(egm.InputError, match="--missing-codes=9"):
        in_clusters_of_copies("ordinal", frame(answers), 4)


def test_a_model_file_gets_the_stops_and_the_command_exits_with_2(tmp_path, capsys):
    screened(1, np.random.default_rng(0))[1].to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "own.py").write_text(
        "import numpyro, numpyro.distributions as dist, bayes_egm as egm\n"
        "def model(data):\n"
        "    theta = numpyro.sample('theta', dist.Normal().expand([7, 7]).to_event())\n"
        "    numpyro.sample('x', egm.Ising(theta), obs=data.values)\n"
    )
    files = [str(tmp_path / name) for name in ("own.py", "rows.csv")]
    assert main(["sample", *files, "-o", str(tmp_path / "run")]) == 2
    assert "--assume no-cut-off" in capsys.readouterr().err
    with pytest.raises(egm.InputError, match="Choose among no-cut-off"):
        egm.fit("ising", files[1], assume="nothing")


@pytest.mark.parametrize("maker", [curved, drifting])
def test_a_curve_or_a_drift_leaves_no_edge(maker, tmp_path):
    model, rows, study = maker(1, np.random.default_rng(2))
    egm.fit(model, rows, **study).save(tmp_path)
    fit = egm.load_fit(tmp_path)
    scores = fit.edges.estimate / fit.edges.se
    assert fit.ok and (scores**2).sum() < stats.chi2.isf(1e-3, len(scores))
    assert "relaxed" in json.loads((tmp_path / "fit.json").read_text())["assumptions"].values()
    assert "relaxed the assumption" in egm.report.methods_text(fit)
    naive = egm.fit(model, rows, assume="all", **study).edges
    assert (naive.estimate / naive.se).mean() > 2

    view, factors = GraphView.of(fit, None), np.linspace(0, 2, 201)[:, None]
    lines = curve_charts(view)[0].marks
    assert not any(line.fill for line in lines)
    spread = replace(view, graph=replace(view.graph, draws=view.graph.draws * factors))
    for band, line in zip(curve_charts(spread)[0].marks, lines, strict=False):
        lower, upper = np.sort([0.05 * line.y, 1.95 * line.y], axis=0)
        np.testing.assert_allclose(band.y, np.append(lower, upper[::-1]), atol=1e-9)


def test_each_arm_with_its_own_thresholds_is_a_separate_fit():
    """With node terms and edges of its own, an arm shares nothing with the other."""
    model, rows, study = scale_use(1, np.random.default_rng(3))
    states = np.array(list(itertools.product(range(5), repeat=3)))

    def statistics(x):
        nodes = (x[..., None] == np.arange(1, 5)).reshape(len(x), -1)
        return np.hstack([nodes, 2 * (x[:, [0, 0, 1]] - 2) * (x[:, [1, 2, 2]] - 2)])

    def edges(values):
        means = statistics(values).mean(axis=0)
        loss = lambda x: logsumexp(statistics(states) @ x) - means @ x  # noqa: E731
        return optimize.minimize(loss, np.zeros(15), tol=1e-9).x[12:]

    first, second = (edges(own.iloc[:, :3].to_numpy()) for _, own in rows.groupby("arm"))
    found = egm.fit(model, rows, **study).moderation
    np.testing.assert_array_less(abs(found.estimate - (second - first)), 0.02 * found.se)


@pytest.fixture(scope="module")
def transformed():
    values = normal_chain(np.random.default_rng(4), 1000)[:, :3]
    return values, egm.fit("mixed", frame(np.column_stack([np.exp(values[:, :2]), values[:, 2]])))


def test_a_monotone_skew_changes_no_edge(transformed):
    values, fit = transformed
    wanted = egm.fit("mixed", frame(values), assume="all").edges
    misses = (fit.edges.standardised - wanted.standardised) / wanted.standardised_se
    assert fit.ok and abs(misses).max() < 0.7


def test_a_transformed_column_is_a_density_and_is_predicted_in_its_own_units(transformed):
    fit, grid = transformed[1], np.append(np.linspace(-1, 1, 6000), np.geomspace(1.001, 150, 3000))
    rows = pd.DataFrame({"x0": grid, "x1": 2.0, "x2": 0.0})
    joint, rest = np.exp(fit.log_prob(rows)), np.exp(fit.log_prob(rows[:1].assign(x0=np.nan)))
    assert integrate.trapezoid(joint / rest, grid) == pytest.approx(1, abs=0.005)
    mean = integrate.trapezoid(grid * joint / rest, grid)
    sd = integrate.trapezoid((grid - mean) ** 2 * joint / rest, grid) ** 0.5
    found = analysis.predict(fit, rows[:1], nodes="x0").iloc[0]
    assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), rel=0.03)
    assert analysis.predict_each(fit, rows[:1])["mean"][0] == pytest.approx(mean, rel=0.03)
    drawn = egm.simulate(fit, 4000, given={"x1": 2.0, "x2": 0.0}).x0
    assert abs(drawn.mean() - mean) < 4.5 * sd / 4000**0.5


def test_piles_are_reproduced():
    model, rows, study = piled(1, np.random.default_rng(5))
    rows = rows.mask(abs(rows - 50) < 6, 50)
    fit = egm.fit(model, rows, **study)
    drawn = egm.simulate(fit, 5000)
    for pile in (0, 50, 100):
        np.testing.assert_allclose((drawn == pile).mean(), (rows == pile).mean(), atol=0.02)
    assert fit.ok and (fit.edges.standardised > 0.3).tolist() == [
        True,
        False,
        False,
        True,
        False,
        True,
    ]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(3, 400), st.floats(0.2, 3), st.integers(0, 99))
def test_the_smooth_basis_is_orthonormal_and_starts_with_the_line(count, skew, seed):
    column = np.random.default_rng(seed).random(count) ** skew
    knots, heights = smooth_basis(column)
    values = np.array([np.interp(column, knots, own) for own in heights])
    np.testing.assert_allclose(values @ values.T / count, np.eye(len(values)), atol=1e-6)
    np.testing.assert_allclose(values[0], stats.zscore(column), atol=1e-6)


def test_a_skipped_id_counts_only_if_its_rows_are_alike():
    table = egm.read_table(repeated(1, np.random.default_rng(0))[1])
    shuffled = {"id": np.random.default_rng(0).permutation(table.identifiers["id"])}
    fitter = Fitter("ordinal", replace(table, identifiers=shuffled), None, True, "keep", 0)
    assert fitter.table.assumptions["independent"] == "holds"


def test_items_keyed_in_opposite_ways_are_no_cut_off_and_hide_none():
    path = Path(__file__).parents[2] / "examples/housevotes84.csv"
    votes = egm.read_table(path, columns="V1,V2,V3,V4,V5,V7,V9,V11")
    assert egm.fit("ising", votes).assumptions["no-cut-off"] == "holds"
    with pytest.raises(egm.InputError, match="--min-total 4"):
        egm.fit("ising", votes.select_rows(votes.values.sum(axis=1) >= 4))
