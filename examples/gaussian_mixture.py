"""Redraw Figure 2 of Hiraoka, Hamada and Hori: the error of the shift rule against the shift.

    python examples/gaussian_mixture.py --figure gaussian_mixture.png

Each sample has 100 draws from 0.7 N(0, 1) + 0.3 N(6, 1), and the weight 0.3 is to be estimated.
"""

import argparse
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpyro.distributions import constraints
from scipy.optimize import minimize_scalar

from bayes_egm import UntrustedResultWarning, scores

WEIGHT, DISTANCE, NUM_ROWS = 0.3, 6, 100
SHIFTS = range(1, 16)
BOUNDS = {"weight": (0, 1)}


def log_density(parameters, x):
    weight = parameters["weight"]
    return jnp.logaddexp(jnp.log1p(-weight) - x**2 / 2, jnp.log(weight) - (x - DISTANCE) ** 2 / 2)


def maximum_likelihood(x):
    first, second = np.exp(-(x**2) / 2), np.exp(-((x - DISTANCE) ** 2) / 2)
    return minimize_scalar(lambda w: -np.log((1 - w) * first + w * second).sum(), bounds=(0, 1)).x


def estimates(x):
    """Every method's estimate of the weight from one sample, and the shift that was chosen."""
    density = scores.Unnormalized(log_density, {"weight": 0.5}, support=constraints.real)
    shifts = [scores.Shift(a) for a in SHIFTS]
    with warnings.catch_warnings():
        # A poor shift rests on a few rows and says so. Here its error is what is being measured.
        warnings.simplefilter("ignore", UntrustedResultWarning)
        matching = scores.estimate(density, x, "score-matching", bounds=BOUNDS)
        selection = scores.leave_worst_one_out(density, x, shifts, bounds=BOUNDS)
    return {
        "maximum likelihood": maximum_likelihood(x),
        "score matching": float(matching.parameters["weight"]),
        **{f"a = {a}": w for a, w in zip(SHIFTS, selection.estimates["weight"], strict=True)},
        "leave-worst-one-out": float(selection.estimate.parameters["weight"]),
        "chosen": selection.transformation.by,
    }


def study(num_samples, seed=0):
    """Each method's mean squared error with its standard error, and the chosen shifts."""
    rng = np.random.default_rng(seed)
    shape = (num_samples, NUM_ROWS)
    samples = rng.normal(size=shape) + DISTANCE * (rng.random(shape) < WEIGHT)
    table = pd.DataFrame([estimates(x) for x in samples])
    chosen = table.pop("chosen")
    squares = (table - WEIGHT) ** 2
    return pd.DataFrame({"mse": squares.mean(), "se": squares.sem()}), chosen


def draw(errors):
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    curve = errors.loc[["score matching", *(f"a = {a}" for a in SHIFTS)]]
    axes.errorbar([0, *SHIFTS], curve["mse"], 2 * curve["se"], fmt="o-", label="shift rule ± 2 se")
    for name, style in (("leave-worst-one-out", "--"), ("maximum likelihood", "-")):
        axes.axhline(errors.loc[name, "mse"], color="0.25", linestyle=style, label=name)
    axes.set(yscale="log", xticks=[0, *SHIFTS], ylabel="Mean squared error of the weight")
    axes.set_xlabel("Shift a (0 is score matching)")
    axes.legend(loc="upper center", frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figure", help="where to save the picture")
    arguments = parser.parse_args()
    errors, chosen = study(arguments.samples, arguments.seed)
    print(errors.to_string(float_format="{:.5f}".format))
    print(
        f"Leave-worst-one-out chose a = {DISTANCE} in {(chosen == DISTANCE).mean():.0%} of samples."
    )
    if arguments.figure:
        draw(errors).savefig(arguments.figure, dpi=120)


if __name__ == "__main__":
    main()
