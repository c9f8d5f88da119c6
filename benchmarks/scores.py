"""Do calibrated intervals cover, and how wide are they beside the likelihood's?

    python -m benchmarks.scores [--data FOLDER] [--replications 500]

Each replication draws new data, samples the posterior under the raw log rule, calibrates at those
draws as a run does, and samples again. One compiled HMC serves a batch of replications at a time.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from bayes_egm.models import quartic
from numpyro.distributions import constraints
from numpyro.infer.hmc import hmc
from scipy.special import softmax

import bayes_egm as egm
from bayes_egm.families import ISING
from bayes_egm.model.rows import Rows
from bayes_egm.scores.calibration import calibrate
from bayes_egm.scores.loss import density_loss, graph_loss
from bayes_egm.scores.newton import optimise

RULE = egm.scores.RULES["ratio-log"]
METHODS = ("none", "scalar", "curvature")
PRIOR_SCALE = 10.0
NUM_WARMUP, NUM_DRAWS, BATCH = 20, 300, 25


def ising_case(rng):
    """A ring of 8 nodes with two negative chords, and 1,000 exact draws."""
    matrix = np.zeros((8, 8))
    matrix[np.arange(8), (np.arange(8) + 1) % 8] = 0.4
    matrix[[0, 2], [4, 6]] = -0.3
    matrix += matrix.T
    matrix -= np.diag(matrix.sum(axis=1))
    states = np.array(list(itertools.product((0, 1), repeat=8)))
    mass = softmax(np.einsum("ij,jk,ik->i", states, matrix, states))

    def draw_loss():
        # Every state keeps its place, if only with a count of 0, so that shapes never change.
        counts = rng.multinomial(1000, mass).astype(float)
        return graph_loss(RULE, Rows(ISING.space(8), states.T, counts))

    return "Ising, p = 8, n = 1,000", egm.Theta.from_matrix(matrix).flatten(), draw_loss


def quartic_case(rng):
    """Two coupled columns with two modes each, and 500 draws from a fine grid."""
    truth = {
        "coupling": np.array([0.3]),
        "linear": np.array([0.3, -0.2]),
        "quadratic": np.array([-1.5, -1.0]),
        "quartic": np.array([1.0, 1.0]),
    }
    axis, width = np.linspace(-4, 4, 801, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    heights = jax.jit(jax.vmap(quartic.log_density, (None, 0)))(truth, grid)
    cumulative = softmax(np.asarray(heights, float)).cumsum()
    density = egm.scores.Unnormalized(
        quartic.log_density, truth, egm.scores.Shift(0.5), support=constraints.real
    )

    def draw_loss():
        cells = grid[np.searchsorted(cumulative, rng.random(500) * cumulative[-1])]
        return density_loss(RULE, density, cells + width * rng.uniform(-0.5, 0.5, cells.shape))

    return "Quartic, 2 columns, n = 500", density.flat_theta, draw_loss


@jax.jit
@jax.vmap
def posterior_draws(loss, centre, key):
    """HMC, whitened by the curvature at ``centre``. Returns draws and the rate of acceptance."""

    def potential(theta):
        return theta @ theta / PRIOR_SCALE**2 / 2 - loss(theta)

    curvature, axes = jnp.linalg.eigh(jax.hessian(potential)(centre))
    root = axes / jnp.sqrt(curvature)
    start, transition = hmc(lambda z: potential(centre + root @ z), algo="HMC")
    state = start(
        jnp.zeros_like(centre),
        num_warmup=0,
        step_size=0.5,
        num_steps=3,
        trajectory_length=None,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        rng_key=key,
    )

    def step(state, _):
        state = transition(state)
        return state, (centre + root @ state.z, state.accept_prob)

    draws, accepted = jax.lax.scan(step, state, length=NUM_WARMUP + NUM_DRAWS)[1]
    return draws[NUM_WARMUP:], accepted.mean()


def intervals(truth, draw_loss, num_replications, rng):
    """By method, (replications, 2, d) 95% intervals; and how many calibrations were in doubt."""
    found = {method: [] for method in METHODS}
    unbounded, doubted = np.full(len(truth), np.inf), 0
    for _ in range(-(-num_replications // BATCH)):
        losses = [draw_loss() for _ in range(BATCH)]
        centres = np.array([optimise(loss, truth, -unbounded, unbounded).theta for loss in losses])
        pilots = [None] * BATCH
        for method in METHODS:
            results = [calibrate(*pair, method) for pair in zip(losses, pilots, strict=True)]
            stacked = jax.tree.map(lambda *x: np.stack(x), *(result.loss for result in results))
            keys = jax.random.split(jax.random.key(rng.integers(2**31)), BATCH)
            draws, acceptance = jax.device_get(posterior_draws(stacked, centres, keys))
            if not acceptance.min() > 0.5:
                raise RuntimeError(f"A chain accepted only {acceptance.min():.0%} of its moves.")
            if method == "none":
                pilots = draws
            ends = np.quantile(draws, [0.025, 0.975], axis=1, method="weibull")
            found[method].append(ends.swapaxes(0, 1))
        doubted += sum(bool(result.problems) for result in results)
    return {method: np.concatenate(ends) for method, ends in found.items()}, doubted


def coverage_table(num_replications, seed):
    print("| Model | Calibration | Coverage | Least, over parameters | Most | Relative width |")
    print("|---|---|---|---|---|---|")
    notes = []
    for case in (ising_case, quartic_case):
        rng = np.random.default_rng(seed)
        name, truth, draw_loss = case(rng)
        found, doubted = intervals(truth, draw_loss, num_replications, rng)
        widths = {method: np.diff(ends, axis=1).mean(axis=0) for method, ends in found.items()}
        for method, ends in found.items():
            covered = ((ends[:, 0] < truth) & (truth < ends[:, 1])).mean(axis=0)
            width = np.median(widths[method] / widths["curvature"])
            print(
                f"| {name} | {method} | {covered.mean():.1%} | {covered.min():.1%} "
                f"| {covered.max():.1%} | {width:.2f} |",
                flush=True,
            )
        notes.append(f"{name}: {doubted} of {len(ends)} calibrations reported a problem.")
    print("", *notes, "", sep="\n")


def real_data_table(folder, seed):
    print("| Data | Rows | Width | Error | Verdict |")
    print("|---|---|---|---|---|")
    for name in ("ability_complete", "ability_100"):
        path = folder / f"{name}.csv"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", egm.UntrustedResultWarning)
            exact, score = (
                egm.sample("ising", path, likelihood=likelihood, seed=seed, progress=False)
                for likelihood in ("exact", RULE)
            )
        errors = (score.edges["mean"] - exact.edges["mean"]) / exact.edges["sd"]
        width = (score.edges["sd"] / exact.edges["sd"]).median()
        print(
            f"| {name} | {score.diagnostics['rows']:,} | {width:.2f} "
            f"| {(errors**2).mean() ** 0.5:.2f} | {'ok' if score.ok else 'not ok'} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="holds ability_complete.csv and ability_100.csv")
    parser.add_argument("--replications", type=int, default=500, help="0 skips the coverage")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.replications:
        coverage_table(arguments.replications, arguments.seed)
    if arguments.data:
        real_data_table(arguments.data, arguments.seed)


if __name__ == "__main__":
    main()
