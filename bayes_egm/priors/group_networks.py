"""A prior on the networks of several groups: one shared network, and deviations from it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.errors import InputError, require_positive
from bayes_egm.model import ISING, Array, Family, Theta
from bayes_egm.priors.assembly import from_edges, node_units
from bayes_egm.priors.notes import inclusion_text, note, value_text
from bayes_egm.priors.selection import Slab, selected, shared_rate

_MOST_GROUPS = 20
_SITES = (
    *("shared_scale", "shared", "spread_base", "deviations_base"),
    *("difference_edges_base", "difference_inclusion_rate"),
)


class Group(NamedTuple):
    """A group's label as results spell it, its rows, and its θ."""

    name: str
    rows: Table
    theta: Theta


def groups(
    data: Table,
    family: Family = ISING,
    *,
    select: bool = True,
    scale: float | None = None,
    inclusion: float | Sequence[float] = (1, 1),
) -> list[Group]:
    """Each group of ``data`` with its θ. Node terms, and any covariates' terms, are its own.

    Args:
        select: whether each deviation is exactly zero or else Laplace(0, scale), which gives
            inclusion probabilities and Bayes factors. Otherwise all are shrunk, with heavy tails,
            to a learnt spread whose prior median is ``scale``.
        scale: for binary nodes; 0.3 by default, or 0.03 without ``select``. For two nodes that
            vary more, it is divided by 4 times the product of their standard deviations.
        inclusion: the share of deviations that are not zero, as for ``spike_and_slab``.
    """
    parts = _parts(data, family)
    scale = (0.3 if select else 0.03) if scale is None else scale
    require_positive("The scale of the differences", scale)
    space = family.space(data.num_nodes)
    units = space.edge_set.pairs(np.outer(*[node_units(space, data)] * 2))

    shared_scale = numpyro.sample("shared_scale", dist.InverseGamma(2.0, 0.25))
    with numpyro.plate("edge", len(units)):
        shared = numpyro.sample("shared", dist.Logistic(0.0, shared_scale * units))

    # Two groups have one difference between them.
    units = np.tile(units, (len(parts) if len(parts) > 2 else 1, 1))
    if select:
        scales, everything = scale * units.ravel(), np.ones(units.size, bool)
        rate, shapes = shared_rate("difference", inclusion)
        slab = Slab("difference", rate, scales, everything, False, tuple(parts), shapes)
        deviations = selected(slab).reshape(units.shape)
        with numpyro.plate("edge", units.shape[1]):
            numpyro.deterministic("deviations", deviations)
        numpyro.deterministic("spread", jnp.sqrt(jax.lax.stop_gradient(deviations**2).mean()))
        deviations = jnp.pad(deviations, ((len(parts) - len(units), 0), (0, 0)))
        # With the shared edge at the rows' average, it need not move when a deviation jumps.
        shares = np.array([rows.num_rows for rows in parts.values()]) / data.num_rows
        deviations -= (shares @ deviations)[None]
    else:
        deviations = units * _shrunken(scale, units.shape)
        if len(parts) == 2:
            deviations = jnp.concatenate([-deviations, deviations]) / 2
    found = [
        Group(name, rows, from_edges(name, rows, shared + deviation, family))
        for (name, rows), deviation in zip(parts.items(), deviations, strict=True)
    ]
    note([group.theta for group in found], _SITES, _words(select, scale, inclusion, units))
    return found


def _words(
    select: bool, scale: float, inclusion: float | Sequence[float], units: np.ndarray
) -> str:
    words = (
        "Each group's edges were a shared network plus deviations, and its node terms were its "
        "own. Shared edges had logistic priors with mean 0 and one scale, which was inverse gamma "
        "with shape 2 and scale 0.25. "
        + ("Each group's deviation in an edge" if len(units) > 1 else "The difference in an edge")
    )
    if select:
        words += (
            f" was present {inclusion_text(inclusion)}, and otherwise exactly zero (Mitchell & "
            f"Beauchamp, 1988). If present, it had a Laplace prior with mean 0 and scale {scale:g}."
        )
    else:
        words += (
            " had a heavy-tailed prior with mean 0 (Student's t with 2 degrees of freedom, with "
            f"exponential tails far out), whose learnt spread was log-normal with median {scale:g}."
        )
    if np.allclose(units, 1):
        return words
    return (
        f"{words} For each pair, these scales were multiplied by a factor of {value_text(units)}, "
        "to allow for the spread of its two nodes."
    )


def _parts(data: Table, family: Family) -> dict[str, Table]:
    parts = data.by_group()
    if not 2 <= len(parts) <= _MOST_GROUPS:
        raise InputError(
            f"The grouping column has {len(parts):,} distinct value(s), and this model compares "
            f"2 to {_MOST_GROUPS} groups. Name another column with --group."
        )
    if family.negative_edges:
        raise InputError(
            f"A deviation could push an edge above zero, where the {family.name} family has no "
            "distribution. Use truncated_poisson."
        )
    if not family.space(data.num_nodes).signed.all():
        raise InputError(
            "Differences between groups have no form for the edges of a nominal column. Leave it "
            "out with --exclude, or model the group as a node."
        )
    for label, rows in parts.items():
        if (empty := np.isnan(rows.values).all(axis=0)).any():
            raise InputError(
                f"Nobody in group {label!r} answered {data.names[empty.argmax()]!r}. Leave that "
                "column out with --exclude, or drop the group's rows."
            )
    # A name in a netCDF file cannot hold a slash.
    return {label.replace("/", "∕"): rows for label, rows in parts.items()}


def _shrunken(scale: float, shape: tuple[int, ...]) -> Array:
    """`spread` times Student's t with 2 degrees of freedom, so that a large one is left alone."""
    factor = numpyro.sample("spread_base", dist.LogNormal(0.0, 1.0))
    spread = numpyro.deterministic("spread", scale * factor)
    # √2 sinh(Logistic(0, ½)) is that t, and is easier to sample.
    base = numpyro.sample("deviations_base", dist.Logistic(0.0, 0.5).expand(shape).to_event(2))
    # Beyond about 0.5 the tails turn into a Laplace's of scale 0.25, which keeps variances finite.
    return jnp.arcsinh(2 * spread * 2**0.5 * jnp.sinh(base)) / 2
