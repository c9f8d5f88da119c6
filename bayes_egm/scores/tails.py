"""Whether a density has a normalizing constant, which a scoring rule cannot see.

It has none if its sum along a line through the data diverges. In one dimension two rays settle the
matter. In more, a divergence that is found is real, but one between the rays is missed.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.model import spaced
from bayes_egm.scores.support import Support, batches

#: Distances along a ray, in standard deviations. At the last of the near ones, rounding still
#: leaves the slope of a power law. At the far ones, only growth of log F in proportion to x shows.
_NEAR, _FAR = 16.0 ** np.arange(1, 11), np.array([1e20, 1e40, 1e80, 1e150])
#: Distances from a bound, as shares of the nearest row's.
_CLOSE = np.array([1e-6, 1e-9])
#: A tail like x to the power −1 − this counts as divergent.
_LEAST_DECAY = 0.003
_MOST_PAIRS, _MOST_AXES, _MOST_RAYS = 45, 4, 512
#: How many values of log F, times the number of parameters, a search may cost.
_WORK = 2**29
#: Up to this share of a posterior's draws may have no constant. It moves no 95% interval much.
MOST_IMPROPER = 0.01


@dataclass(frozen=True, eq=False)
class Tails:
    """``improper`` marks the (K,) θ with no constant, and ``where`` names the commonest cause."""

    improper: np.ndarray
    where: str

    def problems(self) -> list[str]:
        if self.improper.mean() <= MOST_IMPROPER:
            return []
        single = len(self.improper) == 1
        return [
            f"{self._finding()}, so the result describes no distribution. A scoring rule compares "
            "only nearby points, and cannot see that. Keep the parameters where a constant exists, "
            f"with {'`bounds=`' if single else 'the prior'}; or, if the data are bounded, give the "
            "density that `support=`."
        ]

    def notices(self) -> list[str]:
        if not 0 < self.improper.mean() <= MOST_IMPROPER:
            return []
        return [f"{self._finding()}. Simulation and the log score leave those draws out."]

    def _finding(self) -> str:
        share = f"{self.improper.mean():.1%} of the draws"
        return (
            f"The density has no normalizing constant at "
            f"{'the estimate' if len(self.improper) == 1 else share}: its total grows without end "
            f"as {self.where}"
        )


def affordable_draws(support: Support, thetas: np.ndarray) -> np.ndarray:
    """The positions of as many of (K, d) θ as can be searched in a second or two."""
    rays = len(_directions(support)) * len(_anchors(support, len(_directions(support))))
    cost = max(1, rays) * (len(_NEAR) + len(_FAR)) * thetas.shape[1]
    return spaced(len(thetas), max(100, _WORK // cost))


def search_tails(support: Support, thetas: np.ndarray) -> Tails:
    found = {"": np.zeros(len(thetas), bool)}
    for words, marked in itertools.chain(_outward(support, thetas), _at_bounds(support, thetas)):
        found[words] = marked | found.get(words, False)
    where = max(found, key=lambda words: found[words].sum())
    return Tails(np.any([*found.values()], axis=0), where)


def _directions(support: Support) -> np.ndarray:
    """(m, D) those without an end: single columns, pairs, all together and principal axes."""
    free = np.flatnonzero(support.free & (np.isinf(support.lower) | np.isinf(support.upper)))
    units, rows = np.eye(len(support.free)), support.rows
    spreads = np.where(support.discrete, rows.std(axis=0).clip(min=1), rows.std(axis=0))
    found = list(units[free])
    if len(free) > 1:
        standard = (rows - rows.mean(axis=0))[:, free] / spreads[free].clip(min=1e-300)
        links = standard.T @ standard
        pairs = sorted(itertools.combinations(range(len(free)), 2), key=lambda at: -abs(links[at]))
        for j, k in pairs[:_MOST_PAIRS]:
            found += [units[free[j]] + sign * units[free[k]] for sign in (1, -1)]
        found += [units[free].sum(axis=0), *np.linalg.eigh(links)[1].T[-_MOST_AXES:] @ units[free]]
    vectors = np.reshape(found, (-1, len(units))) * spreads
    vectors = np.vstack([vectors, -vectors])
    ends = np.where(vectors > 0, support.upper, support.lower)
    return vectors[(np.isinf(ends) | (vectors == 0)).all(axis=1) & vectors.any(axis=1)]


def _anchors(support: Support, num_directions: int) -> np.ndarray:
    """The rows that rays start from. A conditional density gets those at its covariates' ends."""
    rows = support.rows
    if support.free.all():
        return rows[spaced(len(rows), 1 if rows.shape[1] == 1 else 2)]
    count = max(4, _MOST_RAYS // max(num_directions, 1))
    return rows[support.telling_rows(count)]


def _outward(support: Support, thetas: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each direction in words, and which θ diverge along it."""
    directions = _directions(support)
    anchors, distances = _anchors(support, len(directions)), np.r_[0, _NEAR, _FAR]
    for some in batches(len(directions), 32):
        points = anchors[:, None] + distances[:, None] * directions[some, None, None]
        points = np.where(support.discrete & support.free, points.round(), points)
        diverges = _diverges(support.density.table(thetas, points)).any(axis=2)
        for direction, marked in zip(directions[some], np.transpose(diverges), strict=True):
            yield _in_words(support, direction), marked


def _diverges(logs: np.ndarray) -> np.ndarray:
    """From log F at the anchor, at ``_NEAR`` and at ``_FAR``, on the last axis."""
    last = len(_NEAR)
    with np.errstate(invalid="ignore", over="ignore"):
        slope = (logs[..., last] - logs[..., last - 1]) / np.log(_NEAR[-1] / _NEAR[-2])
        heavy = np.isfinite(slope) & (slope > -1 - _LEAST_DECAY)
        far = logs[..., last + 1 :] - logs[..., :1]
        returns = (np.isfinite(far) & (far > 1e-6 * _FAR)).any(axis=-1)
    before, after = logs[..., :-1], logs[..., 1:]
    overflows = np.isposinf(after) & np.isfinite(before) & (before > logs[..., :1])
    return heavy | returns | overflows.any(axis=-1)


def _in_words(support: Support, direction: np.ndarray) -> str:
    moves = [
        f"{quoted(support.names[j])} {'rises' if direction[j] > 0 else 'falls'}"
        for j in np.flatnonzero(direction)
    ]
    return listed(moves, 4)


def _at_bounds(support: Support, thetas: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The same for a pole at a bound of a continuous column."""
    anchors = _anchors(support, 2 * int(support.free.sum()))
    for j in np.flatnonzero(support.free & ~support.discrete):
        for bound in filter(np.isfinite, (support.lower[j], support.upper[j])):
            gaps = support.rows[:, j] - bound
            gap = min(gaps[gaps != 0], key=abs, default=0)
            # Near a bound other than 0, floating point runs out sooner.
            gap = np.sign(gap) * max(abs(gap), 1e-4 * abs(bound))
            points = anchors[:, None].repeat(len(_CLOSE), axis=1)
            points[..., j] = bound + gap * _CLOSE
            with np.errstate(invalid="ignore", divide="ignore"):
                slope = np.diff(support.density.table(thetas, points))[..., 0]
                slope /= np.diff(np.log(np.abs(points[0, :, j] - bound)))
            words = f"{quoted(support.names[j])} nears {number_text(bound)}"
            yield words, np.any(np.isfinite(slope) & (slope < _LEAST_DECAY - 1), axis=1)
