"""``bayes-egm figures``."""

import argparse
from dataclasses import replace
from pathlib import Path

from bayes_egm import analysis
from bayes_egm.analysis.odds import has_odds_ratios
from bayes_egm.cli.node_file import read_node_file
from bayes_egm.cli.report import checked_fdr
from bayes_egm.cli.table_flags import file_with_flags
from bayes_egm.data.phrases import listed
from bayes_egm.errors import InputError, collected_doubts, require_choice
from bayes_egm.files import file_stems, write_table, write_text
from bayes_egm.plots.axes import save
from bayes_egm.plots.placement import MOST_ON_SPRINGS
from bayes_egm.plots.views import GraphView
from bayes_egm.report.figures import FIGURES, SLOW, Subject, styled
from bayes_egm.report.methods import has_methods, methods_text
from bayes_egm.results import Run
from bayes_egm.results.fit import Fit
from bayes_egm.results.folder import held_folder
from bayes_egm.results.loading import load_any


def run(arguments: argparse.Namespace) -> None:
    for name in arguments.only or ():
        require_choice("--only", name, FIGURES)
    if arguments.only and arguments.all:
        raise InputError("--only names some figures, and --all asks for every one. Leave one out.")
    source: Path = arguments.folder
    result = load_any(source)
    names = list(dict.fromkeys(name for graph in result.graphs for name in graph.names))
    file = file_with_flags(arguments.nodes, arguments)
    groups, labels = read_node_file(file, names) if arguments.nodes else ({}, {})
    fdr = checked_fdr(result, arguments.fdr)
    views = [replace(view, layout=arguments.layout) for view in GraphView.all_of(result, fdr)]
    if arguments.nodes or len(names) <= MOST_ON_SPRINGS:  # a ring of discs is thrice as wide
        # Styling the nodes refuses bad labels before any file is written.
        views = [styled(view, groups, labels) for view in views]
    subject = Subject(result, views, groups, labels, not arguments.no_rings, arguments.seed)
    output = arguments.output or (source.parent if source.is_file() else source) / "figures"
    with held_folder(output, True) as folder, collected_doubts() as doubts:
        captions = _write_figures(subject, folder, arguments)
        if not arguments.only:
            write_text(folder / "captions.txt", "\n\n".join(captions) + "\n")
            print(f"Wrote {folder / 'captions.txt'}.")
        _write_words(result, fdr, folder)
    if arguments.only:
        print("", *captions, sep="\n")
    elif isinstance(result, Run) and not arguments.all:
        print(f"For the slow figures ({', '.join(SLOW)}), add --all.")
    for problem in (*result.problems, *doubts):
        print(f"Problem: {problem}")


def _write_figures(subject: Subject, folder: Path, arguments: argparse.Namespace) -> list[str]:
    """Returns the captions."""
    captions, formats = [], list(dict.fromkeys(arguments.format or ["pdf"]))
    usual = [name for name in FIGURES if arguments.all or name not in SLOW]
    for name in dict.fromkeys(arguments.only or usual):
        try:
            pictures = list(FIGURES[name](subject))
        except InputError as error:
            if arguments.only:
                raise
            print(f"Left out the figure {name}. {error}")
            continue
        if arguments.only and not pictures:
            raise InputError(f"The figure {name} does not apply to this result. Leave it out.")
        stems = file_stems(["_".join(picture.parts) for picture in pictures])
        for (chart, caption, _), own in zip(pictures, stems, strict=True):
            stem = f"{name}_{own}" if own else name
            for ending in formats:
                save(chart, folder / f"{stem}.{ending}", arguments.dpi)
            print(f"Wrote {folder / stem}{listed([f'.{ending}' for ending in formats])}.")
            captions.append(f"{stem}: {caption.strip()}")
    return captions


def _write_words(result: Run | Fit, fdr: float, folder: Path) -> None:
    if has_methods(result):
        write_text(folder / "methods.txt", methods_text(result, fdr=fdr))
        print(f"Wrote {folder / 'methods.txt'}.")
    tables = {}
    if result.graphs and isinstance(result, Run):
        tables["sample.csv"] = analysis.describe_sample(result)
    if result.graphs and has_odds_ratios(result):
        tables["odds_ratios.csv"] = analysis.odds_ratios(result)
    for name, table in tables.items():
        write_table(folder / name, table)
        print(f"Wrote {folder / name}.")
