"""``fit_boltzmann``: maximum likelihood for a restricted, full or deep Boltzmann machine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import jax
import numpy as np

from bayes_egm.data import Table, as_binary, read_table
from bayes_egm.data.coding import Coding
from bayes_egm.data.design import HIDDEN_UNITS
from bayes_egm.data.network import usable_rows
from bayes_egm.data.phrases import columns_named, counted
from bayes_egm.data.table import with_notices
from bayes_egm.engine import ONCE, clamped_log_z, generator
from bayes_egm.errors import InputError, distrust, require_count, require_positive
from bayes_egm.memory import release_programs
from bayes_egm.model import Machine, Rows, layer_sizes
from bayes_egm.optimisers.assessment import log_likelihoods, normalize
from bayes_egm.optimisers.limits import check_machine_size
from bayes_egm.optimisers.methods import ContrastiveDivergence, Diagonal, Method, Persistent
from bayes_egm.optimisers.training import Schedule, Trained, train
from bayes_egm.results.boltzmann_fit import BoltzmannFit

_FEWEST_ROWS, _HELD_OUT_SHARE, _MOST_HELD_OUT, _NUM_EXAMPLES = 10, 0.1, 2000, 12
_MOST_ANNEALED = 5000


def fit_boltzmann(
    kind: str,
    data: Any,
    *,
    hidden: int | Sequence[int],
    test: Any = None,
    validation: Any = None,
    method: Method | None = None,
    batch_size: int = 128,
    step_size: float | None = None,
    max_steps: int = 50_000,
    image_shape: tuple[int, int] | None = None,
    enumeration: bool = True,
    missing: str = "keep",
    seed: int = 0,
    progress: bool = False,
) -> BoltzmannFit:
    """Maximise the likelihood of binary rows, with the hidden units summed over.

    Args:
        kind: "rbm", "bm" or "dbm".
        data: a DataFrame, an array, a ``Table`` or the path of a file.
        hidden: the number of hidden units; for a dbm, one number for each layer.
        test: held-out rows, whose log-likelihood is reported. They play no part in the fit.
        validation: rows that decide when to stop. By default a tenth of the data does, and
            joins the rest for the last steps.
        method: ``Persistent()``, the default; ``Diagonal()``; or ``ContrastiveDivergence()``.
        batch_size: rows at each step, and the number of persistent chains.
        step_size: Adam's first step size. By default it shrinks with the size of the machine.
        max_steps: the most steps before those last ones; for a bm, in each of its two stages.
        image_shape: (height, width), if each row is an image. The report then shows pictures.
        enumeration: False anneals the reported log-likelihoods even where they could be exact.
        missing: "keep" incomplete rows, under the observed-data likelihood, or "drop" them.
        progress: whether to show a progress bar on a terminal.

    Raises:
        InputError: for bad data or a bad setting. A doubtful fit is returned, with its
            ``problems`` and an ``UntrustedResultWarning``.
    """
    release_programs()
    sizes, method, rng = layer_sizes(kind, hidden), method or Persistent(), generator(seed)
    if not isinstance(method, Method):
        raise InputError(
            f"The method is {method!r}. Give Persistent(), Diagonal() or ContrastiveDivergence()."
        )
    if isinstance(method, Diagonal):
        step_size = method.step_size if step_size is None else step_size
    require_count("The batch size", batch_size)
    require_count("The most steps", max_steps)
    table, machine, codes = _coded(kind, sizes, data, missing, batch_size, rng)
    step_size = min(0.01, 0.2 / machine.num_nodes**0.5) if step_size is None else step_size
    require_positive("The step size", step_size)
    image_shape = _checked_shape(image_shape, table.num_nodes)
    test_rows = None if test is None else _observations(machine, table, test)
    if validation is None:
        num_training = table.num_rows - min(int(_HELD_OUT_SHARE * table.num_rows), _MOST_HELD_OUT)
        held_out = Rows.from_codes(machine, codes[:, num_training:])
    else:
        num_training, held_out = table.num_rows, _observations(machine, table, validation)
    schedule = Schedule(int(batch_size), step_size, int(max_steps))
    with jax.enable_x64(False):
        trained = train(machine, codes, num_training, held_out, method, schedule, rng, progress)

    if trained.machine.kind != kind:
        notice = (
            "Edges within layers did not clearly improve the held-out rows, so they are zero, and "
            "this is the restricted machine."
        )
        table = with_notices(table, [notice])
    assessed = _assessed(trained.machine, trained.theta, table, codes, test_rows, enumeration, rng)
    shown = (test_rows or held_out).codes
    result = replace(
        assessed,
        space=machine,
        kind=kind,
        image_shape=image_shape,
        method=_method_name(method),
        problems=(*_ending_problems(trained), *assessed.problems),
        tables={"history": trained.history},
        _examples=shown[:, rng.permutation(shown.shape[1])[:_NUM_EXAMPLES]].astype(np.int16),
    )
    distrust("This fit", result.problems)
    return result


def assess_boltzmann(
    kind: str,
    theta: Any,
    data: Any,
    *,
    hidden: int | Sequence[int],
    test: Any = None,
    enumeration: bool = True,
    seed: int = 0,
) -> BoltzmannFit:
    """A machine that was trained elsewhere, with its log-likelihoods found as a fit's are.

    ``theta`` is a ``Theta`` or a symmetric matrix over the visible nodes and then the hidden
    ones, with the biases on its diagonal and half of each weight beside it. ``data`` are the
    training rows. The other arguments are those of ``fit_boltzmann``.
    """
    sizes, rng = layer_sizes(kind, hidden), generator(seed)
    table, machine, codes = _coded(kind, sizes, data, "keep", 0, rng)
    flat = np.asarray(machine.flatten(theta), float)
    if not np.isfinite(flat).all():
        raise InputError("θ holds a number that is not finite.")
    if (machine.from_packed(machine.to_packed(flat)) != flat).any():
        raise InputError(
            f"θ joins nodes that {kind} with these layers leaves apart. Put the visible nodes "
            "first, and check `hidden`."
        )
    test_rows = None if test is None else _observations(machine, table, test)
    result = _assessed(machine, flat, table, codes, test_rows, enumeration, rng)
    distrust("This machine", result.problems)
    return result


def _coded(
    kind: str, sizes: tuple, data: Any, missing: str, num_chains: int, rng: np.random.Generator
) -> tuple[Table, Machine, np.ndarray]:
    """The table, a machine over its columns, and the codes of its rows in a random order."""
    table = read_table(data)
    table.design.refuse("A Boltzmann machine", HIDDEN_UNITS)
    if table.groups is not None:
        raise InputError(
            "A Boltzmann machine is one network, and the data have groups. Fit each group's rows "
            "in turn, or leave the grouping column out with --exclude in place of --group."
        )
    table = _prepared(usable_rows(table, missing))
    layers = (table.num_nodes, *sizes)
    check_machine_size(layers, table.num_rows + num_chains)
    machine, order = Machine.build(kind, layers), rng.permutation(table.num_rows)
    return table, machine, machine.encode(table.values, table.names)[:, order]


def _observations(machine: Machine, table: Table, rows: Any) -> Rows:
    values = Coding(table.names, table.coding).read(rows).drop_empty_rows().values
    return Rows.from_codes(machine, machine.encode(values, table.names))


def _assessed(
    machine: Machine,
    theta: np.ndarray,
    table: Table,
    codes: np.ndarray,
    test: Rows | None,
    enumeration: bool,
    rng: np.random.Generator,
) -> BoltzmannFit:
    """The machine at a given θ, with its log-likelihoods."""
    rows, notices = Rows.from_codes(machine, codes), table.notices
    log_z, _, problems = normalize(rows, theta, enumeration, rng)
    budget = ONCE.allowed(enumeration)
    if (
        len(rows.counts) > _MOST_ANNEALED
        and clamped_log_z(machine, theta, codes[:, :16], rng, budget)[1].any()
    ):
        rows = Rows.from_codes(machine, codes[:, :_MOST_ANNEALED])
        notices += (
            f"Each row's likelihood has to be annealed, so the figure for the training rows is "
            f"that of {_MOST_ANNEALED:,} of them, drawn at random.",
        )
    test = test and replace(test, space=machine)
    return BoltzmannFit(
        space=machine,
        kind=machine.kind,
        hidden=machine.layers[1:],
        method="given",
        names=table.names,
        coding=table.coding,
        num_rows=table.num_rows,
        problems=tuple(problems),
        notices=notices,
        dropped=table.dropped,
        _flat=theta,
        _errors=np.full(machine.size, np.nan),
        _unbounded=np.zeros(machine.size, bool),
        _examples=codes[:, :_NUM_EXAMPLES].astype(np.int16),
        **log_likelihoods(rows, test, theta, log_z, enumeration, rng),
    )


def _prepared(table: Table) -> Table:
    """Unlike a network, a machine takes constant columns: the borders of images are blank."""
    table = as_binary(table)
    if table.num_rows < _FEWEST_ROWS or table.num_nodes < 2:
        raise InputError(
            f"The data have {counted(table.num_rows, 'row')} and "
            f"{counted(table.num_nodes, 'column')}. A Boltzmann machine needs at least "
            f"{_FEWEST_ROWS} rows, since it holds some out to know when to stop, and 2 columns."
            + "".join(f" {notice}" for notice in table.notices)
        )
    varies = (table.values == 0).any(axis=0) & (table.values == 1).any(axis=0)
    constant = [name for name, flag in zip(table.names, varies, strict=True) if not flag]
    if len(constant) == table.num_nodes:
        raise InputError(
            "Every column is constant, so there is nothing to learn. Check --threshold."
        )
    notices = table.describe()
    if constant:
        notices.append(
            f"The value never changes in {columns_named(constant)}. The machine leaves the other "
            "value about half a row's worth of probability."
        )
    return with_notices(table, notices)


def _checked_shape(shape: Any, num_columns: int) -> tuple[int, int] | None:
    if shape is None:
        return None
    whole = np.shape(shape) == (2,) and all(isinstance(x, Integral) for x in shape)
    if not whole or min(shape) < 1 or math.prod(shape) != num_columns:
        raise InputError(
            f"The image shape is {shape!r}, but the data have {num_columns:,} columns. Give a "
            "height and a width with that product, and leave out any label with --exclude."
        )
    return int(shape[0]), int(shape[1])


def _method_name(method: Method) -> str:
    if isinstance(method, ContrastiveDivergence):
        return f"cd-{method.num_sweeps}"
    return type(method).__name__.lower()


def _ending_problems(trained: Trained) -> list[str]:
    steps, held_out = trained.history.step, trained.history.validation_log_likelihood
    if trained.ending == "collapsed":
        return [
            f"The diagonal method's weights collapsed after {steps.iloc[-1]:,} steps: its draws "
            f"were worth {trained.history.effective_draws.iloc[-1]:,.0f}, and going on would make "
            "the fit worse. It stopped at its best point before that, short of the maximum. Use "
            "the default method."
        ]
    late_gain = held_out.max() - held_out[steps <= 0.6 * steps.iloc[-1]].max()
    if trained.ending == "capped" and late_gain > 0.005 * abs(held_out.max()):
        return [
            f"The held-out log-likelihood was still rising after {steps.iloc[-1]:,} steps. Allow "
            "more with --max-steps."
        ]
    return []
