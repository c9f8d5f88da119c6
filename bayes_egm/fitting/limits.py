"""Refusing a fit that would not end, or not fit in memory, before it starts."""

import numpy as np

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.families.space import StateSpace
from bayes_egm.inference.limits import available_memory

#: About a thousand nodes, at which one fit takes an hour.
MOST_PARAMETERS = 505_000
#: Of a Boltzmann machine, visible and hidden together.
MOST_NODES = 3000
_LIBRARIES = 0.7e9


def check_size(space: StateSpace, table: Table) -> None:
    if space.size > MOST_PARAMETERS:
        raise InputError(
            f"The model has {space.size:,} parameters, and a fit takes at most "
            f"{MOST_PARAMETERS:,}. Choose fewer columns with --columns. For binary data, `fit rbm` "
            "has far fewer parameters."
        )
    # Each row with gaps has a Gibbs chain of its own.
    chains = int(np.isnan(table.values).any(axis=1).sum()) * space.num_nodes * space.num_codes
    _check_memory(2000 * space.size + 4 * table.values.nbytes + 24 * chains)


def check_machine_size(layers: tuple[int, ...], num_rows: int) -> None:
    num_nodes = sum(layers)
    if num_nodes > MOST_NODES:
        raise InputError(
            f"The machine has {num_nodes:,} nodes, and a fit takes at most {MOST_NODES:,}. Give "
            "--hidden fewer units, or choose fewer columns with --columns."
        )
    _check_memory(200 * num_nodes**2 + 40 * num_nodes * num_rows)


def check_simulation_size(num_rows: int, num_nodes: int) -> None:
    _check_memory(40 * num_rows * num_nodes)


def _check_memory(arrays: float) -> None:
    needed, available = _LIBRARIES + arrays, available_memory()
    if needed > available:
        raise InputError(
            f"This needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            "are available. Use fewer rows or fewer columns."
        )
