"""What a user may choose, and how it is typed.

Only the standard library is imported, so that the command can refuse a mistake at once.
"""

import csv
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources
from numbers import Real
from pathlib import Path
from typing import Any

from bayes_egm.catalogue import METHODS
from bayes_egm.errors import InputError, require_choice, require_count, require_positive

SAMPLERS = ("auto", "nuts", "hmc", "noisy-hmc")
MISSING = ("keep", "drop")
CALIBRATIONS = ("curvature", "scalar", "none")
SCALES = ("theta", "log_odds", "standardised")
#: What ``fit`` takes by name: families, and kinds of Boltzmann machine.
FAMILIES = ("ising", "poisson", "truncated_poisson", "ordinal", "counts", "mixed")
KINDS = ("rbm", "bm", "dbm")
#: Where in its folder a run keeps its checkpoints, until it has finished.
CHECKPOINTS = ".checkpoints"

Items = str | float | Iterable[str | float]


@dataclass(frozen=True)
class Settings:
    """The fields are documented with ``bayes_egm.sample``."""

    likelihood: Any = "auto"
    sampler: str = "auto"
    num_chains: int = 4
    num_warmup: int | None = None
    num_draws: int | None = None
    seed: int = 0
    effort: float = 1.0
    enumeration: bool = True
    missing: str = "keep"
    #: What ``scaling_of`` returned.
    calibration: str | float = "curvature"
    smallest_edge: float | None = None

    def __post_init__(self) -> None:
        require_count("--chains", self.num_chains)
        require_count("--warmup", 0 if self.num_warmup is None else self.num_warmup, 0)
        require_count("--draws", 8 if self.num_draws is None else self.num_draws, 8)
        require_count("--seed", self.seed, 0)
        if not isinstance(self.effort, Real) or not 0.01 <= float(self.effort) <= 100:
            raise InputError(f"--effort is {self.effort!r}. Give a number from 0.01 to 100.")
        if self.smallest_edge is not None:
            require_positive("--smallest-edge", self.smallest_edge)
        require_choice("--sampler", self.sampler, SAMPLERS)
        require_choice("--missing", self.missing, MISSING)

    @property
    def can_select(self) -> bool:
        """Whether the sampler can jump to zero, as a spike-and-slab prior needs."""
        entry = METHODS.get(self.likelihood) if isinstance(self.likelihood, str) else None
        return self.sampler == "auto" and not (entry and entry.selecting is None)


def scaling_of(calibration: str, learning_rate: float | None) -> str | float:
    """How a score is to be scaled: by the name of a calibration, or by a fixed rate."""
    require_choice("--calibration", calibration, CALIBRATIONS)
    if learning_rate is None:
        return calibration
    require_positive("--learning-rate", learning_rate)
    if calibration not in ("curvature", "none"):
        raise InputError(
            f"--calibration {calibration} chooses a rate, and --learning-rate fixes it. "
            "Give only one."
        )
    return float(learning_rate)


def tidy(text: str) -> str:
    """Text on one line, without padding, and with each accent spelled one way."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\ufeff", "").split()))


def split_list(items: Items | None) -> tuple[str, ...]:
    """The items of a list or of a comma-separated string, in which quotes protect a comma."""
    if items is None:
        return ()
    if isinstance(items, str):
        items = filter(None, next(csv.reader([tidy(items)], skipinitialspace=True)))
    elif not isinstance(items, Iterable):
        items = [items]
    return tuple(tidy(str(item)) for item in items)


def shipped_models() -> dict[str, Path]:
    folder = resources.files("bayes_egm.models")
    paths = (Path(str(entry)) for entry in folder.iterdir())
    return {path.stem: path for path in sorted(paths) if path.match("[!_]*.py")}


def find_model(model: str | Path) -> Path:
    if Path(model).is_file():
        return Path(model)
    shipped = shipped_models()
    if str(model).lower() not in shipped:
        raise InputError(
            f"There is no model file {str(model)!r}. Give the path of a Python file, or one of "
            f"the shipped models: {', '.join(shipped)}."
        )
    return shipped[str(model).lower()]


def find_data(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.exists() or path.is_dir():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{str(source)!r} {found}. Give the path of a data file.")
    return path
