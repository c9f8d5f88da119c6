"""What a result keeps of a user's density, so that it can be checked without the model's code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayes_egm.errors import InputError
from bayes_egm.model import spaced
from bayes_egm.scores.held_out import Draws, Refits, common_losses, log_densities
from bayes_egm.scores.summation import MOST_CELLS, UNSUMMED, Grid, grid_for, sums
from bayes_egm.scores.support import Support
from bayes_egm.scores.tails import MOST_IMPROPER

#: The masses are kept at as many draws as fit in this many numbers, within these limits.
_MOST_MASSES, _FEWEST_DRAWS, _MOST_DRAWS = 2**21, 20, 200
#: Those that can rank densities, the better first.
COMMON_RULES = ("log", "ratio-log")


@dataclass(frozen=True, eq=False)
class Masses:
    """A density as a table.

    Attributes:
        table: (draws, patterns, cells) probabilities, given each pattern of the other columns.
        rows: (m,) the data's rows that have one of those patterns: all, unless there are too many.
        patterns: (m,) which one each has.
    """

    grid: Grid
    table: np.ndarray
    rows: np.ndarray
    patterns: np.ndarray

    @classmethod
    def of(cls, support: Support, grid: Grid, thetas: np.ndarray) -> "Masses":
        rows, most = np.arange(len(support.rows)), max(1, MOST_CELLS // grid.size)
        if len(support.patterns()[0]) > most:
            rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
        given, patterns = support.patterns(rows)
        count = np.clip(_MOST_MASSES // (len(given) * grid.size), _FEWEST_DRAWS, _MOST_DRAWS)
        thetas = thetas[spaced(len(thetas), count)]
        table = np.empty((len(thetas), len(given), grid.size), np.float32)
        summed = np.ones(len(thetas), bool)
        for draws, some, masses, log_z in sums(support, grid, thetas, given):
            table[draws, some] = masses
            summed[draws] &= ~np.isnan(log_z).any(axis=1)
        if summed.mean() < 0.95:
            raise InputError(UNSUMMED)
        return cls(grid, table[summed], rows, patterns)

    def draw(
        self, draw: int, patterns: np.ndarray, rng: np.random.Generator, allowed: Any = 1.0
    ) -> np.ndarray:
        """(rows, free columns) one row for each of some patterns, within the ``allowed`` cells."""
        totals = (self.table[draw] * allowed).cumsum(axis=1, dtype=float)
        if not totals[patterns, -1].all():
            raise InputError("The density gives those values no chance. Hold others fixed.")
        # Each pattern's distribution function takes one unit of a single rising line.
        line = np.arange(len(totals))[:, None] + totals / totals[:, -1:].clip(min=1e-300)
        cells = np.searchsorted(line.ravel(), patterns + rng.random(len(patterns)), "right")
        return self.grid.within(cells % self.grid.size, rng)


@dataclass(frozen=True, eq=False)
class DensityRecord:
    """One site's data, held-out losses and table of masses.

    Attributes:
        values: (n, D) what the site observed, and ``labels`` the names of those rows.
        free: (D,) the columns that the density is of. It is conditional on the others.
        held_out: for each of ``COMMON_RULES``, (3, n) minus each row's loss without it and with
            it, and its Pareto k.
        nats: about how many nats a unit of ratio-log's loss is worth.
        lacks: for each of those two rules and of "masses" that is absent, why.
        proper: whether it has a normalizing constant, as far as could be found.
        problems: reasons not to trust the held-out losses.
    """

    site: str
    names: tuple[str, ...]
    values: np.ndarray
    labels: np.ndarray
    free: np.ndarray
    discrete: np.ndarray
    held_out: dict[str, np.ndarray]
    nats: float
    masses: Masses | None
    lacks: dict[str, str]
    proper: bool
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, site: str, support: Support, resampling: Draws | Refits, improper: np.ndarray
    ) -> "DensityRecord":
        """``improper`` marks some of the resampling's θ."""
        thetas, shown = resampling.thetas, resampling.shown
        held_out, nats, masses, lacks = {}, 1.0, None, dict[str, str]()

        @contextmanager
        def attempt(*names: str) -> Iterator[None]:
            try:
                yield
            except InputError as error:
                lacks.update(dict.fromkeys(names, str(error)))

        with attempt("ratio-log"):
            held_out["ratio-log"], nats = common_losses(support, resampling)
        with attempt("log", "masses"):
            if improper[shown].mean() > 0.5:
                raise InputError("It has no normalizing constant.")
            grid = grid_for(support, thetas[~improper])
            with attempt("masses"):
                masses = Masses.of(support, grid, thetas[shown][~improper[shown]])
            with attempt("log"):
                held_out["log"] = log_densities(support, grid, resampling, improper)
        data = support.names, support.rows, np.arange(len(support.rows))
        kinds, proper = (support.free, support.discrete), improper[shown].mean() <= MOST_IMPROPER
        return cls(site, *data, *kinds, held_out, nats, masses, lacks, bool(proper))

    def to_dataset(self) -> xr.Dataset:
        """All but the data, which a run keeps elsewhere."""
        arrays: dict[str, Any] = {
            f"{rule}_score": (("part", "row"), parts) for rule, parts in self.held_out.items()
        }
        if masses := self.masses:
            arrays["masses"] = ("kept_draw", "pattern", "grid_cell"), masses.table
            arrays |= {name: ("kept_row", getattr(masses, name)) for name in ("rows", "patterns")}
            arrays |= {f"edges_{j}": (f"edge_{j}", x) for j, x in enumerate(masses.grid.edges)}
        record = {"free": self.free.tolist(), "discrete": self.discrete.tolist()}
        record |= {"nats": self.nats, "lacks": self.lacks, "proper": self.proper}
        parts = {"part": ["held_out", "fitted", "pareto_k"]}
        return xr.Dataset(arrays, parts, {"density": json.dumps(record)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, observed: xr.DataArray) -> "DensityRecord":
        record, masses = json.loads(dataset.attrs["density"]), None
        free, discrete = np.array(record.pop("free")), np.array(record.pop("discrete"))
        if "masses" in dataset:
            edges = tuple(dataset[f"edges_{j}"].values for j in range(free.sum()))
            tables = (dataset[name].values for name in ("masses", "rows", "patterns"))
            masses = Masses(Grid(edges, bool(discrete[free].all())), *tables)
        rules = [rule for rule in COMMON_RULES if rule not in record["lacks"]]
        held_out = {rule: dataset[f"{rule}_score"].values for rule in rules}
        labels, columns = (observed[dim].values for dim in observed.dims)
        data = tuple(map(str, columns)), observed.values.astype(float), labels
        return cls(str(observed.name), *data, free, discrete, held_out, masses=masses, **record)
