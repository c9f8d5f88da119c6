"""A run, with what ``analysis`` adds to it."""

from pathlib import Path
from typing import Any

from bayes_egm.analysis.arviz_groups import to_arviz
from bayes_egm.glance import Glance, Shown
from bayes_egm.results import Run, load_run
from bayes_egm.workflows.summary import glance_at


class Posterior(Run, Shown):
    """The result of ``sample``. ``tree`` is the ArviZ DataTree that ``posterior.nc`` holds."""

    def glance(self) -> Glance:
        return glance_at(self)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the network, and return its Axes. The options are those of ``plots.network``.

        Several graphs stand side by side, unless ``graph`` or ``ax`` is given.
        """
        from matplotlib import pyplot  # slow to import

        from bayes_egm import plots

        if not self.graphs:
            return plots.intervals(self, ax)
        if len(graphs := self.networks) == 1 or "graph" in options or ax is not None:
            return plots.network(self, ax, **options)
        across = min(len(graphs), 3)
        down = -(-len(graphs) // across)
        figure = pyplot.figure(figsize=(5.5 * across, 5.5 * down), layout="constrained")
        axes = [figure.add_subplot(down, across, at + 1) for at in range(len(graphs))]
        for graph, own in zip(graphs, axes, strict=True):
            plots.network(self, own, graph=graph.prefix, **options)
            own.set_title(graph.prefix, parse_math=False)
        return axes

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior: Any = False,
        num_draws: int = 200,
        seed: int = 0,
    ) -> Any:
        """The run as the installed ArviZ takes it: InferenceData before 1.0, and then a DataTree.

        The variables of several groups become ``theta_edges`` and so on, along ``group``.

        Args:
            log_likelihood: add that group, for ``az.loo`` and ``az.compare``. The draws are then
                thinned as by ``analysis.log_likelihood``.
            posterior_predictive: add replicates of the data with the same gaps, and for both
                ``{site}_total``, each row's sum.
            prior: add draws from the prior: True for a shipped model, else its file or function.
            num_draws: of the predictive and the prior.
            seed: of the simulations behind the three.
        """
        return to_arviz(self, log_likelihood, posterior_predictive, prior, num_draws, seed)


def load(folder: str | Path) -> Posterior:
    """Reopen a run from its folder or its ``posterior.nc``. No code of the model is run."""
    return Posterior(load_run(folder).tree)
