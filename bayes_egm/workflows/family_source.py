"""The ways to name the family of a fit."""

import logging
from collections.abc import Callable
from pathlib import Path

import jax

from bayes_egm import families
from bayes_egm.binding.model_file import load_model, nominal_for
from bayes_egm.binding.target import Target
from bayes_egm.data import Table
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.model import ISING, Family
from bayes_egm.options import FAMILIES, KINDS, Items

logger = logging.getLogger("bayes_egm")

#: A family, a function that builds one from the data, a shipped one's name, or a model file.
FamilyLike = Family | Callable[[Table], Family] | str | Path


def nominal_of(family: FamilyLike, nominal: Items | None = None) -> Items | None:
    """``nominal_for`` a family, however it is named."""
    if isinstance(family, str) and family.lower() in FAMILIES:
        return nominal_for(getattr(families, family.lower(), ISING), nominal)
    is_file = isinstance(family, str | Path) and Path(family).is_file()
    return nominal_for(load_model(family) if is_file else family, nominal)  # type: ignore[arg-type]


def family_for(family: FamilyLike, table: Table) -> Family:
    if isinstance(family, str) and family.lower() in FAMILIES:
        return ISING if family.lower() == "ising" else getattr(families, family.lower())(table)
    if isinstance(family, str) and family.lower() in KINDS:
        raise InputError(
            f"{family} is a Boltzmann machine. Call fit_boltzmann({family.lower()!r}, data, "
            "hidden=16) for it."
        )
    if isinstance(family, str | Path) and Path(family).is_file():
        return _from_model_file(family, table)
    built = family(table) if callable(family) else family
    if not isinstance(built, Family):
        raise InputError(
            f"There is no family {str(family)!r}. Choose one of {', '.join([*FAMILIES, *KINDS])}, "
            "or give the path of a model file that has a family of your own."
        )
    return built


def _from_model_file(path: str | Path, table: Table) -> Family:
    with jax.enable_x64():
        sites = Target(load_model(path), table).sites
    field = sites[0].distribution
    if len(sites) > 1 or not isinstance(field, MarkovField) or sites[0].names != table.names:
        raise InputError(
            f"fit takes its family from a model that observes one graph on all the columns, and "
            f"{path} does not. Use `bayes-egm sample` for that model."
        )
    logger.warning(
        "Took only the family from %s. Its prior and any mask play no part in a maximum-likelihood "
        "fit; `bayes-egm sample` uses them.",
        path,
    )
    return field.family
