"""An earlier run as the prior of a new one, and the check that two studies measure one thing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.data.coding import code_of
from bayes_egm.data.columns import label_key
from bayes_egm.data.design import Design
from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.errors import InputError, require_positive
from bayes_egm.fitted import Fitted, Graph, chosen_graph
from bayes_egm.model import ISING, Family, StateSpace, Theta
from bayes_egm.priors.knowledge import Knowledge
from bayes_egm.priors.latents import draw_edges
from bayes_egm.priors.pairs import nearest
from bayes_egm.terms.base import TermPrior

_FEWEST_DRAWS, _MOST_DRAWS = 200, 8000
_AGAIN = "Run both on the same columns, with the same model and options for reading them."


class Network(NamedTuple):
    """What gives the edges of a study their meaning."""

    names: tuple[str, ...]
    space: StateSpace
    coding: Mapping[str, dict[str, float]]
    design: Design
    values: np.ndarray

    @classmethod
    def of(cls, result: Fitted, graph: Graph) -> "Network":
        if not graph.visible.all():
            raise InputError(
                "The edges of hidden units are not identified, so no study repeats them."
            )
        return cls(graph.names, graph.space, result.coding, graph.design, graph.values)


def matching_nodes(first: Network, second: Network) -> list[int]:
    """Where each node of the second study is in the first, once they are known to agree."""
    for own, other, which in ((second, first, "second"), (first, second, "first")):
        if absent := [name for name in own.names if name not in other.names]:
            spare = [name for name in other.names if name not in own.names]
            hint = f" Is it the other's {quoted(nearest(absent[0], spare))}?" if spare else ""
            raise InputError(
                f"Only the {which} study has {listed([*map(quoted, absent)])}.{hint} An edge is a "
                f"link given all the other nodes, so they must be the same. {_AGAIN}"
            )
    if first.space.name != second.space.name:
        raise InputError(
            f"The first study has the {first.space.name} family, and the second the "
            f"{second.space.name} family. {_AGAIN}"
        )
    terms = [
        {term.column for term in study.design.regressors if term.role != "subject"}
        for study in (first, second)
    ]
    if odd := sorted(terms[0] ^ terms[1]):
        raise InputError(
            f"Only one study's edges are adjusted for {listed([*map(quoted, odd)])}. {_AGAIN}"
        )
    order = [first.names.index(name) for name in second.names]
    for node, (name, earlier) in enumerate(zip(second.names, order, strict=True)):
        kinds = [s.space.kinds[at : at + 1] for s, at in ((first, earlier), (second, node))]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"{quoted(name)} is {kinds[0][0]} in the first study, and {kinds[1][0]} in the "
                f"second. {_AGAIN}"
            )
        labels = (set(s.coding.get(name, ())) for s in (first, second))
        if not second.space.ordered[node] and set.symmetric_difference(*labels):
            raise InputError(f"{quoted(name)} has other levels in each study. Give both the same.")
        _require_same_coding(name, first.coding.get(name, {}), second.coding.get(name, {}))
        tops = np.nanmax(first.space.values[earlier]), np.nanmax(second.space.values[node])
        # A rare top category may be missing from one sample.
        if "ordinal" in (first.space.name, *kinds[0]) and abs(tops[0] - tops[1]) > 1:
            raise InputError(
                f"{quoted(name)} spans {tops[0] + 1:g} categories in the first study and "
                f"{tops[1] + 1:g} in the second, so its edges are on different scales. Merge "
                "categories until they agree."
            )
    if _same_rows(first.values[:, order], second.values):
        raise InputError(
            "Both studies have the same rows, which would then count twice. A replication needs "
            "new data."
        )
    return order


def _require_same_coding(name: str, first: dict[str, float], second: dict[str, float]) -> None:
    """Bare numbers say nothing of their meaning, so they agree with any labels."""
    if not (first and second):
        return
    codes = {label: code_of(label, first) for label in second}
    shared = {label: code for label, code in codes.items() if not np.isnan(code)}
    # Categories are numbered from the lowest that somebody chose, and no edge depends on that.
    shifts = {code - second[label] for label, code in shared.items()}
    if len(shifts) == 1 and len({*shared.values()}) > 1:
        return
    if wrong := [label for label, code in shared.items() if code != second[label]]:
        raise InputError(
            f"In {quoted(name)}, the first study codes {quoted(wrong[0])} as "
            f"{number_text(shared[wrong[0]])} and the second as {number_text(second[wrong[0]])}. "
            "Read both with the same coding."
        )
    new = {second[label] for label in codes if label not in shared} - {*shared.values()}
    keys = {*map(label_key, second)}
    if clash := new & {code for label, code in first.items() if label_key(label) not in keys}:
        labels = [next(x for x in own if own[x] == min(clash)) for own in (first, second)]
        raise InputError(
            f"In {quoted(name)}, the code {number_text(min(clash))} is {quoted(labels[0])} in the "
            f"first study and {quoted(labels[1])} in the second. Give both the same labels."
        )


def _same_rows(first: np.ndarray, second: np.ndarray) -> bool:
    tables = [np.nan_to_num(x.astype(np.float32), nan=np.pi) for x in (first, second)]
    first, second = (x[np.lexsort(x.T)] for x in tables)
    return np.array_equal(first, second)


def from_run(
    name: str,
    data: Table,
    earlier: Fitted,
    family: Family = ISING,
    *,
    weight: float = 1.0,
    graph: str | None = None,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """The edges are jointly normal, with the mean and covariance of an earlier posterior.

    Nodes are matched by name. Edges that were fixed at zero stay so. Node terms are not carried
    over, so the new sample may have other means.

    Args:
        earlier: what ``bayes_egm.load`` or ``sample`` returned.
        weight: divides the covariance. At 0.5, the earlier study counts for half.
        graph: which of its graphs, if it has several.
    """
    if not isinstance(earlier, Fitted):
        raise InputError(
            f"The earlier run is {quoted(earlier)}. Open it first, with `bayes_egm.load(FOLDER)`."
        )
    source = chosen_graph(earlier, graph)
    known, table = Knowledge(name, data, family, None, None, None, None), family.prepare(data)
    study = Network(table.names, known.space, table.coding, table.design, table.values)
    order = matching_nodes(Network.of(earlier, source), study)
    require_positive("The weight of the earlier run", weight)
    draws = _carried_over(source.residual if data.design.traits else source, known.space, order)
    _require_usable(earlier, draws, family)
    known.fix_at_zero(~known.space.cell_set.partition.any(draws.any(axis=0)))
    draws = draws[:, known.allowed[known.space.cell_set.edge_of]]
    # Whitened, since a metric learns only the diagonal of the prior's curvature.
    standard = draw_edges(name, draws.shape[1], dist.Normal())
    edges = draws.mean(axis=0) + _root(draws) / weight**0.5 @ standard
    theta = known.theta(edges, node_scale, effects, moderation)
    words = (
        "a normal prior, jointly with the others, with the posterior mean and covariance from an "
        f"earlier study of {len(source.values):,} rows"
        + f", whose covariance was divided by {weight:g}"
        * (weight != 1)
    )
    return known.noted(theta, words)


def _carried_over(source: Graph, space: StateSpace, order: list[int]) -> np.ndarray:
    """(draws, cells) the earlier edges in the new study's order, and its contrasts of levels."""
    old, thetas = source.space.unshifted, source.pooled(_MOST_DRAWS)
    thetas = thetas[:, : old.size]
    if old.has_blocks:
        width, nominal = old.slots.shape[1], ~old.ordered[:, None, None]
        change = np.linalg.solve(space.loadings[np.argsort(order)], old.loadings)
        thetas = replace(old, loadings=np.where(nominal, change, np.eye(width))).rescored(thetas, 1)
    scores = old.slots[order][old.slots[order] >= 0]
    places = old.cell_set.matrix(np.arange(len(old.cell_set)))[np.ix_(scores, scores)]
    return thetas[:, old.pairs][:, space.cell_set.pairs(places)]


def _require_usable(earlier: Fitted, draws: np.ndarray, family: Family) -> None:
    if len(draws) < _FEWEST_DRAWS:
        raise InputError(
            f"The earlier result has {len(draws)} draw(s), and a prior needs {_FEWEST_DRAWS}. "
            "Pass a full run of `sample`."
        )
    if earlier.problems:
        raise InputError(f"The earlier run is not ok, so it is no prior. {earlier.problems[0]}")
    if ((draws == 0).any(axis=0) & draws.any(axis=0)).any():
        raise InputError(
            "The earlier run selects edges, and no normal prior is like its posterior. Sample its "
            "data under a prior that only shrinks, or give its inclusion probabilities to "
            "`spike_and_slab`."
        )
    if family.negative_edges:
        raise InputError(
            f"A normal prior reaches above zero, where the {family.name} family has no "
            "distribution. Use truncated_poisson for both studies."
        )


def _root(draws: np.ndarray) -> np.ndarray:
    """L, with L Lᵀ the covariance of the draws.

    With many edges, noise would make some directions look far better known than they are. So the
    correlations are shrunk, by the share that the edges have among edges and draws.
    """
    spread, share = draws.std(axis=0), draws.shape[1] / sum(draws.shape)
    standard = (draws - draws.mean(axis=0)) / spread.clip(min=1e-300)
    correlations = (1 - share) * standard.T @ standard / len(draws) + share * np.eye(len(spread))
    return spread[:, None] * np.linalg.cholesky(correlations)
