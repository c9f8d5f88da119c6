"""What stored runs and fits share: a format version, safe writing, family and design."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_egm.data.design import Design, Term
from bayes_egm.errors import InputError
from bayes_egm.files import write_atomically
from bayes_egm.model import StateSpace

FORMAT_VERSION = 3

_TABLE_DIMS = {
    "values": ("node", "code"),
    "node_statistics": ("node", "code", "statistic"),
    "scores": ("score", "code", "factor"),
    "signs": ("factor",),
    "log_base": ("node", "code"),
}


def write_tree(path: Path, tree: xr.DataTree) -> None:
    write_atomically(path, lambda partial: tree.to_netcdf(partial, engine="h5netcdf"))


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
        dataset.attrs["types"] = json.dumps({"kinds": space.kinds, "levels": space.levels})
    return dataset


def space_from_dataset(dataset: xr.Dataset) -> StateSpace:
    tables: dict[str, Any] = {name: np.array(dataset[name]) for name in _TABLE_DIMS}
    if "types" in dataset.attrs:
        types = json.loads(dataset.attrs["types"])
        tables["kinds"], tables["levels"] = (
            tuple(types["kinds"]),
            tuple(map(tuple, types["levels"])),
        )
        tables["loadings"] = np.array(dataset["loadings"])
    return StateSpace(
        name=dataset.attrs["family"],
        negative_edges=bool(dataset.attrs["negative_edges"]),
        unbounded=bool(dataset.attrs["unbounded"]),
        **tables,
    )


def design_to_dataset(design: Design) -> xr.Dataset:
    """The columns are numbered, since a name in a netCDF file cannot hold every character."""
    record = {field.name: getattr(design, field.name) for field in fields(design)}
    return xr.Dataset(
        {f"column_{at}": ("row", values) for at, values in enumerate(design.columns.values())},
        attrs={"design": json.dumps(record | {"columns": list(design.columns)})},
    )


def stored_design(tree: xr.DataTree, group: str) -> Design:
    """The design in a group of the tree. Without that group the rows were independent."""
    if group not in tree.children:
        return Design()
    record, columns = json.loads(tree[group].attrs["design"]), {}
    for at, name in enumerate(record["columns"]):
        values = tree[group][f"column_{at}"].values
        columns[name] = values.astype(float if values.dtype.kind == "f" else object)
    record |= {
        "columns": columns,
        "terms": tuple(Term(*term) for term in record["terms"]),
        "levels": {name: tuple(levels) for name, levels in record["levels"].items()},
    }
    return Design(**record | {part: tuple(record[part]) for part in ("covariates", "moderators")})
