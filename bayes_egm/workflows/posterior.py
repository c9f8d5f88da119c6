"""A run, with what ``analysis`` adds to it."""

from pathlib import Path
from typing import Any

from bayes_egm.analysis.arviz_groups import to_arviz
from bayes_egm.results import Run, load_run


class Posterior(Run):
    """The result of ``sample``. ``tree`` is the ArviZ DataTree that ``posterior.nc`` holds."""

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
