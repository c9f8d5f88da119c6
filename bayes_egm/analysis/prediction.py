"""Predicting some nodes from the others: in new rows, and in the gaps of a run's own data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_egm.analysis.graphs import each_graph, labels_of, row_labels
from bayes_egm.analysis.new_rows import under_design
from bayes_egm.data.coding import Coding, answers
from bayes_egm.data.design_checks import refuse_below_cut_off
from bayes_egm.data.phrases import counted, listed, quoted
from bayes_egm.engine import NUM_STAGES, Conditionals, conditionals, filled, generator
from bayes_egm.errors import InputError, distrust, require_count
from bayes_egm.fitted import Fitted, Graph, chosen_graph, graphs_of
from bayes_egm.model import GAP, StateSpace
from bayes_egm.options import Items, split_list
from bayes_egm.results import Run

#: Of a standard normal, for sums that stand in for integrals.
_POINTS = np.linspace(-6, 6, 241)
_MASSES = softmax(-(_POINTS**2) / 2)


class _Problem(NamedTuple):
    """Rows to complete under some draws of a graph. ``values`` has its visible columns."""

    graph: Graph
    thetas: np.ndarray
    coding: Coding
    values: np.ndarray
    rows: np.ndarray
    space: StateSpace
    unit: np.ndarray

    def codes(self) -> np.ndarray:
        values = np.full((len(self.values), len(self.graph.names)), np.nan)
        values[:, self.graph.visible] = self.values
        return self.space.encode(values, self.graph.names, self.unit).astype(np.int32)


def predict(
    result: Fitted,
    rows: Any,
    *,
    nodes: Items | None = None,
    graph: str | None = None,
    missing_codes: Items | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The probability of each value of some nodes, given the rest of each new row.

    The columns are row, node, value, probability (averaged over the posterior) and mcse. A count
    has a row for each bin, from value up to highest. A continuous node has one row, whose value is
    its mean and whose mcse is that mean's. Both have the further columns mean and sd.

    Args:
        result: a posterior or a fit.
        rows: a DataFrame, an array or a file, written as the model's own data were, and with
            its covariates.
        nodes: the columns to predict, whose values in ``rows`` are ignored. By default, every gap
            and every column that ``rows`` lacks.
        graph: the group, if the run has several.
        missing_codes: numbers or labels that mean a missing answer.
        seed: of the Gibbs chains that serve rows with many gaps.
    """
    problem = _new_rows(result, rows, graph, missing_codes, NUM_STAGES)
    wanted = np.isnan(problem.values)
    if nodes is not None:
        chosen = (
            (str(nodes),) if isinstance(nodes, str) and nodes in problem.graph.columns else nodes
        )
        if strangers := [name for name in split_list(chosen) if name not in problem.graph.columns]:
            raise InputError(
                f"{quoted(strangers[0])} is not a node. Choose from "
                f"{listed([quoted(name) for name in problem.graph.columns], most=12)}."
            )
        wanted = np.broadcast_to(np.isin(problem.graph.columns, split_list(chosen)), wanted.shape)
    if not wanted.any():
        raise InputError(
            "The new rows have no missing values, so nothing is left to predict. Name the columns "
            "to predict with --nodes."
        )
    problem = problem._replace(values=np.where(wanted, np.nan, problem.values))
    return _probabilities(problem, wanted, generator(seed))


def predict_each(
    result: Fitted, rows: Any, *, graph: str | None = None, missing_codes: Items | None = None
) -> pd.DataFrame:
    """Every cell of some complete rows, predicted from the rest of its row.

    The columns are row, node, mean, and the log_probability (or log density) of the cell's own
    value. On held-out rows, these compare a network with a regression of each node on the others.
    A mean of labels is that of their codes. The arguments are those of ``predict``.
    """
    problem = _new_rows(result, rows, graph, missing_codes, NUM_STAGES)
    space, codes, names = problem.space, problem.codes(), problem.graph.columns
    if (codes == GAP).any():
        raise InputError(
            "predict_each needs every other node of a row, and these rows have missing values, or "
            "the model has hidden units. Leave such rows out, or use `predict`."
        )
    means, scores = np.array(0.0), np.array(-np.inf)
    for theta in problem.thetas:
        logits = space.conditional_logits(theta, codes)
        means = means + _moments(space, space.masses(logits))[0].T
        scores = np.logaddexp(scores, (space.chosen(logits, codes) - space.log_sums(logits)).T)
    scores = scores - np.log(len(problem.thetas)) + space.log_within_cells(problem.values)
    cells = pd.MultiIndex.from_product([problem.rows, names], names=["row", "node"])
    return cells.to_frame(index=False).assign(
        mean=np.ravel(means) / len(problem.thetas), log_probability=scores.ravel()
    )


def missing_cells(posterior: Run, *, seed: int = 0) -> pd.DataFrame:
    """The posterior probability of each value of each gap in a run's data, as in ``predict``."""
    rng = generator(seed)

    def table_of(graph: Graph) -> pd.DataFrame:
        problem = _own_rows(posterior, graph, NUM_STAGES)
        return _probabilities(problem, np.isnan(problem.values), rng)

    return each_graph(graphs_of(posterior, Run), table_of)


def complete(
    result: Fitted,
    rows: Any = None,
    *,
    num_sets: int = 5,
    graph: str | None = None,
    missing_codes: Items | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Completed data sets for multiple imputation, indexed by (set, row), with sets from 1.

    Each set takes its own draw of θ, and draws each row's gaps together. A fit has one θ, so its
    sets vary too little for Rubin's rules. By default the rows are a run's own; with several
    graphs their index is (set, graph, row). The other arguments are those of ``predict``.
    """
    require_count("The number of sets", num_sets, 1)
    rng = generator(seed)
    if rows is not None or not isinstance(result, Run):
        return _completed(_new_rows(result, rows, graph, missing_codes, num_sets), num_sets, rng)
    graphs = graphs_of(result) if graph is None else [result.graph(graph)]
    sets = [_completed(_own_rows(result, own, num_sets), num_sets, rng) for own in graphs]
    return by_graph(labels_of(graphs), sets)


def by_graph(labels: list[str], frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Frames with a two-level index as one, with a middle level ``graph`` if there are several."""
    if len(frames) == 1:
        return frames[0]
    joined = pd.concat(frames, keys=labels, names=["graph"]).swaplevel(0, 1)
    return joined.iloc[np.argsort(joined.index.get_level_values(0), kind="stable")]


def as_written(values: np.ndarray, coding: Coding, level: str, rows: np.ndarray) -> pd.DataFrame:
    """(sets, rows, columns) values in the user's coding, indexed by (``level``, row)."""
    index = pd.MultiIndex.from_product([range(1, len(values) + 1), rows], names=[level, "row"])
    return coding.write(values.reshape(-1, len(coding.names))).set_axis(index)


def _own_rows(posterior: Run, graph: Graph, num_draws: int) -> _Problem:
    graph, coding = graph.by_row, Coding(graph.columns, posterior.coding)
    rows = graph.values[:, graph.visible], row_labels(posterior, graph)
    units = graph.space, graph.space.unit_of(graph.codes)
    return _Problem(graph, graph.pooled(num_draws), coding, *rows, *units)


def _new_rows(
    result: Fitted, rows: Any, name: str | None, missing_codes: Items | None, num_draws: int
) -> _Problem:
    if rows is None:
        raise InputError("There are no rows to work on. Pass them as the second argument.")
    graph = chosen_graph(result, name)
    coding = Coding(graph.columns, result.coding, replace(graph.design, weights=None))
    table = coding.read(rows, missing_codes, partial=True)
    refuse_below_cut_off(table, graph.space.greatest[graph.visible])
    space, unit, thetas = under_design(graph, graph.space, table.design, num_draws, generator(0))
    return _Problem(graph, thetas, coding, table.values, table.rows.to_numpy(), space, unit)


def _probabilities(problem: _Problem, wanted: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    space, shown, asked = (
        problem.space,
        np.flatnonzero(problem.graph.visible),
        wanted.any(axis=1),
    )
    distinct, inverse = np.unique(problem.codes()[:, asked], axis=1, return_inverse=True)
    found = conditionals(space, problem.thetas, distinct, rng)
    if stuck := int(found.stuck[inverse].sum()):
        doubt = (
            f"For {counted(stuck, 'row')}, Gibbs chains from opposite starts did not meet. Give "
            "those rows more answers."
        )
        distrust("Probabilities with a large mcse", [doubt], stacklevel=4)
    listed_codes = space.possible & ~(space.continuous[:, None] & (np.arange(space.num_codes) > 0))
    row, column, code = np.nonzero(wanted[asked][..., None] & listed_codes[shown])
    labels = np.full((len(shown), space.num_codes), None)
    for at, (node, name) in enumerate(zip(shown, problem.graph.columns, strict=True)):
        possible = space.possible[node]
        labels[at, possible] = answers(
            space.values[node, possible], problem.coding.labels.get(name, {})
        )
    cells = (shown[column], code, inverse.ravel()[row])
    table = pd.DataFrame(
        {
            "row": problem.rows[asked][row],
            "node": np.array(problem.graph.columns, object)[column],
            "value": pd.Series(labels[column, code]).infer_objects(),
            "probability": found.probabilities[cells],
            "mcse": found.errors[cells],
        }
    )
    if not space.measured.any():
        return table
    return _with_moments(table, space, found, cells)


def _moments(space: StateSpace, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(p, rows) the mean and the sd of each node's values, from (p, K, rows) masses."""
    centres, within, _ = space.summaries
    means = np.einsum("pk,pkr->pr", centres, masses)
    squares = (centres[..., None] - means[:, None]) ** 2 + within[..., None]
    spreads = np.sqrt((squares * masses).sum(axis=1).clip(0))
    for node in np.flatnonzero([*map(bool, space.transforms)]):  # normal on its transformed scale
        values = space.types[node].untransformed(means[node] + np.outer(_POINTS, spreads[node]))
        means[node] = _MASSES @ values
        spreads[node] = np.sqrt(_MASSES @ (values - means[node]) ** 2)
    return means, spreads


def _with_moments(
    table: pd.DataFrame, space: StateSpace, found: Conditionals, cells: tuple[np.ndarray, ...]
) -> pd.DataFrame:
    """``cells`` holds the node, the code and the distinct row of each line of the table."""
    (node, code, row), (centres, _, highest) = cells, space.summaries
    means, spreads = _moments(space, found.probabilities)
    errors = np.einsum("pk,pkr->pr", abs(centres - centres[:, 1:2]), found.errors)
    is_continuous, is_number = space.continuous[node], space.measured[node]
    return table.assign(
        value=table["value"].astype(object).mask(is_continuous, means[node, row]).infer_objects(),
        probability=table["probability"].mask(is_continuous),
        mcse=table["mcse"].mask(is_continuous, errors[node, row]),
        highest=highest[node, code],
        mean=np.where(is_number, means[node, row], np.nan),
        sd=np.where(is_number, spreads[node, row], np.nan),
    )


def _completed(problem: _Problem, num_sets: int, rng: np.random.Generator) -> pd.DataFrame:
    space, codes = problem.space, problem.codes()
    sets = np.repeat(codes[None], num_sets, axis=0)
    open_rows = (codes[np.flatnonzero(problem.graph.visible)] == GAP).any(axis=0)
    thetas = np.resize(problem.thetas, (num_sets, space.size))
    sets[..., open_rows] = filled(space, thetas, codes[:, open_rows], rng)
    drawn = np.array([space.drawn_values(own.clip(0), rng) for own in sets])
    values = np.where(np.isnan(problem.values), drawn[..., problem.graph.visible], problem.values)
    return as_written(values, problem.coding, "set", problem.rows)
