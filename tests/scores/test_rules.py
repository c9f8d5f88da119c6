"""Each rule against its definition: by quadrature for densities, by enumeration for families."""

import functools

import jax
import jax.numpy as jnp
import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.distributions import constraints, transforms
from scipy.special import expit, softmax

from bayes_egm import InputError
from bayes_egm.model.rows import Rows
from bayes_egm.scores import (
    RULES,
    Flip,
    Map,
    Scale,
    Shift,
    Step,
    Unnormalized,
    generic_rule,
    pairwise_rule,
)
from bayes_egm.scores.loss import density_loss, graph_loss

RATIO_RULES = ("ratio-log", "ratio-brier", "ratio-flow", "ratio-fisher")
# Φ and Ψ of the built-in rules, as functions of a plain ratio.
PLAIN = {
    "ratio-log": (np.log1p, np.log1p),
    "ratio-brier": (lambda a: (a / (1 + a)) ** 2,) * 2,
    "ratio-flow": (np.sqrt, np.sqrt),
    "ratio-fisher": (lambda a: -2 / a, np.square),
}
CUSTOM = {
    # The spherical score, weighted by a function that is not symmetric in its two rows.
    "pairwise": lambda: pairwise_rule(
        lambda q: -q / jnp.hypot(q, 1 - q), weight=lambda u, v: jnp.exp(u[0] / 3 - v[-1] ** 2 / 9)
    ),
    # A proper pair whose two losses differ.
    "uneven": lambda: pairwise_rule(lambda q: -jnp.log(q) + q, lambda q: 1 - q),
    "derived": lambda: generic_rule(lambda a: a**0.3),
    "by row": lambda: generic_rule(lambda a, x: (2 + jnp.sin(x[0])) * jnp.log1p(a), uses_rows=True),
}


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


@functools.cache
def rule_named(name):
    return RULES[name] if name in RULES else CUSTOM[name]()


def quartic(theta, x):
    return theta[0] * x - theta[1] * x**2 / 2 - x**4 / 20


def gamma(theta, x):
    return theta[0] * jnp.log(x) - theta[1] * x


def losses_at(loss, thetas):
    return np.asarray(jax.jit(jax.vmap(loss.row_losses))(np.atleast_2d(thetas)))


def assert_least_at_truth(loss, truth, mass):
    """The expected loss rises by the same amount on both sides, and is higher further out."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(6, len(truth)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    steps = np.array([0, 1e-3, -1e-3, 0.2, -0.2])
    thetas = truth + (steps[:, None, None] * directions).reshape(-1, len(truth))
    centre, up, down, *far = (losses_at(loss, thetas) @ mass).reshape(len(steps), -1)
    assert (np.array([up, down, *far]) > centre).all()
    # The minimum of the parabola through the three inner points.
    assert np.abs(1e-3 * (up - down) / (2 * (up + down - 2 * centre))).max() < 2e-5


@pytest.mark.parametrize("name", [*RULES, *CUSTOM])
def test_expected_loss_of_a_density_is_least_at_the_truth(name):
    truth, grid = np.array([0.4, 0.8]), np.linspace(-5.5, 5.5, 200)
    density = Unnormalized(quartic, truth, Shift(0.7), support=constraints.real)
    loss = density_loss(rule_named(name), density, grid)
    assert_least_at_truth(loss, truth, softmax(quartic(truth, grid)))


@pytest.mark.parametrize(
    ("name", "transformation"),
    [
        ("ratio-log", Scale(1.6)),
        ("ratio-brier", Scale(0.5)),
        ("ratio-log", Shift(0.5)),  # partial: it leaves the support near zero
        ("ratio-log", Map(jnp.log1p, jnp.expm1)),
        ("ratio-log", transforms.PowerTransform(1.3)),
        ("score-matching", None),
    ],
)
def test_jacobians_keep_the_truth_for_positive_data(name, transformation):
    truth, logs = np.array([4.0, 2.0]), np.linspace(-5, 3.3, 3000)
    grid = np.exp(logs)
    loss = density_loss(RULES[name], Unnormalized(gamma, truth, transformation), grid)
    assert_least_at_truth(loss, truth, softmax(gamma(truth, grid) + logs))


def test_several_shift_vectors_keep_the_truth_in_two_dimensions():
    def log_density(theta, x):
        return theta[0] * x[0] * x[1] + theta[1] * x[1] - jnp.sum(x**4) / 4

    axis, truth = np.linspace(-3.6, 3.6, 50), np.array([0.6, -0.3])
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    density = Unnormalized(log_density, truth, Shift([[0.5, 0.2], [-0.3, 0.6], [0, 1]]))
    mass = softmax(truth[0] * grid.prod(axis=1) + truth[1] * grid[:, 1] - (grid**4).sum(axis=1) / 4)
    assert_least_at_truth(density_loss(RULES["ratio-log"], density, grid), truth, mass)


def test_a_partial_step_keeps_the_truth():
    truth, scale = np.array([0.9, 0.4]), np.arange(5.0)
    density = Unnormalized(quartic, truth, Step(), support=constraints.integer_interval(0, 4))
    loss = density_loss(RULES["ratio-flow"], density, scale)
    assert_least_at_truth(loss, truth, softmax(quartic(truth, scale)))


def enumerated(family, rule):
    case = naive.CASES[family]
    if family == "poisson":  # where the family's sums stop
        case = case._replace(supports=[list(row) for row in case.space.values])
    theta = case.theta(seed=1)
    found = case.enumerate(theta)
    observations = Rows(case.space, case.space.encode(found.states), found.mass)
    return graph_loss(rule, observations), theta.flatten(), found


@pytest.mark.parametrize(
    ("family", "name"),
    [
        *(("ising", name) for name in (*RATIO_RULES, "pairwise", "by row")),
        *(("ordinal", name) for name in (*RATIO_RULES, "pairwise")),
        ("poisson", "ratio-log"),
        ("truncated_poisson", "ratio-fisher"),
        ("blume_capel", "ratio-brier"),
        ("distance", "ratio-flow"),
    ],
)
def test_expected_loss_of_a_family_is_least_at_the_truth(family, name):
    loss, truth, found = enumerated(family, rule_named(name))
    assert_least_at_truth(loss, truth, found.mass)


def flip_ratios(found):
    """(states, p) p(x with one bit flipped) / p(x)."""
    index = np.arange(len(found.mass))[:, None]
    return found.mass[index ^ (1 << np.arange(found.states.shape[1]))] / found.mass[index]


@pytest.mark.parametrize(
    ("name", "known_form"),
    [
        ("ratio-log", lambda r: 2 * -np.log(1 / (1 + r))),  # twice −log p(x_j | the rest)
        ("ratio-brier", lambda r: 2 * (1 / (1 + 1 / r)) ** 2),  # Hyvärinen's ratio matching
        ("ratio-flow", lambda r: 2 * np.exp(np.log(r) / 2)),  # exp((E(x) − E(x′)) / 2)
        ("ratio-fisher", lambda r: r**2 - 2 / r),
    ],
)
def test_special_cases_with_bit_flips(name, known_form):
    loss, truth, found = enumerated("ising", RULES[name])
    expected = known_form(flip_ratios(found)).sum(axis=1)
    np.testing.assert_allclose(losses_at(loss, truth)[0], expected, rtol=1e-9)


def test_the_fisher_rule_is_the_discrete_fisher_divergence():
    loss, truth, found = enumerated("ising", RULES["ratio-fisher"])
    other = naive.CASES["ising"].theta(seed=2)
    gaps = flip_ratios(naive.CASES["ising"].enumerate(other)) - flip_ratios(found)
    away, at_truth = losses_at(loss, [other.flatten(), truth]) @ found.mass
    assert away - at_truth == pytest.approx(found.mass @ (gaps**2).sum(axis=1))


def test_flips_of_a_users_density_agree_with_the_family():
    loss, truth, found = enumerated("ising", RULES["ratio-brier"])
    j, k = np.triu_indices(4, 1)
    density = Unnormalized(lambda t, x: t[:4] @ x + 2 * t[4:] @ (x[j] * x[k]), truth, Flip())
    own = density_loss(RULES["ratio-brier"], density, found.states)
    np.testing.assert_allclose(losses_at(own, truth), losses_at(loss, truth), rtol=1e-9)


def test_the_shift_rule_tends_to_score_matching():
    theta, x = np.array([0.4, 0.8]), np.linspace(-2, 2, 8)
    slope, curvature = theta[0] - theta[1] * x - x**3 / 5, -theta[1] - 3 * x**2 / 5
    matching = slope**2 / 2 + curvature
    loss = density_loss(RULES["score-matching"], Unnormalized(quartic, theta), x)
    np.testing.assert_allclose(losses_at(loss, theta)[0], matching)

    gaps = []
    for shift in (0.1, 0.01):
        loss = density_loss(RULES["ratio-log"], Unnormalized(quartic, theta, Shift(shift)), x)
        scaled = (losses_at(loss, theta)[0] - 2 * np.log(2)) * 2 / shift**2
        gaps.append(np.abs(scaled - matching).max())
    assert gaps[1] < 1e-3
    assert gaps[0] / gaps[1] == pytest.approx(100, rel=0.05)


def test_the_constructions_give_back_the_built_in_rules():
    t = np.linspace(-6, 6, 13)[None, None].repeat(2, axis=0)

    def terms(rule):
        def values(t):
            return rule.terms(t, None, None, None)

        def slopes(t):
            return jax.jvp(values, (t,), (jnp.ones_like(t),))[1]

        return np.array(jax.jit(lambda t: (values(t), *jax.jvp(slopes, (t,), (t * 0 + 1,))))(t))

    for rule, name, offset in (
        (pairwise_rule(lambda q: -jnp.log(q)), "ratio-log", 0),
        (pairwise_rule(lambda q: (1 - q) ** 2), "ratio-brier", 0),
        (generic_rule(jnp.sqrt, jnp.sqrt), "ratio-flow", 0),
        (generic_rule(lambda a: -2 / a), "ratio-fisher", 1),  # a derived Ψ is 0 at 1
    ):
        found = terms(rule) + np.array([offset, 0, 0])[:, None]
        np.testing.assert_allclose(found, terms(RULES[name]), rtol=1e-8, atol=1e-12)


@jax.jit
def every_term(t):
    def one(term):
        return jax.value_and_grad(term)(t, None, None)

    return {name: (one(RULES[name].forward), one(RULES[name].backward)) for name in RATIO_RULES}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(-25, 25))
def test_terms_match_their_formulas(t):
    found = every_term(np.float64(t))
    for name, functions in PLAIN.items():
        for (value, _), function in zip(found[name], functions, strict=True):
            assert float(value) == pytest.approx(function(np.exp(t)), rel=1e-10, abs=0)
    assert float(found["ratio-log"][0][1]) == pytest.approx(expit(t), rel=1e-12, abs=0)


def test_the_log_rule_has_its_curvature_at_a_ratio_of_one():
    assert jax.jit(jax.hessian(RULES["ratio-log"].forward))(0.0, None, None) == 0.25


@pytest.mark.parametrize("t", [-1e6, -200.0, 200.0, 1e6])
def test_far_tails_stay_finite_in_single_precision(t):
    assert np.isfinite(jax.tree.leaves(every_term(np.float32(t)))).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: generic_rule(jnp.log1p, jnp.sqrt), "break the condition"),
        (lambda: generic_rule(lambda a: -jnp.sqrt(a), lambda b: -jnp.sqrt(b)), "increasing"),
        (lambda: pairwise_rule(lambda q: 1 - q), "not a strictly proper pair"),
    ],
)
def test_an_improper_rule_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_rule_that_uses_rows_is_checked_on_the_data():
    def term(a, x):
        return jnp.exp(x[0]) * jnp.log1p(a)

    rule = generic_rule(term, term, uses_rows=True)
    with pytest.raises(InputError, match=r"break the condition.*x = "):
        density_loss(rule, Unnormalized(quartic, np.ones(2), Shift(1)), np.linspace(-2, 2, 8))


def test_the_pairwise_rule_is_equation_8_for_any_omega():
    def density(x):
        return np.exp(-(x**2) / 2)

    def rho(u, v, omega):
        return (1 + (u - 2 * v) ** 2) / omega**2

    def guess(u, v, omega):
        return density(u) / (density(u) + omega * density(v))

    x, omegas = np.linspace(-2, 2, 9), (0.5, 3.0)
    expected = sum(
        rho(x, x + 1, w) * (1 - guess(x, x + 1, w)) ** 2
        + w * rho(x - 1, x, w) * (1 - guess(x, x - 1, 1 / w)) ** 2
        for w in omegas
    )
    rule = pairwise_rule(lambda q: (1 - q) ** 2, weight=rho, omega=omegas)
    neighbours = np.array([x + 1, x - 1])[:, None, None]
    log_ratios = np.log(density(neighbours[:, :, 0]) / density(x))
    np.testing.assert_allclose(jax.jit(rule.terms)(log_ratios, None, x[None], neighbours), expected)
    assert rule.checked_slope(x[:, None], x[:, None] + 1) > 0
