"""Fresh simulations from a site's model at given θ, and the check that its Gibbs chains mix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from bayes_egm.binding.site import Site
from bayes_egm.engine import Population, Simulated, simulate
from bayes_egm.model import StateSpace, deviations
from bayes_egm.samplers.runtime import Runtime, in_parallel

#: Every simulation uses this many free chains, so that one compilation serves them all. Covariates
#: can call for more, in random order, so that the first so many are still a fair sample.
NUM_CHAINS = 512
MOST_SWEEPS = 1024
_MIXING_DRAWS = 8
#: Standard errors by which two starts may differ: chance passes it once in 40,000 comparisons.
_CHANCE = 4.2


class Mixing(NamedTuple):
    """Whether chains from the data and from dispersed states agreed, and after how many sweeps.

    ``gap`` is their largest difference in a node's mean score, in standard deviations.
    """

    agreed: bool
    sweeps: int
    gap: float

    @property
    def burn_in(self) -> int:
        """Sweeps for chains that start at data rows, which have much less far to go."""
        return max(4, min(self.sweeps, 128))


@dataclass(frozen=True)
class Simulator:
    """``clamped`` adds a chain for each row with gaps, as the likelihood's gradient needs."""

    site: Site
    runtime: Runtime
    clamped: bool = True

    def _chains(self) -> Population:
        if not self.clamped:
            data = self.site.rows
            return Population.from_codes(data.space, data.resample(NUM_CHAINS, self.runtime.rng))
        return Population.from_data(self.site.rows, NUM_CHAINS, self.runtime.rng).padded()

    @property
    def num_chains(self) -> int:
        """How many equally weighted chains the free ones are worth."""
        weights = self.site.rows.stratified(NUM_CHAINS, np.random.default_rng(0))[1]
        return round(1 / (weights @ weights))

    def deviations(self, theta: np.ndarray, burn_in: int, count: int) -> np.ndarray:
        """(count, d) rows of mean zero, each with the covariance of ΣT over a whole data set."""
        rows, theta = self.site.rows, theta.astype(float)
        # A regression on the covariates fits unusual rows outright, and so hides their part. It
        # serves only where twin chains have too few sweeps to part.
        if not (rows.space.has_free_shifts or (rows.space.num_regressors and burn_in > 1)):
            codes = simulate(self._chains(), theta, self.runtime.key(), burn_in, 0).chains.codes
            codes = np.asarray(codes)[:, :count]
            statistics = rows.space.statistics(codes, np.float32)
            return deviations(rows.space, codes, statistics) * np.float32(rows.num_rows**0.5)
        # Twin chains share their unit's mean. Each row sums some pairs, so that all units count.
        chains, others = self._chains().by_unit(), self._chains().by_unit()
        twins = [simulate(x, theta, self.runtime.key(), 1 + burn_in, 0) for x in (chains, others)]
        picks = np.resize(np.arange(chains.num_free), (-(-chains.num_free // count), count)).T
        scales = np.sqrt(
            chains.weights[picks] * rows.num_rows * count * chains.num_free / picks.size / 2
        )
        codes = np.concatenate([np.asarray(run.chains.codes)[:, picks] for run in twins], axis=2)
        signs = self.runtime.rng.choice([-1, 1], picks.shape) * scales
        return np.asarray(_sums(rows.space, codes, np.hstack([signs, -signs]).astype(np.float32)))

    def replicates(self, theta: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(count, p, chains) codes of independent populations that line up, and their weights."""
        calls = ((self._chains().by_unit(), theta, self.runtime.key(), 4, 0) for _ in range(count))
        runs = [run.chains for run in in_parallel(simulate, calls)]
        return np.array([chains.codes for chains in runs]), runs[0].weights

    @property
    def _highest(self) -> np.ndarray:
        """(p, 1) the highest code that the data have."""
        space, seen = self.site.space, self.site.rows.node_codes.max(axis=1, keepdims=True)
        return np.where((seen < 0) | space.continuous[:, None], space.extremes[:, 1:], seen)

    def dispersed(self, count: int) -> np.ndarray:
        """(p, count) independent codes, each as likely as another within the data's range."""
        space = self.site.space
        flat = np.where(np.arange(space.num_codes) <= self._highest, 0, -np.inf)
        spread = space.masses(np.where(space.continuous[:, None], space.log_base, flat))
        return space.draw_codes(spread, count, self.runtime.rng)

    def path(self, theta: np.ndarray, burn_in: int, num_sweeps: int) -> np.ndarray:
        """(p, num_sweeps × chains) the codes after each sweep in turn."""
        chains, path = self._chains(), []
        for count in (burn_in, *[1] * (num_sweeps - 1)):
            chains = jax.device_get(simulate(chains, theta, self.runtime.key(), count, 0).chains)
            path.append(chains.codes.astype(chains.space.code_type))
        return np.hstack(path)

    def runs(
        self, thetas: np.ndarray, burn_in: int, num_sweeps: int, label: str
    ) -> Iterator[Simulated]:
        """One independent simulation for each θ, from data rows."""
        calls = (
            (self._chains(), theta.astype(float), self.runtime.key(), burn_in, num_sweeps)
            for theta in thetas
        )
        with self.runtime.bar(label, len(thetas)) as bar:
            for run in in_parallel(simulate, calls):
                bar.update()
                yield run

    def sweeps_for(self, rows_per_data_row: float, num_runs: int, mixing: Mixing) -> int:
        """Sweeps per run that give the moments of so many independent rows per data row.

        Their error then moves a posterior mean by about rows_per_data_row^(−1/2) sd.
        """
        correlation_time = max(1.0, mixing.burn_in / 8) ** 0.5
        rows = rows_per_data_row * self.site.rows.num_rows * correlation_time
        least = 3 * rows_per_data_row / num_runs if self.clamped and self.site.rows.has_gaps else 0
        return int(np.ceil(max(rows / (num_runs * self.num_chains), least, mixing.burn_in / 4)))

    def mixing(self, thetas: np.ndarray) -> Mixing:
        """Run chains from data rows, all-low, all-high and random states until they agree."""
        space = self.site.space
        thetas = thetas[np.linspace(0, len(thetas) - 1, _MIXING_DRAWS).astype(int)].astype(float)
        size = NUM_CHAINS // 4
        lowest, highest = space.extremes[:, :1], self._highest
        populations = []
        for _ in thetas:
            chains = self._chains()
            codes = chains.codes.copy()
            nodes = codes[: space.num_nodes]
            nodes[:, size : 2 * size], nodes[:, 2 * size : 3 * size] = lowest, highest
            nodes[:, 3 * size : NUM_CHAINS] = self.dispersed(size)
            populations.append(replace(chains, codes=codes))

        done, total = 0, 4
        while True:
            calls = (
                (chains, theta, self.runtime.key(), total - done, 0)
                for chains, theta in zip(populations, thetas, strict=True)
            )
            populations = [run.chains for run in in_parallel(simulate, calls)]
            scores = np.array([space.scores_at(c.codes[:, :NUM_CHAINS]) for c in populations])
            gap, agreed = _compare(scores.reshape(len(thetas), -1, 4, size))
            if agreed or total >= MOST_SWEEPS:
                return Mixing(agreed, total, gap)
            done, total = total, 2 * total


_sums = jax.jit(jax.vmap(StateSpace.sum_statistics, (None, 1, 0)))


def _compare(scores: np.ndarray) -> tuple[float, bool]:
    """Compare the starts in (θ, node, start, chain) scores with the first start."""
    # The total is the slowest quantity when most edges are positive.
    scores = np.concatenate([scores, scores.sum(axis=1, keepdims=True)], axis=1)
    means = scores.mean(axis=3)
    spread = np.sqrt(scores.reshape(*scores.shape[:2], -1).var(axis=2).mean(axis=0) + 1e-12)
    differences = (means[..., 1:] - means[..., :1]) / spread[:, None]
    noise = (2 / scores.shape[3]) ** 0.5
    # Pooling finds a small gap shared by all θ, and the total alone a large gap at one of them.
    pooled, single = np.abs(differences.mean(axis=0)).max(), np.abs(differences[:, -1]).max()
    agreed = pooled < _CHANCE * noise / len(scores) ** 0.5 and single < _CHANCE * noise
    return float(pooled if agreed else max(pooled, single)), bool(agreed)
