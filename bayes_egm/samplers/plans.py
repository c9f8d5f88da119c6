"""From a likelihood's name to the methods to try, in order."""

from pkgutil import resolve_name

from bayes_egm.binding.target import Target
from bayes_egm.catalogue import LIKELIHOODS, METHODS
from bayes_egm.engine import every_step
from bayes_egm.errors import InputError
from bayes_egm.options import Settings
from bayes_egm.samplers.generalized import ScoreMethod
from bayes_egm.samplers.methods import MOST_EXPANDED, Method
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.scores import RULES
from bayes_egm.scores.rules import as_rule

#: An expansion is tried up to the first size, and up to the second if there are as many rows.
_CHEAP_EXPANSION, _DEAREST_EXPANSION = 600, 2000
#: With fewer rows for each free shift, its likelihood is far from a quadratic.
_ROWS_PER_SHIFT, _MOST_SUMMED_UNITS = 100, 384
#: A method that fails its audit is tried once more, with more effort.
_EFFORTS = (1.0, 3.0)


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

    def usable(name: str, effort: float = 1.0) -> list[Method]:
        """A method that selects with a fixed likelihood can serve NUTS too."""
        entry = METHODS[name]
        paths = [entry.selecting] if target.slabs else [entry.method, entry.selecting]
        kinds = (resolve_name(f"bayes_egm.samplers.{path}") for path in paths if path)
        taken = [kind for kind in kinds if sampler in ("auto", *kind.samplers)][:1]
        return [kind(name, effort * settings.effort, sampler) for kind in taken]

    methods: list[Method]
    if not isinstance(name, str) or name in RULES:
        rule, scaling = as_rule(name), settings.calibration
        methods = [ScoreMethod(rule.name, settings.effort, sampler, rule=rule, calibration=scaling)]
        methods *= sampler in ("auto", *ScoreMethod.samplers)
    elif name == "auto":
        methods = [method for step in _automatic(target, runtime) for method in usable(*step)]
        steps = ((other, effort) for other in ("expansion", "persistent") for effort in _EFFORTS)
        methods = methods or [method for step in steps for method in usable(*step)]
    elif name in METHODS:
        methods = usable(name)
    else:
        raise InputError(f"There is no likelihood {name!r}. Choose from {', '.join(LIKELIHOODS)}.")
    if not methods:
        partner = "a spike-and-slab prior" if target.slabs else f"--sampler {sampler}"
        raise InputError(
            f"The {getattr(name, 'name', name)} likelihood cannot run with {partner}. Choose from "
            f"{', '.join(filter(usable, METHODS))}."
        )
    for site in target.sites:
        methods[0].check(site)
    return methods


def can_explode(target: Target) -> bool:
    """Whether log z soars just beyond the posterior, where large values run away together."""
    return any(site.space.measured.any() for site in target.graphs)


def _automatic(target: Target, runtime: Runtime) -> list[tuple[str, float]]:
    """Names and efforts."""
    sites = target.sites
    size = max(site.space.size for site in sites)
    num_rows = min(site.rows.num_rows for site in sites)
    # A sum for each row costs several times what a Gibbs sweep does.
    if any(s.space.has_free_shifts and s.space.num_units > _MOST_SUMMED_UNITS for s in sites):
        return [("persistent", effort) for effort in _EFFORTS]
    if all(runtime.sums(site, every_step(num_rows)) for site in sites):
        return [("exact", 1)]
    dearest = MOST_EXPANDED if target.slabs else _DEAREST_EXPANSION
    # Counts and measurements are so far from normal with few rows that no try is cheap enough.
    affordable = max(0 if can_explode(target) else _CHEAP_EXPANSION, min(dearest, num_rows))
    # With hidden units the posterior has many modes, and with few rows it is far from normal.
    thin = any(_ROWS_PER_SHIFT * s.space.units.num_free > s.rows.num_rows for s in sites)
    expands = size <= affordable and not (target.has_hidden_units or thin)
    steps = [("expansion", effort) for effort in _EFFORTS] * expands
    if all(runtime.sums(site) for site in sites):
        return [*steps, ("exact", 1)]
    return steps + [("persistent", effort) for effort in _EFFORTS]
