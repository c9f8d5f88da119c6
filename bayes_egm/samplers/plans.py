"""From a likelihood's name to the methods to try, in order."""

from bayes_egm.binding.target import Target
from bayes_egm.engine.policy import every_step
from bayes_egm.errors import InputError
from bayes_egm.samplers.generalized import ScoreMethod
from bayes_egm.samplers.methods import (
    AnchoredMethod,
    DiagonalMethod,
    DoubleMetropolisMethod,
    ExactMethod,
    ExchangeMethod,
    ExpansionMethod,
    FrozenDiagonalMethod,
    Method,
    Noisy,
    PersistentMethod,
    PseudoMethod,
    PublishedDiagonalMethod,
)
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.settings import Settings
from bayes_egm.scores import RULES

_CHEAP_EXPANSION, _DEAREST_EXPANSION = 600, 2000

_METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        ExactMethod,
        DiagonalMethod,
        AnchoredMethod,
        ExpansionMethod,
        PersistentMethod,
        PseudoMethod,
        ExchangeMethod,
        DoubleMetropolisMethod,
    )
}
LIKELIHOODS = ("auto", *_METHODS, *RULES)


def plan(target: Target, settings: Settings, runtime: Runtime) -> list[Method]:
    """The order depends on n, p and the family, and never on timing."""
    if target.slabs and settings.sampler != "auto":
        raise InputError(
            f"A spike-and-slab prior needs a sampler that can jump to zero, and {settings.sampler} "
            "cannot. Run it with `sample`, and leave the sampler at auto."
        )
    deterministic = settings.sampler in ("nuts", "hmc") or bool(target.slabs)
    name = settings.likelihood
    if name == "auto" and len(target.graphs) < len(target.sites):
        name = "ratio-log"
    methods: list[Method]
    if not isinstance(name, str) or name in RULES:
        rule = RULES[name] if isinstance(name, str) else name
        methods = [ScoreMethod(settings.effort, rule=rule, calibration=settings.calibration)]
    elif name == "auto":
        methods = _automatic(target, settings.effort, runtime)
    elif name == "diagonal" and settings.sampler == "hmc":
        methods, deterministic = [PublishedDiagonalMethod(settings.effort)], False
    elif name == "diagonal" and deterministic:
        methods = [FrozenDiagonalMethod(settings.effort)]
    elif name in _METHODS:
        methods = [_METHODS[name](settings.effort)]
    else:
        raise InputError(f"There is no likelihood {name!r}. Choose from {', '.join(LIKELIHOODS)}.")
    if deterministic:
        methods = [method for method in methods if not isinstance(method, Noisy)]
    elif settings.sampler != "auto":
        methods = [m for m in methods if isinstance(m, Noisy) and m.sampler == settings.sampler]
    if name == "auto" and not methods:
        fallback = ExpansionMethod if deterministic else PersistentMethod
        methods = [fallback(settings.effort), fallback(3 * settings.effort)]
    if not methods:
        partner = "a spike-and-slab prior" if target.slabs else f"--sampler {settings.sampler}"
        raise InputError(
            f"The {getattr(name, 'name', name)} likelihood cannot run with {partner}. Noisy HMC "
            "takes persistent and diagonal. NUTS, HMC and edge selection take every likelihood "
            "but persistent, exchange and double-mh."
        )
    for site in target.sites:
        methods[0].check(site)
    return methods


def _automatic(target: Target, effort: float, runtime: Runtime) -> list[Method]:
    sites = target.sites
    size = max(site.rows.space.size for site in sites)
    num_rows = min(site.rows.num_rows for site in sites)
    if all(runtime.sums(site, every_step(num_rows)) for site in sites):
        return [ExactMethod(effort)]
    methods: list[Method] = []
    # With hidden units the posterior has many modes, and with few rows it is far from normal.
    if not target.has_hidden_units and (
        size <= _CHEAP_EXPANSION or size <= min(_DEAREST_EXPANSION, num_rows)
    ):
        methods += [ExpansionMethod(effort), ExpansionMethod(3 * effort)]
    if all(runtime.sums(site) for site in sites):
        return [*methods, ExactMethod(effort)]
    return [*methods, PersistentMethod(effort), PersistentMethod(3 * effort)]
