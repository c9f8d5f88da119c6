"""Refusing a fit that would not end, or not fit in memory, before it starts."""

import numpy as np

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.memory import require_memory
from bayes_egm.model import StateSpace

#: About a thousand nodes, at which one fit takes an hour.
MOST_PARAMETERS = 505_000
#: Of a Boltzmann machine, visible and hidden together.
MOST_NODES = 3000


def check_size(space: StateSpace, table: Table) -> None:
    if space.size > MOST_PARAMETERS:
        raise InputError(
            f"The model has {space.size:,} parameters, and a fit takes at most "
            f"{MOST_PARAMETERS:,}. Choose fewer columns with --columns. For binary data, `fit rbm` "
            "has far fewer parameters."
        )
    # Each row with gaps has a Gibbs chain of its own.
    chains = int(np.isnan(table.values).any(axis=1).sum()) * space.num_nodes * space.num_codes
    require_memory(2000 * space.size + 4 * table.values.nbytes + 24 * chains)


def check_machine_size(layers: tuple[int, ...], num_rows: int) -> None:
    num_nodes = sum(layers)
    if num_nodes > MOST_NODES:
        raise InputError(
            f"The machine has {num_nodes:,} nodes, and a fit takes at most {MOST_NODES:,}. Give "
            "--hidden fewer units, or choose fewer columns with --columns."
        )
    require_memory(200 * num_nodes**2 + 40 * num_nodes * num_rows)
