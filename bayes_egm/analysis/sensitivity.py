"""How much a posterior owes to its prior."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bayes_egm.analysis.block_model import clustered_graphs
from bayes_egm.analysis.graphs import pareto_smoothing
from bayes_egm.errors import InputError
from bayes_egm.model import spaced
from bayes_egm.results import Run
from bayes_egm.results.run import element_labels

#: Kallioinen, Paananen, Bürkner and Vehtari's threshold, which ArviZ uses too.
_THRESHOLD = 0.05
_RATES = ("inclusion_rate", "within", "between")
_POWERS = (0.99, 1.01)
_MOST_DRAWS, _FEWEST_DRAWS, _NOISE_PARAMETERS, _NOISE_SHIFTS = 4000, 100, 40, 6


def prior_sensitivity(posterior: Run) -> pd.DataFrame:
    """How far each parameter moves when the prior of one latent site is raised to a power α.

    There is one row for each prior and parameter, with the columns:

    - sensitivity: ArviZ's power-scaling diagnostic.
    - noise: what Monte Carlo error alone gives 1 time in 20, from pairing the log prior with
      the wrong draws.
    - shift: the change in the posterior mean per unit of α, in posterior standard deviations.
    - verdict: "robust" up to 0.05, "sensitive" beyond 0.05 + noise, and "unclear" between.
    - change: the same in the parameter's own units.

    Under a prior that selects edges, the parameters include each edge's inclusion probability, as
    ``{name}_inclusion[edge]``. The prior of a learnt rate is scaled on the log odds, where even a
    uniform one has a shape. The further prior ``{name}_inclusion_odds`` multiplies every edge's
    prior odds by e^(α − 1), and so asks what a denser or a sparser belief would change.

    With hidden units, only the parameters on which convergence was judged are listed.
    """
    if not isinstance(posterior, Run) or "log_prior" not in posterior.tree.children:
        raise InputError("This needs a posterior that holds its log prior. Sample the model again.")
    labels, draws = _parameters(posterior)
    if draws[..., 0].size < _FEWEST_DRAWS:
        raise InputError(f"Power scaling needs at least {_FEWEST_DRAWS} draws. Raise --draws.")
    flat = draws.reshape(-1, len(labels))
    standard = (flat - flat.mean(axis=0)) / flat.std(axis=0)
    some = draws[..., spaced(len(labels), _NOISE_PARAMETERS)]
    shifts = len(flat) * np.arange(1, _NOISE_SHIFTS + 1) // (_NOISE_SHIFTS + 1)
    partitions = {f"{graph.prefix}_clusters" for graph in clustered_graphs(posterior)}
    tables = []
    for site, whole in _log_priors(posterior).items():
        log_prior = _thinned(whole)
        if not np.ptp(log_prior) > 0:
            continue
        has_tail = bool((log_prior % 1).any()) and site not in partitions
        found = _power_scale(draws, log_prior, has_tail)
        noise = np.quantile(
            [_power_scale(some, np.roll(log_prior, by), has_tail) for by in shifts], 0.95
        )
        verdicts = [found <= _THRESHOLD, found > _THRESHOLD + noise], ["robust", "sensitive"]
        columns = {
            "prior": site,
            "parameter": labels,
            "sensitivity": found,
            "noise": noise,
            "shift": (log_prior.ravel() - log_prior.mean()) @ standard / len(flat),
            "verdict": np.select(*verdicts, "unclear"),
        }
        tables.append(pd.DataFrame(columns).assign(change=columns["shift"] * flat.std(axis=0)))
    if not tables:
        raise InputError("This run's prior is flat, so raising it to a power changes nothing.")
    return pd.concat(tables, ignore_index=True)


def _indicators(posterior: Run) -> dict[str, xr.DataArray]:
    """Whether each draw includes each edge, for every prior that selects edges."""
    stored, draws = posterior.tree.children.get("inclusion", {}), posterior.tree["posterior"]
    return {
        f"{prefix}_inclusion": draws[f"{prefix}_edges"] != 0
        for prefix in posterior.record("graphs").values()
        if f"{prefix}_inclusion" in stored
    }


def _log_priors(posterior: Run) -> dict[str, np.ndarray]:
    found = {str(name): x.values for name, x in posterior.tree["log_prior"].data_vars.items()}
    for name, included in _indicators(posterior).items():
        found[f"{name}_odds"] = included.values.sum(axis=-1)
        for site in (name.removesuffix("inclusion") + part for part in _RATES):
            if site in found:
                rate = posterior.tree["posterior"][site].values.astype(float).clip(1e-9, 1 - 1e-9)
                found[site] = found[site] + np.log(rate * (1 - rate))
    return found


def _thinned(draws: np.ndarray) -> np.ndarray:
    return draws[:, spaced(draws.shape[1], -(-_MOST_DRAWS // len(draws)))].astype(float)


def _parameters(posterior: Run) -> tuple[np.ndarray, np.ndarray]:
    """The name and the (chain, draw, parameters) draws of everything that varies."""
    labels, columns = [], []
    variables = posterior.tree["posterior"].data_vars
    judged = {name: variables[name] for name in posterior.diagnostics.get("judged_on") or variables}
    for name, variable in (judged | _indicators(posterior)).items():
        labels += element_labels(str(name), variable)
        columns.append(_thinned(variable.values.reshape(*variable.shape[:2], -1)))
    draws = np.concatenate(columns, axis=-1)
    varies = np.ptp(draws, axis=(0, 1)) > 0
    return np.array(labels, object)[varies], draws[..., varies]


def _power_scale(draws: np.ndarray, log_prior: np.ndarray, has_tail: bool) -> np.ndarray:
    """(parameters,) what ``arviz_stats.psense`` gives for one site's (chain, draw) log prior."""
    from arviz_stats.base import array_stats  # slow to import, and it loads Matplotlib

    logs = [(alpha - 1) * log_prior for alpha in _POWERS]
    # A count of edges is bounded, as is the log prior of a partition. They have no tail to smooth.
    if has_tail:
        with pareto_smoothing():
            logs = [array_stats.power_scale_lw(log_prior, alpha, axis=(0, 1)) for alpha in _POWERS]
    by_parameter = np.moveaxis(draws, -1, 0)
    lower, upper = (np.broadcast_to(softmax(log), by_parameter.shape) for log in logs)
    return array_stats.power_scale_sense(by_parameter, lower, upper, *_POWERS)
