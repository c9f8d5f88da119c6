"""What a run stores of single rows, since a reopened run never runs its model file."""

from contextlib import suppress

import jax
import numpy as np
import xarray as xr

from bayes_egm.binding.density import Parts
from bayes_egm.binding.target import Target
from bayes_egm.model import Array, spaced

#: They are stored at fewer draws where all would be more numbers than this.
_MOST_NUMBERS, _FEWEST_DRAWS = 2**23, 200
_DIMS = ("chain", "kept_draw")


def outcome_dims(target: Target, name: str) -> tuple[str, ...]:
    shape = target.outcomes[name].shape
    first = (f"{name}_row",) * (shape[:1] == (target.table.num_rows,))
    return (*first, *(f"{name}_dim_{axis}" for axis in range(len(first), len(shape))))


def by_row(target: Target, positions: np.ndarray, seed: int) -> xr.Dataset:
    """The free shifts, and each outcome's log-likelihood and replicates."""
    shifted = [site for site in target.graphs if site.space.has_free_shifts]
    width = sum(site.space.size for site in shifted) + sum(x.size for x in target.outcomes.values())
    kept = spaced(
        positions.shape[1], max(_FEWEST_DRAWS, _MOST_NUMBERS // width) // len(positions) + 1
    )

    def part(parts: Parts) -> tuple:
        shifts = {
            s.name: np.asarray(parts.thetas[s.name])[:, s.space.num_shared :] for s in shifted
        }
        return shifts, parts.outcomes

    shifts, outcomes = target.density.at(positions[:, kept], part)
    arrays: dict[str, tuple] = {}
    for site in shifted:
        units, own = site.space.units, int(site.field.unit is not None)
        counts = {"counts": [units.num_shifts, units.num_edge_shifts], "own": own}
        arrays[f"{site.name}_shifts"] = (*_DIMS, f"{site.name}_shift"), shifts[site.name], counts
        for kind, index in zip(("unit", "edge_unit"), site.index, strict=True):
            arrays[f"{site.name}_{kind}"] = f"{site.name}_row", index
    for site in target.graphs if outcomes else ():
        if site.places is not None:
            arrays[f"{site.name}_place"] = f"{site.name}_row", site.places
    replicates = _replicates(target, positions[:, kept], seed) if outcomes else {}
    for name, values in outcomes.items():
        shape, dims = target.outcomes[name].shape, (*_DIMS, *outcome_dims(target, name))
        shape = shape[: len(shape) - target.trace[name]["fn"].event_dim]
        values = values.reshape(*values.shape[:2], *shape, -1).sum(axis=-1)
        arrays[f"{name}_log_likelihood"] = dims[: values.ndim], values
        if name in replicates:
            arrays[f"{name}_replicates"] = dims, replicates[name]
    return xr.Dataset(arrays, {"kept_draw": kept})


def _replicates(target: Target, positions: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    def draw(state: tuple[Array, jax.Array]) -> dict[str, Array]:
        sites, found = target.run(state[0])[1], {}
        for at, (name, observed) in enumerate(target.outcomes.items()):
            law, key = sites[name]["fn"], jax.random.fold_in(state[1], at)
            with suppress(NotImplementedError):  # a distribution of the user's own may not sample
                if np.broadcast_shapes(law.shape(), observed.shape) == observed.shape:
                    found[name] = law.expand(
                        observed.shape[: observed.ndim - law.event_dim]
                    ).sample(key)
        return found

    flat = positions.reshape(-1, target.size).astype(float)
    drawn = jax.lax.map(draw, (flat, jax.random.split(jax.random.key(seed % 2**31), len(flat))))
    return {
        n: np.array(x, "f4").reshape(*positions.shape[:2], *x.shape[1:]) for n, x in drawn.items()
    }
