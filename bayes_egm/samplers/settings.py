"""What a user may choose about a run."""

from dataclasses import dataclass
from numbers import Integral, Real

from bayes_egm.errors import InputError
from bayes_egm.scores import Rule

SAMPLERS = ("auto", "nuts", "hmc", "noisy-hmc")
MISSING = ("keep", "drop")
CALIBRATIONS = ("curvature", "scalar", "none")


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
        for flag, value, least in (
            ("chains", self.num_chains, 1),
            ("warmup", self.num_warmup, 0),
            ("draws", self.num_draws, 8),
            ("seed", self.seed, 0),
        ):
            if value is None and flag in ("warmup", "draws"):
                continue
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"--{flag} is {value!r}. Give a whole number of at least {least}.")
        if not isinstance(self.effort, Real) or not 0.01 <= float(self.effort) <= 100:
            raise InputError(f"--effort is {self.effort!r}. Give a number from 0.01 to 100.")
        for flag, choice, choices in (
            ("sampler", self.sampler, SAMPLERS),
            ("missing", self.missing, MISSING),
            ("calibration", self.calibration, CALIBRATIONS),
        ):
            if choice not in choices:
                raise InputError(f"--{flag} is {choice!r}. Choose from {', '.join(choices)}.")
