"""Several chains of one kernel: warm-up and sampling, in parallel and in checkpointed blocks."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from bayes_egm.inference.context import Context
from bayes_egm.inference.devices import Placement
from bayes_egm.inference.kernel import BLOCK, Draws, Kernel
from bayes_egm.inference.metric import starting_metric
from bayes_egm.inference.start import starting_position
from bayes_egm.inference.target import Target

#: Shares of the warm-up. The metric is estimated anew after each but the last.
_WINDOWS_FROM_START = (0.12, 0.18, 0.4, 0.3)
_WINDOWS_FROM_PILOT = (0.55, 0.45)
_LEAST_FOR_METRIC = 20
_PILOT_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Pilot:
    """Where a run starts from: (chains, draws, size) positions, and a metric that suits them.

    ``settled`` says whether the positions come from an earlier run, near the posterior.
    """

    positions: np.ndarray
    metric: Any
    settled: bool = True

    @classmethod
    def at_start(cls, target: Target, num_chains: int, context: Context) -> "Pilot":
        target.require_finite(np.zeros(target.size))
        centre = starting_position(target, context)
        metric = starting_metric(target, centre, context)
        spread = [metric.push(z) for z in context.rng.standard_normal((num_chains, target.size))]
        return cls(centre + np.array(spread)[:, None], metric, settled=False)

    def spread_draws(self, count: int) -> np.ndarray:
        """(count, size) positions, evenly spaced through all chains."""
        return evenly_spaced(self.positions, count)


def evenly_spaced(draws: np.ndarray, count: int) -> np.ndarray:
    """``count`` of the (chains, draws, ...) ``draws``, with repeats if there are fewer."""
    flat = draws.reshape(-1, *draws.shape[2:])
    return flat[np.linspace(0, len(flat) - 1, count).round().astype(int)].astype(float)


class Chains:
    """Chains that start from the last draws of a pilot."""

    def __init__(self, kernel: Kernel, pilot: Pilot, context: Context) -> None:
        self.kernel, self.context, self.settled = kernel, context, pilot.settled
        self.states = [kernel.init(u.astype(float), context.rng) for u in pilot.positions[:, -1]]
        self.placement = Placement(len(self.states))
        self._arrays = self.placement.put(kernel.arrays)
        self._use(kernel.adopt(pilot.metric, pilot.spread_draws(8), context))
        rest = (context.key(), BLOCK, True)
        self._blocks = {
            device: context.compile(
                kernel.name, kernel.block, self.states[0], arrays, self._metrics[device], *rest
            )
            for device, arrays in self._arrays.items()
        }

    def _use(self, metric: Any) -> None:
        self.metric, self._metrics = metric, self.placement.put(metric)

    def warm_up(self, num_draws: int, label: str = "warm-up") -> None:
        windows = _WINDOWS_FROM_PILOT if self.settled else _WINDOWS_FROM_START
        ends = np.round(np.cumsum(windows) * num_draws).astype(int)
        with self.context.bar(label, num_draws) as bar:
            for end, length in zip(ends, np.diff(ends, prepend=0), strict=True):
                if not length:
                    continue
                draws = self._advance(int(length), True, bar)
                usable = ~draws.statistics["diverging"] & (np.arange(length) >= length // 3)
                if end < num_draws and usable.sum() >= _LEAST_FOR_METRIC:
                    seen = draws.positions[usable], draws.gradients[usable]
                    self._use(self.kernel.retune(self.metric, *seen, self.context))
                    self.states = [self.kernel.restart(state) for state in self.states]

    def sample(self, num_draws: int, label: str = "sampling") -> Draws:
        """Draws with leading axes (chain, draw), and no gradients."""
        with self.context.bar(label, num_draws) as bar:
            return self._advance(num_draws, False, bar)

    def as_pilot(self, num_warmup: int) -> Pilot:
        """A short run, to start and to tune a proper one."""
        self.warm_up(num_warmup, "pilot")
        draws = self.sample(-(-_PILOT_DRAWS // len(self.states)), "pilot")
        return Pilot(draws.positions, self.metric)

    def _advance(self, num_draws: int, adapt: bool, bar: tqdm) -> Draws:
        blocks = []
        for start in range(0, num_draws, BLOCK):
            count = min(BLOCK, num_draws - start)
            blocks.append(self._next_block(count, adapt))
            bar.update(count)
        return join(*blocks)

    def _next_block(self, count: int, adapt: bool) -> Draws:
        keys = [self.context.key() for _ in self.states]

        def advance(chain: int, device: Any) -> Any:
            fixed = self._arrays[device], self._metrics[device]
            return self._blocks[device](self.states[chain], *fixed, keys[chain], count, adapt)

        layout = next(iter(self._blocks.values())).out_info
        results = self.context.checkpoints.block(
            lambda: self.placement.run(advance, layout), jax.tree.structure([layout] * len(keys))
        )
        self.states = [state for state, _ in results]
        draws = jax.tree.map(lambda *x: np.stack(x)[:, :count], *(draws for _, draws in results))
        return draws if adapt else draws._replace(gradients=None)


def join(*parts: Any) -> Any:
    """Pytrees of (chain, draw, ...) arrays, one after another."""
    return jax.tree.map(lambda *x: np.concatenate(x, axis=1), *parts)
