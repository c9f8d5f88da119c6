"""The report of a run, put together from its sections."""

from pathlib import Path

from bayes_egm.errors import InputError, require_rate
from bayes_egm.plots.views import GraphView
from bayes_egm.report import estimates, findings, paper, record
from bayes_egm.report.checks import checks_sections
from bayes_egm.report.convergence import convergence_section
from bayes_egm.report.covariates import effects_section, moderation_section
from bayes_egm.report.page import write_page
from bayes_egm.report.series import temporal_section
from bayes_egm.results import Posterior


def write_report(
    posterior: Posterior, path: str | Path, *, checks: bool = False, fdr: float = 0.05
) -> None:
    """Write a run's report to ``path``, as one self-contained HTML file.

    Args:
        checks: add the sections that need simulation: predictive checks, predictability,
            leave-one-out, missing cells and prior sensitivity.
        fdr: the false discovery rate of the graph that is shown, if the prior selects edges.
    """
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"A report needs a posterior, and got a {type(posterior).__name__}. Pass what "
            "`bayes_egm.sample` or `bayes_egm.load` returns."
        )
    require_rate("--fdr", fdr)
    if Path(path).is_dir() or not Path(path).parent.is_dir():  # before minutes of checks
        raise InputError(f"Cannot write the report to {path}. Name a file in a folder that exists.")
    views = GraphView.all_of(posterior)
    sections = [
        estimates.network_section(views, fdr),
        temporal_section(posterior, views),
        *([effects_section(posterior.effects, views)] if views else []),
        *([moderation_section(posterior.moderation, views)] if views else []),
        *([estimates.edges_section(views, posterior.cells)] if views else []),
        paper.odds_section(posterior),
        findings.evidence_section(views),
        findings.clusters_section(posterior, views, fdr),
        findings.groups_section(posterior, views),
        findings.centrality_section(posterior, views),
        estimates.parameters_section(posterior, views),
        convergence_section(posterior),
        record.audit_section(posterior),
        *checks_sections(posterior, checks),
        paper.sample_section(posterior),
        paper.methods_section(posterior, fdr),
        record.settings_section(posterior),
        record.model_section(posterior),
    ]
    kind = "Generalized posterior" if posterior.diagnostics["generalized"] else "Posterior"
    title = f"{kind} of the model {posterior.tree.attrs['model_name']}"
    write_page(path, title, record.subtitle(posterior), record.verdict(posterior), sections)
