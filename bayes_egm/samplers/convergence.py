"""R-hat and effective sample sizes, and the limits that a run must meet."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.data.design import POOLED_ROLES
from bayes_egm.model import Array
from bayes_egm.samplers import mixing
from bayes_egm.terms.regressors import recorded_variables

LEAST_ESS = 400
USUAL_R_HAT, LARGEST_R_HAT = 1.01, 1.05
MOST_DIVERGENT = 0.001
_WORST = np.array([[0], [0], [np.inf]])
#: Among more parameters than this, some would miss those limits by chance in any run that can be
#: kept. A mean's Monte Carlo error may then be the first share of its sd, or for one in a hundred
#: the second. An edge that is absent from nearly every draw has no error that matters.
MANY_PARAMETERS, USUAL_ERROR, LARGEST_ERROR, _RARE = 10_000, 0.1, 0.25, 0.05


def is_large(target: Target) -> bool:
    return sum(site.space.num_shared for site in target.graphs) > MANY_PARAMETERS


def among_many(target: Target, variables: Mapping[str, np.ndarray]) -> dict[str, Array]:
    """Which elements of which variables: all of a large graph's, and those of single labels."""
    if is_large(target):
        return dict.fromkeys(variables, True)
    found: dict[str, Array] = {}
    for site in target.graphs:
        if site.field.theta.varying:
            own = recorded_variables(site.prefix, site.design)
            found |= {name: True for name, dims in own.items() if "trait" not in dims}
            pooled = [regressor.role in POOLED_ROLES for regressor in site.design.regressors]
            found[f"{site.prefix}_effects"] = np.array(pooled, bool)[:, None]
    return found


@dataclass(frozen=True, eq=False)
class Convergence:
    """Bulk ESS, tail ESS and rank-normalised split R-hat by variable; NaN for a fixed element.

    Only the variables in ``judged`` are held to the limits. The elements that ``many`` marks are
    held to their ``errors`` alone: those of the means, in standard deviations.
    """

    ess: dict[str, np.ndarray]
    ess_tail: dict[str, np.ndarray]
    r_hat: dict[str, np.ndarray]
    num_draws: int
    num_divergent: int
    judged: list[str]
    errors: np.ndarray | None = None
    many: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        variables: dict[str, np.ndarray],
        diverging: np.ndarray,
        judged: list[str],
        many: Mapping[str, Array] | None = None,
    ) -> "Convergence":
        ess, ess_tail, r_hat, errors, many = {}, {}, {}, [np.zeros(1)], many or {}
        for name, draws in variables.items():
            flat = draws.reshape(*draws.shape[:2], -1)
            results = np.full((3, flat.shape[2]), np.nan)
            moving = np.flatnonzero(flat.min(axis=(0, 1)) < flat.max(axis=(0, 1)))
            for part in np.array_split(moving, 1 + len(moving) * flat[..., 0].size // 2**17):
                if part.size:
                    results[:, part] = _diagnose(flat[:, :, part])
            ess[name], ess_tail[name], r_hat[name] = results.reshape(3, *draws.shape[2:])
            if name in many and name in judged:
                counted = np.broadcast_to(many[name], draws.shape[2:]).ravel()
                counted = counted & ((flat != 0).mean(axis=(0, 1)) >= _RARE)
                errors += [results[0, moving][counted[moving]].clip(min=1) ** -0.5]
        counts, worst = (diverging.size, int(diverging.sum())), np.concatenate(errors)
        return cls(ess, ess_tail, r_hat, *counts, judged, worst if many else None, many)

    @cached_property
    def _strict(self) -> "Convergence":
        """Without the many."""
        ess, ess_tail, r_hat = (
            {name: np.where(self.many.get(name, False), nothing, x) for name, x in values.items()}
            for values, nothing in (
                (self.ess, np.inf),
                (self.ess_tail, np.inf),
                (self.r_hat, np.nan),
            )
        )
        return replace(self, ess=ess, ess_tail=ess_tail, r_hat=r_hat)

    def _pooled(self, values: dict[str, np.ndarray], if_empty: float) -> np.ndarray:
        pooled = np.concatenate([np.ravel(values[name]) for name in self.judged])
        pooled = pooled[~np.isnan(pooled)]
        return pooled if pooled.size else np.array([if_empty])

    @property
    def least_ess(self) -> float:
        return float(self._pooled(self.ess, 0).min())

    @property
    def least_ess_tail(self) -> float:
        return float(self._pooled(self.ess_tail, 0).min())

    @property
    def shortfall(self) -> float:
        """How many times as many effective draws the limit asks for."""
        return max(self._error_shortfall, LEAST_ESS / max(self._least_strict, 1))

    @property
    def _least_strict(self) -> float:
        return min(self._strict.least_ess, self._strict.least_ess_tail)

    @property
    def _error_shortfall(self) -> float:
        usual, largest = np.quantile([0] if self.errors is None else self.errors, [0.99, 1])
        return float(max(usual / USUAL_ERROR, largest / LARGEST_ERROR) ** 2)

    @property
    def largest_r_hat(self) -> float:
        return float(self._pooled(self.r_hat, np.inf).max())

    @property
    def share_above_usual(self) -> float:
        return float((self._pooled(self.r_hat, np.inf) > USUAL_R_HAT).mean())

    @property
    def mixed(self) -> bool:
        return self.shortfall <= 1 and self._agreed

    @property
    def _agreed(self) -> bool:
        """Among the many, chains that disagree show in a small effective sample size."""
        r_hat = self._pooled(self._strict.r_hat, 1.0 if self.many else np.inf)
        return bool(r_hat.max() <= LARGEST_R_HAT and (r_hat > USUAL_R_HAT).mean() <= 0.01)

    @property
    def smooth(self) -> bool:
        return self.num_divergent < MOST_DIVERGENT * self.num_draws

    @property
    def problems(self) -> list[str]:
        problems = []
        if self._error_shortfall > 1 and self.errors is not None:
            problems.append(
                f"The Monte Carlo error of a mean reaches {self.errors.max():.2f} of its standard "
                f"deviation (the limit is {LARGEST_ERROR}), and is above {USUAL_ERROR} for "
                f"{(self.errors > USUAL_ERROR).mean():.1%} of the means (the limit is 1%). Ask for "
                "more draws with --draws."
            )
        elif self.shortfall > 1:
            own = self._strict
            kind, sizes = ("bulk", own.ess) if own.least_ess < LEAST_ESS else ("tail", own.ess_tail)
            least = {
                n: np.nan_to_num(sizes[n], nan=np.inf).min(initial=np.inf) for n in self.judged
            }
            problems.append(
                f"The least {kind} effective sample size is {self._pooled(sizes, 0).min():.0f}, in "
                f"{min(least, key=least.__getitem__)}, and at least {LEAST_ESS} is needed. Ask for "
                "more draws with --draws."
            )
        if not self._agreed:
            problems.append(
                f"The chains disagree: R-hat reaches {self.largest_r_hat:.3f}, and is above "
                f"{USUAL_R_HAT} for {self.share_above_usual:.1%} of the parameters. Raise "
                "--warmup and --draws."
            )
        if not self.smooth:
            problems.append(
                f"{self.num_divergent} of {self.num_draws} transitions diverged, so part of the "
                "posterior may be missed. Take shorter steps with --effort 4, or use a "
                "non-centred or tighter prior."
            )
        return problems


def draws_needed(positions: np.ndarray, target: Target) -> int:
    """For each chain, as far as the first (chain, draw, k) draws can tell."""
    calm = np.zeros(positions.shape[:2], bool)
    found = Convergence.of(
        {"u": positions},
        calm,
        ["u"],
        {"u": True} if is_large(target) or target.has_free_shifts else {},
    )
    return int(positions.shape[1] * found.shortfall)


def _diagnose(draws: np.ndarray) -> np.ndarray:
    """(3, k) both ESS and R-hat of (chains, draws, k). Where there is no answer, the worst."""
    draws = np.ascontiguousarray(np.moveaxis(draws, 2, 0), float)
    found = mixing.diagnose(draws)
    return np.where(np.isfinite(draws).all(axis=(1, 2)) & ~np.isnan(found), found, _WORST)
