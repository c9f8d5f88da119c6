"""The HTML report, and the methods text for a paper."""

from bayes_egm.report.methods import methods_text
from bayes_egm.report.run_page import write_report

__all__ = ["methods_text", "write_report"]
