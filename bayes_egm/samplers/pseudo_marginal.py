"""``--likelihood pseudo-marginal``: HMC whose acceptance test has an unbiased likelihood.

The chain targets the prior times the absolute value of the estimate. Its draws, each counted with
the sign of its estimate, then give the true posterior (Lyne et al., 2015).
"""

import logging

import numpy as np
from scipy.special import logsumexp

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.engine import NUM_PARTICLES, run_sweeps
from bayes_egm.likelihoods.geyer import COLLAPSE, diagonal_bank
from bayes_egm.likelihoods.joint import Joint
from bayes_egm.likelihoods.likelihood import Likelihood
from bayes_egm.likelihoods.unbiased import BLOCK, FEWEST_BLOCKS, UnbiasedDiagonal, log_variance
from bayes_egm.model import Rows
from bayes_egm.samplers.estimated import EstimatedHamiltonian
from bayes_egm.samplers.kernel import Draws, Kernel
from bayes_egm.samplers.methods import DiagonalMethod, Prepared
from bayes_egm.samplers.runtime import Runtime

logger = logging.getLogger("bayes_egm")

#: The most blocks in one estimate, and the draws from which the weights' spread is judged.
_MOST_BLOCKS, _TRIAL_DRAWS = 512, 16 * BLOCK
_SWEEPS = 20
#: Beyond this variance of the log-likelihood's estimate, a chain sticks at each lucky one.
_MOST_VARIANCE = 1.5
#: Results ignore the signs. That is refused beyond this share, or this shift of a mean, in sd.
_MOST_NEGATIVE, _MOST_SHIFT = 0.01, 0.02


class PseudoMarginalMethod(DiagonalMethod):
    """The gradients that steer a proposal are those of ``diagonal``. Their bias does no harm."""

    remedy = "This method suits only few rows and weak coupling. Use --likelihood auto."
    samplers = ("hmc",)
    handles_gaps = False

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        space, num_rows = site.space, site.rows.num_rows
        worth = float(np.median([_worth(site.rows, theta, runtime.rng) for theta in thetas]))
        spread, most = _TRIAL_DRAWS / worth - 1, max(FEWEST_BLOCKS, _MOST_BLOCKS * self.effort)
        variance, problems = log_variance(num_rows, spread, most), []
        if variance > _MOST_VARIANCE or worth < COLLAPSE:
            problems.append(
                f"The importance weights have collapsed for this method: {_TRIAL_DRAWS:,} draws "
                f"are worth {worth:,.3g}. For {num_rows:,} rows, each estimate of the likelihood "
                f"would need at least {variance * most * BLOCK / _MOST_VARIANCE:.1e} draws, and "
                f"the limit is {most * BLOCK:.1e}."
            )
            most = FEWEST_BLOCKS
        estimator = UnbiasedDiagonal(space, *np.array([num_rows, self.effort, most], float))
        pair = self._likelihood(site), Likelihood.of(site.rows, estimator)
        return Prepared.of(
            site, pair, tuple(problems), trial_draws=_TRIAL_DRAWS, effective_draws=round(worth)
        )

    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        sources, testers = ({name: x[at] for name, x in likelihoods.items()} for at in (0, 1))
        return EstimatedHamiltonian(target.density, Joint.of(sources), testers, unbiased=True)

    def review(self, draws: Draws) -> tuple[dict[str, float], list[str]]:
        signs = draws.statistics["sign"].ravel()
        share = float((signs < 0).mean())
        logger.info("The likelihood's estimate was negative in %.2f%% of the draws.", 100 * share)
        positions = draws.positions.reshape(len(signs), -1)
        centred = (positions - positions.mean(axis=0)) / positions.std(axis=0).clip(1e-12)
        shift = float(abs(signs @ centred).max() / max(signs.sum(), 1))
        problem = (
            f"The likelihood's estimate was negative in {share:.1%} of the draws. The tables "
            f"ignore the signs, which would move a mean by up to {shift:.2f} sd."
        )
        doubtful = share > _MOST_NEGATIVE or shift > _MOST_SHIFT
        return {"negative_signs": share}, [problem] * doubtful


def _worth(rows: Rows, theta: np.ndarray, rng: np.random.Generator) -> float:
    """Of the trial draws. Those may miss a heavy state altogether, and then look even.

    So the weights' second moment, which is μ E_θ[w], is also taken from the model's own draws.
    """
    space, bank = rows.space, diagonal_bank(rows.space, theta, _TRIAL_DRAWS, rng)
    draws = run_sweeps(space, theta, rows.resample(NUM_PARTICLES, rng), _SWEEPS, rng)
    of_model, of_bank = (space.dot_statistics(theta - bank.anchor, x) for x in (draws, bank.codes))
    log_ratio = logsumexp(of_bank, b=bank.counts) - logsumexp(of_model, b=1 / len(of_model))
    return min(bank.effective_draws(theta), float(np.exp(max(log_ratio, -200))))
