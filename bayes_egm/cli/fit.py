"""``bayes-egm fit``."""

import argparse
from dataclasses import replace
from functools import partial
from typing import Any

from bayes_egm import families
from bayes_egm.cli.table_flags import read_with_flags
from bayes_egm.data import Table
from bayes_egm.optimisers.methods import ContrastiveDivergence, Diagonal, Method, Persistent
from bayes_egm.options import KINDS
from bayes_egm.report.fit_page import write_fit_report
from bayes_egm.results.fit import Fit
from bayes_egm.results.folder import held_folder
from bayes_egm.workflows.boltzmann import fit_boltzmann
from bayes_egm.workflows.family_source import nominal_of
from bayes_egm.workflows.fit import fit
from bayes_egm.workflows.penalties import penalty_path, stability_selection

_DEFAULT_HIDDEN = {"rbm": (16,), "bm": (8,), "dbm": (16, 8)}


def run(arguments: argparse.Namespace) -> None:
    is_machine = arguments.family.lower() in KINDS
    options = {
        "method": _method(arguments),
        "enumeration": not arguments.no_enumeration,
        "missing": arguments.missing,
        "seed": arguments.seed,
        "progress": True,
    }
    arguments.nominal = nominal_of(arguments.family, arguments.nominal)
    table = read_with_flags(arguments.data, arguments)
    with held_folder(arguments.output, arguments.force) as folder:
        result = (_fit_machine if is_machine else _fit_network)(arguments, table, options)
        result.save(folder, force=True)
        print(result.glance()._replace(steps=None).text())
        write_fit_report(result, folder / "report.html")
    print(f"Report: {folder / 'report.html'}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _method(arguments: argparse.Namespace) -> Method | None:
    if arguments.method == "diagonal":
        return Diagonal(**_given(num_draws=arguments.draws, step_size=arguments.step_size))
    if arguments.method == "auto" and arguments.sweeps is None:
        return None
    method = ContrastiveDivergence if arguments.method == "cd" else Persistent
    return method(**_given(num_sweeps=arguments.sweeps))


def _more_rows(path: str | None, arguments: argparse.Namespace) -> Table | None:
    return None if path is None else read_with_flags(path, arguments)


def _fit_network(arguments: argparse.Namespace, table: Table, options: dict[str, Any]) -> Fit:
    family = arguments.family
    if family.lower() == "truncated_poisson":
        family = partial(families.truncated_poisson, max_count=arguments.max_count)
    settings = _given(l1=arguments.l1, num_folds=arguments.folds, gamma=arguments.gamma)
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
