"""The effect handlers through which a run takes over parts of a model."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.model import Array
from bayes_egm.priors.selection import Slab
from bayes_egm.scores import Unnormalized

Intractable = MarkovField | Unnormalized


class ReplaceLikelihood(Messenger):
    """Swap each observed intractable site for the factor ``log_likelihood(name, fn, rows)``."""

    def __init__(
        self, model: Callable[..., Any], log_likelihood: Callable[[str, Intractable, Array], Array]
    ) -> None:
        self.log_likelihood = log_likelihood
        super().__init__(model)

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] != "sample":
            return
        name, distribution, masked = message["name"], message["fn"], False
        while isinstance(distribution, dist.ExpandedDistribution | dist.MaskedDistribution):
            masked |= isinstance(distribution, dist.MaskedDistribution)
            distribution = distribution.base_dist
        if not isinstance(distribution, Intractable):
            return
        if not message["is_observed"]:
            raise InputError(f"The site {name!r} has no data. Add `obs=data.values` to it.")
        if masked or message["scale"] is not None:
            raise InputError(
                f"The site {name!r} is masked, scaled or subsampled, which its likelihood cannot "
                "follow. Select the rows that you want in `obs=`, and mark missing values with NaN."
            )
        factor = dist.Unit(self.log_likelihood(name, distribution, message["value"]))
        message.update(fn=factor, value=jnp.empty(0), cond_indep_stack=[])
        message["infer"] = {**message["infer"], "is_auxiliary": True}


def is_outcome(site: dict[str, Any]) -> bool:
    """Whether a site is observed under an ordinary distribution. A factor is not."""
    observed = site["type"] == "sample" and site["is_observed"]
    return observed and not {"is_auxiliary", "indicator"} & site["infer"].keys()


class WeighOutcomes(Messenger):
    """Leave out an outcome's NaN, and give one with a value for each row the (n,) ``weights``."""

    def __init__(self, model: Callable[..., Any], weights: np.ndarray) -> None:
        self.weights = weights
        super().__init__(model)

    def process_message(self, message: dict[str, Any]) -> None:
        if not is_outcome(message):
            return
        value, distribution = message["value"], message["fn"]
        message["infer"] = {**message["infer"], "observed": value}
        if isinstance(value, np.ndarray) and not distribution.event_dim:
            if (gaps := np.isnan(value)).any() and not gaps.all():
                value = np.where(gaps, value[~gaps][0], value)
                message["fn"] = distribution.mask(np.asarray(~gaps))
            # A column is read as floats, and a discrete distribution may index with its values.
            whole = distribution.support.is_discrete and not (value % 1).any()
            message["value"] = np.asarray(value, int if whole else None)
        shape = np.shape(value)[: np.ndim(value) - distribution.event_dim]
        if shape[:1] == self.weights.shape and (self.weights != 1).any():
            weights = self.weights.reshape(-1, *[1] * (len(shape) - 1))
            message["scale"] = weights * (1 if message["scale"] is None else message["scale"])


class TakeSlabs(Messenger):
    """Take the density out of each spike-and-slab prior, and leave its settings in ``slabs``.

    Every indicator is held at 1. A run marks an excluded edge by a slab value of exactly zero,
    so θ stays a smooth function of u, and a sampler that never lands on zero sees the slab alone.
    """

    def __init__(self, model: Callable[..., Any], slabs: dict[str, Slab]) -> None:
        self.slabs = slabs
        super().__init__(model)

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] != "sample":
            return
        infer, distribution = message["infer"], message["fn"]
        if "indicator" in infer:
            message.update(value=np.ones(distribution.shape(), np.int32), is_observed=True)
        elif "slab" in infer:
            self.slabs[message["name"]] = infer["slab"]
        else:
            return
        message["fn"] = distribution.mask(False)
