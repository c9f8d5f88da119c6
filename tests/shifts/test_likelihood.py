"""Rows with shifts of their own, against naive enumeration."""

import itertools

import jax
import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive_mixed import read, survey
from scipy import stats
from scipy.special import logsumexp

import bayes_egm as egm
from bayes_egm import engine
from bayes_egm.binding.labels import Labelled, observed_table
from bayes_egm.data.design import Design
from bayes_egm.model import Rows


def log_masses(case, theta, shift, edge_shift):
    """(units, states)."""
    whole = case.enumerate(theta)
    pairs = np.array([[2 * x * y for x, y in itertools.combinations(s, 2)] for s in whole.states])
    log_q = np.log(whole.mass) + shift @ whole.states.T + edge_shift @ pairs.T
    return whole.states, log_q - logsumexp(log_q, axis=1, keepdims=True)


def shifted(case, num_units, seed=0):
    rng, theta = np.random.default_rng(seed), case.theta(seed)
    shift = rng.normal(0, 0.6, (num_units, len(theta.nodes)))
    return theta, shift, rng.normal(0, 0.2, (num_units, len(theta.pairs)))


@pytest.mark.parametrize("name", ["ising", "ordinal"])
def test_the_likelihood_and_its_simulated_gradient_under_gaps_and_weights(name):
    case, rng, unit = naive.CASES[name], np.random.default_rng(1), np.arange(30) % 3
    theta, shift, edge_shift = shifted(case, 3)
    states, log_mass = log_masses(case, theta, shift, edge_shift)
    values = np.array([rng.choice(states, p=np.exp(log_mass[own])) for own in unit])
    values[:, 1:][rng.random(values[:, 1:].shape) < 0.25] = np.nan
    fits = ((values[:, None] == states) | np.isnan(values[:, None])).all(axis=2)
    weights = rng.dirichlet(np.full(30, 5)) * 30

    field = egm.MarkovField(case.family, theta, shift, edge_shift, unit)
    space, own = field.under(Design())
    rows, flat = (
        Rows.from_codes(space, space.encode(values, unit=own), weights),
        field.flat_theta(space, Design(), own),
    )

    def naive_total(flat):
        parts = space.unflatten(flat), space.shifts(flat), space.edge_shifts(flat)
        return weights @ logsumexp(np.where(fits, log_masses(case, *parts)[1][unit], -np.inf), 1)

    base = space.look_up(space.log_base, rows.complete().codes).sum(0) @ rows.complete().counts
    found = (
        rows.statistics @ flat + base - 30 * engine.exact_at(engine.exact_normalizer(rows), flat)
    )
    assert found == pytest.approx(naive_total(flat), abs=1e-8)

    gradient = [
        (naive_total(flat + h) - naive_total(flat - h)) / 2e-5 for h in 1e-5 * np.eye(len(flat))
    ]
    chains = engine.Population.from_data(rows, 200, rng)
    runs = [
        engine.simulate(chains, flat, engine.random_key(rng), 20, 50).moments for _ in range(20)
    ]
    runs = rows.statistics - 30 * np.array(runs)
    limit = stats.t.isf(1e-5, 19) * stats.sem(runs) + 1e-4
    np.testing.assert_array_less(np.abs(runs.mean(axis=0) - gradient), limit)


def test_the_distribution_on_its_own_gives_each_row_its_own_z():
    case = naive.CASES["ising"]
    theta, shift, edge_shift = shifted(case, 5)
    states, log_mass = log_masses(case, theta, shift, edge_shift)
    field = egm.Ising(theta, shift, edge_shift)
    np.testing.assert_allclose(field.log_prob(states[3:8]), log_mass[range(5), range(3, 8)], 1e-5)
    drawn = np.asarray(field.sample(jax.random.key(0), (4000,)))
    means = np.exp(log_mass) @ states
    assert (abs(drawn.mean(axis=0) - means) < 4.5 * np.sqrt(means * (1 - means) / 4000)).all()


def test_a_shift_of_a_mixed_node_is_per_unit_as_typed():
    """A continuous node's mean moves by the shift times its variance."""
    table = read(survey(300))
    table = table.select_columns([n for n, kind in table.kinds.items() if kind == "continuous"])
    family = egm.families.mixed(table)
    shift = np.array([[0.0], [0.5]]) / table.values.std(axis=0)
    theta = egm.Theta(np.zeros(family.space(2).node_shape), np.zeros(1))
    field = egm.MarkovField(family, theta, shift)
    space, unit = field.under(Design())
    logits = space.local.node_logits(space.localise(field.flat_theta(space, Design(), unit), 1))
    means = (space.masses(logits) * space.values).sum(axis=1)
    np.testing.assert_allclose(means, table.values.mean(0) + shift[1] * table.values.var(0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shift": np.zeros(4)}, "`shift` has shape"),
        ({"edge_shift": np.zeros((2, 4)), "unit": [0, 1]}, "6 columns, one for each pair"),
        ({"unit": [0, 1]}, "`unit` needs"),
        ({"shift": np.zeros((2, 4)), "edge_shift": np.zeros((3, 6))}, "equally many rows"),
        ({"shift": np.zeros((2, 4)), "unit": [1, 2]}, "from 0 to 1"),
        ({"shift": np.zeros((2, 4)), "unit": [0.5, 1]}, "whole number"),
    ],
)
def test_shifts_of_the_wrong_shape_are_named(arguments, message):
    with pytest.raises(egm.InputError, match=message):
        egm.Ising(np.zeros((4, 4)), **arguments)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.permutations(range(6)), st.permutations(range(4)), st.integers(2, 4))
def test_picked_rows_and_columns_keep_their_names_though_all_values_are_alike(rows, columns, most):
    whole = Labelled.of(egm.Table(np.ones((6, 4)), tuple("abcd"), rows=list("uvwxyz")))
    picked = np.where(whole.values[rows][:most, columns] > 0, 1, 0).astype(float)[:, :most] * 2
    found = observed_table(picked, whole)
    assert found.names == tuple("abcd"[at] for at in columns[:most])
    assert list(found.rows) == ["uvwxyz"[at] for at in rows[:most]]
    assert list(found.places) == rows[:most] and (found.values == 2).all()
    assert observed_table(np.roll(picked, 1, axis=0), whole) is None
