"""Reopening a saved fit."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from bayes_egm.engine import LogZ
from bayes_egm.errors import InputError
from bayes_egm.model import Machine
from bayes_egm.results.boltzmann_fit import BoltzmannFit
from bayes_egm.results.fit import MODEL_FILE, Fit
from bayes_egm.results.run import Run, load_run
from bayes_egm.results.storage import dropped_rows, read_tree, space_from_dataset, stored_design
from bayes_egm.terms.regressors import under


def load_fit(folder: str | Path) -> Fit:
    """Reopen a fit from its folder or its ``fit.nc``. Nothing in it is run as code."""
    path = Path(folder)
    tree = read_tree(path if path.is_file() else path / MODEL_FILE)
    if "summary" not in tree.attrs:
        raise InputError(f"{path} holds no fit. Name a folder that `fit` wrote.")
    summary = json.loads(tree.attrs["summary"])
    stored: dict[str, Any] = {
        key: tuple(item) if isinstance(item, list) else item for key, item in summary.items()
    }
    tables = tree["tables"].children if "tables" in tree.children else {}
    stored |= {
        "design": (design := stored_design(tree, "design")),
        "space": under(space_from_dataset(tree["family"].to_dataset()), design)[0],
        "dropped": dropped_rows(summary),
        "log_z": LogZ(**summary["log_z"]),
        "tables": {
            name: table.to_dataset().to_dataframe().reset_index(drop=True)
            for name, table in tables.items()
        },
        "_flat": np.array(tree["theta"]),
        "_errors": np.array(tree["standard_error"]),
        "_unbounded": np.array(tree["unbounded"], bool),
    }
    result = BoltzmannFit if "kind" in stored else Fit
    if result is BoltzmannFit:
        stored["space"] = Machine.build(stored["kind"], (len(stored["names"]), *stored["hidden"]))
        stored["_examples"] = np.array(tree["examples"])
    return result(
        **{name: stored[name] for name in stored.keys() & {f.name for f in fields(result)}}
    )


def load_any(path: str | Path) -> Fit | Run:
    """The fit or the run in a folder, or in its netCDF file."""
    is_fit = Path(path).name == MODEL_FILE or (Path(path) / MODEL_FILE).exists()
    return load_fit(path) if is_fit else load_run(path)
