"""Ising networks of two or more groups, with the evidence for each difference between them.

Run it with ``--group COLUMN``. Each group has its own node terms, so a group that merely says
yes more often does not get different edges.
"""

import numpyro

import bayes_egm as egm


def model(
    data: egm.Table,
    difference_scale: float | None = None,
    select: bool = True,
    scale: float = 0.3,
    inclusion: float | tuple = (1, 1),
) -> None:
    # `difference_scale` belongs to the prior that shrinks differences and selects none.
    if select and difference_scale is None:
        groups = egm.priors.groups(data, scale=scale, inclusion=inclusion)
    else:
        groups = egm.priors.groups(data, select=False, scale=difference_scale)
    numpyro.sample("x", egm.Ising(groups.theta), obs=data.values)
