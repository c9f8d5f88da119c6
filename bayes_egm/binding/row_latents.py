"""Finding the unknowns that belong to a single row, as a person's trait does."""

import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.model import summing

#: An unknown that moves two rows passes for a row's own once in 2^this times.
_SPLITS = 20


def row_latents(target: Target) -> list[str]:
    """The latent sites that are mostly such.

    Split the rows in two at random. A row's own unknown moves one half and never both.
    """
    if not (target.has_free_shifts or target.outcomes):
        return []
    rng = np.random.default_rng(0)
    position = rng.uniform(0.1, 0.2, target.size)

    def halves(count: int) -> np.ndarray:
        first = rng.random((_SPLITS, count)) < 0.5
        return np.vstack([first, ~first])

    of_table, reached = halves(target.table.num_rows), {}
    for site in target.graphs:
        space = site.space
        reached[site.name] = marks = np.ones((2 * _SPLITS, space.size), bool)
        own = halves(len(site.values)) if site.places is None else of_table[:, site.places]
        for block, index in zip((space.shifts, space.edge_shifts), site.index, strict=True):
            if len(places := block(np.arange(space.size))):
                taken = summing(index, np.ones(len(index)), len(places)) @ own.T > 0
                marks[:, places] = taken.T[..., None]
    for name, terms in target.density.at(position, lambda parts: parts.outcomes).items():
        by_row = target.outcomes[name].shape[:1] == of_table.shape[1:]
        reached[name] = (
            of_table.repeat(len(terms) // of_table.shape[1], 1) if by_row else halves(len(terms))
        )
    slopes = {name: marks * rng.normal(size=marks.shape[1]) for name, marks in reached.items()}
    moves = np.split(target.density.pull_back(position, slopes) != 0, 2)
    own = np.logical_xor(*moves).all(axis=0)
    return [
        name
        for name in target.shapes
        if 2 * own[target.indices(name)].sum() > len(target.indices(name))
    ]
