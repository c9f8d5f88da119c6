"""An Ising network whose prior is an earlier run's posterior. Pass ``--set earlier=FOLDER``."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, earlier: str, weight: float = 1.0) -> None:
    theta = egm.priors.from_run("theta", data, egm.load(str(earlier)), weight=weight)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)
