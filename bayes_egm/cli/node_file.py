"""Reading the file of ``figures --nodes``: each node's group and labels."""

from collections.abc import Sequence
from pathlib import Path

from bayes_egm.analysis.membership import position_of
from bayes_egm.data.columns import cell_labels
from bayes_egm.data.export import remove_guard
from bayes_egm.data.matrix import read_whole
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.options import find_data

_COLUMNS = ("node", "group", "label", "short")


def read_node_file(
    source: Path, names: Sequence[str]
) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """Each listed node's group, and its short and full label. An empty cell is the default."""
    columns = _columns(find_data(source))
    header, rows = [name for name, _ in columns], [*zip(*(x for _, x in columns), strict=True)]
    if "node" not in header or not rows or len({*header} & {*_COLUMNS}) != max(2, len(header)):
        raise InputError(
            f"{source} has the columns {listed([*map(quoted, header)]) or 'none'} and {len(rows)} "
            "rows. Give it the column node, any of group, label and short, and a row for each node."
        )
    groups, labels = {}, {}
    for cells in rows:
        row = dict.fromkeys(_COLUMNS, "") | dict(zip(header, cells, strict=True))
        name = names[position_of(names, row["node"], f"rows of {source}")]
        if name in groups:
            raise InputError(f"{source} has two rows for {quoted(name)}. Keep one.")
        groups[name], labels[name] = row["group"], (row["short"], row["label"])
    return groups, labels


def _columns(path: Path) -> list[tuple[str, list[str]]]:
    """Each column's name and its cells as text, so that a node called 01 or NA keeps its name."""
    remedy = f"Save {path} as CSV in UTF-8, with quotes round a label that holds a comma."
    columns = []
    for column in read_whole(path, remedy, all_text=True).columns:
        positions, labels = cell_labels(column)
        cells = [remove_guard(labels[at]) if at >= 0 else "" for at in positions]
        columns += [(column.name.lower(), cells)] * bool(column.name or any(cells))
    return columns
