"""The report of a maximum-likelihood fit."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_egm.engine import mixed_draws
from bayes_egm.plots.chart import BLUE, VERMILION, Axis, Cells, Chart, Curve, Dots, Mark, vertical
from bayes_egm.plots.forests import edge_intervals
from bayes_egm.plots.graphs import heat_map_chart, network_chart
from bayes_egm.plots.views import GraphView
from bayes_egm.report import estimates, paper
from bayes_egm.report.page import Block, Blocks, Facts, Figure, Table, Verdict, write_page
from bayes_egm.report.sources import source_sections
from bayes_egm.report.terms import term_sections
from bayes_egm.results.boltzmann_fit import BoltzmannFit
from bayes_egm.results.fit import Fit
from bayes_egm.terms.assumptions import in_one_line

_MOST_NODES_DRAWN, _MOST_INTERVALS, _MOST_PATHS, _MOST_FILTERS = 120, 25, 150, 64
_PICTURES_ACROSS, _PICTURE_WIDTH = 12, 840


def write_fit_report(fit: Fit, path: str | Path) -> None:
    """Write one self-contained HTML page."""
    nodes = [_folded(fit.nodes, "nodes")]
    sections: dict[str, Iterable[Block]] = {"Likelihood": [_likelihood(fit)]}
    if isinstance(fit, BoltzmannFit):
        sections |= {"Weights": [_weights(fit)], "Reconstructions": _reconstructions(fit)}
        sections |= {"Training": _training(fit), "Node terms": nodes}
    else:
        view = GraphView.of(fit, None)
        sections |= {
            "Weights for prediction" if fit.caution else "Network": [
                estimates.scale_note(view),
                _network(view),
            ],
            **term_sections([view]),
            **source_sections(fit, [view]),
            "Edges": _edges(fit, view),
            "Odds ratios": paper.odds_ratios(fit),
            "Choice of penalty" if fit.caution else "Choice of edges": _selection(fit),
            "Node terms": nodes,
            "Methods": paper.methods(fit),
        }
    summary = "Every check of this fit passed." if fit.ok else "Do not rely on this fit as it is."
    write_page(
        path,
        f"Maximum likelihood: {fit._title}",
        f"{fit.num_rows:,} rows and {len(fit.names):,} columns",
        Verdict(fit.ok, summary, fit.problems, [*in_one_line(fit.assumptions), *fit.notices]),
        sections,
    )


def _folded(table: pd.DataFrame, name: str) -> Table:
    return Table(table.dropna(axis=1, how="all"), f"The table in {name}.csv", folded=True)


def _likelihood(fit: Fit) -> Facts:
    def with_error(value: float | None, error: float | None) -> str | None:
        if value is None:
            return None
        return f"{value:.4f}".replace("-", "−") + (f" ± {error:.4f}" if error else " (exact)")

    annealed = f"{fit.log_z.forward:.4f} and {fit.log_z.reverse:.4f}" if fit.log_z.error else None
    facts = {
        "Log-likelihood per row": with_error(fit.log_likelihood, fit.log_likelihood_error),
        "On the test rows": with_error(fit.test_log_likelihood, fit.test_log_likelihood_error),
        "log z" + " at the covariates' mean" * fit.space.varies: with_error(
            fit.log_z.value, fit.log_z.error
        ),
        "log z, forward and in reverse": annealed,
        "Method": fit.method,
        "Penalty λ": fit.l1 or None,
        "Distance from the maximum, in standard errors": (
            None if fit.method == "exact" else fit.monte_carlo_error
        ),
    }
    return Facts({name: value for name, value in facts.items() if value is not None})


def _network(view: GraphView) -> Figure:
    size, weights = len(view.names), view.edges["mean"].to_numpy()
    caution = view.result.caution
    charts = [network_chart(view, view.free)] if size <= _MOST_NODES_DRAWN and not caution else []
    caption = f"The estimate of each {view.unit}. One that is not finite has no line, and is grey."
    charts.append(heat_map_chart(view.names, weights, np.arange(size), view.unit).headed(caution))
    return Figure(charts, caption)


def _edges(fit: Fit, view: GraphView) -> Blocks:
    if view.edges["sd"].notna().any():
        chart = edge_intervals(view, _MOST_INTERVALS)
        yield Figure([chart], "The strongest edges, with 95% Wald intervals.")
    sizes = view.edges["mean"].abs().sort_values(ascending=False, na_position="first")
    yield _folded(fit.edges.loc[sizes.index], "edges")
    yield from estimates.cells(fit.cells)


def _selection(fit: Fit) -> Blocks:
    if (scores := fit.tables.get("cross_validation")) is not None:
        chart = _over_penalties(fit, scores.l1, [scores.log_likelihood], "held-out log-likelihood")
        yield Figure([chart], "Cross-validation. The line marks the λ that was chosen.")
        yield _folded(scores, "cross_validation")
    if (scores := fit.tables.get("ebic")) is not None:
        least = scores.groupby("l1", as_index=False).ebic.min()
        chart = _over_penalties(fit, least.l1, [least.ebic], "extended BIC")
        yield Figure([chart], "The best refit from each λ. The line marks the chosen one.")
        yield _folded(scores, "ebic")
    if (path := fit.tables.get("path")) is not None:
        weights = path.estimate.to_numpy().reshape(-1, len(fit.edges))
        largest = np.argsort(-np.abs(weights).sum(axis=0))[:_MOST_PATHS]
        chart = _over_penalties(fit, path.l1[:: len(fit.edges)], list(weights.T[largest]), "θ")
        yield Figure([chart], f"The paths of the {len(largest)} strongest edges.")
    if (stability := fit.tables.get("stability")) is not None:
        stable = stability[stability.selected].sort_values("stability", ascending=False)
        caption = "The edges that survive the penalty in at least 75% of random halves of the rows"
        yield Table(stable.drop(columns="selected"), caption)


def _over_penalties(fit: Fit, penalties: pd.Series, curves: list, title: str) -> Chart:
    x = Axis.around(penalties, fit.l1, title="penalty λ", log=True)
    y = Axis.around(*curves, title=title)
    marks: list[Mark] = [vertical(fit.l1, y, dashed=True)] if fit.l1 else []
    if len(curves) == 1:
        marks += [Curve(penalties, curves[0]), Dots(penalties, curves[0])]
    else:
        marks += [Curve(penalties, c, BLUE if c.sum() > 0 else VERMILION, 1, 0.6) for c in curves]
    return Chart(x, y, marks, f"The {title} against the penalty")


def _weights(fit: BoltzmannFit) -> Figure:
    num_visible, count = len(fit.names), min(fit.hidden[0], _MOST_FILTERS)
    weights = fit.theta.edges[num_visible : num_visible + count, :num_visible]
    limit = float(np.quantile(np.abs(weights), 0.995)) or 1.0
    if fit.image_shape:
        chart = _pictures(weights, fit.image_shape, limit, "Each hidden unit's weights", "θ")
    else:
        units = fit.graph().names[num_visible : num_visible + count]
        axes = Axis.of_names(units), Axis.of_names(fit.names, downward=True)
        size = {"width": max(200, 16 * count), "height": float(np.clip(16 * num_visible, 100, 900))}
        chart = Chart(*axes, [Cells(weights.T, -limit, limit, "θ")], "The weights", **size)  # type: ignore[arg-type]
    caption = (
        f"The edges between the columns and the first {count} hidden units. The units can be "
        "reordered or flipped with no change to the model."
    )
    return Figure([chart], caption)


def _reconstructions(fit: BoltzmannFit) -> list[Block]:
    if not fit.image_shape:
        return []
    observed, rng = fit._examples[: len(fit.names)].T, np.random.default_rng(0)
    rebuilt = fit._reconstructed(fit._examples, rng).T
    generated = mixed_draws(fit.space, fit._flat[None], _PICTURES_ACROSS, rng)[: len(fit.names)].T
    rows = (
        (np.where(observed < 0, np.nan, observed), "Observed rows."),
        (rebuilt, "The same rows, rebuilt from their hidden units."),
        (generated, "New rows, drawn from the model."),
    )
    return [Figure([_pictures(x, fit.image_shape, 1.0, text)], text) for x, text in rows]


def _pictures(
    rows: np.ndarray, shape: tuple[int, int], limit: float, description: str, title: str = ""
) -> Chart:
    """Rows as images in a grid, with a line of NaN around each."""
    across = min(len(rows), _PICTURES_ACROSS if len(rows) <= _PICTURES_ACROSS else 8)
    down, (height, width) = -(-len(rows) // across), shape
    tiles = np.full((down * across, height + 1, width + 1), np.nan)
    tiles[: len(rows), 1:, 1:] = rows.reshape(-1, height, width)
    grid = (
        tiles.reshape(down, across, height + 1, -1).swapaxes(1, 2).reshape(down * (height + 1), -1)
    )
    grid = np.pad(grid, (0, 1), constant_values=np.nan)
    scale = _PICTURE_WIDTH / _PICTURES_ACROSS / (max(shape) + 1)
    return Chart(
        Axis(0, 1),
        Axis(0, 1),
        [Cells(grid, -limit, limit, title)],
        description,
        width=scale * grid.shape[1],
        height=scale * grid.shape[0],
        bare=True,
        rigid=True,
    )


def _training(fit: BoltzmannFit) -> list[Block]:
    if (history := fit.tables.get("history")) is None:
        return []
    later = history[history.step > 0]
    steps, scores = later.step, later.validation_log_likelihood
    axes = Axis.around(steps, title="step", log=True), Axis.around(scores, title="nats per row")
    chart = Chart(*axes, [Curve(steps, scores), Dots(steps, scores)], "Progress in training")
    caption = "The log-likelihood of the rows that were held out to decide when to stop."
    return [Figure([chart], caption), _folded(history, "history")]
