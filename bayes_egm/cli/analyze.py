"""``bayes-egm analyze``."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.densities import densities_of, density_sites
from bayes_egm.analysis.differences import (
    comparable_graphs,
    describe_group_evidence,
    has_group_evidence,
)
from bayes_egm.analysis.interventions import CAVEAT, CHANGES
from bayes_egm.analysis.likelihood import has_likelihood
from bayes_egm.analysis.misfit import VERDICT_SCOPE, describe_misfit
from bayes_egm.analysis.odds import has_odds_ratios
from bayes_egm.analysis.ranking import describe_ranking
from bayes_egm.analysis.variance import has_sources
from bayes_egm.cli.flags import EXTRAS
from bayes_egm.cli.node_file import read_node_file
from bayes_egm.cli.table_flags import file_with_flags
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError, collected_doubts
from bayes_egm.files import file_suffixes, write_table
from bayes_egm.fitted import graphs_of
from bayes_egm.report.paper import ratios_in_words, strongest_first
from bayes_egm.results import Run
from bayes_egm.results.fit import Fit
from bayes_egm.results.folder import held_folder
from bayes_egm.results.loading import load_any

#: Each file's stem, its table, and what to print beside its path.
Findings = Iterator[tuple[str, pd.DataFrame, str]]
_MOST_PRINTED = 5
_OF_GRAPHS = ("predict", "complete", "what_if", "communities", "prior_predictive", "missing_cells")


def run(arguments: argparse.Namespace) -> None:
    result = _open(arguments)
    home = arguments.folder.parent if arguments.folder.is_file() else arguments.folder
    with held_folder(arguments.output or home / "findings", True) as folder:
        _write(result, folder, arguments)


def _write(result: Any, folder: Path, arguments: argparse.Namespace) -> None:
    with collected_doubts() as doubts:
        for name, table, note in _findings(result, arguments):
            if table.index.nlevels > 1:
                table = table.reset_index(allow_duplicates=True)
            write_table(folder / f"{name}.csv", table)
            print(f"Wrote {folder / name}.csv." + "".join(f"\n  {n}" for n in note.splitlines()))
    if isinstance(result, Run):
        labels = [graph.prefix for graph in result.networks] if result.graphs else []
        for label, suffix in zip(labels, file_suffixes(labels), strict=True):
            name = f"network{suffix}.graphml"
            analysis.write_graphml(
                result, folder / name, graph=label, all_edges=arguments.all_edges
            )
            print(f"Wrote {folder / name}.")
        untested = " --checks tests that." * bool(
            labels and not (arguments.checks or arguments.all)
        )
        print(f"The run's verdict: {'ok' if result.ok else 'NOT ok'}. {VERDICT_SCOPE}{untested}")
    for problem in (*result.problems, *doubts):
        print(f"Problem: {problem}")


def _open(arguments: argparse.Namespace) -> Any:
    result = load_any(arguments.folder)
    if not result.graphs and density_sites(result):
        for name in _OF_GRAPHS:
            if getattr(arguments, name) not in (None, False):
                raise InputError(
                    f"--{name.replace('_', '-')} needs a graph, and this run has none."
                )
        return result
    graphs_of(result)
    extras = [getattr(arguments, name) for name in (*EXTRAS, "all", "prior_predictive")]
    asked = arguments.predict is not None or arguments.what_if or arguments.communities
    if isinstance(result, Fit) and (not asked or any(extras)):
        raise InputError(
            f"{arguments.folder} holds a fit, for which `analyze` has only --predict FILE, with "
            "--complete N if you like, --what-if and --communities. The other findings need a "
            "posterior from `sample`."
        )
    return result


def _findings(result: Any, arguments: argparse.Namespace) -> Findings:
    """Those that can fail on the user's input come first, and the slow ones last."""
    rows, seed = arguments.predict and file_with_flags(arguments.predict, arguments), arguments.seed
    options = {"graph": arguments.graph, "missing_codes": arguments.missing_codes, "seed": seed}
    if not result.graphs:
        yield from _extras(result, arguments)
        return
    if rows is not None:
        yield "predictions", analysis.predict(result, rows, nodes=arguments.nodes, **options), ""
    if arguments.complete is not None:
        sets = analysis.complete(result, rows, num_sets=arguments.complete, **options)
        yield "completed", sets, ""
    yield from _questions(result, arguments)
    if not isinstance(result, Run):
        return
    if model := arguments.prior_predictive:
        yield "prior_predictive", analysis.prior_predictive(model, result, seed=seed), ""
    central = analysis.centrality(result)
    yield "centrality", central, _most_central(central)
    yield "centrality_differences", analysis.centrality_differences(result), _ranking(result)
    if "inclusion" in result.edges and all(graph.visible.all() for graph in result.networks):
        yield "edges_given_inclusion", analysis.edges_given_inclusion(result), ""
    if has_odds_ratios(result):
        ratios = analysis.odds_ratios(result)
        yield "odds_ratios", ratios, "\n".join(ratios_in_words(strongest_first(ratios)))
    yield "predictability", analysis.predictability(result, seed=seed), ""
    if all(map(has_sources, result.graphs)):
        yield "variance_explained", analysis.variance_explained(result, seed=seed), ""
    if all(graph.design.lags for graph in result.graphs):
        yield "cross_lagged", analysis.cross_lagged(result, seed=seed), ""
    if comparable_graphs(result):
        edges, strength = analysis.group_differences(result, level=arguments.level)
        yield "edge_differences", edges, f"{edges['differs'].sum():,} of {len(edges):,} differ."
        yield "strength_differences", strength, _text(strength)
    if has_group_evidence(result):
        yield "group_evidence", analysis.group_evidence(result), describe_group_evidence(result)
    yield from _extras(result, arguments)


def _questions(result: Any, arguments: argparse.Namespace) -> Findings:
    if arguments.communities:
        given = None
        if isinstance(arguments.communities, Path):
            file = file_with_flags(arguments.communities, arguments)
            given = read_node_file(file, result.graphs[0].names)[0]
        found = analysis.communities(result, seed=arguments.seed)
        table = analysis.bridges(result, given or found)
        keys = [key for key in ("graph", "community") if key in found.nodes]
        members = found.nodes.groupby(keys)["node"].agg(", ".join)
        lines = (f"{' '.join(map(str, np.ravel(key)))}: {names}" for key, names in members.items())
        yield "communities", found.nodes, "\n".join(lines)
        yield "community_pairs", found.pairs, ""
        yield "bridges", table, _most_central(table)
    if arguments.what_if:
        shift = 1.0 if arguments.shift is None else arguments.shift
        targets, nodes = analysis.what_if(result, shift=shift, seed=arguments.seed)
        totals = targets[targets["measure"] == "total"].drop(columns=["measure", "sd"])
        keys = [key for key in ("graph", "change") if key in totals]
        ranks = totals["probability_best"].fillna(totals["mean"] * totals["change"].map(CHANGES))
        best = totals.loc[ranks.groupby([totals[key] for key in keys], sort=False).idxmax()]
        best = best.dropna(axis=1, how="all")
        note = f"The best targets, and their changes in the sum score:\n{_text(best)}"
        yield "what_if", targets, f"{note}\n{CAVEAT}"
        yield "what_if_nodes", nodes, ""


def _extras(posterior: Run, arguments: argparse.Namespace) -> Findings:
    everything, seed = arguments.all, arguments.seed
    gaps = any(np.isnan(g.values[:, g.visible]).any() for g in posterior.graphs)
    if arguments.missing_cells or (everything and gaps):
        table = analysis.missing_cells(posterior, seed=seed)
        yield "missing_cells", table, "" if gaps else "The data have no missing values."
    if not (posterior.graphs or arguments.checks or arguments.loo or arguments.sensitivity):
        everything = True  # a density has no other findings than its checks and its held-out loss
    if arguments.sensitivity or arguments.all:
        table = analysis.prior_sensitivity(posterior)
        counts = pd.crosstab(table["prior"], table["verdict"])
        yield "prior_sensitivity", table, _text(counts.reset_index())
    records = [] if posterior.graphs else densities_of(posterior)
    unsummed = [record.lacks["masses"] for record in records if record.masses is None]
    if everything and unsummed and not arguments.checks:
        print(
            f"There are no predictive checks, since the density cannot be simulated. {unsummed[0]}"
        )
    elif arguments.checks or everything:
        statistics, summary = checks = analysis.predictive_checks(posterior, seed=seed)
        yield "checks", statistics, ""
        lines = [_text(summary), *describe_misfit(checks, posterior)]
        yield "checks_summary", summary, "\n".join(lines)
    if arguments.loo or (everything and (records or has_likelihood(posterior))):
        found = analysis.loo(posterior, seed=seed)
        yield "loo", found.pointwise, repr(found).splitlines()[0]


def _most_central(table: pd.DataFrame) -> str:
    keys = [key for key in ("graph", "measure") if key in table]
    parts = (rows.nlargest(_MOST_PRINTED, "mean") for _, rows in table.groupby(keys, sort=False))
    return f"The most central nodes:\n{_text(pd.concat(parts).drop(columns='sd'))}"


def _ranking(posterior: Run) -> str:
    graphs = posterior.networks
    return "\n".join(
        f"In {quoted(graph.prefix)}: " * (len(graphs) > 1) + sentence
        for graph in graphs
        for sentence in describe_ranking(graph)
    )


def _text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.3f}".format)
