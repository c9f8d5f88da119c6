"""What a result keeps of a user's density, so that it can be checked without the model's code."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayes_egm.errors import InputError
from bayes_egm.model import spaced
from bayes_egm.scores.held_out import Resampling, log_scores, ratio_scores
from bayes_egm.scores.summation import MOST_CELLS, Grid, grid_for, patterns_of, sums
from bayes_egm.scores.support import Support
from bayes_egm.scores.tails import MOST_IMPROPER

#: The masses are kept at as many draws as fit in this many numbers, within these limits.
_MOST_MASSES, _FEWEST_DRAWS, _MOST_DRAWS = 2**21, 20, 200
_NO_CONSTANT = "It has no normalizing constant."
_SCORE_PARTS = ("held_out", "fitted", "pareto_k")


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
        if len(patterns_of(support, support.rows)[0]) > most:
            rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
        given, patterns = patterns_of(support, support.rows[rows])
        count = np.clip(_MOST_MASSES // (len(given) * grid.size), _FEWEST_DRAWS, _MOST_DRAWS)
        thetas = thetas[spaced(len(thetas), count)]
        table = np.empty((len(thetas), len(given), grid.size), np.float32)
        summed = np.ones(len(thetas), bool)
        for draws, some, masses, log_z in sums(support, grid, thetas, given):
            table[draws, some] = masses
            summed[draws] &= ~np.isnan(log_z).any(axis=1)
        if summed.mean() < 0.95:
            raise InputError("Its tails are too heavy, or its peaks too sharp, to be summed.")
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
    """One site's data, held-out scores and table of masses.

    Attributes:
        values: (n, D) what the site observed, and ``labels`` the names of those rows.
        free: (D,) the columns that the density is of. It is conditional on the others.
        scores: for "log" and "ratio-log", (3, n) each row's score without it and with it, higher
            being better, and its Pareto k.
        nats: about how many nats a unit of the ratio score is worth.
        lacks: for each of those two scores and of "masses" that is absent, why.
        proper: whether it has a normalizing constant, as far as could be found.
        problems: reasons not to trust the scores.
    """

    site: str
    names: tuple[str, ...]
    values: np.ndarray
    labels: np.ndarray
    free: np.ndarray
    discrete: np.ndarray
    scores: dict[str, np.ndarray]
    nats: float
    masses: Masses | None
    lacks: dict[str, str]
    proper: bool
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        site: str,
        support: Support,
        resampling: Resampling,
        improper: np.ndarray,
        shown: slice = slice(None),
    ) -> "DensityRecord":
        """``improper`` marks some of the resampling's θ, and ``shown`` picks those to simulate."""
        thetas, lacks, found = resampling.thetas, {}, dict[str, Any]()

        def attempt(name: str, make: Any) -> None:
            try:
                found[name] = make()
            except InputError as error:
                lacks[name] = str(error)

        def grid() -> Grid:
            if improper[shown].mean() > 0.5:
                raise InputError(_NO_CONSTANT)
            return grid_for(support, thetas[~improper])

        def logs() -> np.ndarray:
            if improper.mean() > MOST_IMPROPER:
                raise InputError("Too many of its draws or refits have no normalizing constant.")
            return log_scores(support, found["grid"], resampling, np.flatnonzero(~improper))

        attempt("ratio-log", lambda: ratio_scores(support, resampling))
        attempt("grid", grid)
        if "grid" in found:
            kept = thetas[shown][~improper[shown]]
            attempt("masses", lambda: Masses.of(support, found["grid"], kept))
            attempt("log", logs)
        else:
            lacks["log"] = lacks["masses"] = lacks.pop("grid")
        found["ratio-log"], nats = found.get("ratio-log", (None, 1.0))
        scores = {name: found[name] for name in ("log", "ratio-log") if name not in lacks}
        data = support.names, support.rows, np.arange(len(support.rows))
        proper = bool(improper[shown].mean() <= MOST_IMPROPER)
        kinds = support.free, support.discrete
        return cls(site, *data, *kinds, scores, nats, found.get("masses"), lacks, proper)

    def to_dataset(self) -> xr.Dataset:
        """All but the data, which a run keeps elsewhere."""
        arrays: dict[str, Any] = {
            f"{name}_score": (("part", "row"), scores) for name, scores in self.scores.items()
        }
        if masses := self.masses:
            arrays["masses"] = ("kept_draw", "pattern", "grid_cell"), masses.table
            arrays |= {name: ("kept_row", getattr(masses, name)) for name in ("rows", "patterns")}
            arrays |= {f"edges_{j}": (f"edge_{j}", x) for j, x in enumerate(masses.grid.edges)}
        record = {"free": self.free.tolist(), "discrete": self.discrete.tolist()}
        record |= {"nats": self.nats, "lacks": self.lacks, "proper": self.proper}
        return xr.Dataset(arrays, {"part": list(_SCORE_PARTS)}, {"density": json.dumps(record)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, observed: xr.DataArray) -> "DensityRecord":
        record, masses = json.loads(dataset.attrs["density"]), None
        free, discrete = np.array(record["free"]), np.array(record["discrete"])
        if "masses" in dataset:
            edges = tuple(dataset[f"edges_{j}"].values for j in range(free.sum()))
            tables = (dataset[name].values for name in ("masses", "rows", "patterns"))
            masses = Masses(Grid(edges, bool(discrete[free].all())), *tables)
        names = [name for name in ("log", "ratio-log") if f"{name}_score" in dataset]
        scores = {name: dataset[f"{name}_score"].values for name in names}
        labels, columns = (observed[dim].values for dim in observed.dims)
        data = tuple(map(str, columns)), observed.values.astype(float), labels
        return cls(
            str(observed.name),
            *data,
            free,
            discrete,
            scores,
            record["nats"],
            masses,
            record["lacks"],
            record["proper"],
        )
