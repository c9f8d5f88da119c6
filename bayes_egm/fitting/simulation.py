"""``simulate``: new rows from a fit, a posterior or a given θ."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from bayes_egm.data.cells import default_name
from bayes_egm.data.coding import Coding, Labels, code_of
from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.errors import InputError, UntrustedResultWarning
from bayes_egm.families import ISING, Family
from bayes_egm.families.gibbs import random_key
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import as_theta
from bayes_egm.fitting.limits import check_simulation_size
from bayes_egm.fitting.loading import load_fit
from bayes_egm.fitting.methods import check_count
from bayes_egm.fitting.result import MODEL_FILE, Fit
from bayes_egm.fitting.study import generator
from bayes_egm.normalizers.evidence import NUM_PARTICLES, Particles, run_annealing
from bayes_egm.normalizers.exact import QUICK_STATES
from bayes_egm.normalizers.states import draw_states
from bayes_egm.results import Posterior, load

_MOST_POSTERIOR_DRAWS = 200
_ROWS_AT_ONCE = 2**14
_STAGES, _STEPS_PER_STAGE, _STEPS_PER_HOP, _FINAL_SWEEPS = 20, 30, 30, 20


class _Source(NamedTuple):
    """``thetas`` is (draws, d). ``names`` are those of the first nodes; the rest are hidden."""

    space: StateSpace
    thetas: np.ndarray
    names: tuple[str, ...]
    coding: dict[str, Labels]


def simulate(
    source: Any,
    num_rows: int,
    *,
    given: Mapping[str, Any] | None = None,
    family: Family | None = None,
    graph: str | None = None,
    labels: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw new rows, in the numbers of the original data. A column of words gets their codes.

    Args:
        source: a fit; a posterior, for its predictive distribution; the folder of either; or θ, as
            a ``Theta`` or a symmetric matrix. A DataFrame's labels name the columns.
        num_rows: how many.
        given: columns to hold fixed, with their values. The rest are drawn from their
            conditional distribution.
        family: of a given θ; Ising by default.
        graph: the site to draw from, in a posterior with several graphs.
        labels: write words as words. They are so in any case where a code would mean different
            words in different columns.
    """
    check_count("The number of rows", num_rows)
    rng = generator(seed)
    if isinstance(source, str | Path):
        path = Path(source)
        is_fit = path.name == MODEL_FILE or (path / MODEL_FILE).exists()
        source = load_fit(path) if is_fit else load(path)
    if graph is not None and not isinstance(source, Posterior):
        raise InputError("Only a posterior can have several graphs. Leave --graph out.")
    if not isinstance(source, Fit | Posterior):
        model = _from_theta(source, family or ISING)
    elif family is not None:
        raise InputError("A fit or a posterior has its own family. Leave `family` out.")
    elif isinstance(source, Fit):
        model = _Source(source.space, source._flat[None], source.names, source.coding)
    else:
        model = _from_posterior(source, graph, min(num_rows, _MOST_POSTERIOR_DRAWS), rng)
    check_simulation_size(num_rows, model.space.num_nodes)
    space = _held(model, given or {})
    if isinstance(source, Fit | Posterior) and not source.ok:
        message = f"These rows come from a doubtful model. {' '.join(source.problems)}"
        warnings.warn(message, UntrustedResultWarning, stacklevel=2)
    codes = draw_rows(space, model.thetas, num_rows, rng)
    _check_tails(model, space, codes)
    coding = Coding(model.names, model.coding)
    return coding.write(space.decode(codes)[:, : len(model.names)], labels or coding.codes_differ)


def _from_theta(theta: Any, family: Family) -> _Source:
    labels = tuple(map(str, theta.columns)) if isinstance(theta, pd.DataFrame) else None
    if not hasattr(theta, "pairs"):
        try:
            theta = np.asarray(theta, float)
        except (TypeError, ValueError):
            raise InputError(
                f"Cannot simulate from a {type(theta).__name__}. Give a fit, a posterior, the "
                "folder of either, a Theta or a matrix of numbers."
            ) from None
        if theta.shape == theta.shape[::-1] and not np.allclose(theta, theta.T, equal_nan=True):
            raise InputError("θ is not symmetric. For one triangle U, pass U + np.triu(U, 1).T.")
    if not isinstance(family, Family):
        raise InputError(f"The family is {family!r}. Give a Family, such as that of a model file.")
    space = family.space(len(as_theta(theta).nodes))
    flat = np.asarray(space.flatten(theta), float)
    if not np.isfinite(flat).all():
        raise InputError("θ has an entry that is not finite. Give a number for each.")
    if space.negative_edges and (flat[space.num_node_terms :] > 0).any():
        raise InputError(
            f"θ has a positive edge, for which the {space.name} family has no distribution. Keep "
            "the edges at or below 0, or use the truncated Poisson family."
        )
    names = labels or tuple(map(default_name, range(space.num_nodes)))
    return _Source(space, flat[None], names, {})


def _from_posterior(
    posterior: Posterior, site: str | None, count: int, rng: np.random.Generator
) -> _Source:
    graph = posterior.graph(site)
    draws = graph.draws.reshape(-1, graph.space.size)
    picks = ((np.arange(count) + rng.random()) * len(draws) / count).astype(int)
    num_visible = int(np.flatnonzero(~np.isnan(graph.values).all(axis=0))[-1]) + 1
    names = graph.names[:num_visible]
    return _Source(graph.space, draws[picks].astype(float), names, posterior.record("coding"))


def _held(model: _Source, given: Mapping[str, Any]) -> StateSpace:
    """The space in which each given node has one possible value."""
    space, log_base = model.space, model.space.log_base.copy()
    for name, value in given.items():
        if str(name) not in model.names:
            raise InputError(
                f"There is no column {quoted(name)} to hold fixed. The columns are "
                f"{listed([quoted(known) for known in model.names], most=12)}."
            )
        node = model.names.index(str(name))
        support = space.values[node][space.possible[node]]
        labels = model.coding.get(str(name)) or {number_text(x): x for x in support}
        labels = {label: code for label, code in labels.items() if code in support}
        text = str(int(value)) if isinstance(value, bool | np.bool_) else str(value)
        code = code_of(text, labels, cut=text not in ("0", "1"))
        if code not in support:
            raise InputError(
                f"Column {quoted(name)} cannot be held at {quoted(value)}. Choose among "
                f"{listed(list(labels), most=12)}."
            )
        log_base[node] = np.where(space.values[node] == code, 0.0, -np.inf)
    return replace(space, log_base=log_base)


def draw_rows(
    space: StateSpace, thetas: np.ndarray, num_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """(p, num_rows) codes in random order, with an equal share from each θ."""
    share = -(-num_rows // len(thetas))
    rounds = -(-share // _ROWS_AT_ONCE)
    size = -(-share // rounds)
    draw = _exact_rows if space.num_states <= QUICK_STATES else _annealed_rows
    codes = np.hstack([draw(space, thetas, size, rng).astype(np.int16) for _ in range(rounds)])
    return codes[:, rng.permutation(codes.shape[1])[:num_rows]]


def _exact_rows(
    space: StateSpace, thetas: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    with jax.enable_x64():
        return np.hstack([draw_states(space, theta, random_key(rng), size) for theta in thetas])


def _annealed_rows(
    space: StateSpace, thetas: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Sequential Monte Carlo from θ = 0 to the first θ, and from each θ to the next."""
    particles = Particles.independent(space, 0 * thetas[0], rng, max(size, NUM_PARTICLES))
    for stage in range(1, _STAGES + 1):
        particles = particles.moved(thetas[0] * stage / _STAGES, _STEPS_PER_STAGE, rng)
    parts = []
    for theta in thetas:
        particles = particles.moved(theta, _STEPS_PER_HOP, rng)
        chosen = particles.codes[:, rng.permutation(particles.codes.shape[1])[:size]]
        # Resampling leaves copies, which these sweeps part.
        parts.append(run_annealing(space, theta, theta, chosen, _FINAL_SWEEPS, rng)[0])
    return np.hstack(parts)


def _check_tails(model: _Source, held: StateSpace, codes: np.ndarray) -> None:
    """Warn if a support that stands in for an infinite one has cut the rows short."""
    last = model.space.possible.sum(axis=1) - 1
    cut = ((codes == last[:, None]).mean(axis=1) > 1e-3) & (held.possible.sum(axis=1) > 1)
    if held.unbounded and cut.any():
        message = (
            f"The {held.name} family's support ends at {np.nanmax(held.values):g}, and the rows "
            "would go beyond that. Build the family from larger counts."
        )
        warnings.warn(message, UntrustedResultWarning, stacklevel=3)
