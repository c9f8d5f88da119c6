"""The one way in for data, and the one way out for tables."""

from bayes_egm.data.export import write_csv
from bayes_egm.data.mixed import as_mixed
from bayes_egm.data.network import check_network, empty_cells
from bayes_egm.data.nodes.binary import as_binary
from bayes_egm.data.nodes.count import as_counts
from bayes_egm.data.nodes.ordinal import as_ordinal
from bayes_egm.data.reader import read_table
from bayes_egm.data.sources import File
from bayes_egm.data.table import Table

__all__ = [
    "File",
    "Table",
    "as_binary",
    "as_counts",
    "as_mixed",
    "as_ordinal",
    "check_network",
    "empty_cells",
    "read_table",
    "write_csv",
]
