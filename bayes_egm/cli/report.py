"""``bayes-egm report``."""

import argparse
from pathlib import Path

from bayes_egm.catalogue import selection_advice
from bayes_egm.errors import InputError, require_rate
from bayes_egm.fitted import Fitted
from bayes_egm.report import write_report
from bayes_egm.report.fit_page import write_fit_report
from bayes_egm.results import Run, load_run
from bayes_egm.results.loading import load_fit


def run(arguments: argparse.Namespace) -> None:
    source: Path = arguments.folder
    folder = source.parent if source.is_file() else source
    path = arguments.output or folder / "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o is {path}. Name a file that ends in .html.")
    if (folder / "fit.nc").exists() and source.name != "posterior.nc":
        if arguments.checks or arguments.fdr is not None:
            raise InputError(
                f"--checks and --fdr need a posterior, and {folder} holds a fit. Leave them out, "
                "or name a folder that `sample` wrote."
            )
        write_fit_report(load_fit(folder), path)
    else:
        posterior = load_run(source)
        fdr = checked_fdr(posterior, arguments.fdr)
        write_report(posterior, path, checks=arguments.checks, fdr=fdr)
    print(f"Report: {path}")


def checked_fdr(result: Fitted, fdr: float | None) -> float:
    """The flag's value, or the default rate if it was not given."""
    if fdr is None:
        return 0.05
    if not (isinstance(result, Run) and result.graphs and "inclusion" in result.edges):
        raise InputError(
            "--fdr needs a prior that selects edges, and this run has none. Leave it out, or "
            f"{selection_advice(result)}."
        )
    require_rate("--fdr", fdr)
    return fdr
