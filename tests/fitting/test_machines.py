"""Tiny Boltzmann machines against naive enumeration of their visible and hidden nodes."""

import functools
import itertools

import jax
import numpy as np
import pytest
from naive import ising

import bayes_egm as egm
from bayes_egm.engine.bipartite import summed_sides
from bayes_egm.engine.log_z import annealed_rows, exact_log_z
from bayes_egm.engine.policy import Budget
from bayes_egm.fitting import (
    BoltzmannFit,
    ContrastiveDivergence,
    Diagonal,
    Persistent,
    assess_boltzmann,
    fit_boltzmann,
    load_fit,
    simulate,
)
from bayes_egm.model import GAP
from bayes_egm.model.layers import layer_mask
from bayes_egm.model.machine import Machine
from bayes_egm.optimisers.minibatch import Centring, Minibatches

HIDDEN = {"rbm": (3,), "bm": (3,), "dbm": (2, 1, 1)}
ROWS = np.array([[1, 0, 1, 1], [0, 0, 0, 1], [1, np.nan, 0, np.nan], [np.nan, 1, 1, 0]])


class Tiny:
    def __init__(self, kind, scale=0.6):
        mask = layer_mask(kind, 4, HIDDEN[kind])
        self.case = ising(len(mask))
        theta = self.case.theta(1, scale)
        self.allowed = mask[np.triu_indices(len(mask), 1)]
        self.theta = egm.Theta(theta.nodes, theta.pairs * self.allowed)
        self.truth, flat = self.case.enumerate(self.theta), self.theta.flatten()
        self.machine = Machine.build(kind, (4, *HIDDEN[kind]))
        self.fit = BoltzmannFit(
            space=self.machine,
            names=tuple("abcd"),
            coding={},
            kind=kind,
            hidden=HIDDEN[kind],
            method="persistent",
            num_rows=1,
            log_z=exact_log_z(self.machine, flat),
            log_likelihood=0.0,
            log_likelihood_error=0.0,
            _flat=flat,
            _errors=np.nan * flat,
            _unbounded=np.zeros(len(flat), bool),
            _examples=np.zeros((len(mask), 1)),
        )

    def joint(self, rows):
        """(rows, states) p(state) where it agrees with the row."""
        visible = self.truth.states[None, :, :4]
        return ((visible == rows[:, None]) | np.isnan(rows)[:, None]).all(axis=2) * self.truth.mass

    def given(self, rows):
        return self.joint(rows) / self.joint(rows).sum(axis=1, keepdims=True)


@pytest.fixture(scope="module", params=HIDDEN)
def tiny(request):
    return Tiny(request.param)


def test_the_exact_marginal_likelihood(tiny):
    expected = np.log(tiny.joint(ROWS).sum(axis=1))
    table = tiny.fit.marginal_likelihood(ROWS, constants="exact")
    np.testing.assert_allclose(table.log_likelihood, expected, atol=1e-9)
    assert not table.se.any()
    assert tiny.fit.log_z.value == pytest.approx(tiny.truth.log_z)


@pytest.mark.parametrize("constants", ["geyer", "annealed"])
def test_chibs_estimate_is_within_its_error(tiny, constants):
    expected = np.log(tiny.joint(ROWS).sum(axis=1))
    table = tiny.fit.marginal_likelihood(ROWS, constants=constants)
    assert table.se.between(1e-4, 0.1).all()
    assert (np.abs(table.log_likelihood - expected) < 4 * table.se).all()
    assert abs(table.attrs["mean"] - expected.mean()) < 4 * table.attrs["se"]


def test_collapsed_geyer_weights_are_flagged():
    with pytest.warns(egm.UntrustedResultWarning, match="collapsed"):
        Tiny("bm", scale=6).fit.marginal_likelihood(ROWS, constants="geyer")


def test_a_sum_in_several_parts_matches_the_sum_over_the_other_side():
    machine, rng = Machine.build("rbm", (300, 13)), np.random.default_rng(0)
    biases, weights = rng.normal(size=313), rng.normal(0, 0.2, (300, 13))
    theta = machine.from_packed(np.append(biases, weights))
    states = np.array(list(itertools.product((0, 1), repeat=13)))
    terms = states @ biases[300:] + np.logaddexp(0, states @ weights.T + biases[:300]).sum(axis=1)
    nothing = np.full((313, 1), GAP)
    assert summed_sides(machine, theta, nothing) == pytest.approx(np.logaddexp.reduce(terms))
    assert exact_log_z(machine, theta, Budget(2**20, 0, 0)) is None


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        *((kind, Persistent()) for kind in HIDDEN),
        ("rbm", Diagonal(20_000)),
        ("bm", Diagonal(20_000)),
    ],
)
def test_the_minibatch_gradient_is_that_of_the_marginal_likelihood(kind, method):
    tiny = Tiny(kind)
    machine = tiny.machine
    rows = ROWS[:2] if machine.kind == "rbm" and method == Persistent() else ROWS
    codes = np.tile(machine.encode(rows, tiny.fit.names), 2500).T
    gaps = codes == GAP if len(rows) > 2 else None
    chains = machine.split(np.zeros((machine.num_nodes, 4000), np.float32))
    source = Minibatches(machine, method, codes.clip(0), gaps, len(codes), chains)
    packed, step = machine.to_packed(tiny.fit._flat).astype(np.float32), jax.jit(Minibatches.step)
    gradients = []
    # Only Gibbs chains have a start to forget, and the diagonal method runs none for a bm.
    has_chains = kind != "bm" or not isinstance(method, Diagonal)
    for index in range(120 + 40 * has_chains):
        source, noisy = step(source, packed, jax.random.key(index))
        gradients.append(machine.from_packed(np.asarray(noisy.gradient, float)))
    # Packing doubles a weight, so a gradient in the weights is a quarter of that in θ, unpacked.
    factors = np.append(np.ones(machine.num_nodes), 4 * tiny.allowed)
    batches = np.reshape(gradients[-120:], (20, 6, -1)).mean(axis=1) * factors
    expected = (tiny.given(rows).mean(axis=0) @ tiny.truth.statistics - tiny.truth.mean) * (
        factors > 0
    )
    errors = batches.std(axis=0, ddof=1) / 20**0.5
    assert errors.max() < 0.005
    bias = 0 if has_chains else 0.1 / 32  # of a ratio over 32 draws
    assert (np.abs(batches.mean(axis=0) - expected) <= 5 * errors + 2e-4 + bias).all()


def test_centring_is_a_change_of_coordinates(tiny):
    machine, rng = tiny.machine, np.random.default_rng(0)
    centring = Centring(machine, rng.random(machine.num_nodes))
    position = machine.to_packed(tiny.fit._flat)
    gradient = machine.to_packed(rng.normal(size=machine.size))
    np.testing.assert_allclose(centring.from_theta(centring.to_theta(position)), position)
    slope = float(centring.pull_back(gradient) @ position)
    assert slope == pytest.approx(gradient @ centring.to_theta(position), rel=1e-4)


def test_features_completions_and_reconstructions(tiny):
    rows, states = np.repeat(ROWS, 16, axis=0), tiny.truth.states
    same_hidden = (states[:, None, 4:] == states[None, :, 4:]).all(axis=2) * tiny.truth.mass
    rebuilt = same_hidden @ states[:, :4] / same_hidden.sum(axis=1, keepdims=True)
    for found, values in (
        (tiny.fit.features(rows), states[:, 4:]),
        (tiny.fit.complete(rows), states[:, :4]),
        (tiny.fit.reconstruct(rows), rebuilt),
    ):
        copies = found.to_numpy().reshape(4, 16, -1)
        miss = np.abs(copies.mean(axis=1) - tiny.given(ROWS) @ values)
        assert (miss < 5 * copies.std(axis=1, ddof=1) / 4 + 1e-6).all()


def test_generated_rows_with_a_pixel_held(sum_nothing):
    tiny = Tiny("dbm")
    sum_nothing()
    rows = simulate(tiny.fit, 2048, given={"b": 1})
    expected = tiny.given(np.array([[np.nan, 1, np.nan, np.nan]]))[0] @ tiny.truth.states[:, :4]
    assert (np.abs(rows.mean() - expected) <= 4 * rows.std() / 2048**0.5 + 1e-9).all()


def two_clusters(num_rows, seed):
    """Rows of 10 noisy copies of one coin, and their true log-likelihood."""
    rng = np.random.default_rng(seed)
    rows = 1.0 * (rng.random((num_rows, 10)) < np.where(rng.random((num_rows, 1)) < 0.5, 0.1, 0.9))
    ones = rows.sum(axis=1)
    return rows, np.log(
        (0.9**ones * 0.1 ** (10 - ones) + 0.1**ones * 0.9 ** (10 - ones)) / 2
    ).mean()


@functools.cache
def trained(kind, hidden, method, gaps):
    rows, test = two_clusters(2000, 0)[0], two_clusters(2000, 1)[0]
    rows[np.random.default_rng(2).random(rows.shape) < gaps] = np.nan
    return fit_boltzmann(kind, rows, hidden=hidden, test=test, method=method, max_steps=2000)


@pytest.mark.parametrize(
    ("kind", "hidden", "method", "gaps"),
    [
        ("rbm", 2, None, 0),
        ("rbm", 2, ContrastiveDivergence(5), 0),
        ("bm", 2, None, 0),
        ("dbm", (2, 1), None, 0.1),
    ],
)
def test_training_nears_the_true_log_likelihood(kind, hidden, method, gaps, tmp_path):
    result, (test, best) = trained(kind, hidden, method, gaps), two_clusters(2000, 1)
    assert best - 0.06 < result.test_log_likelihood < best + 0.01
    assert len(result.edges) == layer_mask(kind, 10, hidden).sum() / 2
    assert result.edges.estimate.ne(0).sum() == np.count_nonzero(result.theta.pairs)
    result.save(tmp_path)
    assert load_fit(tmp_path).log_prob(test).mean() == pytest.approx(result.test_log_likelihood)


def test_a_full_machine_keeps_edges_within_layers_only_where_they_help():
    rows, test = two_clusters(2000, 0)[0], two_clusters(2000, 1)[0]
    full, restricted = (trained(kind, 2, None, 0) for kind in ("bm", "rbm"))
    np.testing.assert_array_equal(full.theta.pairs, restricted.theta.pairs)
    assert "restricted machine" in full.notices[-1]
    # Three tied pairs are more than two hidden units can explain beside the coin.
    for table in (rows, test):
        table[:, 1:6:2] = abs(table[:, :6:2] - (np.arange(2000) % 50 == 0)[:, None])
    full, restricted = (fit_boltzmann(kind, rows, test=test, hidden=2) for kind in ("bm", "rbm"))
    assert full.test_log_likelihood > restricted.test_log_likelihood + 0.1


def test_a_machine_from_elsewhere_is_judged_as_enumeration_does():
    tiny = Tiny("rbm")
    rows = tiny.truth.draw(50, 0)[:, :4]
    found = assess_boltzmann("rbm", tiny.theta, rows, hidden=3, test=ROWS)
    assert found.test_log_likelihood == pytest.approx(np.log(tiny.joint(ROWS).sum(axis=1)).mean())
    with pytest.raises(egm.InputError, match="leaves apart"):
        assess_boltzmann("rbm", Tiny("bm").theta, rows, hidden=3)


def test_annealing_the_hidden_units_of_complete_rows_gives_their_sum():
    tiny = Tiny("bm", scale=1.5)
    codes, rng = tiny.machine.encode(ROWS[:2], tiny.fit.names), np.random.default_rng(0)
    values, errors = annealed_rows(tiny.machine, tiny.fit._flat, codes, rng, 100, 64)
    expected = np.log(tiny.joint(ROWS[:2]).sum(axis=1)) + tiny.truth.log_z
    assert (abs(values - expected) < 4 * errors).all()
    assert errors.max() < 0.05


def test_diagonal_learns_until_its_weights_collapse_and_says_so():
    with pytest.warns(egm.UntrustedResultWarning, match="collapsed"):
        result = fit_boltzmann("rbm", two_clusters(2000, 0)[0], hidden=2, method=Diagonal(1000))
    assert result.log_likelihood > 10 * np.log(0.5) + 0.3


def test_a_fit_cut_short_says_so():
    with pytest.warns(egm.UntrustedResultWarning, match="max_steps="):
        fit_boltzmann("rbm", two_clusters(2000, 0)[0], hidden=2, max_steps=100)


def test_a_constant_column_keeps_a_little_probability():
    rows = two_clusters(2000, 0)[0]
    rows[:, 0] = 0
    result = fit_boltzmann("rbm", rows, hidden=2, max_steps=2000)
    assert -11 < result.log_prob([[1, *[np.nan] * 9]])[0] < -6
    assert "never changes in column 'x1'" in result.notices[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": 0}, "at least 1"),
        ({"hidden": (4, 2)}, "choose dbm"),
        ({"hidden": 10**6}, "at most 3,000"),
        ({"hidden": 2, "image_shape": (3, 3)}, "10 columns"),
        ({"hidden": 2, "method": "cd"}, "ContrastiveDivergence"),
        ({"hidden": 2, "step_size": 0}, "above 0"),
        ({"hidden": 2, "data": np.eye(4)}, "at least 10 rows"),
        ({"hidden": 2, "data": 3 * np.eye(12)}, "threshold="),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(egm.InputError, match=message):
        fit_boltzmann("rbm", **{"data": two_clusters(50, 0)[0]} | options)
