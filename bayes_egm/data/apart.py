"""Values that stand apart from their column's scale, as a code for "don't know" does.

No list of codes can catch these, since 8 is a code on one questionnaire and an answer on the
next. The shape can: a real scale thins out towards a stretch of unused values, and the real
values beyond such a stretch do not repeat.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column
from bayes_egm.data.columns import Rules, label_key
from bayes_egm.data.phrases import columns_named, listed, number_text, quoted
from bayes_egm.data.table import name_row
from bayes_egm.errors import InputError

#: In nats: a shape that chance gives less often than 1 time in 10,000.
BEYOND_CHANCE = math.log(1e4)
#: Questionnaires have few kinds of missing answer, and a long tail has more values than this.
_MOST_CODES = 4
#: Columns with at most this many values are also judged together, which finds rare codes.
_MOST_POOLED_LEVELS = 25
_NO_ANSWER = re.compile(
    r"do(n.?t| not) (know|remember)|refus|not (applicable|answered|asked|ascertained)|"
    r"no (answer|response)|prefer not|inapplicable|^(missing|dk|skipped)$"
)

#: How often each value occurs, by value in increasing order.
Tally: TypeAlias = pd.Series


def cliff_evidence(last: float, before: float) -> float:
    """How surprising, in nats, an empty bin is after bins with these counts.

    A smooth tail would fill it at the rate at which it has been falling. Half of that rate allows
    for a fall that steepens.
    """
    return last * math.log1p(min(1, last / max(before, 1)) / 2)


def refuse_values_apart(
    columns: Sequence[Column],
    rules: Rules,
    rows: pd.Index,
    kinds: Mapping[str, str],
    units: np.ndarray | None,
) -> None:
    """Stop at any value or label that looks like a missing answer and was not declared real.

    ``units`` labels each row's cluster or subject, if the study has any.
    """
    real = {label_key(value) for value in rules.real}
    real |= {label_key(label) for order in rules.orders for label in order if not _is_number(label)}
    tallies = {column: _tally(column, real, rules, units) for column in columns}
    # A nominal column has no scale, and counts and measurements share theirs with no other.
    tallies |= {
        c: tally.iloc[:0] for c, tally in tallies.items() if kinds.get(c.title) == "nominal"
    }
    pooled = [c for c in columns if kinds.get(c.title) not in ("count", "continuous")]
    short = [tallies[c] for c in pooled if 0 < len(tallies[c]) <= _MOST_POOLED_LEVELS]
    shared = _apart(pd.concat(short).groupby(level=0).sum(), []) if short else []
    found: dict[str, list[Column]] = {}
    for column, tally in tallies.items():
        is_shared = tally.index.isin(shared if column in pooled else [])
        # A column that lies wholly among the shared values is on a scale of its own.
        minority = tally[is_shared].sum() < tally[~is_shared].sum()
        # Nor is a value a code in a column whose own scale runs past it on both sides.
        own = tally.index[~is_shared]
        is_shared &= ~((own.min() < tally.index) & (tally.index < own.max()))
        numbers = {*_apart(tally, short), *tally.index[is_shared & minority]}
        numbers |= {
            x for x in tally.index if _NO_ANSWER.search(label_key(column.labels.get(x, "")))
        }
        words = [word for word in column.words().values() if _NO_ANSWER.search(label_key(word))]
        for value in (*map(number_text, sorted(numbers)), *words):
            if label_key(value) not in real:
                found.setdefault(value, []).append(column)
    if found:
        raise _refusal(found, rows)


def _is_number(label: str) -> bool:
    return label_key(label).lstrip("-").isdecimal()


def _tally(column: Column, real: set[str], rules: Rules, units: np.ndarray | None) -> Tally:
    """Empty unless the column holds whole numbers on a scale that the user did not spell out."""
    numbers = pd.Series(column.numbers)
    if units is not None and (by_unit := numbers.groupby(units, dropna=False)).nunique().max() == 1:
        numbers = by_unit.first()  # each unit gave one answer, however many rows repeat it
    tally = numbers.value_counts().sort_index()
    if (tally.index % 1 != 0).any():
        return tally.iloc[:0]
    keys = [number_text(value) for value in tally.index]
    if any(set(keys) <= set(map(label_key, order)) for order in rules.orders):
        return tally.iloc[:0]
    labels = [label_key(column.labels.get(value, "")) for value in tally.index]
    return tally[[label not in real for label in labels]]


def _apart(tally: Tally, others: Sequence[Tally]) -> list[float]:
    if len(tally) < 3:
        return []
    values, counts = tally.index.to_numpy(float), tally.to_numpy()
    # A scale may go in steps of 2 or 25. The usual step is the commonest, and the least on a tie.
    steps = Counter(np.sort(np.diff(values)).tolist())
    step = 1.0 if 1.0 in steps or len(values) > _MOST_POOLED_LEVELS else steps.most_common(1)[0][0]
    found = []
    for sign in (1, -1):
        ordered, numbers = sign * values[::sign] / step, counts[::sign]
        for split in range(max(2, len(values) - _MOST_CODES), len(values)):
            outer = values[::sign][split:]
            if 0 in outer or not _stands_apart(ordered, numbers, split):
                continue
            skipped = outer[0] - sign * step
            if ordered[split] - ordered[split - 1] == 2 and _is_category(skipped, outer[0], others):
                continue
            found += outer.tolist()
            break
    ends = [value for value in found if _ends_slider(value, values)]
    middle = np.median(values)  # what lies between it and a slider's end is on the slider
    return [x for x in found if not any((x - middle) * (end - x) >= 0 for end in ends)]


def _ends_slider(end: float, values: np.ndarray) -> bool:
    """Answers pile up at a slider's ends, which are round numbers where codes are not."""
    reach = np.abs(values[np.abs(values) < 0.9 * abs(end)]).max(initial=0)
    return bool((end % 50 == 0 and 4 * reach >= abs(end)) or (end == 1 and 100 in values))


def _stands_apart(values: np.ndarray, counts: np.ndarray, split: int) -> bool:
    """Whether the rising ``values``, in steps of 1, break beyond chance before ``split``."""
    unused = values[split] - values[split - 1] - 1
    if unused < 1 or counts[split:].sum() > counts[:split].sum():
        return False
    run = np.flatnonzero(values[split:] - values[split] == np.arange(len(values) - split))
    # A tail that never rises again would have put the repeats in the unused stretch as often.
    repeats = (counts[split + run] - 1).sum() * math.log1p(unused / len(run))
    adjacent = values[split - 1] - values[split - 2] == 1
    cliff = cliff_evidence(counts[split - 1], counts[split - 2]) if adjacent else 0
    return max(repeats, cliff) > BEYOND_CHANCE


def _is_category(skipped: float, beyond: float, tallies: Sequence[Tally]) -> bool:
    """Whether most columns that reach ``beyond`` show the one skipped value to be on the scale."""
    votes = [skipped in tally.index for tally in tallies if beyond in tally.index]
    return 2 * sum(votes) >= len(votes) > 1


def _refusal(found: dict[str, list[Column]], rows: pd.Index) -> InputError:
    value, (first, *_) = next(iter(found.items()))
    if _is_number(value):
        place = first.numbers == float(value)
    else:
        place = first.cells == list(first.vocabulary).index(value)
    label = first.labels.get(float(value), value) if _is_number(value) else value
    names = list(dict.fromkeys(column.title for columns in found.values() for column in columns))
    codes = ",".join(found) if all(map(_is_number, found)) else f'"{",".join(found)}"'
    also = f" That goes for {listed(list(found), most=12)} in {columns_named(names)}."
    return InputError(
        f"Column {quoted(first.title)} has {label if _is_number(label) else quoted(label)} in "
        f"{name_row(rows, int(place.argmax()))}, which stands apart from its scale as a code for a "
        f"missing answer does.{also * (len(found) + len(names) > 2)} Read as an answer, it would "
        f"distort every edge. If it means no answer, pass --missing-codes={codes}. If it is real, "
        f"pass --real-values={codes}."
    )
