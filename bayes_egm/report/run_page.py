"""The report of a run, put together from its sections."""

from collections.abc import Iterable
from pathlib import Path

from bayes_egm.errors import InputError, require_rate
from bayes_egm.plots.views import GraphView
from bayes_egm.report import estimates, findings, paper, record
from bayes_egm.report.checks import checks_sections
from bayes_egm.report.convergence import convergence
from bayes_egm.report.estimates import each_graph
from bayes_egm.report.page import Block, Code, write_page
from bayes_egm.report.sources import source_sections
from bayes_egm.report.terms import term_sections
from bayes_egm.results import Run


def write_report(
    posterior: Run, path: str | Path, *, checks: bool = False, fdr: float = 0.05
) -> None:
    """Write a run's report to ``path``, as one self-contained HTML file.

    Args:
        checks: add the sections that need simulation: predictive checks, predictability,
            leave-one-out, missing cells and prior sensitivity.
        fdr: the false discovery rate of the graph that is shown, if the prior selects edges.
    """
    if not isinstance(posterior, Run):
        raise InputError(
            f"A report needs a posterior, and got a {type(posterior).__name__}. Pass what "
            "`bayes_egm.sample` or `bayes_egm.load` returns."
        )
    require_rate("--fdr", fdr)
    if Path(path).is_dir() or not Path(path).parent.is_dir():  # before minutes of checks
        raise InputError(f"Cannot write the report to {path}. Name a file in a folder that exists.")
    views, source = GraphView.all_of(posterior, fdr), posterior.tree.attrs["model_source"]
    generalized = posterior.diagnostics["generalized"]
    cells = estimates.cells(posterior.cells) if views else ()
    sections: dict[str, Iterable[Block]] = {
        "Network": each_graph(views, estimates.network),
        **term_sections(views),
        **source_sections(posterior, views),
        "Edges": [*each_graph(views, estimates.edges), *cells],
        "Odds ratios": paper.odds_ratios(posterior),
        "Evidence": each_graph(views, findings.evidence),
        "Clusters": each_graph(views, lambda view: findings.clusters(posterior, view)),
        "Group differences": findings.differences(posterior),
        "Centrality": findings.centrality(posterior, views),
        "Other parameters" if views else "Parameters": estimates.parameters(posterior),
        "Convergence": convergence(posterior),
        "Calibration" if generalized else "Audit": record.audit(posterior),
        **checks_sections(posterior, checks),
        "Sample": paper.sample(posterior),
        "Methods": paper.methods(posterior, fdr),
        "Settings": record.settings(posterior),
        "Model": [Code(source) if source else "The model's source was not available."],
    }
    kind = "Generalized posterior" if generalized else "Posterior"
    title = f"{kind} of the model {posterior.tree.attrs['model_name']}"
    write_page(path, title, record.subtitle(posterior), record.verdict(posterior), sections)
