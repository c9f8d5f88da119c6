"""``bayes-egm export``."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.matrices import MATRICES
from bayes_egm.errors import InputError
from bayes_egm.files import file_suffixes, write_table
from bayes_egm.fitted import Fitted, Graph
from bayes_egm.results import Run
from bayes_egm.results.folder import held_folder
from bayes_egm.results.loading import load_any

#: Without --draws, the table is thinned to about 50 MB.
_MOST_CELLS = 5_000_000


def run(arguments: argparse.Namespace) -> None:
    source: Path = arguments.folder
    result = load_any(source)
    if not isinstance(result, Run) and (arguments.draws is not None or arguments.scale):
        raise InputError(
            f"{source} holds a fit, which has no draws. Leave out --draws and --scale."
        )
    graphs, home = result.networks, source.parent if source.is_file() else source
    with held_folder(arguments.output or home / "export", True) as folder:
        for graph, suffix in zip(graphs, file_suffixes([g.prefix for g in graphs]), strict=True):
            for stem, table in _tables(result, graph, arguments).items():
                path = folder / f"{stem}{suffix}.csv"
                if table is None:  # one from another result must not pass for this one's
                    path.unlink(missing_ok=True)
                else:
                    write_table(path, table)
                    print(f"Wrote {path}.")
            path = folder / f"network{suffix}.graphml"
            analysis.write_graphml(
                result, path, graph=graph.prefix, all_edges=not arguments.supported
            )
            print(f"Wrote {path}.")
    if not (arguments.supported or result.caution):
        print("These hold every edge, however uncertain. --supported keeps the clear ones.")
    print(f"Verdict: {'ok' if result.ok else 'NOT ok'}.")
    for problem in result.problems:
        print(f"Problem: {problem}")


def _tables(
    result: Fitted, graph: Graph, arguments: argparse.Namespace
) -> dict[str, pd.DataFrame | None]:
    """By file stem; None for one that this graph has not."""
    tables: dict[str, pd.DataFrame | None] = {"edge_draws": None, "matrix_signed": None}
    if isinstance(result, Run):
        scale = arguments.scale or ("standardised" if graph.space.kinds else "theta")
        count = arguments.draws
        count = max(100, _MOST_CELLS // len(graph.space.edge_set)) if count is None else count
        draws = analysis.edge_draws(result, scale, graph=graph.prefix, num_draws=count)
        print(f"Taking {len(draws):,} of {len(graph.edges):,} draws, on the scale {scale}.")
        tables["edge_draws"] = draws
    for value in MATRICES:
        try:
            tables[f"matrix_{value}"] = analysis.edge_matrix(
                result, value, graph=graph.prefix, supported=arguments.supported
            )
        except InputError as error:
            tables[f"matrix_{value}"] = None
            if value in ("theta", "log_odds") or (value == "temporal" and len(result.temporal)):
                print(f"There is no matrix of {value}. {str(error).rpartition('. ')[0]}.")
    if not graph.space.signed.all():
        signed = graph.space.edge_set.matrix(graph.space.signed.astype(np.int8))
        tables["matrix_signed"] = pd.DataFrame(signed, columns=list(graph.names))
    return tables
