"""Repeated measures: which row follows which, and the row before as covariates."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column
from bayes_egm.data.design import MOMENT, NO_END, PROGRESS, TIME_OF_DAY, lag_name
from bayes_egm.data.earlier import with_gaps_filled
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.stamps import find_stamps
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

#: A lag for each node: ``Design.lags``, by the node's name.
Lags = Mapping[str, list[list[float]]]
#: In usual intervals: stamps this close are one prompt's, and this far have missed one between.
_SAME_PROMPT, _MISSED_PROMPT = 0.05, 1.5
#: In days: a night lasts 7 hours or more and holds 04:00. Prompts 18 hours apart are daily.
_SHORTEST_NIGHT, _DEAD_OF_NIGHT, _DAILY = 7 / 24, 4 / 24, 18 / 24


def with_moments(table: Table, stamped: bool = False) -> Table:
    """The table with its rows numbered. Rows that are dropped later then leave a break.

    A row that repeats a prompt gets no number. With ``stamped``, the interval is worked out.
    """
    design = table.design
    if not design.series:
        return table
    blocks = [name for name in design.series if name != design.time]
    keys = pd.DataFrame({name: design.columns[name] for name in blocks}, range(table.num_rows))
    keys = keys if design.time else keys.ffill()
    keys = pd.DataFrame({"block": keys.groupby(blocks).ngroup() if blocks else 0}, keys.index)
    if design.time is None:
        subjects = design.columns[design.subject] if design.subject else 0
        order = pd.Series(subjects, keys.index).ffill().sort_values(kind="stable").index
        follows = keys["block"][order].diff() == 0
    else:
        keys = keys.assign(time=design.columns[design.time]).dropna().sort_values(["block", "time"])
        if stamped:
            table = replace(table, design=replace(design, interval=_usual_interval(keys)))
        table, follows = _following(table, _without_repeats(table, keys))
    moments = (2 - follows).cumsum().reindex(range(table.num_rows)).to_numpy(float)
    columns, interval = design.columns | {MOMENT: moments}, table.design.interval
    if design.time and (design.day if interval is None else interval < _DAILY):
        columns[TIME_OF_DAY] = columns[design.time] % (np.inf if interval is None else 1)
    return replace(table, design=replace(table.design, columns=columns))


def with_progress(table: Table, days: Column | None) -> Table:
    """A series, with how far through its subject's diary each row is. Days that are neither
    numbers nor dates go by the file's order."""
    design = table.design
    if not design.series:
        return table
    subjects = design.columns[design.subject] if design.subject else np.zeros(table.num_rows)
    times = pd.Series(design.columns[MOMENT if days or not design.time else design.time])
    if days:
        labels, stamps = (
            design.columns[days.title],
            find_stamps(days, table.rows, design.dates or "dmy"),
        )
        numbers = stamps.values if stamps else days.numbers
        if not stamps and days.is_text.any():
            numbers = pd.Series(labels).groupby(subjects).transform(lambda x: pd.factorize(x)[0])
        numbers = pd.Series(numbers, dtype=float).groupby([subjects, labels]).transform("min")
        times = numbers + times.groupby([subjects, labels]).rank(pct=True)
    first, last = (times.groupby(subjects).transform(end) for end in ("min", "max"))
    progress = ((times - first) / (last - first)).fillna(0.5).to_numpy()
    return replace(table, design=replace(design, columns=design.columns | {PROGRESS: progress}))


def _gaps(keys: pd.DataFrame) -> pd.Series:
    return keys.groupby("block")["time"].diff()


def _usual_interval(keys: pd.DataFrame) -> float:
    """The middle of the short gaps, however many of the rest are nights and missed prompts."""
    gaps = _gaps(keys)[lambda gaps: gaps > 0]
    if gaps.empty or (gaps.min() == 1 and not (gaps % 1).any()):
        return 1.0
    usual = gaps.quantile(0.2, interpolation="lower")
    for _ in range(4):
        usual = gaps[gaps < 1.7 * usual].median()
    return float(usual)


def _without_repeats(table: Table, keys: pd.DataFrame) -> pd.DataFrame:
    design, interval = table.design, table.design.interval or 0
    empty = np.isnan(table.values).all(axis=1)[keys.index]
    answered = keys["time"].mask(empty).groupby(keys["block"])
    nearest = np.fmin(keys["time"] - answered.ffill(), answered.bfill() - keys["time"])
    # An app stamps a prompt that nobody answered when it expires.
    keys = keys[~(empty & (nearest <= interval / 2))]
    prompts = (~(_gaps(keys) <= _SAME_PROMPT * interval)).cumsum()
    twice = prompts[prompts.duplicated(False) & ~np.isnan(table.values).all(axis=1)[keys.index]]
    if len(twice) and design.repeats is None:
        first, second = (name_row(table.rows, at) for at in twice.index[:2])
        unused = [f"--{part}" for part in ("subject", "day") if getattr(design, part) is None]
        hint = f" If the time starts again, say where with {' or '.join(unused)}." * bool(unused)
        raise InputError(
            f"The time repeats: {first} and {second} have {'about ' * bool(interval)}the same "
            f"{listed([quoted(name) for name in design.series])}. In all, "
            f"{counted(twice.nunique(), 'prompt')} got answers more than once.{hint} To keep one "
            "row of each, pass --repeats first or --repeats last."
        )
    return keys[~prompts.duplicated(design.repeats or "first")]


def _following(table: Table, keys: pd.DataFrame) -> tuple[Table, pd.Series]:
    """Whether each row follows the one above it, and the table with a notice of how stamps tell."""
    gaps, interval = _gaps(keys), table.design.interval
    if interval is None:
        return table, gaps == 1
    dawns = np.floor(keys["time"] - _DEAD_OF_NIGHT).diff() > 0
    nights = dawns & (gaps >= _SHORTEST_NIGHT) & (interval < _DAILY and not table.design.day)
    missed = ~nights & (gaps > _MISSED_PROMPT * interval)
    sizes = {"day": interval, "hour": interval * 24, "minute": interval * 1440}
    unit = next((unit for unit, size in sizes.items() if size >= 2), "minute")
    notice = (
        f"By the stamps in {quoted(table.design.time)}, the usual interval is "
        f"{sizes[unit]:.3g} {unit}s. Of {counted(gaps.count(), 'pair')} of "
        f"successive rows, {nights.sum():,} were broken by a night and "
        f"{missed.sum():,} by another gap of over {_MISSED_PROMPT} intervals."
    )
    return with_notices(table, [notice]), gaps.notna() & ~nights & ~missed


def counters(table: Table) -> list[str]:
    """The nodes that only number the prompts or the days: the row before settles their value."""
    frame = pd.DataFrame(table.values, table.design.columns[MOMENT], table.names)
    frame = frame[frame.index.notna()]
    steps = frame - frame.reindex(frame.index - 1).to_numpy()
    rising, level = ((steps == step).sum() / steps.count() for step in (1, 0))
    is_spread = frame.eq(frame.median()).sum() < frame.count() / 2
    is_settled = (rising > 0.9) | ((level > 0.99) & is_spread & (frame.nunique() > 2))
    return list(frame.columns[is_settled & (steps.count() >= 10)])


def refuse_unused_stamps(table: Table, columns: Iterable[Column], excluded: set[int]) -> None:
    """Without a time the file's order counts. Stop where stamps, or the days, contradict it."""
    design = table.design
    order = np.argsort(design.columns[MOMENT])
    follows = np.diff(design.columns[MOMENT][order]) == 1
    subjects = design.columns[design.subject][order] if design.subject else np.zeros(len(order))
    for column in columns:
        stamps = find_stamps(column, table.rows, "dmy")
        if stamps is None and column.title != design.day:
            continue
        gaps = np.diff((stamps.values if stamps else column.numbers)[order])
        own, gaps = gaps[subjects[1:] == subjects[:-1]], gaps[follows & ~np.isnan(gaps)]
        broken = (gaps < 0) | (gaps > _MISSED_PROMPT * np.median(gaps if len(gaps) else 0))
        if (own < 0).sum() > (own > 0).sum():
            cause = "the file has the newest rows first, which would reverse every arrow"
            remedy = "or sort the rows"
        elif broken.any() and column.position not in excluded:
            cause = f"{counted(broken.sum(), 'pair')} of rows would span a night or a missed prompt"
            remedy = "or to go by the file's order all the same, leave it out with --exclude"
        else:
            continue
        raise InputError(
            f"By column {quoted(column.title)}, {cause}. Name the column of stamps or of prompt "
            f"numbers with --time, and any column of dates with --day; {remedy}."
        )


def paired(
    table: Table, lags: Lags, prepare: Callable[[Table], Table] = lambda table: table
) -> Table:
    """The rows that follow another, with its values as covariates.

    ``prepare`` codes those rows again, since they may lack a category that the others have. In a
    model's own rows, a value that the row before lacks is estimated. New rows need it whole.
    """
    moments = table.design.columns[MOMENT]
    earlier = pd.Index(moments).get_indexer(moments - 1)
    follows = earlier >= 0
    gaps = np.isnan(table.values[earlier])
    usable = follows & ~gaps.any(axis=1) if table.design.lags else follows
    if not usable.any() and table.design.lags:
        raise InputError(
            "None of the new rows follows a complete row, and the model needs the row before. Add "
            f"it, with its {listed([quoted(name) for name in table.design.series])}."
        )
    if not usable.any():
        same = listed([quoted(name) for name in table.design.series if name != table.design.time])
        rule = [f"the same {same}"] * bool(same) + ["the time before"] * bool(table.design.time)
        remedy = (
            f"Left out were {listed(table.dropped)}."
            if table.dropped
            else "Number the prompts 1, 2, 3 and so on."
        )
        raise InputError(
            f"No row follows one that has {listed(rule)}, so there is nothing to learn "
            f"about time. {remedy} For rows that only belong together, use --cluster."
        )
    before, later = table.values[earlier[usable]], table.select_rows(usable)
    coded, columns, tables = prepare(later), {}, {}
    shifts = np.nan_to_num(np.fmax.reduce(coded.values - later.values, axis=0))
    filled = with_gaps_filled(table, lags)[earlier[usable]] if gaps[usable].any() else before
    for name, seen, column, shift in zip(table.names, before.T, filled.T, shifts, strict=True):
        values, scores = lags[name]
        listed_values = values if values and -NO_END not in values else seen
        wrong = (seen < 0) | (seen % 1 > 0) if NO_END in values else ~np.isin(seen, listed_values)
        if (wrong := wrong & ~np.isnan(seen)).any():
            raise InputError(
                f"Column {quoted(name)} has {number_text(column[wrong][0])} in "
                f"{name_row(table.rows, int(earlier[usable][wrong.argmax()]))}, which the model "
                "does not allow. Correct it, or name it with --missing-codes."
            )
        columns[lag_name(name)] = column + shift
        tables[lag_name(name)] = [[value + shift for value in values], scores]
        if table.kinds.get(name) == "nominal" or lag_name(name) in table.design.levels:
            labels = {code: label for label, code in reversed(table.coding[name].items())}
            columns[lag_name(name)] = np.array([labels[code] for code in column], object)
            tables[lag_name(name)] = [[], []]
    notice = (
        f"Of {counted(table.num_rows, 'row')}, {usable.sum():,} follow another and are modelled "
        "given it. The rest serve at most as the row before."
    )
    if lost := int((follows & ~usable).sum()):
        notice += f" That includes {counted(lost, 'row')} after a row with a missing value."
    if estimated := int(gaps[usable].any(axis=1).sum()):
        notice += (
            f" For {counted(estimated, 'row')}, a missing value in the row before was estimated "
            "from the rest of that row."
        )
    design = replace(coded.design, columns=coded.design.columns | columns, lags=tables)
    return with_notices(replace(coded, design=design), [notice])
