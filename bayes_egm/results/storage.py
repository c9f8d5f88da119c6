"""What stored runs and fits share: a format version, safe writing, family and design."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_egm.data.design import Design, Regressor
from bayes_egm.errors import InputError
from bayes_egm.files import write_atomically
from bayes_egm.model import StateSpace
from bayes_egm.terms.regressors import terms_of

FORMAT_VERSION = 4

_TABLE_DIMS = {
    "values": ("node", "code"),
    "node_statistics": ("node", "code", "statistic"),
    "scores": ("score", "code", "factor"),
    "signs": ("factor",),
    "log_base": ("node", "code"),
}
_OF_TYPES = ("kinds", "levels", "transforms")
_LARGE = 2**20


def write_tree(path: Path, tree: xr.DataTree) -> None:
    """Draws that are mostly zero, as a selected graph's are, are compressed."""
    encoding = {
        node.path: {
            name: {"compression": "gzip", "compression_opts": 1}
            for name, x in node.data_vars.items()
            if x.size > _LARGE and np.count_nonzero(x.values) < x.size / 2
        }
        for node in tree.subtree
    }
    write_atomically(path, partial(tree.to_netcdf, engine="h5netcdf", encoding=encoding))


def read_tree(path: Path) -> xr.DataTree:
    """Load a stored tree whole, and refuse one that a newer release wrote."""
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}: it is missing, damaged or not a netCDF file. Name a folder "
            "that bayes-egm wrote."
        ) from error
    version = tree.attrs.get("format_version")
    if version is None:
        raise InputError(f"{path} was not written by bayes_egm. Name a folder that it wrote.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade bayes_egm to open it."
        )
    return tree


def dropped_rows(record: dict[str, Any]) -> tuple[str, ...]:
    """From a run's diagnostics or a fit's summary. Before version 4, only their notices told."""
    told = (text.partition(" (the first is")[0] for text in record["notices"])
    earlier = [text.removeprefix("Dropped ") for text in told if text.startswith("Dropped ")]
    return tuple(record.get("dropped", earlier))


def space_to_dataset(space: StateSpace) -> xr.Dataset:
    """A family as plain arrays, so that it reopens without the code that defined it."""
    dataset = xr.Dataset(
        {name: (dims, getattr(space, name)) for name, dims in _TABLE_DIMS.items()},
        attrs={
            "family": space.name,
            "negative_edges": int(space.negative_edges),
            "unbounded": int(space.unbounded),
        },
    )
    if space.kinds:
        dataset["loadings"] = ("node", "own_score", "standard_score"), space.loadings
        dataset.attrs["types"] = json.dumps({n: getattr(space, n) for n in _OF_TYPES})
    return dataset


def _frozen(item: Any) -> Any:
    return tuple(map(_frozen, item)) if isinstance(item, list) else item


def space_from_dataset(dataset: xr.Dataset) -> StateSpace:
    tables: dict[str, Any] = {name: np.array(dataset[name]) for name in _TABLE_DIMS}
    if "types" in dataset.attrs:
        types = json.loads(dataset.attrs["types"])
        tables |= {name: _frozen(lists) for name, lists in types.items()}
        tables["loadings"] = np.array(dataset["loadings"])
    return StateSpace(
        name=dataset.attrs["family"],
        negative_edges=bool(dataset.attrs["negative_edges"]),
        unbounded=bool(dataset.attrs["unbounded"]),
        **tables,
    )


def design_to_dataset(design: Design) -> xr.Dataset:
    """The columns are numbered, since a name in a netCDF file cannot hold every character."""
    record = vars(design) | {"columns": list(design.columns), "own_terms": ()}
    columns = (
        np.where(pd.isna(x), "", x) if x.dtype == object else x for x in design.columns.values()
    )
    return xr.Dataset(
        {f"column_{at}": ("row", values) for at, values in enumerate(columns)},
        attrs={"design": json.dumps(record)},
    )


def stored_design(tree: xr.DataTree, group: str) -> Design:
    """The design in a group of the tree. Without that group the rows were independent."""
    if group not in tree.children:
        return Design()
    record, columns = json.loads(tree[group].attrs["design"]), {}
    for at, name in enumerate(record["columns"]):
        values = tree[group][f"column_{at}"].values
        is_text = values.dtype.kind != "f"
        columns[name] = np.where(values == "", None, values) if is_text else values.astype(float)  # type: ignore[call-overload]
    record = {name: tuple(x) if isinstance(x, list) else x for name, x in record.items()}
    # Before version 4 the regressors were called terms, and their sentences were not stored.
    regressors = record.pop("terms", None) or record.get("regressors", ())
    record |= {
        "columns": columns,
        "regressors": tuple(Regressor(*regressor) for regressor in regressors),
        "levels": {name: tuple(levels) for name, levels in record["levels"].items()},
    }
    design = Design(**record)
    sentences = (text for term in terms_of(design) for text in term.sentences(design))
    return replace(design, sentences=design.sentences or tuple(sentences))
