"""Reading the file of ``figures --nodes``: each node's group and labels."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from bayes_egm.data.export import remove_guard
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.options import find_data, tidy

_COLUMNS = ("node", "group", "label", "short")


def read_node_file(
    source: Path, names: Sequence[str]
) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """Each listed node's group, and its short and full label. An empty cell is the default."""
    header, *rows = _rows(find_data(source)) or [[]]
    header = [name.lower() for name in header]
    if "node" not in header or not rows or len({*header} & {*_COLUMNS}) != max(2, len(header)):
        raise InputError(
            f"{source} has the columns {listed([*map(quoted, header)]) or 'none'} and {len(rows)} "
            "rows. Give it the column node, any of group, label and short, and a row for each node."
        )
    groups, labels = {}, {}
    for cells in rows:
        row = dict.fromkeys(_COLUMNS, "") | dict(zip(header, cells, strict=False))
        name = row["node"]
        if len(cells) > len(header):
            raise InputError(
                f"In {source}, the row of {quoted(name)} has more cells than the header. Put "
                "quotes round a label that holds a comma."
            )
        if name not in names:
            raise InputError(
                f"{source} names {quoted(name)}, which is not a node. The nodes are "
                f"{listed([*map(quoted, names)], 20)}."
            )
        if name in groups:
            raise InputError(f"{source} has two rows for {quoted(name)}. Keep one.")
        groups[name], labels[name] = row["group"], (row["short"], row["label"])
    return groups, labels


def _rows(path: Path) -> list[list[str]]:
    """Cells as text, so that a node called 01 or NA keeps its name."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        lines = list(
            csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        )
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as CSV in UTF-8.") from error
    rows = [[remove_guard(tidy(cell)) for cell in line] for line in lines]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return [row for row in rows if row]
