"""The ways to estimate the gradient of log z while fitting."""

from dataclasses import dataclass

from bayes_egm.errors import require_count, require_positive


@dataclass(frozen=True)
class Persistent:
    """Gibbs chains that follow θ from step to step. It needs no tuning.

    Attributes:
        num_sweeps: Gibbs sweeps at each step. More of them help chains that mix slowly.
    """

    num_sweeps: int = 1

    def __post_init__(self) -> None:
        require_count("--sweeps", self.num_sweeps)


@dataclass(frozen=True)
class Diagonal:
    """Geyer's estimate with φ = diag(θ), as in Chen, Bhadra and Chakraborty. For weak coupling.

    Attributes:
        num_draws: fresh independent draws at each step.
        step_size: γ in their update θ ← P(θ + γ ∇ℓ / n). By default the steps are scaled to
            the data, as they are for the other methods.
    """

    num_draws: int = 5000
    step_size: float | None = None

    def __post_init__(self) -> None:
        require_count("--draws", self.num_draws, 100)
        if self.step_size is not None:
            require_positive("--step-size", self.step_size)


@dataclass(frozen=True)
class ContrastiveDivergence:
    """CD-k, for Boltzmann machines. It does not maximise the likelihood, and is for comparison.

    Attributes:
        num_sweeps: k, the Gibbs sweeps away from the data at each step.
    """

    num_sweeps: int = 1

    def __post_init__(self) -> None:
        require_count("--sweeps", self.num_sweeps)


Method = Persistent | Diagonal | ContrastiveDivergence
