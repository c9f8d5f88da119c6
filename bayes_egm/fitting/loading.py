"""Reopening a saved fit."""

from dataclasses import fields
from pathlib import Path

from bayes_egm.fitting.result import MODEL_FILE, Fit, stored_fields
from bayes_egm.results.storage import read_tree


def load_fit(folder: str | Path) -> Fit:
    """The fit that ``Fit.save`` or ``bayes-egm fit`` wrote. Nothing in it is run as code."""
    stored = stored_fields(read_tree(Path(folder) / MODEL_FILE))
    return Fit(**{field.name: stored[field.name] for field in fields(Fit)})
