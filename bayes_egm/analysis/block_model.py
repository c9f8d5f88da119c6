"""What a block model says of the clusters of nodes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_egm.analysis.graphs import stacked
from bayes_egm.analysis.partitions import consensus, drawn_together
from bayes_egm.data.phrases import counted, listed
from bayes_egm.errors import InputError
from bayes_egm.fitted import Fitted, Graph, graphs_of
from bayes_egm.results import Run
from bayes_egm.results.run import verdicts
from bayes_egm.samplers import mixing

#: With fewer draws than this on one side, the odds are given as a bound.
_ENOUGH_VISITS = 10
#: An event that n independent draws never show has a chance below this over n, at 95%.
_RULE_OF_THREE = 3
_MOST_NAMED = 12


class NodeClusters(NamedTuple):
    """The posterior of a block model's clusters.

    Attributes:
        nodes: node, community and stability, as in ``Communities``: the consensus of the draws.
        pairs: source, target and together, the probability that they share a cluster.
        numbers: clusters (1 to p), and the prior and the posterior probability of that many.
        evidence: one row on whether there is more than one cluster. It has the probability of
            that, log10_bayes_factor, its mcse, and the verdict: several or one if the Bayes factor
            reaches 10 either way, else undecided. Where the draws (almost) never gave one of the
            answers, is_bound is True, and the evidence is at least as strong as stated. The columns
            within and between are the mean inclusion rates in the draws with several clusters.
    """

    nodes: pd.DataFrame
    pairs: pd.DataFrame
    numbers: pd.DataFrame
    evidence: pd.DataFrame


def clustered_graphs(result: Fitted) -> list[Graph]:
    """Those under a block model."""
    graphs = result.networks if result.graphs else []
    return [graph for graph in graphs if drawn_together(result, graph) is not None]


def node_clusters(posterior: Run) -> NodeClusters:
    """The clusters under ``priors.block_model``, and the evidence that there are several."""
    graphs_of(posterior, Run)
    if not (graphs := clustered_graphs(posterior)):
        raise InputError(
            "This run's prior has no clusters. Sample ising_blocks, ordinal_blocks or "
            "mixed_blocks, or use `priors.block_model`. `communities` describes any run's edges."
        )
    found = zip(*(clusters_of(posterior, graph) for graph in graphs), strict=True)
    return NodeClusters(*(stacked([g.prefix for g in graphs], list(parts)) for parts in found))


def clusters_of(posterior: Run, graph: Graph) -> NodeClusters:
    draws, together = posterior.tree["posterior"], drawn_together(posterior, graph)
    assert together is not None
    counts = draws[f"{graph.prefix}_clusters"].values.astype(int)
    prior = posterior.tree["inclusion"][f"{graph.prefix}_prior_clusters"].values
    shares = np.bincount(counts.ravel() - 1, minlength=len(prior)) / counts.size
    numbers = pd.DataFrame({"clusters": 1 + np.arange(len(prior)), "prior": prior})
    several, rates = counts > 1, ("within", "between")
    sizes = [posterior.tree["ess_bulk"][f"{graph.prefix}_{x}"] for x in ("clusters", *rates)]
    evidence = _evidence(several, prior, float(np.nanmin([*sizes, counts.size])))
    for name in rates:
        rate = draws[f"{graph.prefix}_{name}"].values[several]
        evidence[name] = float(rate.mean()) if rate.size else np.nan
    return NodeClusters(
        *consensus(graph.names, together), numbers.assign(posterior=shares), evidence
    )


def _evidence(several: np.ndarray, prior: np.ndarray, worth: float) -> pd.DataFrame:
    """From (chain, draw) answers. The run as a whole is ``worth`` this many independent draws."""
    share, prior_odds = several.mean(), np.log(prior[1:].sum() / prior[0])
    rarer = min(share, 1 - share)
    if is_bound := rarer * several.size < _ENOUGH_VISITS:
        most = min(0.5, 2 * rarer + _RULE_OF_THREE / max(worth, 1))
        factor, error = logit(1 - most if share > 0.5 else most) - prior_odds, np.nan
        factor = max(factor, 0) if share > 0.5 else min(factor, 0)
    else:
        factor = logit(share) - prior_odds
        error = mixing.error_of_mean(1.0 * several[None])[0] / (share * (1 - share))
    factors = np.array([factor / np.log(10)])
    return pd.DataFrame(
        {
            "probability": share,
            "log10_bayes_factor": factors,
            "log10_bayes_factor_mcse": error / np.log(10),
            "is_bound": is_bound,
            "verdict": verdicts(factors, "several", "one"),
        }
    )


def describe_clusters(found: NodeClusters) -> list[str]:
    """Sentences on one graph's clusters."""
    evidence = found.evidence.iloc[0]
    size, several = abs(evidence["log10_bayes_factor"]), evidence["log10_bayes_factor"] > 0
    answer = {"several": "Yes", "one": "Probably not", "undecided": "The data do not settle it"}
    likeliest = found.numbers.loc[found.numbers["posterior"].idxmax()]
    lines = [
        f"Do the nodes form clusters? {answer[evidence['verdict']]}: the Bayes factor is "
        f"{'at least ' * bool(evidence['is_bound'])}{10**size:,.{int(size < 1)}f} for "
        f"{'more than one' if several else 'a single'} cluster. Most probable: "
        f"{counted(int(likeliest['clusters']), 'cluster')} ({likeliest['posterior']:.0%})."
    ]
    members = found.nodes.groupby("community")["node"].agg(list)
    if len(members) > 1:
        turned = " These clusters are not tightly knit groups: their nodes link mostly to others."
        outward = evidence["within"] < evidence["between"]
        lines.append(
            f"An edge has the probability {evidence['within']:.2f} within clusters and "
            f"{evidence['between']:.2f} between them.{turned * bool(outward)}"
        )
        lines += [f"Cluster {at}: {listed(names, _MOST_NAMED)}." for at, names in members.items()]
    return lines


def cluster_lines(posterior: Run) -> list[str]:
    """``describe_clusters`` of each graph that has them."""
    return [
        f"{graph.prefix}: " * (len(posterior.networks) > 1) + line
        for graph in clustered_graphs(posterior)
        for line in describe_clusters(clusters_of(posterior, graph))
    ]


def cluster_files(posterior: Run) -> dict[str, pd.DataFrame]:
    if not clustered_graphs(posterior):
        return {}
    tables = node_clusters(posterior)._asdict()
    return {f"cluster_{name}.csv": table for name, table in tables.items()}
