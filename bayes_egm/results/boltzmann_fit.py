"""A fitted Boltzmann machine, and what can be asked of it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_egm.data.coding import Coding
from bayes_egm.engine import (
    annealed_rows,
    clamped_log_z,
    exact_log_z,
    generator,
    in_chunks,
    joined,
    mean_error,
    run_annealing,
    run_sweeps,
)
from bayes_egm.errors import InputError, UntrustedResultWarning, require_choice, require_count
from bayes_egm.likelihoods.geyer import COLLAPSE
from bayes_egm.model import GAP, layer_mask
from bayes_egm.results.fit import Fit

_CONSTANTS = ("auto", "exact", "geyer", "annealed")
_CHAINS, _WARMING, _KEPT, _THINNING = 16, 200, 25, 2
_GEYER_DRAWS, _GEYER_ROW_DRAWS = 2**17, 2**11


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoltzmannFit(Fit):
    """A ``Fit`` whose θ covers the visible nodes and then each hidden layer.

    Its methods take rows in any form that ``fit_boltzmann`` does. They may have gaps.

    Attributes:
        kind: "rbm", "bm" or "dbm".
        hidden: the size of each hidden layer.
        image_shape: (height, width) if a row is an image, read row by row.
    """

    kind: str
    hidden: tuple[int, ...]
    image_shape: tuple[int, int] | None = None
    #: (nodes, a few) codes of rows for the report to reconstruct.
    _examples: np.ndarray

    @property
    def edges(self) -> pd.DataFrame:
        """One row for each pair that the machine joins. Hidden units leave no standard errors."""
        mask = layer_mask(self.kind, len(self.names), self.hidden)
        return super().edges[self.space.edge_set.pairs(mask)].reset_index(drop=True)

    def features(self, data: Any, *, seed: int = 0) -> pd.DataFrame:
        """P(hidden unit = 1 | the row's observed cells), with one column for each unit."""
        codes, index = self._indexed(data)
        means = self._conditional_means(codes, generator(seed))[len(self.names) :]
        return pd.DataFrame(means.T, index, self.graph().names[len(self.names) :])

    def complete(self, data: Any, *, seed: int = 0) -> pd.DataFrame:
        """The rows as 0 and 1, with P(cell = 1 | the row's observed cells) in each gap."""
        codes, index = self._indexed(data)
        means = self._conditional_means(codes, generator(seed))[: len(self.names)]
        return pd.DataFrame(means.T, index, self.names)

    def reconstruct(self, data: Any, *, seed: int = 0) -> pd.DataFrame:
        """P(cell = 1) in a new row drawn given only hidden units that were drawn given the row."""
        codes, index = self._indexed(data)
        return pd.DataFrame(self._reconstructed(codes, generator(seed)).T, index, self.names)

    def marginal_likelihood(
        self, data: Any, *, constants: str = "auto", effort: int = 1, seed: int = 0
    ) -> pd.DataFrame:
        """log p(v) of each row by Chib's identity, in the columns log_likelihood and se.

        In p(v) = p(h, v) / p(h | v), the factor q(h, v) cancels for every h, which leaves the
        ratio z(θ | v) / z(θ) of two Ising constants. The error of log z is common to all rows, so
        ``attrs`` holds the ``mean`` over the rows and its own ``se``.

        Args:
            constants: "exact"; "geyer", from draws of the diagonal model; "annealed"; or "auto",
                which is exact wherever that is affordable and annealed elsewhere.
            effort: multiplies the draws or the annealing steps for "geyer" and "annealed".
        """
        require_choice("constants", constants, _CONSTANTS)
        require_count("effort", effort)
        (codes, index), rng = self._indexed(data), generator(seed)
        if constants in ("geyer", "annealed"):
            (values, errors), (log_z, error) = self._simulated(codes, constants, effort, rng)
        else:
            values, errors = clamped_log_z(self.space, self._flat, codes, rng)
            exact = exact_log_z(self.space, self._flat) if self.log_z.error else None
            log_z, error = (exact or self.log_z)[:2]
            if constants == "exact" and (error or errors.any()):
                raise InputError(
                    "This machine has too many states for exact constants. Use constants='auto'."
                )
        table = pd.DataFrame(
            {"log_likelihood": values - log_z, "se": np.hypot(errors, error)}, index
        )
        overall = mean_error(error, errors, np.full(len(errors), 1 / len(errors)))
        table.attrs = {"mean": float(values.mean() - log_z), "se": overall}
        return table

    def _simulated(
        self, codes: np.ndarray, constants: str, effort: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """(2, rows) the rows' constants and errors, and (2,) log z and its error."""
        geyer = constants == "geyer"
        plans = [(1, _GEYER_ROW_DRAWS * effort), (1, _GEYER_DRAWS * effort)]
        plans = plans if geyer else [(400 * effort, 64), (2000 * effort, 1024)]
        nothing = np.full((self.space.num_nodes, 1), GAP)
        rows, whole = (
            annealed_rows(self.space, self._flat, part, rng, *plan)
            for part, plan in zip((codes, nothing), plans, strict=True)
        )
        # Collapsed weights understate their own error, so the fit's log z is a second witness.
        worth = min(
            1 / (found[1].max() ** 2 + 1 / count) / min(COLLAPSE, count / 8)
            for found, (_, count) in zip((rows, whole), plans, strict=True)
        )
        miss = abs(whole[0, 0] - self.log_z.value) / np.hypot(whole[1, 0], self.log_z.error + 1e-6)
        if worth < 1 or miss > 5:
            message = (
                f"The {constants} weights collapsed, so these values and their errors cannot be "
                "trusted. Use constants='auto', or more effort."
            )
            warnings.warn(message, UntrustedResultWarning, stacklevel=3)
        return rows, whole[:, 0]

    def _indexed(self, data: Any) -> tuple[np.ndarray, pd.Index | None]:
        table = Coding(self.names, self.coding).read(data)
        index = table.rows if isinstance(data, pd.DataFrame) else None
        return self.space.encode(table.values, self.names), index

    def _settled(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw of each row's gaps. The edges come on slowly, so that no chain is trapped."""
        theta, free = self._flat, codes == GAP
        return run_annealing(self.space, 0 * theta, theta, codes.clip(0), _WARMING, rng, free)[0]

    def _conditional_means(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(nodes, rows) E[x | the observed nodes]."""
        space, theta = self.space, self._flat
        biases = theta[: space.num_nodes, None].astype(np.float32)
        weights = 2 * space.edges(theta).astype(np.float32)

        def chances(states: np.ndarray) -> np.ndarray:
            return expit(biases + weights @ states.astype(np.float32))

        def by_gibbs(part: np.ndarray) -> np.ndarray:
            copies = np.repeat(part, _CHAINS, axis=1)
            states, total = self._settled(copies, rng), np.zeros(copies.shape)
            for _ in range(_KEPT):
                states = run_sweeps(space, theta, states, _THINNING, rng, copies == GAP)
                total += chances(states)
            return total.reshape(*part.shape, _CHAINS).mean(axis=2) / _KEPT

        gaps = codes == GAP
        means = chances(codes.clip(0)).astype(float)
        if (linked := joined(space, theta, codes)).any():
            means[:, linked] = in_chunks(by_gibbs, codes[:, linked], 256)
        return np.where(gaps, means, codes)

    def _reconstructed(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(p, rows) the mean of E[v′ | h] over draws of h given each row."""
        num_visible, theta = len(self.names), self._flat
        weights = 2 * self.space.edges(theta)[:num_visible]

        def mean_image(part: np.ndarray) -> np.ndarray:
            states = self._settled(np.repeat(part, 4 * _CHAINS, axis=1), rng)
            if self.kind == "bm":  # its visible nodes are joined, and must forget the row
                hidden = np.arange(len(states))[:, None] >= num_visible
                states = self._settled(np.where(hidden, states, GAP), rng)
            logits = theta[:num_visible, None] + weights @ states
            return expit(logits).reshape(num_visible, part.shape[1], -1).mean(axis=2)

        return in_chunks(mean_image, codes, 64)

    @property
    def _title(self) -> str:
        return f"{self.kind.upper()} with {' + '.join(map(str, self.hidden))} hidden units"

    def _arrays(self) -> dict[str, Any]:
        return super()._arrays() | {"examples": (("unit", "example"), self._examples)}
