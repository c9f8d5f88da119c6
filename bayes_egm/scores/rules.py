"""Scoring rules M(x) = Φ(ξ) + Ψ(η) of Hiraoka, Hamada and Hori.

ξ and η are the density ratios from a row x to its neighbours φ(x) and φ⁻¹(x), Jacobians included.
Everything here is a function of t = log ξ or log η. In those terms their condition (10) reads

    forward′(t) = eᵗ backward′(−t).
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.model import Array

#: (log ratio, row, neighbour) ↦ one term of a loss. The rows are None unless the rule uses them.
Term = Callable[[Array, Array, Array], Array]

# Past these log ratios a term goes on as a straight line. In single precision the square of a
# ratio overflows at 44, and a probability rounds to 1 at 17.
_POWER_LIMIT = 30.0
_USER_LIMIT = 15.0
_NUM_QUADRATURE_NODES = 32


@dataclass(frozen=True)
class Rule:
    """A proper scoring rule that needs no normalizing constant. See ``RULES``, ``pairwise_rule``
    and ``generic_rule``."""

    name: str


@dataclass(frozen=True)
class RatioRule(Rule):
    """Φ and Ψ as functions of one log ratio.

    Attributes:
        slope: Φ′(1), which sets the rule's scale; None if the terms depend on the rows.
        weighted: whether a weight function multiplies the terms, which may then be zero.
        bottomless: whether Φ falls like −1/α as the ratio goes to zero.
    """

    forward: Term = field(repr=False)
    backward: Term = field(repr=False)
    slope: float | None = field(default=None, repr=False)
    weighted: bool = field(default=False, repr=False)
    bottomless: bool = field(default=False, repr=False)

    @property
    def uses_rows(self) -> bool:
        return self.slope is None

    def terms(self, log_ratios: Array, weights: Array, rows: Array, neighbours: Array) -> Array:
        """(n,) the loss of each row, over m maps.

        Args:
            log_ratios: (2, m, n) log ξ and log η; (1, m, n) if each map is its own inverse.
            weights: likewise; 0 for a term that is left out, and otherwise 1.
            rows: (D, n), or None if the rule does not use them.
            neighbours: (2 or 1, m, D, n), or None.
        """
        total = 0.0
        for term, side in ((self.forward, 0), (self.backward, -1)):
            over_maps = jax.vmap(jax.vmap(term, in_axes=-1), in_axes=(0, None, 0))
            others = None if neighbours is None else neighbours[side]
            values = over_maps(log_ratios[side], rows, others)
            total += values if weights is None else values * weights[side]
        return jnp.sum(total, axis=0)

    def checked_slope(self, rows: np.ndarray, neighbours: np.ndarray) -> float:
        """The mean Φ′(1) over (k, D) pairs of x and φ(x), on which the rule must be proper."""
        return self.slope or _check(self.forward, self.backward, self.weighted, rows, neighbours)


def _straightened(function: Callable[[Array], Array], t: Array, limit: float) -> Array:
    inside = jnp.clip(t, -limit, limit)
    value, slope = jax.jvp(function, (inside,), (jnp.ones_like(inside),))
    return value + jax.lax.stop_gradient(slope) * (t - inside)


def _softplus_and_slope(t: Array) -> tuple[Array, Array]:
    rising = t > 0
    small = jnp.exp(jnp.where(rising, -t, t))
    series = small * (1 - small * (1 / 2 - small * (1 / 3 - small / 4)))
    tail = jnp.where(small < 1e-3, series, jnp.log(1 + small))
    return jnp.where(rising, t, 0) + tail, jnp.where(rising, 1, small) / (1 + small)


@jax.custom_jvp
def _softplus(t: Array) -> Array:
    """log(1 + eᵗ). With one exponential and no log1p, it takes half the time of JAX's own."""
    return _softplus_and_slope(t)[0]


@_softplus.defjvp
def _softplus_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, slope = _softplus_and_slope(*primals)
    return value, slope * tangents[0]


def _log(t: Array, row: Array, neighbour: Array) -> Array:
    return _softplus(t)


def _brier(t: Array, row: Array, neighbour: Array) -> Array:
    return jax.nn.sigmoid(t) ** 2


def _power(factor: float, exponent: float, t: Array, row: Array, neighbour: Array) -> Array:
    return _straightened(lambda s: factor * jnp.exp(exponent * s), t, _POWER_LIMIT)


RATIO_LOG = RatioRule("ratio-log", _log, _log, slope=0.5)
#: The built-in rules, by the name that ``--likelihood`` takes.
RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        RATIO_LOG,
        RatioRule("ratio-brier", _brier, _brier, slope=0.25),
        RatioRule("ratio-flow", partial(_power, 1, 0.5), partial(_power, 1, 0.5), slope=0.5),
        RatioRule(
            "ratio-fisher", partial(_power, -2, -1), partial(_power, 1, 2), 2.0, bottomless=True
        ),
        # Hyvärinen's ½ |∇ log F|² + Δ log F: the limit of ratio-log as the shift goes to zero.
        Rule("score-matching"),
    )
}


def as_rule(rule: Rule | str) -> Rule:
    """Accept a built-in rule's name wherever a rule is expected."""
    if isinstance(rule, RatioRule) or rule == RULES["score-matching"]:
        return rule
    if not isinstance(rule, str) or rule not in RULES:
        raise InputError(
            f"There is no rule {rule!r}. Choose one of {', '.join(RULES)}, or build one with "
            "pairwise_rule or generic_rule."
        )
    return RULES[rule]


def pairwise_rule(
    loss_one: Callable[[Array], Array],
    loss_zero: Callable[[Array], Array] | None = None,
    *,
    weight: Callable[..., Array] | None = None,
    omega: float | Sequence[float] = 1.0,
    name: str = "pairwise",
) -> Rule:
    """The rule that judges a guess at which of u and φ(u) was observed (equation 8).

    The guess is Q = F(u) / (F(u) + ω |φ′(u)| F(φ(u))). The equation's integral over u′ is the sum
    over a density's moves φ, and that over ω is the sum over ``omega``.

    Args:
        loss_one: q ↦ L₁(q), the loss when u was observed and had been given probability q.
        loss_zero: L₀, the same for φ(u); by default L₁. The pair must be strictly proper.
        weight: ρ ≥ 0, a JAX function of the rows u and φ(u), each a vector, and optionally of ω.
        omega: the ratio ω > 0 of the two intervals that are compared, or several.
    """
    omegas = np.atleast_1d(np.asarray(omega, float)).tolist()
    if not omegas or not all(np.ndim(x) == 0 and 0 < x < np.inf for x in omegas):
        raise InputError(f"omega is {omega!r}. Give a positive number, or a list of them.")
    parameters = inspect.signature(weight).parameters.values() if weight else ()
    takes_omega = (
        sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) > 2
    )

    def term(side: int, weighted: bool, t: Array, row: Array, neighbour: Array) -> Array:
        loss, total = loss_one if side > 0 else loss_zero or loss_one, 0.0
        for ratio in omegas:
            shifted = t + side * math.log(ratio)
            value = _straightened(lambda s: loss(jax.nn.sigmoid(-s)), shifted, _USER_LIMIT)
            if weighted and weight:
                pair = (row, neighbour)[::side]
                value *= jnp.reshape(weight(*pair, *[ratio] * takes_omega), ())
            total += value if side > 0 else ratio * value
        return total

    try:
        slope = _check(partial(term, 1, False), partial(term, -1, False))
    except InputError as error:
        raise InputError(
            "The losses are not a strictly proper pair: p L₁(q) + (1 − p) L₀(1 − q) must be least "
            "at q = p, and only there. Try `-jnp.log(q)` or `(1 - q) ** 2` for both."
        ) from error
    terms = partial(term, 1, True), partial(term, -1, True)
    return RatioRule(name, *terms, None if weight else slope, weighted=weight is not None)


def generic_rule(
    phi: Callable[..., Array],
    psi: Callable[..., Array] | None = None,
    *,
    uses_rows: bool = False,
    name: str = "generic",
) -> Rule:
    """The rule Φ(ξ) + Ψ(η) (equation 9).

    Args:
        phi: α ↦ Φ(α), an increasing JAX function of one ratio.
        psi: β ↦ Ψ(β), with Φ′(α) = Ψ′(1/α) / α. By default it is derived from Φ, with Ψ(1) = 0.
        uses_rows: whether the functions are Φ(α, x) and Ψ(β, x), with x the row as a vector.
            The condition is then checked on the data.
    """

    def term(function: Callable, t: Array, row: Array, neighbour: Array) -> Array:
        extra = (row,) if uses_rows else ()
        return _straightened(
            lambda s: jnp.reshape(function(jnp.exp(s), *extra), ()), t, _USER_LIMIT
        )

    forward = partial(term, phi)
    backward = _derived(forward) if psi is None else partial(term, psi)
    return RatioRule(name, forward, backward, None if uses_rows else _check(forward, backward))


def _derived(forward: Term) -> Term:
    """The backward term that condition (10) implies: its slope exactly, its value by quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(_NUM_QUADRATURE_NODES)

    def slope(t: Array, row: Array, neighbour: Array) -> Array:
        return jnp.exp(t) * jax.grad(forward)(-t, neighbour, row)

    def integral(t: Array, row: Array, neighbour: Array) -> Array:
        held = jax.lax.stop_gradient(t)
        points = held * (nodes.astype(t.dtype) + 1) / 2
        slopes = jax.vmap(slope, in_axes=(0, None, None))(points, row, neighbour)
        # The second part is zero, and has the exact first and second derivatives in t.
        value = held / 2 * (slopes @ weights.astype(t.dtype))
        return value + (t - held) * slope((t + held) / 2, row, neighbour)

    return lambda t, x, y: _straightened(lambda s: integral(s, x, y), t, _USER_LIMIT)


def _check(
    forward: Term, backward: Term, weighted: bool = False, rows: Array = None, images: Array = None
) -> float:
    """Raise unless Φ′ > 0 and condition (10) hold on a grid of ratios. Returns the mean Φ′(1)."""
    grid = np.linspace(-8, 8, 65)

    def slopes(t: Array, row: Array, image: Array) -> tuple[Array, Array]:
        return jax.grad(forward)(t, row, image) / jnp.exp(t), jax.grad(backward)(-t, image, row)

    over_grid = jax.vmap(slopes, in_axes=(0, None, None))
    if rows is not None:
        over_grid = jax.vmap(over_grid, in_axes=(None, 0, 0))
    with jax.enable_x64():
        left, right = (np.atleast_2d(side) for side in jax.jit(over_grid)(grid, rows, images))

    def place(wrong: np.ndarray) -> tuple[tuple[int, int], str]:
        pair, point = min(np.argwhere(wrong), key=lambda at: abs(grid[at[1]]))
        at_row = "" if rows is None else f" and x = {rows[pair].round(4).tolist()}"
        return (int(pair), int(point)), f"α = {np.exp(grid[point]):.3g}{at_row}"

    if weighted:
        if not ((left >= 0).all() and left.any() and np.isfinite(left).all()):
            raise InputError(
                "The weight function is negative or not finite at some rows of the data, or zero "
                "at all of them. Return a finite weight of at least 0."
            )
    elif (wrong := ~((left > 0) & np.isfinite(left))).any():
        at, where = place(wrong)
        raise InputError(
            f"Φ′ is {left[at]:.3g} at {where}, but Φ must be increasing: otherwise the true "
            "parameter can be the worst one and not the best. Change Φ, or its sign."
        )
    if (wrong := ~np.isclose(left, right, rtol=1e-5, atol=0)).any():
        at, where = place(wrong)
        raise InputError(
            f"Φ and Ψ break the condition Φ′(α) = Ψ′(1/α) / α, so the estimate would be biased: at "
            f"{where} the two sides are {left[at]:.6g} and {right[at]:.6g}. Correct Ψ, or leave "
            "it out to have it derived from Φ."
        )
    return float(left[:, len(grid) // 2].mean())
