"""A prior on the networks of several groups: one shared network, and deviations from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.errors import InputError, require_positive
from bayes_egm.files import SLASH
from bayes_egm.model import ISING, Array, Family, Partition, Theta
from bayes_egm.priors.assembly import recorded, with_covariates, with_node_terms
from bayes_egm.priors.selection import USUAL_SCALE, Slab, selected, shared_rate
from bayes_egm.terms.base import node_units
from bayes_egm.terms.notes import inclusion_text, note, value_text
from bayes_egm.terms.traits import Traits

#: A column that parts the rows into more groups, with fewer rows each, is more likely an ID.
_FEW_GROUPS, _FEWEST_ROWS = 20, 3
#: The name of the network that the groups share.
SHARED = "shared"
#: Times ``shared_scale``, whose prior mean is 0.25, this gives the usual slab.
_SLAB = 4 * USUAL_SCALE
_SITES = (
    *("shared_edges_base", "shared_inclusion_rate"),
    *("shared_scale", "shared", "spread_base", "deviations_base"),
    *("difference_edges_base", "difference_inclusion_rate"),
)


class Group(NamedTuple):
    """A group's label as results spell it, its rows, and its θ."""

    name: str
    rows: Table
    theta: Theta


class Groups(list[Group]):
    """Each group in turn. ``theta`` holds all of them, for one site that observes every row."""

    theta: Theta


def groups(
    data: Table,
    family: Family = ISING,
    *,
    select: bool = True,
    scale: float | None = None,
    inclusion: float | Sequence[float] = (1, 1),
) -> Groups:
    """A θ for each group of ``data``. Node terms, and any covariates' effects, are its own.

    Args:
        select: whether each shared edge may be exactly zero, and each deviation too, or else
            Laplace(0, scale). That gives inclusion probabilities and Bayes factors. Otherwise the
            deviations are shrunk, with heavy tails, to a spread whose prior median is ``scale``.
        scale: for binary nodes; 0.3 by default, or 0.03 without ``select``. For two nodes that
            vary more, it is divided by 4 times the product of their standard deviations.
        inclusion: the share of deviations that are not zero, as for ``spike_and_slab``.
    """
    parts = _parts(data, family)
    scale = (0.3 if select else 0.03) if scale is None else scale
    require_positive("The scale of the differences", scale)
    space = family.space(data.num_nodes)
    blocks = space.cell_set.partition
    units = space.cell_set.pairs(np.outer(*[node_units(space, data)] * 2))
    # The cells of a nominal node's edge share the variance that a single cell has.
    spreads = units / blocks.sizes[blocks.block_of] ** 0.5

    shared_scale = numpyro.sample("shared_scale", dist.InverseGamma(2.0, 0.25))
    plate = numpyro.plate("cell" if space.has_blocks else "edge", len(units))
    of_edges = units[blocks.members[:, 0]]

    def slab_of(name: str, inclusion: Any, scales: Array, copies: int, **more: Any) -> Array:
        rate, shapes = shared_rate(name, inclusion)
        cells = Partition(blocks.lengths * copies) if space.has_blocks else None
        everything = np.ones(len(scales), bool)
        return selected(
            Slab(name, rate, scales, everything, False, shapes=shapes, blocks=cells, **more)
        )

    count = len(parts) if len(parts) > 2 else 1  # two groups have one difference between them
    if select:
        shared = slab_of(SHARED, (1, 1), _SLAB * shared_scale * of_edges, 1)
        scales = np.tile(scale * of_edges, count)
        deviations = slab_of("difference", inclusion, scales, count, groups=tuple(parts))
        deviations = deviations.reshape(count, -1)
        with plate:
            numpyro.deterministic(SHARED, shared)
            numpyro.deterministic("deviations", deviations)
        numpyro.deterministic("spread", jnp.sqrt(jax.lax.stop_gradient(deviations**2).mean()))
        deviations = jnp.pad(deviations, ((len(parts) - count, 0), (0, 0)))
        # With the shared edge at the rows' average, it need not move when a deviation jumps.
        shares = np.array([rows.num_rows for rows in parts.values()]) / data.num_rows
        deviations -= (shares @ deviations)[None]
    else:
        with plate:
            shared = numpyro.sample(SHARED, dist.Logistic(0.0, shared_scale * spreads))
        deviations = spreads[None] * _shrunken(scale, (count, len(units)))
        if len(parts) == 2:
            deviations = jnp.concatenate([-deviations, deviations]) / 2
    traits = Traits("group", data, space) if data.design.traits else None
    flat = with_node_terms(
        "group", [*parts.values()], space, shared[None] + deviations, 10.0, traits
    )
    found = Groups(
        Group(name, rows, with_covariates(name, rows, recorded(name, space, own, traits), family))
        for (name, rows), own in zip(parts.items(), jnp.unstack(flat), strict=True)
    )
    unnamed = (replace(group.theta, name="group", groups=tuple(parts)) for group in found)
    found.theta = jax.tree.map(lambda *arrays: jnp.stack(arrays), *unnamed)
    words = _words(select, scale, inclusion, np.tile(units, (count, 1)))
    note([found.theta, *(group.theta for group in found)], _SITES, words)
    return found


def _words(
    select: bool, scale: float, inclusion: float | Sequence[float], units: np.ndarray
) -> str:
    words = (
        "Each group's edges were a shared network plus deviations, and its node terms were its "
        "own. "
        + (
            f"A shared edge was present {inclusion_text((1, 1))}, and then had a Laplace prior "
            f"with mean 0 and {_SLAB:g} times one scale"
            if select
            else "Shared edges had logistic priors with mean 0 and one scale"
        )
        + ", which was inverse gamma with shape 2 and scale 0.25. "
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
    if not 2 <= len(parts) <= max(_FEW_GROUPS, data.num_rows / _FEWEST_ROWS):
        raise InputError(
            f"The grouping column has {len(parts):,} distinct value(s) in {data.num_rows:,} rows. "
            "This model compares two or more groups, each with rows enough for a network. Name "
            "another column with --group."
        )
    if family.negative_edges:
        raise InputError(
            f"A deviation could push an edge above zero, where the {family.name} family has no "
            "distribution. Use truncated_poisson."
        )
    for label, rows in parts.items():
        if (empty := np.isnan(rows.values).all(axis=0)).any():
            raise InputError(
                f"Nobody in group {label!r} answered {data.names[empty.argmax()]!r}. Leave that "
                "column out with --exclude, or drop the group's rows."
            )
    return {label.replace("/", SLASH): rows for label, rows in parts.items()}


def _shrunken(scale: float, shape: tuple[int, ...]) -> Array:
    """`spread` times Student's t with 2 degrees of freedom, so that a large one is left alone."""
    factor = numpyro.sample("spread_base", dist.LogNormal(0.0, 1.0))
    spread = numpyro.deterministic("spread", scale * factor)
    # √2 sinh(Logistic(0, ½)) is that t, and is easier to sample.
    base = numpyro.sample("deviations_base", dist.Logistic(0.0, 0.5).expand(shape).to_event(2))
    # Beyond about 0.5 the tails turn into a Laplace's of scale 0.25, which keeps variances finite.
    return jnp.arcsinh(2 * spread * 2**0.5 * jnp.sinh(base)) / 2
