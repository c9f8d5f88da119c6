"""``bayes-egm report``."""

import argparse
from pathlib import Path

from bayes_egm.errors import InputError, require_rate
from bayes_egm.model import Fitted
from bayes_egm.report import write_report
from bayes_egm.report.fit_page import write_fit_report
from bayes_egm.results import Posterior, load
from bayes_egm.results.loading import load_fit


def run(arguments: argparse.Namespace) -> None:
    source: Path = arguments.folder
    folder = source.parent if source.is_file() else source
    path = arguments.output or folder / "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o is {path}. Name a file that ends in .html.")
    if (folder / "fit.nc").exists() and source.name != "posterior.nc":
        _report_fit(folder, path, arguments)
    else:
        posterior = load(source)
        write_report(
            posterior, path, checks=arguments.checks, **fdr_option(posterior, arguments.fdr)
        )
    print(f"Report: {path}")


def fdr_option(result: Fitted, fdr: float | None) -> dict[str, float]:
    """The flag as a keyword, if it was given."""
    if fdr is None:
        return {}
    if not (isinstance(result, Posterior) and result.graphs and "inclusion" in result.edges):
        raise InputError(
            "--fdr needs a prior that selects edges, and this run has none. Leave it out, or "
            "sample the model ising_selection."
        )
    require_rate("--fdr", fdr)
    return {"fdr": fdr}


def _report_fit(folder: Path, path: Path, arguments: argparse.Namespace) -> None:
    if arguments.checks or arguments.fdr is not None:
        raise InputError(
            f"--checks and --fdr need a posterior, and {folder} holds a fit. Leave them out, or "
            "name a folder that `sample` wrote."
        )
    write_fit_report(load_fit(folder), path)
