"""The HTML report."""

from bayes_egm.report.run_page import write_report

__all__ = ["write_report"]
