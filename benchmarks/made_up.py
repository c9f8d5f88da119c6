"""Tables with a known truth, from NumPy alone. Each ``size`` of 0 gives one that is innocent."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

Generator = np.random.Generator


class Made(NamedTuple):
    """``absent`` marks the rows of the result's ``table`` that are truly zero."""

    model: str
    rows: pd.DataFrame
    study: dict[str, Any] = {}  # noqa: RUF012
    remedy: dict[str, Any] = {}  # noqa: RUF012
    table: str = "edges"
    absent: Any = slice(None)


def frame(values: np.ndarray, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x").assign(**columns)


def picked(log_masses: np.ndarray, rng: Generator) -> np.ndarray:
    """One category from each of (..., K) log masses."""
    return (log_masses + rng.gumbel(size=log_masses.shape)).argmax(axis=-1)


def ratings(shifts: np.ndarray, rng: Generator, bend: Any = -0.25) -> np.ndarray:
    """Independent items from 0 to 4."""
    levels = np.arange(5) - 2
    return picked(shifts[..., None] * levels + np.multiply.outer(bend, levels**2), rng)


def chain(count: int, size: int, rng: Generator, link: float = 0.6) -> tuple[np.ndarray, ...]:
    """Standard normal columns, each linked to the next, and which pairs are not."""
    steps = np.subtract.outer(np.arange(size), np.arange(size))
    values = rng.multivariate_normal(np.zeros(size), link ** abs(steps), count)
    return values, abs(steps[np.triu_indices(size, 1)]) > 1


def network(nodes: np.ndarray, edges: np.ndarray, rng: Generator, levels: int = 2) -> np.ndarray:
    """One exact draw for each row of (n, p) node terms, under the (p, p) θ."""
    states = np.array(list(itertools.product(range(levels), repeat=len(edges))))
    masses = softmax(nodes @ states.T + ((states @ edges) * states).sum(axis=1), axis=1)
    return states[(masses.cumsum(axis=1) < rng.random((len(nodes), 1))).sum(axis=1)]


_SHAPES = (lambda u: u**2, lambda u: np.sin(4 * u), lambda u: expit(12 * u - 4), np.exp)


def _bent(u: np.ndarray, rng: Generator) -> np.ndarray:
    """One of the shapes on [−1, 1], less its line, with an sd of 1."""
    curve = _SHAPES[rng.integers(len(_SHAPES))](u)
    curve = curve - np.polyval(np.polyfit(u, curve, 1), u)
    return curve / curve.std()


def curved(size: float, rng: Generator) -> Made:
    u = rng.uniform(-1, 1, 600)
    shifts = np.outer(0.5 * u + size * _bent(u, rng), np.ones(5))
    return Made(
        "ordinal", frame(ratings(shifts, rng), age=(50 + 30 * u).round()), {"covariates": "age"}
    )


def diaries(
    rng: Generator,
    people: int,
    length: int,
    size: int = 4,
    spread: float = 0.0,
    drifts: Any = 0.0,
    level: float = 0.7,
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Normal items that carry over by 0.3, with each person's (p, p) θ and B, source first.

    Off the diagonal, the precision and B have the sd ``spread`` about zero.
    """
    rows, thetas, slopes = [], [], []
    while len(rows) < people:
        upper = np.triu(rng.normal(0, spread, (size, size)), 1)
        precision = np.eye(size) - upper - upper.T
        own = 0.3 * np.eye(size) + rng.normal(0, spread, (size, size))
        step = own @ np.linalg.inv(precision)
        if np.linalg.eigvalsh(precision)[0] < 0.2 or abs(np.linalg.eigvals(step)).max() > 0.9:
            continue
        path = rng.multivariate_normal(np.zeros(size), np.linalg.inv(precision), 30 + length)
        for at in range(1, len(path)):
            path[at] += path[at - 1] @ step
        rows.append(path[30:] + level * (rng.normal(size=size) + rng.normal()) / 2**0.5)
        thetas.append((upper + upper.T) / 2)
        slopes.append(own)
    person, time = np.divmod(np.arange(people * length), length)
    values = (np.array(rows) + drifts).reshape(-1, size)
    return frame(values, person=person, t=time), np.array(thetas), np.array(slopes)


def drifting(size: float, rng: Generator) -> Made:
    u = np.linspace(-1, 1, 400)
    drift = size * (u / u.std() if rng.random() < 0.5 else _bent(u, rng))
    rows = diaries(rng, 1, len(u), 5, drifts=drift[:, None])[0].drop(columns="person")
    return Made("mixed", rows, {"time": "t"})


def drifting_people(size: float, rng: Generator) -> Made:
    drifts = size * rng.normal(size=(20, 1, 1)) * np.linspace(-1.7, 1.7, 30)[:, None]
    return Made("mixed", diaries(rng, 20, 30, drifts=drifts)[0], {"time": "t", "subject": "person"})


def differing(size: float, rng: Generator) -> Made:
    return Made("mixed", diaries(rng, 20, 40, spread=size)[0], {"time": "t", "subject": "person"})


def scale_use(size: float, rng: Generator) -> Made:
    """Two arms with the same edges, of which one favours the ends of the scale."""
    arm, levels = np.arange(1000) % 2, np.arange(5) - 2
    states = np.array(list(itertools.product(levels, repeat=4)))
    linked = 0.25 * (states[:, 1:] * states[:, :-1]).sum(axis=1)
    log_masses = linked + np.outer(size * arm - 0.45, (states**2).sum(axis=1))
    rows = frame(states[picked(log_masses, rng)], arm=np.array(["a", "b"])[arm])
    return Made("ordinal", rows, {"moderators": "arm"}, table="moderation")


def skewed(size: float, rng: Generator) -> Made:
    values, absent = chain(500, 5, rng)
    maps = (np.expm1, lambda x: -np.expm1(-x), lambda x: np.sinh(x + 0.7), np.sinh)
    values = maps[rng.integers(len(maps))](size * values) if size else values
    return Made("mixed", frame(values), absent=absent)


def piled(size: float, rng: Generator) -> Made:
    """Sliders that stop at 0 and 100, and snap to 50."""
    values, absent = chain(500, 4, rng, 0.5)
    values = (50 + (15 + 30 * size) * values).round().clip(0, 100)
    rows = frame(np.where(abs(values - 50) < 8 * size, 50, values))
    return Made("mixed", rows, {"continuous": list(rows)}, absent=absent)


def screened(size: float, rng: Generator) -> Made:
    """``size`` is the least total of 8 items."""
    values = rng.random((20_000, 8)) < 0.4
    rows = frame(1 * values[values.sum(axis=1) >= size][:600])
    return Made("ising", rows, remedy={"min_total": size})


def repeated(size: float, rng: Generator) -> Made:
    person = np.arange(600) // 4
    values = ratings(size * rng.normal(size=(150, 5))[person], rng)
    return Made("ordinal", frame(values, id=person), remedy={"cluster": "id"})


def repeated_levels(size: float, rng: Generator) -> Made:
    return repeated(size, rng)._replace(remedy={"random_effects": "id"})


def _counts(means: np.ndarray, rng: Generator, shape: float = 3.0) -> np.ndarray:
    return rng.poisson(rng.gamma(shape, means / shape))


def unequal_depth(size: float, rng: Generator) -> Made:
    depth = np.exp(8 + size * rng.normal(size=300)).round()
    rows = frame(_counts(np.outer(depth, np.geomspace(0.002, 0.02, 6)), rng), depth=depth)
    return Made("counts", rows, {"exclude": "depth"}, {"exposure": "depth", "exclude": None})


def rarefied(size: float, rng: Generator) -> Made:
    """Six taxa, which make up the share ``size`` of 1,000 reads."""
    taxa = rng.gamma(3, size=(300, 6))
    taxa = np.column_stack([taxa, np.full(300, 18 * (1 / max(size, 0.001) - 1))])
    return Made("counts", frame(rng.multinomial(1000, taxa / taxa.sum(1, keepdims=True))[:, :6]))


def overdispersed(size: float, rng: Generator) -> Made:
    """The variance is 1 + ``size`` times the mean."""
    rows = frame(_counts(np.full((400, 5), 3.0), rng, 3 / max(size, 1e-6)))
    return Made("truncated_poisson", rows, remedy={"model": "counts"})


def sparse(size: float, rng: Generator) -> Made:
    """A binary network of 10 nodes, with positive edges of ``size`` on a quarter of the pairs."""
    upper = np.triu(size * (rng.random((10, 10)) < 0.25), 1)
    edges = upper + upper.T
    nodes = np.tile(rng.normal(0, 0.7, 10) - edges.sum(axis=1), (500, 1))
    return Made("ising", frame(network(nodes, edges, rng)))


def linked_counts(size: float, rng: Generator) -> Made:
    """Overdispersed counts, whose means are a chain with links of ``size``."""
    return Made("counts", frame(rng.poisson(np.exp(2 + 0.7 * chain(300, 6, rng, size)[0]))))
