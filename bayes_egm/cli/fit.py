"""``bayes-egm fit``."""

import argparse
import re
from dataclasses import replace
from functools import partial
from typing import Any

from bayes_egm import families
from bayes_egm.data import Table, add_table_arguments, table_from_arguments
from bayes_egm.errors import InputError
from bayes_egm.model import KINDS
from bayes_egm.optimisers.methods import ContrastiveDivergence, Diagonal, Method, Persistent
from bayes_egm.report.fit_page import write_fit_report
from bayes_egm.results.fit import Fit
from bayes_egm.results.folder import held_folder
from bayes_egm.workflows.boltzmann import fit_boltzmann
from bayes_egm.workflows.family_source import SHIPPED
from bayes_egm.workflows.fit import fit
from bayes_egm.workflows.penalties import penalty_path, stability_selection

_DEFAULT_HIDDEN = {"rbm": (16,), "bm": (8,), "dbm": (16, 8)}
_NETWORK_FLAGS = ("l1", "folds", "path", "stability", "max_count")
_MACHINE_FLAGS = ("hidden", "validation", "batch_size", "max_steps", "image_shape")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("family", metavar="FAMILY", help=f"{', '.join([*SHIPPED, *KINDS])}, or a model file")
    add("data", metavar="DATA", help="a table, with one row per observation")
    add("-o", "--output", metavar="DIR", required=True, help="the folder for the results")
    add("--test", metavar="FILE", help="held-out rows, whose log-likelihood is reported")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--missing", choices=("keep", "drop"), default="keep", help="for rows that have gaps")
    add("--force", action="store_true", help="replace the results in DIR")

    add = parser.add_argument_group("networks").add_argument
    add("--l1", type=_penalty, metavar="VALUE|cv", help="the penalty per row, or cross-validate it")
    add("--folds", type=int, metavar="N", help="for --l1 cv; default: 5")
    add("--path", action="store_true", help="also write path.csv: the edges at 20 penalties")
    add("--stability", action="store_true", help="also write stability.csv, from 50 subsamples")
    add("--max-count", type=int, metavar="N", help="for truncated_poisson; default: the largest")

    add = parser.add_argument_group("Boltzmann machines").add_argument
    add("--hidden", type=_sizes, metavar="M", help="hidden units; for dbm, layers such as 16,8")
    add("--validation", metavar="FILE", help="rows that decide when to stop; default: a tenth")
    add("--batch-size", type=int, metavar="N", help="default: 128")
    add("--max-steps", type=int, metavar="N", help="default: 50,000")
    add("--image-shape", type=_sizes, metavar="HxW", help="show weights and rows as pictures")

    add = parser.add_argument_group("the method").add_argument
    add(
        "--method", type=str.lower, choices=("auto", "persistent", "diagonal", "cd"), default="auto"
    )
    add("--sweeps", type=int, metavar="K", help="Gibbs sweeps per step; the k of CD-k")
    add("--draws", type=int, metavar="N", help="per step of the diagonal method; default: 5,000")
    add("--step-size", type=float, metavar="X", help="of the diagonal method, or of a machine")
    add("--no-enumeration", action="store_true", help="simulate even where states can be summed")
    add_table_arguments(parser)


def _penalty(text: str) -> float | str:
    try:
        return "cv" if text.lower() == "cv" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor cv") from None


def _sizes(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in re.split("[,x×]", text.lower()))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 16, 16,8 or 28x28") from None


def run(arguments: argparse.Namespace) -> None:
    is_machine = arguments.family.lower() in KINDS
    if is_machine:
        _refuse(arguments, _NETWORK_FLAGS, "a network, not for a Boltzmann machine")
    else:
        _refuse(arguments, _MACHINE_FLAGS, "rbm, bm and dbm")
    options = {
        "method": _method(arguments, is_machine),
        "enumeration": not arguments.no_enumeration,
        "missing": arguments.missing,
        "seed": arguments.seed,
        "progress": True,
    }
    table = table_from_arguments(arguments.data, arguments)
    with held_folder(arguments.output, arguments.force) as folder:
        result = (_fit_machine if is_machine else _fit_network)(arguments, table, options)
        result.save(folder, force=True)
        print(result)
        print("Verdict: ok. Every check passed." if result.ok else "Verdict: NOT ok.")
        write_fit_report(result, folder / "report.html")
    print(f"Report: {folder / 'report.html'}")


def _refuse(arguments: argparse.Namespace, names: tuple[str, ...], purpose: str) -> None:
    for name in names:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} is for {purpose}. Leave it out.")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _method(arguments: argparse.Namespace, is_machine: bool) -> Method | None:
    if arguments.method == "diagonal":
        _refuse(arguments, ("sweeps",), "methods that run Gibbs chains")
        return Diagonal(**_given(num_draws=arguments.draws, step_size=arguments.step_size))
    _refuse(arguments, ("draws",) if is_machine else ("draws", "step_size"), "--method diagonal")
    if arguments.method == "auto" and arguments.sweeps is None:
        return None
    method = ContrastiveDivergence if arguments.method == "cd" else Persistent
    return method(**_given(num_sweeps=arguments.sweeps))


def _more_rows(path: str | None, arguments: argparse.Namespace) -> Table | None:
    return None if path is None else table_from_arguments(path, arguments)


def _fit_network(arguments: argparse.Namespace, table: Table, options: dict[str, Any]) -> Fit:
    family = arguments.family
    if family.lower() == "truncated_poisson":
        family = partial(families.truncated_poisson, max_count=arguments.max_count)
    else:
        _refuse(arguments, ("max_count",), "truncated_poisson")
    if arguments.l1 != "cv":
        _refuse(arguments, ("folds",), "--l1 cv")
    settings = _given(l1=arguments.l1, num_folds=arguments.folds)
    result = fit(family, table, test=_more_rows(arguments.test, arguments), **settings, **options)
    tables, notices = dict(result.tables), result.notices
    if arguments.path:
        tables["path"] = penalty_path(family, table, **options)
    if arguments.stability:
        stable = tables["stability"] = stability_selection(family, table, **options)
        notices += (
            f"Stability selection at l1 = {stable.attrs['l1']:.3g} keeps "
            f"{stable.selected.sum():,} of the edges. The bound on the expected number of false "
            f"ones is {stable.attrs['expected_false_edges']:.1f}.",
        )
    return replace(result, tables=tables, notices=notices)


def _fit_machine(arguments: argparse.Namespace, table: Table, options: dict[str, Any]) -> Fit:
    kind = arguments.family.lower()
    return fit_boltzmann(
        kind,
        table,
        hidden=arguments.hidden or _DEFAULT_HIDDEN[kind],
        test=_more_rows(arguments.test, arguments),
        validation=_more_rows(arguments.validation, arguments),
        step_size=arguments.step_size,
        image_shape=arguments.image_shape,
        **_given(batch_size=arguments.batch_size, max_steps=arguments.max_steps),
        **options,
    )
