"""From a likelihood's name to the methods to try, in order."""

from dataclasses import replace

from bayes_egm.binding.target import Site, Target
from bayes_egm.engine import every_step
from bayes_egm.errors import InputError
from bayes_egm.options import LIKELIHOODS, Settings
from bayes_egm.samplers.exchange import DoubleMetropolisMethod, ExchangeMethod
from bayes_egm.samplers.generalized import ScoreMethod
from bayes_egm.samplers.methods import (
    MOST_EXPANDED,
    AnchoredMethod,
    DiagonalMethod,
    ExactMethod,
    ExpansionMethod,
    FrozenDiagonalMethod,
    Method,
    PersistentMethod,
    PersistentSelectionMethod,
    PseudoMethod,
)
from bayes_egm.samplers.pseudo_marginal import PseudoMarginalMethod
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.scores import RULES
from bayes_egm.scores.rules import as_rule

#: An expansion is tried up to the first size, and up to the second if there are as many rows.
_CHEAP_EXPANSION, _DEAREST_EXPANSION = 600, 2000

#: A method that fails its audit is tried once more, with more effort.
_EFFORTS = (1.0, 3.0)
_METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        ExactMethod,
        DiagonalMethod,
        AnchoredMethod,
        ExpansionMethod,
        PersistentMethod,
        PseudoMethod,
        PseudoMarginalMethod,
        ExchangeMethod,
        DoubleMetropolisMethod,
    )
}


def plan(target: Target, settings: Settings, runtime: Runtime) -> list[Method]:
    """The order depends on n, p and the family, and never on timing."""
    if target.slabs and settings.sampler != "auto":
        raise InputError(
            f"A spike-and-slab prior needs a sampler that can jump to zero, and {settings.sampler} "
            "cannot. Run it with `sample`, and leave the sampler at auto."
        )
    name, sampler = settings.likelihood, settings.sampler
    if name == "auto" and len(target.graphs) < len(target.sites):
        name = "ratio-log"
    methods: list[Method]
    if not isinstance(name, str) or name in RULES:
        methods = [ScoreMethod(rule=as_rule(name), calibration=settings.calibration)]
    elif name == "auto":
        methods = _automatic(target, runtime)
    elif name == "diagonal" and (sampler == "nuts" or target.slabs):
        methods = [FrozenDiagonalMethod()]
    elif name == "persistent" and target.slabs:
        methods = [PersistentSelectionMethod()]
    elif name in _METHODS:
        methods = [_METHODS[name]()]
    else:
        raise InputError(f"There is no likelihood {name!r}. Choose from {', '.join(LIKELIHOODS)}.")

    def usable(method: Method) -> bool:
        return method.handles_slabs if target.slabs else sampler in ("auto", *method.samplers)

    if name == "auto" and not any(map(usable, methods)):
        methods = [kind(e) for kind in (ExpansionMethod, PersistentMethod) for e in _EFFORTS]
    methods = [
        replace(method, effort=method.effort * settings.effort, sampler=sampler)
        for method in filter(usable, methods)
    ]
    if not methods:
        partner = "a spike-and-slab prior" if target.slabs else f"--sampler {settings.sampler}"
        raise InputError(
            f"The {getattr(name, 'name', name)} likelihood cannot run with {partner}. Noisy HMC "
            "takes persistent and diagonal. NUTS and HMC take every likelihood but persistent, "
            "exchange and double-mh; pseudo-marginal takes HMC alone. Edge selection takes those "
            "of NUTS, and persistent."
        )
    for site in target.sites:
        methods[0].check(site)
    return methods


def has_walls(site: Site) -> bool:
    """Whether log z soars just beyond the posterior, where large values run away together."""
    return site.is_graph and bool(site.space.of_kind("count", "continuous").any())


def _automatic(target: Target, runtime: Runtime) -> list[Method]:
    sites = target.sites
    size = max(site.rows.space.size for site in sites)
    num_rows = min(site.rows.num_rows for site in sites)
    if all(runtime.sums(site, every_step(num_rows)) for site in sites):
        return [ExactMethod()]
    methods: list[Method] = []
    # With hidden units the posterior has many modes, and with few rows it is far from normal.
    dearest = MOST_EXPANDED if target.slabs else _DEAREST_EXPANSION
    # Counts and measurements are so far from normal with few rows that no try is cheap enough.
    cheap = 0 if any(has_walls(site) for site in sites) else _CHEAP_EXPANSION
    affordable = max(cheap, min(dearest, num_rows))
    if not target.has_hidden_units and size <= affordable:
        methods += map(ExpansionMethod, _EFFORTS)
    if all(runtime.sums(site) for site in sites):
        return [*methods, ExactMethod()]
    persistent = PersistentSelectionMethod if target.slabs else PersistentMethod
    return [*methods, *map(persistent, _EFFORTS)]
