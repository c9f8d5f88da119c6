"""What a user may choose about a run."""

from dataclasses import dataclass
from numbers import Real

from bayes_egm.errors import InputError, require_choice, require_count
from bayes_egm.scores import Rule
from bayes_egm.scores.calibration import CALIBRATIONS

SAMPLERS = ("auto", "nuts", "hmc", "noisy-hmc")
MISSING = ("keep", "drop")


@dataclass(frozen=True)
class Settings:
    """The fields are documented with ``bayes_egm.sample``."""

    likelihood: str | Rule = "auto"
    sampler: str = "auto"
    num_chains: int = 4
    num_warmup: int | None = None
    num_draws: int | None = None
    seed: int = 0
    effort: float = 1.0
    enumeration: bool = True
    missing: str = "keep"
    calibration: str = "curvature"

    def __post_init__(self) -> None:
        require_count("--chains", self.num_chains)
        require_count("--warmup", 0 if self.num_warmup is None else self.num_warmup, 0)
        require_count("--draws", 8 if self.num_draws is None else self.num_draws, 8)
        require_count("--seed", self.seed, 0)
        if not isinstance(self.effort, Real) or not 0.01 <= float(self.effort) <= 100:
            raise InputError(f"--effort is {self.effort!r}. Give a number from 0.01 to 100.")
        require_choice("--sampler", self.sampler, SAMPLERS)
        require_choice("--missing", self.missing, MISSING)
        require_choice("--calibration", self.calibration, CALIBRATIONS)
