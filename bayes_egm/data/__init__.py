"""The one way in for data, and the one way out for tables."""

from bayes_egm.cli.table_flags import add_table_arguments, table_from_arguments
from bayes_egm.data.export import write_csv
from bayes_egm.data.kinds import as_binary, as_counts, as_ordinal
from bayes_egm.data.mixed import as_mixed
from bayes_egm.data.network import check_network, empty_cells
from bayes_egm.data.reader import read_table
from bayes_egm.data.table import Table

__all__ = [
    "Table",
    "add_table_arguments",
    "as_binary",
    "as_counts",
    "as_mixed",
    "as_ordinal",
    "check_network",
    "empty_cells",
    "read_table",
    "table_from_arguments",
    "write_csv",
]
