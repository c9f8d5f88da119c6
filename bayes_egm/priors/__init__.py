"""Priors on θ, as ordinary NumPyro code. Each returns a ``Theta``.

A prior called ``name`` records ``{name}_edges`` (the pairs j < k) and ``{name}_nodes``. Its
latent sites end in ``_base``, and results leave those out. Arguments that they share:

    data: the table that the model was given.
    family: the family of the observed site. Where it allows only θ_jk ≤ 0, the prior on each
        edge is cut at zero. Under ``mixed`` and ``counts`` it is on the standardised weight.
    mask: a symmetric 0/1 matrix, or a DataFrame labelled by column name. Edges where it is 0
        are fixed at zero.
    zero, positive, negative: the edges that are known to be so, as pairs of column names, a
        table or file that marks them, or "others" for all the rest. A sign cuts the prior at zero.
    location, scale, inclusion: one value for all edges, or values by pair: in a mapping such as
        ``{("a", "b"): 0.3, "others": 0.1}``, a labelled square table, a table with the columns
        source, target and value, or the file of either table.
    node_scale: node terms are Normal(0, node_scale). A continuous node's precision, beyond what
        its edges call for, is exponential with the mean node_scale².
    effects, moderation: priors for the terms that covariates bring: see ``with_covariates``.
"""

from bayes_egm.priors.assembly import from_edges, with_covariates
from bayes_egm.priors.edges import bayesian_lasso, double_pareto, laplace, normal
from bayes_egm.priors.group_networks import groups
from bayes_egm.priors.regularised_horseshoe import horseshoe
from bayes_egm.priors.replication import from_run
from bayes_egm.priors.selection import block_model, spike_and_slab

__all__ = [
    "bayesian_lasso",
    "block_model",
    "double_pareto",
    "from_edges",
    "from_run",
    "groups",
    "horseshoe",
    "laplace",
    "normal",
    "spike_and_slab",
    "with_covariates",
]
