"""The parts of ``benchmarks.defaults`` in which an assumption fails, or every one holds."""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import bayes_egm as egm
from bayes_egm.workflows.fitter import Fitter
from benchmarks import made_up, measures
from benchmarks.made_up import Made

Maker = Callable[[float, np.random.Generator], Made]

#: A strong and a weak size of each violation, and how many tables of each to make.
_RELAXED: dict[Maker, tuple[float, float, int]] = {
    made_up.curved: (0.8, 0.15, 60),
    made_up.drifting: (0.8, 0.2, 60),
    made_up.drifting_people: (0.6, 0.2, 40),
    made_up.differing: (0.15, 0.07, 60),
    made_up.scale_use: (0.3, 0.07, 100),
    made_up.skewed: (1.0, 0.2, 100),
    made_up.piled: (1.0, 0.4, 100),
}
_STOPPED: dict[Maker, tuple[float, float, int]] = {
    made_up.screened: (3, 1, 30),
    made_up.repeated: (1.0, 0.35, 60),
    made_up.repeated_levels: (1.0, 0.35, 30),
    made_up.unequal_depth: (0.7, 0.13, 30),
    made_up.rarefied: (1.0, 0.15, 100),
    made_up.overdispersed: (2.0, 0.15, 100),
}
_INNOCENT = dict.fromkeys([*_RELAXED, *_STOPPED], 0.0) | {
    made_up.sparse: 0.4,
    made_up.linked_counts: 0.5,
}
del _INNOCENT[made_up.repeated_levels], _INNOCENT[made_up.drifting_people]
_NUM_INNOCENT, _NUM_TIMED, _NUM_RUNS = 200, 10, 3


def _result(made: Made, verb: Callable = egm.fit, **more: Any) -> Any:
    study = made.study | more
    return verb(study.pop("model", made.model), egm.read_table(made.rows, **study))


def _false(maker: Maker, size: float, seed: int, verb: Callable) -> tuple[float, ...]:
    """The false share with any remedy, whether the run stopped, how soon, and whether it is ok."""
    made, began, stopped = maker(size, np.random.default_rng(seed)), time.process_time(), np.nan
    for remedy in ({}, made.remedy):  # which can itself meet a chance stop of another kind
        try:
            result = _result(made, verb, **remedy)
            break
        except egm.InputError as error:
            stopped = np.fmin(stopped, time.process_time() - began)
            if "--assume" not in str(error):
                raise
    else:
        return np.nan, stopped, np.nan, np.nan
    share = getattr(result, made.table).eval("lower * upper > 0").to_numpy()[made.absent].mean()
    return share, stopped, "relaxed" in result.assumptions.values(), result.ok


def _mean(shares: np.ndarray) -> str:
    shares = shares[~np.isnan(shares)]
    return f"{shares.mean():.1%} ± {shares.std() / len(shares) ** 0.5:.1%}" if len(shares) else ""


def _violations(makers: dict, verb: Callable, most: int = 1000) -> Iterator[dict]:
    for maker, (*sizes, count) in makers.items():
        for size in sizes[: 1 if verb is egm.sample else 2]:
            cases = [(maker, size, seed, verb) for seed in range(min(count, most))]
            shares, seconds, relaxed, passed = np.transpose(
                list(measures.on_every_core(_false, cases))
            )
            went_on = np.isnan(seconds)
            yield {
                "Data": maker.__name__,
                "Size": size,
                "Tables": len(cases),
                "Relaxed": int(relaxed[went_on].sum()),
                "False share": _mean(shares[went_on]),
                "Stopped": int((~went_on).sum()),
                "Within, s": f"{np.nanmax(seconds):.1f}" if (~went_on).any() else "",
                "With the remedy": _mean(shares[~went_on]),
                "Not ok": int((passed == 0).sum()),
            }


def relaxed(arguments: argparse.Namespace) -> Iterator[dict]:
    return _violations(_RELAXED, egm.fit)


def stopped(arguments: argparse.Namespace) -> Iterator[dict]:
    return _violations(_STOPPED, egm.fit)


def sampled(arguments: argparse.Namespace) -> Iterator[dict]:
    return _violations(_RELAXED, egm.sample, _NUM_RUNS)


def _alarm(maker: Maker, size: float, seed: int) -> str:
    made = maker(size, np.random.default_rng(seed))
    try:
        table = Fitter(
            made.model, egm.read_table(made.rows, **made.study), None, True, "keep", 0
        ).table
    except egm.InputError:
        return "stop"
    tested = [table.assumptions.get(n) for n in ("linear", "no-trend", "same-thresholds", "normal")]
    return "relax" * ("relaxed" in tested)


def innocent(arguments: argparse.Namespace) -> Iterator[dict]:
    """Beside ``--assume all``. The times leave out what the first fit of each kind compiles."""
    for maker, size in _INNOCENT.items():
        cases = [(maker, size, seed) for seed in range(_NUM_INNOCENT)]
        alarms, widths, seconds = list(measures.on_every_core(_alarm, cases)), [], np.zeros((2, 0))
        for seed in [at for at, alarm in enumerate(alarms) if alarm != "stop"][:_NUM_TIMED]:
            made, times, both = maker(size, np.random.default_rng(seed)), [time.process_time()], []
            for assume in ("all", None):
                both.append(getattr(_result(made, assume=assume), made.table).eval("upper - lower"))
                times.append(time.process_time())
            widths.append((both[1] / both[0]).mean())
            seconds = np.column_stack([seconds, np.diff(times)])
        yield {
            "Data": maker.__name__,
            "Stopped": f"{alarms.count('stop')} of {len(alarms)}",
            "Relaxed": alarms.count("relax"),
            "Width": f"{np.mean(widths):.3f}",
            "Seconds": "{:.2f} to {:.2f}".format(*np.median(seconds, axis=1)),
        }
