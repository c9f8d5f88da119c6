"""Sharing chains among the devices of this host, and among hosts under ``jax.distributed``.

Every process runs the whole analysis from the same seed. Only the chains are divided, and after
each block their results are gathered, so all processes take the same decisions.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from bayes_egm.errors import InputError
from bayes_egm.samplers.checkpoint import same_part
from bayes_egm.samplers.runtime import in_parallel


class Placement:
    """Chain c runs in process c mod P, on that process's devices in turn."""

    def __init__(self, num_chains: int) -> None:
        self.num_chains, self.num_processes = num_chains, jax.process_count()
        if num_chains < self.num_processes:
            raise InputError(
                f"There are {self.num_processes} processes but only {num_chains} chains. Raise "
                "--chains to a multiple of the number of processes."
            )
        local = jax.local_devices()
        mine = range(jax.process_index(), num_chains, self.num_processes)
        self.devices = {chain: local[turn % len(local)] for turn, chain in enumerate(mine)}

    def put(self, arrays: list) -> dict[int, Any]:
        """Each of this process's chains' pytree on its device. Chains that share one still do."""
        copies: dict[tuple, Any] = {}
        for chain, device in self.devices.items():
            if (key := (id(arrays[chain]), device)) not in copies:
                copies[key] = jax.device_put(arrays[chain], device)
        return {chain: copies[id(arrays[chain]), d] for chain, d in self.devices.items()}

    def run(self, advance: Callable[[int], Any], layout: Any) -> list:
        """``advance(chain)`` for every chain. ``layout`` gives each result's shapes."""
        results = list(in_parallel(advance, zip(self.devices)))
        if self.num_processes == 1:
            return results
        blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), layout)
        turns = -(-self.num_chains // self.num_processes)
        padded = results + [blank] * (turns - len(results))
        gathered = process_allgather(jax.tree.map(lambda *x: np.stack(x), *padded))
        places = [divmod(chain, self.num_processes)[::-1] for chain in range(self.num_chains)]
        return [jax.tree.map(lambda leaf, at=at: leaf[at], gathered) for at in places]


def require_same_everywhere(identity: dict[str, Any]) -> None:
    """Chains of different analyses must never be merged."""
    if jax.process_count() == 1:
        return
    exact = repr([part for part in identity.values() if not isinstance(part, list)])
    digests = process_allgather(np.frombuffer(hashlib.sha256(exact.encode()).digest(), np.uint8))
    prints = process_allgather(np.array([p for p in identity.values() if isinstance(p, list)]))
    pairs = (
        pair for other in prints.tolist() for pair in zip(other, prints[0].tolist(), strict=True)
    )
    if (digests != digests[0]).any() or not all(same_part(*pair) for pair in pairs):
        raise InputError(
            "The processes differ in their data, model, settings or software versions. Run the "
            "same command, on the same files, on every host."
        )
