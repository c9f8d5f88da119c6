"""Mistakes that show before any library is loaded: missing files, and flags that do not fit."""

import argparse
from pathlib import Path

from bayes_egm.cli.flags import FORMATS
from bayes_egm.errors import InputError, require_choice, require_count
from bayes_egm.options import CHECKPOINTS, KINDS, Settings, find_data, find_model, scaling_of

_NETWORK_FLAGS = ("l1", "folds", "gamma", "path", "stability", "max_count")
_MACHINE_FLAGS = ("hidden", "validation", "batch_size", "max_steps", "image_shape")


def refuse_mistakes(arguments: argparse.Namespace) -> None:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    if arguments.command == "sample":
        _sample(arguments)
    elif arguments.command == "fit":
        _fit(arguments)
    elif arguments.command == "figures":
        _figures(arguments)
    elif arguments.command == "analyze" and "predict" not in given:
        for flag in given.keys() & {"nodes", "graph", "missing_codes"}:
            raise InputError(f"--{flag.replace('_', '-')} is about new rows. Add --predict FILE.")
    if "shift" in given and not arguments.what_if:
        raise InputError("--shift is for --what-if. Add that flag.")
    if "source" in given and not arguments.source.exists():
        raise InputError(f"{arguments.source} is missing. Name a run, a fit or a matrix of θ.")
    for name in ("data", "test", "validation", "predict"):
        if name in given:
            find_data(given[name])
    for folder in given.get(
        "runs", [given[name] for name in ("folder", "source") if name in given]
    ):
        if Path(folder, CHECKPOINTS).is_dir() and not Path(folder, "posterior.nc").exists():
            raise InputError(
                f"{folder} holds a run that has not finished. If it was interrupted, repeat its "
                "`sample` command with --resume."
            )
        if not Path(folder).exists():
            raise InputError(
                f"Cannot read {folder}: it is missing. Name a folder that bayes-egm wrote."
            )


def _sample(arguments: argparse.Namespace) -> None:
    find_model(arguments.model)
    counts = {f"num_{name}": getattr(arguments, name) for name in ("chains", "warmup", "draws")}
    scaling_of(arguments.calibration, arguments.learning_rate)
    Settings(seed=arguments.seed, effort=arguments.effort, **counts)
    address, count, index = arguments.coordinator, arguments.processes, arguments.process_id
    if all(
        x is None for x in (address, count, index, arguments.bind_address, arguments.local_devices)
    ):
        return
    if not address or ":" not in address or count is None or index not in range(count):
        raise InputError(
            "A run over several hosts needs --coordinator HOST:PORT, --processes N, and a "
            "--process-id from 0 to N − 1."
        )


def _figures(arguments: argparse.Namespace) -> None:
    for ending in arguments.format or ():
        require_choice("--format", ending, FORMATS)
    require_count("--seed", arguments.seed, 0)
    if not 30 <= arguments.dpi <= 1200:
        raise InputError(f"--dpi is {arguments.dpi}. Give a number from 30 to 1200.")
    if arguments.nodes is not None:
        find_data(arguments.nodes)


def _fit(arguments: argparse.Namespace) -> None:
    family = arguments.family.lower()
    if family in KINDS:
        _refuse(arguments, _NETWORK_FLAGS, "a network, not for a Boltzmann machine")
    else:
        _refuse(arguments, _MACHINE_FLAGS, "rbm, bm and dbm")
    if arguments.method == "diagonal":
        _refuse(arguments, ("sweeps",), "methods that run Gibbs chains")
    else:
        unused = ("draws",) if family in KINDS else ("draws", "step_size")
        _refuse(arguments, unused, "--method diagonal")
    if family != "truncated_poisson":
        _refuse(arguments, ("max_count",), "truncated_poisson")
    if arguments.l1 != "cv":
        _refuse(arguments, ("folds",), "--l1 cv")
    if arguments.l1 != "ebic":
        _refuse(arguments, ("gamma",), "--l1 ebic")


def _refuse(arguments: argparse.Namespace, names: tuple[str, ...], purpose: str) -> None:
    for name in names:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} is for {purpose}. Leave it out.")
