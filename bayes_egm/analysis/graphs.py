"""A run's graphs and their draws, and the tables that summarise draws."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.results import Posterior
from bayes_egm.results.posterior import INTERVAL, Graph

_PAIRS_AT_ONCE = 500


def graphs_of(posterior: Posterior) -> list[Graph]:
    """Every graph site of a run."""
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"This needs a posterior, and got a {type(posterior).__name__}. Pass what "
            "`bayes_egm.sample` or `bayes_egm.load` returns."
        )
    sites = posterior.record("graphs")
    if not sites:
        raise InputError("This run's model has no graph. Its results are in `summary`.")
    return [posterior.graph(site) for site in sites]


def networks_of(posterior: Posterior) -> list[Graph]:
    """The first site of each θ. Several sites may share one."""
    networks: dict[str, Graph] = {}
    for graph in graphs_of(posterior):
        networks.setdefault(graph.prefix, graph)
    return list(networks.values())


def chosen_graph(posterior: Posterior, name: object) -> Graph:
    """The graph with this label or site name, which may be None if there is only one."""
    networks = networks_of(posterior)
    if name is None and len(networks) == 1:
        return networks[0]
    for graph in graphs_of(posterior):
        if name is not None and str(name).replace("/", "∕") in (graph.prefix, graph.site):
            return graph
    labels = listed([quoted(graph.prefix) for graph in networks], most=20)
    raise InputError(f"This run's graphs are {labels}. Name one of them with `graph=` or --graph.")


def labels_of(graphs: list[Graph]) -> list[str]:
    """What tables call each graph: the name of its θ, or of its site where θ is shared."""
    prefixes = [graph.prefix for graph in graphs]
    return [g.prefix if prefixes.count(g.prefix) == 1 else g.site for g in graphs]


def each_graph(graphs: list[Graph], table_of: Callable[[Graph], pd.DataFrame]) -> pd.DataFrame:
    """The graphs' tables one below another, led by a ``graph`` column if there are several."""
    return stacked(labels_of(graphs), [table_of(graph) for graph in graphs])


def stacked(labels: list[str], tables: list[pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    joined = pd.concat(tables, ignore_index=True)
    joined.insert(0, "graph", np.repeat(labels, [len(table) for table in tables]))
    return joined


def visible(graph: Graph) -> np.ndarray:
    """(p,) False for a hidden unit."""
    return ~np.isnan(graph.values).all(axis=0)


def visible_names(graph: Graph) -> np.ndarray:
    return np.array(graph.names, object)[visible(graph)]


def row_labels(posterior: Posterior, graph: Graph) -> np.ndarray:
    """(n,) how the data named each row, or its position if the run did not record that."""
    rows = posterior.tree["observed_data"][graph.site]
    return rows[rows.dims[0]].values


def spaced(count: int, most: int) -> np.ndarray:
    """At most ``most`` positions, spread evenly over ``range(count)``."""
    kept = min(count, most)
    return (np.arange(kept) * 2 + 1) * count // (2 * kept)


def pooled_draws(graph: Graph, most: int) -> np.ndarray:
    """(draws, d) at most ``most`` draws of θ, chain after chain, in double precision."""
    draws = graph.draws.reshape(-1, graph.space.size)
    return draws[spaced(len(draws), most)].astype(float)


def edge_blocks(graph: Graph, most: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The same draws of the edges, as (draws, some pairs) blocks of bounded size."""
    draws = graph.draws.reshape(-1, graph.space.size)[:, graph.space.num_node_terms :]
    kept = spaced(len(draws), most)
    for start in range(0, draws.shape[1], _PAIRS_AT_ONCE):
        pairs = slice(start, start + _PAIRS_AT_ONCE)
        yield pairs, draws[kept, pairs].astype(float)


def describe(draws: np.ndarray, level: float = INTERVAL) -> pd.DataFrame:
    """mean, sd, lower and upper of each column of (draws, quantities)."""
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0).astype(float)
    mean, sd = draws.mean(axis=0, dtype=float), draws.std(axis=0, dtype=float, ddof=1)
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper})


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


@contextmanager
def pareto_smoothing() -> Iterator[None]:
    """ArviZ cannot fit a tail to weights that are all equal, as a stuck chain's are."""
    try:
        yield
    except ValueError as error:
        if "tail values" not in str(error):
            raise
        raise InputError(
            "Too many of this run's draws are the same to be reweighted, so a chain was stuck. "
            "Sample again with a longer --warmup."
        ) from error


def generator(seed: int) -> np.random.Generator:
    require_count("The seed", seed, 0)
    return np.random.default_rng(seed)
