"""Checkpoints, by replay.

A run is a fixed sequence of blocks, given its seed. Each block's result goes to a numbered file.
A resumed run starts from the top and reads those files in place of sampling, so it arrives at the
draws that an uninterrupted run would have made.
"""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.files import write_atomically, write_json

#: Processors round differently in the last few bits, and any edit changes far more than this.
_ROUNDING = 1e-6
_UNREADABLE = (OSError, EOFError, ValueError, BadZipFile)


def fingerprint(array: np.ndarray) -> list[float]:
    """A few numbers that change with any entry, yet survive rounding, as a hash would not."""
    flat = np.nan_to_num(np.ravel(array).astype(float), nan=np.pi)
    rng = np.random.default_rng(0)
    return [float(flat @ rng.uniform(-1, 1, len(flat))) for _ in range(4)]


def same_part(first: Any, second: Any) -> bool:
    """Whether two parts of a run's identity agree. A list is a fingerprint."""
    if not (isinstance(first, list) and isinstance(second, list)):
        return bool(first == second)
    return bool(np.linalg.norm(np.subtract(first, second)) <= _ROUNDING * np.linalg.norm(second))


@dataclass
class Checkpoints:
    """Saves nothing when ``folder`` is None."""

    folder: Path | None = None
    count: int = 0

    @classmethod
    def open(cls, folder: Path, identity: dict[str, Any], resume: bool) -> "Checkpoints":
        """Continue in ``folder`` if ``identity`` is that of the run there, or else start anew."""
        manifest = folder / "run.json"
        if resume and manifest.exists():
            try:
                saved = json.loads(manifest.read_bytes())
            except ValueError:
                raise InputError(
                    f"Cannot resume: {manifest} is damaged. Pass --force to start again."
                ) from None
            current = json.loads(json.dumps(identity))
            changed = [part for part in current if not same_part(saved.get(part), current[part])]
            if changed:
                raise InputError(
                    f"Cannot resume: the {' and the '.join(changed)} changed since the run in "
                    f"{folder.parent} began. Undo the change, or pass --force to start again."
                )
        else:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            write_json(manifest, identity)
        return cls(folder)

    def block(self, compute: Callable[[], Any], structure: Any) -> Any:
        """The next block's result, a pytree with the given structure."""
        if self.folder is None:
            return compute()
        path = self.folder / f"{self.count:06}.npz"
        self.count += 1
        # A block that is absent or damaged is sampled again, from the one before.
        with suppress(*_UNREADABLE), path.open("rb") as file, np.load(file) as saved:
            return structure.unflatten([saved[name] for name in saved.files])
        for later in self.folder.glob("*.npz"):  # they went on from the block that was lost
            if later.name > path.name:
                later.unlink()
        result = compute()

        def write(partial: Path) -> None:
            with partial.open("wb") as file:
                np.savez(file, *jax.tree.leaves(result))

        write_atomically(path, write)
        return result
