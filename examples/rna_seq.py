"""From raw RNA-seq counts to a sparse network of genes and its hubs, in two ways.

    python examples/rna_seq.py brca_xmrf.csv --figure genes.png

The table has a row for each sample and a column for each gene. Every fifth row is held out. The
Poisson model of Chen, Bhadra and Chakraborty needs small counts, and allows only negative edges.
`counts` takes the reads as they are, with the library size as a covariate.
"""

import argparse
import time

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import poisson

import bayes_egm as egm
from bayes_egm.fitting import Persistent, stability_selection

MEAN_LEVEL, NUM_HUBS, NUM_STEPS = 2, 8, 300


def poisson_levels(corrected: pd.DataFrame, training: np.ndarray) -> pd.DataFrame:
    """Each gene's rank among the training rows, as that quantile of a Poisson distribution."""
    ranks = corrected.apply(lambda gene: np.searchsorted(np.sort(gene[training]), gene))
    shares = (ranks.clip(upper=training.sum() - 1) + 0.5) / training.sum()
    return shares.apply(poisson.ppf, mu=MEAN_LEVEL)


def nodewise(levels: np.ndarray, new: np.ndarray, l1: float) -> tuple[np.ndarray, int]:
    """Each gene's ℓ1 Poisson regression on the others: its means in new rows, and the edges."""
    centre, spread = levels.mean(axis=0), levels.std(axis=0)
    x, slopes = (levels - centre) / spread, np.zeros((len(centre), len(centre)))
    step, point = 0.5 / centre.max() / (np.linalg.norm(x, 2) ** 2 / len(x)), slopes

    def means(rows: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return np.exp(rows @ slopes) * centre / np.exp(x @ slopes).mean(axis=0)

    for count in range(NUM_STEPS):  # accelerated proximal gradient, with the intercepts solved for
        moved = point + step * x.T @ (levels - means(x, point)) / len(x)
        before, slopes = slopes, moved - moved.clip(-step * l1, step * l1)
        np.fill_diagonal(slopes, 0)
        point = slopes + count / (count + 3) * (slopes - before)
    return means((new - centre) / spread, slopes), np.count_nonzero(slopes * slopes.T) // 2


def draw(ax, title: str, edges: pd.DataFrame) -> None:
    """Print the hubs, and draw the largest connected part with its hubs numbered."""
    graph = nx.from_pandas_edgelist(edges, edge_attr="estimate")
    hubs = pd.Series(dict(graph.degree), dtype=int).nlargest(NUM_HUBS)
    print(
        f"{title}: {len(edges):,} edges. Hubs: {', '.join(f'{g} ({k})' for g, k in hubs.items())}"
    )
    graph = graph.subgraph(max(nx.connected_components(graph), key=len, default=()))
    places, hubs = nx.kamada_kawai_layout(graph), hubs[hubs.index.isin(graph)]
    colours = [
        "#0072B2" if weight > 0 else "#D55E00" for *_, weight in graph.edges(data="estimate")
    ]
    nx.draw(graph, places, ax, node_size=8, node_color="0.3", edge_color=colours, width=0.4)
    for number, gene in enumerate(hubs.index, 1):
        box = {"boxstyle": "circle,pad=0.15", "facecolor": "white"}
        ax.text(*places[gene], number, ha="center", va="center", size=8, bbox=box)
    key = "  ".join(f"{number} {gene}" for number, gene in enumerate(hubs.index, 1))
    ax.set_title(f"{title} ({len(edges):,})")
    ax.text(0.5, 0, key, ha="center", va="top", size=8, transform=ax.transAxes, parse_math=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="raw counts")
    parser.add_argument("--poisson-l1", type=float, default=1.0, metavar="X")
    parser.add_argument("--counts-l1", type=float, default=0.1, metavar="X")
    parser.add_argument("--subsamples", type=int, default=50, help="for stability selection")
    parser.add_argument("--figure", default="genes.png")
    arguments = parser.parse_args()

    try:
        table = egm.read_table(arguments.file)
    except egm.InputError as error:
        parser.exit(2, f"Error: {error}\n")
    reads = pd.DataFrame(table.values, columns=table.names)
    if not ((reads >= 0) & (reads % 1 == 0)).all(axis=None):
        parser.exit(2, "Error: every cell must hold a raw count, with none missing.\n")
    training, logs = np.arange(len(reads)) % 5 != 4, np.log1p(reads)
    # The median ratio to each gene's usual level, which a few huge genes cannot sway.
    size = (logs - logs[training].mean()).median(axis=1)
    levels = poisson_levels(logs.sub(size, axis=0), training)
    # Each distinct value of a covariate has a log z of its own, so rounding saves time.
    reads["log library size"] = size = (size / 0.05).round() * 0.05
    new, results = levels[~training], {}

    def record(name: str, edges: int, means: np.ndarray, scores: np.ndarray | None) -> None:
        varies = np.ptp(means, axis=0) > 1e-9  # a gene without edges counts as 0
        guesses = pd.DataFrame(means, new.index, new.columns).loc[:, varies]
        agreement = new.corrwith(guesses, method="spearman")
        results[name] = {
            "edges": edges,
            "rank correlation": agreement.fillna(0).mean(),
            "log probability of a level": None if scores is None else scores.mean(),
            "CPU s so far": time.process_time(),
        }

    def predicted(fit: egm.Fit, rows: pd.DataFrame) -> np.ndarray:
        print(fit, end="\n\n", flush=True)
        found = egm.analysis.predict_each(fit, rows)[["mean", "log_probability"]]
        return found.to_numpy().T.reshape(2, *new.shape)

    fit = egm.fit("poisson", levels[training], l1=arguments.poisson_l1, assume="all", progress=True)
    record("Poisson model", (fit.edges.estimate != 0).sum(), *predicted(fit, new))
    stable = stability_selection(
        "poisson", levels[training], num_subsamples=arguments.subsamples, progress=True
    )
    print(f"Stability selection: {stable.attrs}")
    stable_edges = stable[stable.selected].assign(estimate=-1)

    options = {"l1": arguments.counts_l1, "covariates": "log library size", "progress": True}
    # With one sweep a step, the fit stops at the very limit of its Monte Carlo error.
    method = Persistent(num_sweeps=2)
    fit = egm.fit("counts", reads[training], test=reads[~training], method=method, **options)
    means = predicted(fit, reads[~training])[0] / np.exp(size[~training].to_numpy())[:, None]
    record("counts", (fit.edges.estimate != 0).sum(), means, None)

    for l1 in (0.4, 0.2, 0.1, 0.05):
        means, edges = nodewise(levels[training].to_numpy(), new.to_numpy(), l1)
        record(f"Nodewise Poisson, l1 = {l1}", edges, means, poisson.logpmf(new, means))
    print("Each gene given the others, in the held-out rows:")
    print(pd.DataFrame.from_dict(results, "index").round(3).to_string(na_rep=""))

    figure = Figure(figsize=(12, 6), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw(left, "Poisson model, stable edges", stable_edges)
    strongest = fit.edges.standardised.abs().nlargest(2 * len(new.columns))
    draw(right, "counts, strongest edges", fit.edges.loc[strongest[strongest > 0].index])
    figure.savefig(arguments.figure, dpi=100)
    print(f"Figure: {arguments.figure}")


if __name__ == "__main__":
    main()
