"""Reading the file of ``figures --nodes``: each node's group and labels."""

import os
from collections.abc import Sequence

from bayes_egm.analysis.membership import position_of
from bayes_egm.data.cells import fold
from bayes_egm.data.columns import written
from bayes_egm.data.framing import Hints
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.data.sources import load
from bayes_egm.errors import InputError

_COLUMNS = ("node", "group", "label", "short")


def read_node_file(
    path: os.PathLike[str], names: Sequence[str]
) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """Each listed node's group, and its short and full label. An empty cell is the default.

    Cells are text, so that a node called 01 or NA keeps its name.
    """
    hints = Hints(frozenset(map(fold, names)), frozenset({"node"}), has_short_rows=True)
    # A first column with no name holds row numbers.
    columns = [c for c in load(path, hints).columns if c.name or (c.position and any(written(c)))]
    header, source = [column.name.lower() for column in columns], os.fspath(path)
    rows = [*zip(*([cell or "" for cell in written(column)] for column in columns), strict=True)]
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
