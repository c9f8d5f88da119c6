"""Whether two studies found the same network."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpyro
import pandas as pd

from bayes_egm import families
from bayes_egm.analysis.differences import group_differences, group_evidence
from bayes_egm.data import Table
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.fitted import graphs_of
from bayes_egm.model import Family
from bayes_egm.priors import groups
from bayes_egm.priors.replication import Network, matching_nodes
from bayes_egm.workflows.posterior import Posterior, load
from bayes_egm.workflows.sample import sample

_FAMILIES: dict[str, Any] = {
    "Ising": lambda data: families.ISING,
    "Poisson": families.poisson,
    "truncated Poisson": families.truncated_poisson,
    "ordinal": families.ordinal,
    "mixed": families.mixed,
    "counts": families.counts,
}


class SameNetwork(NamedTuple):
    """The evidence that two studies have the same edges.

    Attributes:
        log10_bayes_factor: for the same edges, against a difference in any number of them.
        verdict: same, different or undecided, by the rule of ``group_evidence``.
        edges: each edge's difference, second less first, as ``group_differences`` gives it.
        posterior: the run on both studies' rows, whose ``ok`` says whether to trust all this.
    """

    log10_bayes_factor: float
    verdict: str
    edges: pd.DataFrame
    posterior: Posterior


def same_network(
    first: Posterior | str | Path,
    second: Posterior | str | Path,
    *,
    family: Family | None = None,
    scale: float | None = None,
    **options: Any,
) -> SameNetwork:
    """Sample the rows of two runs together, as two groups under ``priors.groups``.

    Nodes are matched by name, and each study has its own node terms. The runs' own priors play no
    part, so the first may have served as the prior of the second.

    Args:
        first: a posterior, or its folder.
        second: likewise.
        family: needed only if it is your own.
        scale: of an edge's difference where there is one, as for ``priors.groups``.
        options: for ``sample``, such as ``seed`` and ``output``.
    """
    studies = _study(first), _study(second)
    order = np.argsort(matching_nodes(*studies))
    names, space = studies[0].names, studies[0].space
    if family is None and space.name not in _FAMILIES:
        raise InputError(
            f"A run keeps no code, and the {space.name} family is your own. Pass it to "
            "`bayes_egm.same_network` as `family=`."
        )
    unordered = np.array(names)[~space.ordered]
    table = Table(
        np.vstack([studies[0].values, studies[1].values[:, order]]),
        names,
        {name: own for name, own in studies[0].coding.items() if name in unordered},
        groups=np.repeat(["first", "second"], [len(s.values) for s in studies]).astype(object),
        group_column="study",
        kinds=dict(zip(names, space.kinds, strict=False)),
    )

    def two_studies(data: Table) -> None:
        own = family or _FAMILIES[space.name](data)
        numpyro.sample("x", MarkovField(own, groups(data, own, scale=scale).theta), obs=data.values)

    posterior = sample(two_studies, table, **options)
    evidence = group_evidence(posterior).iloc[0]
    edges = group_differences(posterior).edges.drop(columns=["group", "reference"])
    factor = -float(evidence["log10_bayes_factor"])
    return SameNetwork(factor, str(evidence["verdict"]), edges, posterior)


def _study(run: Posterior | str | Path) -> Network:
    posterior = load(run) if isinstance(run, str | Path) else run
    graph, *more = graphs_of(posterior, Posterior)
    if more:
        raise InputError("This needs two runs with one graph each, and one of them has several.")
    graph.design.refuse(
        "The test of two runs",
        "each study has a design of its own. Put both in one file, with a column that names the "
        "study, and sample ising_groups or ordinal_groups with that as --group.",
    )
    return Network.of(posterior, graph)
