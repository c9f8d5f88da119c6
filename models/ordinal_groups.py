"""Ordinal networks of two or more groups, with the evidence for each difference between them.

Run it with ``--group COLUMN``. Each group has its own thresholds, so a group that merely gives
higher answers does not get different edges.
"""

import numpyro

import bayes_egm as egm


def model(
    data: egm.Table,
    select: bool = True,
    scale: float | None = None,
    inclusion: float | tuple = (1, 1),
) -> None:
    family = egm.families.ordinal(data)
    groups = egm.priors.groups(data, family, select=select, scale=scale, inclusion=inclusion)
    numpyro.sample("x", egm.MarkovField(family, groups.theta), obs=data.values)
