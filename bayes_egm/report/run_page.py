"""The report of a run, put together from its sections."""

from pathlib import Path

from bayes_egm.plots.views import GraphView
from bayes_egm.report import estimates, record
from bayes_egm.report.convergence import convergence_section
from bayes_egm.report.page import write_page
from bayes_egm.results import Posterior


def write_report(
    posterior: Posterior, path: str | Path, *, checks: bool = False, fdr: float = 0.05
) -> None:
    views = GraphView.all_of(posterior)
    sections = [
        estimates.network_section(views, fdr),
        estimates.edges_section(views),
        estimates.parameters_section(posterior, views),
        convergence_section(posterior),
        record.audit_section(posterior),
        record.settings_section(posterior),
        record.model_section(posterior),
    ]
    kind = "Generalized posterior" if posterior.diagnostics["generalized"] else "Posterior"
    title = f"{kind} of the model {posterior.tree.attrs['model_name']}"
    write_page(path, title, record.subtitle(posterior), record.verdict(posterior), sections)
