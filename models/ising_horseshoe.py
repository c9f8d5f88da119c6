"""An Ising network under the regularised horseshoe: weak edges shrink hard, strong ones little."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, scale: float = 0.25, slab_scale: float = 1.0) -> None:
    theta = egm.priors.horseshoe("theta", data, scale=scale, slab_scale=slab_scale)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)
