"""The kernel for spike-and-slab priors: Gibbs jumps for the edges, and HMC for the rest.

Let Q be the quadratic with the true gradient of the smooth part of the log posterior, and with its
typical curvature. Under Q, an edge's indicator and weight have a closed-form joint conditional. A
scan of such jumps is a proposal, and the scan back under the new point's Q is its reverse, so a
Metropolis-Hastings test samples the posterior under the given likelihood, whatever its shape.

Node terms follow each jump by their conditional mean under Q. Held still, an ordinal item's
thresholds would pin its strong edges.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.density import Density
from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.joint import Joint
from bayes_egm.model import Array, bucket, pytree, static
from bayes_egm.samplers.candidates import Candidates
from bayes_egm.samplers.chains import evenly_spaced
from bayes_egm.samplers.inclusion import LOG_ODDS, log_factors, prior_odds
from bayes_egm.samplers.jumps import draw_cells, log_odds, prior_log_odds
from bayes_egm.samplers.kernel import (
    Batch,
    Draws,
    Kernel,
    Position,
    acceptance,
    choose_state,
    tuned,
)
from bayes_egm.samplers.metric import MOST_DENSE
from bayes_egm.samplers.runtime import Runtime, in_parallel

_SWEEPS_PER_DRAW, _LEAPFROG_STEPS, _TARGET_ACCEPTANCE = 2, 3, 0.8
#: In the metric's standard deviations. Longer steps would carry a trajectory past half an orbit.
_FIRST_STEP, _LONGEST_STEP = 0.5, 0.7
#: Edges between two tests: Q's error falls as 1 / n. A quadratic likelihood passes every test.
_ROWS_PER_SCANNED_EDGE, _SHORTEST_SCAN, _LONGEST_SCAN = 8, 8, 48
#: The curvature is averaged over this many draws, and found for this many directions at a time.
_CURVATURE_DRAWS, _TANGENTS = 4, 32
#: Block updates of an inclusion rate in each draw, and their standard deviation in log odds.
_BLOCK_UPDATES, _RATE_STEP = 2, 1.5


class Surrogate(NamedTuple):
    among_cells: Array  # (cells, cells) of Q, while the node terms follow
    follow: Array  # (cells, node terms) how far each does
    axes: Array  # (edges, M, M) of each edge's own part of that, with zeros for padding
    bends: Array  # (edges, M) the curvature along them
    factor: Array  # (others, others) a metric for the rest
    evidence: Array  # (edges,) log Bayes factors from warm-up, by which clusters are proposed

    def turned(self, cells: Array, edges: Array, back: bool = False) -> Array:
        """(..., M) cells of some edges, along their axes or back from them."""
        if self.axes.shape[1] == 1:
            return cells
        return jnp.einsum(
            "...ab,...b->...a" if back else "...ab,...a->...b", self.axes[edges], cells
        )


class _Point(NamedTuple):
    """u, and there the smooth part of the log posterior and its gradient."""

    position: Array
    smooth: Array
    gradient: Array


def scan_orders(key: jax.Array, count: int, length: int) -> jax.Array:
    """(scans, length) the edges to visit. Each sweep has a permutation of its own.

    A scan is reversible only if its order is as likely as the reverse, whatever the other scans
    are. A sweep's last scan wraps round to edges of its first, so each gets its own coin too.
    """
    shuffle_key, coin_key = jax.random.split(key)
    orders = jnp.argsort(jax.random.uniform(shuffle_key, (_SWEEPS_PER_DRAW, count)), axis=1)
    scans = orders[:, np.arange(-(-count // length) * length) % count].reshape(-1, length)
    return jnp.where(jax.random.bernoulli(coin_key, shape=(len(scans), 1)), scans, scans[:, ::-1])


@pytree
class Selection(Kernel):
    """In u, ``nodes`` index the node terms, and ``rates`` those that move in block updates."""

    density: Density
    likelihoods: Joint
    edges: Candidates
    nodes: Array
    rates: Array
    scan_length: int = static()
    name = "Gibbs selection and HMC"

    @classmethod
    def of(cls, target: Target, likelihoods: dict, quadratic: bool) -> "Selection":
        edges = Candidates.of(target)
        # Edges between continuous nodes also move the node terms, and not in a straight line.
        quadratic &= all(site.space.continuous.sum() < 2 for site in target.graphs)
        longest = bucket(min(len(site.values) for site in target.sites)) // _ROWS_PER_SCANNED_EDGE
        count, longest = len(edges.members), np.clip(longest, _SHORTEST_SCAN, _LONGEST_SCAN)
        length = int(-(-count // (1 if quadratic else -(-count // longest))))
        # Differences between groups are many and faint.
        learnt = [s.name for s in target.slabs.values() if s.groups and s.shapes]
        rates = np.array([target.indices(f"{name}_inclusion_rate")[0] for name in learnt], int)
        own = [name for name in target.shapes if "node_terms" in target.trace[name]["infer"]]
        nodes = np.concatenate([rates[:0], *map(target.indices, own)])
        return cls(target.density, Joint.of(likelihoods), edges, nodes, rates, length)

    def _densities(self, position: Array) -> jax.Array:
        """The smooth part of the log posterior, and the slabs' part."""
        parts = self.density.parts(position)
        return jnp.stack([parts.smooth + self.likelihoods(parts.thetas), parts.selection])

    def _point(self, position: Array) -> _Point:
        value, gradient = jax.value_and_grad(lambda u: self._densities(u)[0])(position)
        return _Point(position, value, gradient)

    def _slopes(self, point: _Point, metric: Surrogate) -> Array:
        """(cells,)."""
        return point.gradient[self.edges.cells] + metric.follow @ point.gradient[self.nodes]

    def _slab_settings(self, position: Array) -> jax.Array:
        """(3, edges) the ``prior`` of ``log_masses``."""
        odds, rates = self.edges.priors(self.density.parts(position))
        heights, sided = odds + jnp.log(rates), self.edges.one_sided
        sides = (jnp.where(sided, x, heights - np.log(2)) for x in (heights, -np.inf))
        return jnp.stack([*sides, rates])

    def init(self, position: np.ndarray, target: Target, rng: np.random.Generator) -> Any:
        # The pilot visits both signs of a one-sided edge's u, and this kernel only one.
        return Position(self.edges.folded(position), np.float64(_FIRST_STEP))

    @jax.jit
    def _bends(self, position: Array, tangents: Array) -> jax.Array:
        """(tangents, 2, size) the Hessians of the two densities times each tangent."""
        return jax.vmap(jax.linearize(jax.jacrev(self._densities), position)[1])(tangents)

    def adopt(self, metric: Any, positions: np.ndarray, target: Target, runtime: Runtime) -> Any:
        """The mean curvature of the smooth part over some of ``positions``."""
        count = 1 if self.scan_length == len(self.edges.members) > MOST_DENSE else _CURVATURE_DRAWS
        size, cells, others, held = (
            target.size,
            self.edges.cells,
            self.edges.others,
            jax.device_put(self),
        )
        precision, of_slabs = np.zeros((size, size), np.float32), np.zeros(size)
        for position in self.edges.folded(evenly_spaced(positions[None], count)):
            starts = range(0, size, _TANGENTS)
            calls = ((held, position, np.eye(_TANGENTS, size, start)) for start in starts)
            for start, bends in zip(starts, in_parallel(Selection._bends, calls), strict=True):
                bends = bends[: size - start] / count
                precision[start : start + _TANGENTS] -= bends[:, 0]
                of_slabs[start : start + _TANGENTS] -= bends[:, 1].diagonal(start)
        rest = precision[np.ix_(others, others)] + np.diag(of_slabs[others])
        spectrum, directions = np.linalg.eigh(rest)
        factor = directions / np.sqrt(np.abs(spectrum).clip(min=0.01))
        # A scan takes the slabs as they are at its start, so nothing that sets one may follow.
        may_follow = of_slabs[self.nodes] == 0
        across = precision[np.ix_(self.nodes, cells)] * may_follow[:, None]
        inverse = np.linalg.pinv(precision[np.ix_(self.nodes, self.nodes)].astype(float))
        follow = -across.T @ inverse * may_follow
        among = precision[np.ix_(cells, cells)] + np.float32(follow) @ across
        among = (among + among.T) / 2
        np.fill_diagonal(among, among.diagonal().clip(min=1e-6))
        sizes, (count, width) = (self.edges.members >= 0).sum(axis=1), self.edges.members.shape
        axes, bends = np.zeros((count, width, width)), np.zeros((count, width))
        for size in np.unique(sizes):
            own = self.edges.members[sizes == size, :size]
            values, axes[sizes == size, :size, :size] = np.linalg.eigh(
                among[own[..., None], own[:, None]].astype(float)
            )
            bends[sizes == size, :size] = values.clip(min=1e-6)
        # An edge of one cell keeps its sign.
        axes[sizes == 1] = abs(axes[sizes == 1])
        evidence = metric.evidence if isinstance(metric, Surrogate) else np.zeros(count)
        return Surrogate(among, follow, axes, bends, factor, evidence)

    def retune(self, metric: Any, seen: Draws, target: Target, runtime: Runtime) -> Surrogate:
        metric = self.adopt(metric, seen.positions, target, runtime)
        if not self.edges.clusters:
            return metric
        rates = prior_odds(target, seen.positions)
        priors = np.hstack(
            [np.broadcast_to(rates[n], (len(rates[n]), k)) for n, k in self.edges.slabs]
        )
        return metric._replace(evidence=log_factors(seen.statistics[LOG_ODDS], priors))

    def _scan(
        self, here: _Point, start: Array, metric: Surrogate, order: Array, uniforms: Array
    ) -> tuple[_Point, Array]:
        """Redraw some edges in turn under Q: the proposal, and its log acceptance ratio.

        ``start`` is where the scan sets out from. It is ``here``, but for rates and clusters.
        """
        before, prior = self._slab_settings(here.position), self._slab_settings(start)
        cells, bends = self.edges.members[order], metric.bends[order]

        def visit(slopes: Array, inputs: tuple) -> tuple:
            edge, cells, bends, old, uniforms = inputs
            at_zero = metric.turned(slopes[cells], edge) + bends * old
            new = draw_cells(at_zero, bends, prior[:, edge], uniforms)
            change = metric.turned(new - old, edge, back=True)[:, None]
            # Most edges stay absent, and may as well read a row that is in the cache.
            rows = metric.among_cells[jnp.where(change.any(), cells, 0)]
            return slopes - (change * rows).sum(axis=0), (new, at_zero)

        old = metric.turned(here.position[self.edges.cells[cells]], order)
        first = self._slopes(here, metric)
        visited: Any = jax.lax.scan(visit, first, (order, cells, bends, old, uniforms))
        slopes, (new, at_zero) = visited
        places = jnp.where(cells < 0, len(start), self.edges.cells[cells])
        changes = metric.turned(new - old, order, back=True)
        moved = start.at[self.nodes].add(jnp.einsum("em,emn->n", changes, metric.follow[cells]))
        there = self._point(moved.at[places].set(metric.turned(new, order, True), mode="drop"))

        def log_chance(values: Array, slopes: Array, prior: Array) -> jax.Array:
            """Of a scan's values, over their prior."""
            odds = log_odds(slopes, bends, prior[:, order]), prior_log_odds(prior[:, order])
            evidence = jax.nn.softplus(odds[0]) - jax.nn.softplus(odds[1])
            return (values * (slopes - bends * values / 2)).sum() - evidence.sum()

        # On the way back each edge meets the others as it did on the way out.
        back = at_zero + metric.turned((self._slopes(there, metric) - slopes)[cells], order)
        ratio = log_chance(old, back, before) - log_chance(new, at_zero, prior)
        return there, there.smooth - here.smooth + ratio

    def _block_update(self, here: _Point, metric: Surrogate, key: jax.Array) -> _Point:
        """Move the ``rates`` and the ``clusters``, and redraw every edge under them, with one test.

        Given its indicators a rate can barely move, so where the data say little about each of
        them it would take a hundred draws to cross its posterior.
        """
        keys, count = jax.random.split(key, 4), len(self.edges.members)
        move = _RATE_STEP * jax.random.normal(keys[0], self.rates.shape)
        order = jnp.argsort(jax.random.uniform(keys[1], (count,)))
        uniforms = jax.random.uniform(
            keys[2], (count, 1 + self.edges.members.shape[1]), minval=1e-300
        )
        start = here.position.at[self.rates].add(move)
        ratio = 0.0
        for index, moves in enumerate(self.edges.clusters):
            start, own = moves.proposal(start, metric.evidence, jax.random.fold_in(keys[0], index))
            ratio += own
        there, of_scan = self._scan(here, start, metric, order, uniforms)
        chance = acceptance(ratio + of_scan)
        return choose_state(jax.random.uniform(keys[3]) < chance, there, here)

    def _jump(self, start: _Point, metric: Surrogate, key: jax.Array) -> tuple[_Point, Array]:
        """Visit every edge in a random order, with a test after each scan."""
        order_key, noise_key, accept_key, block_key, cluster_key = jax.random.split(key, 5)
        count, width = self.edges.members.shape
        orders = scan_orders(order_key, count, self.scan_length)
        noise = jax.random.uniform(noise_key, (*orders.shape, 1 + width), minval=1e-300)

        def scan(here: _Point, inputs: tuple) -> tuple:
            order, uniforms, uniform = inputs
            there, ratio = self._scan(here, here.position, metric, order, uniforms)
            chance = acceptance(ratio)
            return choose_state(uniform < chance, there, here), chance

        chances: Array
        tests = jax.random.uniform(accept_key, orders.shape[:1])
        end, chances = jax.lax.scan(scan, start, (orders, noise, tests))
        if len(self.rates) or self.edges.clusters:
            keys = jax.random.split(block_key, _BLOCK_UPDATES)
            end = jax.lax.fori_loop(
                0, _BLOCK_UPDATES, lambda at, here: self._block_update(here, metric, keys[at]), end
            )
        if self.edges.clusters:
            end = self._point(self.edges.with_clusters_redrawn(end.position, cluster_key))
        return end, chances.mean()

    def _hmc_update(self, here: _Point, step_size: Array, factor: Array, key: jax.Array) -> tuple:
        """HMC on all but the selected edges: the point, its log density, and the test's chance."""
        momentum_key, accept_key = jax.random.split(key)
        momentum = jax.random.normal(momentum_key, (len(self.edges.others),))
        jitter, uniform = jax.random.uniform(accept_key, (2,))
        step_size *= 0.7 + 0.6 * jitter
        of_slabs = jax.value_and_grad(lambda u: self.density.parts(u).selection)

        def leap(carry: tuple, index: Array) -> tuple:
            point, momentum = carry
            value, gradient = of_slabs(point.position)
            kick = jnp.where(index % _LEAPFROG_STEPS, step_size, step_size / 2)
            momentum += kick * ((point.gradient + gradient)[self.edges.others] @ factor)
            moved = point.position.at[self.edges.others].add(step_size * factor @ momentum)
            after = jax.lax.cond(index < _LEAPFROG_STEPS, self._point, lambda _: point, moved)
            return (after, momentum), point.smooth + value

        values: Array
        steps = np.arange(_LEAPFROG_STEPS + 1)
        (there, final), values = jax.lax.scan(leap, (here, momentum), steps)
        chance = acceptance(values[-1] - values[0] + (momentum @ momentum - final @ final) / 2)
        return *choose_state(uniform < chance, (there, values[-1]), (here, values[0])), chance

    def run(self, state: Position, metric: Surrogate, batch: Batch) -> tuple[Any, Draws]:
        def step(carry: tuple[_Point, Array], key: jax.Array) -> tuple[tuple, Draws]:
            (point, step_size), (jump_key, hmc_key) = carry, jax.random.split(key)
            point, jump_chance = self._jump(point, metric, jump_key)
            point, value, chance = self._hmc_update(point, step_size, metric.factor, hmc_key)
            cells, slopes = (
                metric.turned(x[self.edges.members], slice(None))
                for x in (point.position[self.edges.cells], self._slopes(point, metric))
            )
            prior = self._slab_settings(point.position)
            statistics = {
                "lp": value,
                "acceptance_rate": chance,
                "jump_acceptance_rate": jump_chance,
                "step_size": step_size,
                LOG_ODDS: log_odds(slopes + metric.bends * cells, metric.bends, prior),
            }
            step_size = tuned(step_size, chance, _TARGET_ACCEPTANCE, batch).clip(max=_LONGEST_STEP)
            return (point, step_size), Draws(point.position, None, statistics)

        (end, step_size), draws = batch.repeat(step, (self._point(state.position), state.step_size))
        return Position(end.position, step_size), draws
