"""A run's prior in words, read from one trace of its model and never guessed from a name."""

from contextlib import suppress
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from bayes_egm.binding.handlers import Intractable, ReplaceLikelihood, TakeSlabs
from bayes_egm.binding.target import Target
from bayes_egm.distributions import MarkovField
from bayes_egm.model import Array, Theta
from bayes_egm.priors.notes import COMPUTED, Note, Notebook, open_notebook, value_text

_Sites = dict[str, dict[str, Any]]


def describe_prior(target: Target) -> dict[str, Any]:
    """``sentences``, and ``complete``: whether they are the whole of the prior."""
    record: dict[str, Any] = {"sentences": [], "complete": False}
    # A user's own distribution may lack any attribute, and words must not cost a finished run.
    with suppress(AttributeError, TypeError, ValueError), open_notebook() as notebook:
        jax.eval_shape(lambda zero: record.update(_describe(target, notebook, zero)), 0.0)
    return record


def _describe(target: Target, notebook: Notebook, zero: Array) -> dict[str, Any]:
    """``zero`` is traced, so whatever depends on a latent variable shows itself as a tracer."""
    observed: dict[str, Intractable] = {}

    def note_site(name: str, distribution: Intractable, rows: Array) -> float:
        observed[name] = distribution
        return 0.0

    def latent(site: dict[str, Any]) -> Array | None:
        if site["name"] not in target.shapes:
            return None
        origin = zero + np.zeros(target.shapes[site["name"]])
        return notebook.latents.setdefault(site["name"], dist.biject_to(site["fn"].support)(origin))

    model = ReplaceLikelihood(TakeSlabs(target.model, {}), note_site)
    trace = handlers.trace(handlers.substitute(model, substitute_fn=latent))
    sites = {n: s for n, s in trace.get_trace(target.table).items() if s["type"] == "sample"}
    # A factor, or a site that is held, tempered or masked, changes the prior behind a note's back.
    if any(
        site["scale"] is not None
        or (_is_masked(site["fn"]) and not {"slab", "indicator"} & site["infer"].keys())
        or not (name in target.shapes or name in observed or "indicator" in site["infer"])
        for name, site in sites.items()
    ):
        return {}

    left = {name: site for name, site in sites.items() if name in target.shapes}
    sentences: dict[str, list[str]] = {}
    complete = all_noted = True
    for name, distribution in observed.items():
        theta = distribution.theta if isinstance(distribution, MarkovField) else None
        own = [note for note in notebook.notes if any(theta is other for other in note.thetas)]
        if theta is None or not own:
            complete = all_noted = False
            continue
        has_covariates = bool(target.site(name).space.of_role("covariate").any())
        words, known = _theta_words(theta, own[-1], sites, left, has_covariates)
        complete &= known
        for sentence in words:
            sentences.setdefault(sentence, []).append(str(theta.name or name))
    everywhere = {name for names in sentences.values() for name in names}
    texts = [
        sentence
        if (set(names) == everywhere and all_noted) or len(observed) == 1
        else f"For {', '.join(dict.fromkeys(names))}: {sentence}"
        for sentence, names in sentences.items()
    ]
    # A latent that ends in _base stands for something else, which its distribution would misstate.
    if further := [f"{n} ~ {_law(s['fn'])}" for n, s in left.items() if not n.endswith("_base")]:
        texts.append(f"The model's own parameters had the priors {'; '.join(further)}.")
    complete &= len(further) == len(left) and COMPUTED not in " ".join(texts)
    return {"sentences": texts, "complete": complete}


def _theta_words(
    theta: Theta, note: Note, sites: _Sites, left: _Sites, has_covariates: bool
) -> tuple[list[str], bool]:
    """The sentences on one θ, and whether they cover it. Their sites are taken out of ``left``."""
    for name in note.sites:
        left.pop(name, None)

    def prior_of(part: str) -> Any:
        name = f"{theta.name}_{part}_base"
        left.pop(name, None)
        return _base(sites[name]["fn"]) if name in sites else None

    words, known = [note.words], True
    if (nodes := prior_of("nodes")) is not None:
        words.append(f"Node terms had normal priors with mean 0 and sd {value_text(nodes.scale)}.")
    if (pivots := prior_of("precisions")) is not None:
        words.append(
            "The Cholesky pivots of the continuous variables' standardised precision matrix had "
            f"exponential priors with rate {value_text(pivots.rate)}."
        )
    series = {
        ("inertia", "temporal", "temporal_scale"): "Each node's effect on itself at the next "
        "moment had a wide Student's t prior, and the other temporal effects logistic priors with "
        "mean 0 and one learnt scale.",
        ("subjects", "subject_correlation"): "Subjects' levels were multivariate normal, with "
        "half-normal standard deviations and a uniform (LKJ) prior on their correlations.",
    }
    said = [text for parts, text in series.items() if [*filter(None, map(prior_of, parts))]]
    left.pop(f"{theta.name}_subject_sd", None)
    words += said
    learnt = prior_of("moderation_scale") is not None
    for part, subject in (("effects", "Effects of covariates"), ("moderation", "Changes in edges")):
        if getattr(theta, part) is None:
            continue
        if (prior := prior_of(part)) is None:
            known &= part == "effects" and bool(said) and not has_covariates
        elif part == "moderation" and learnt:
            words.append(
                "A moderator's changes in the edges had logistic priors with mean 0 and one "
                "learnt scale, whose prior was log-normal."
            )
        else:
            words.append(f"{subject}, per sd of the covariate, had the prior {_law(prior)}.")
    return words, known


def _base(distribution: dist.Distribution) -> dist.Distribution:
    while isinstance(distribution, dist.Independent | dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def _is_masked(distribution: dist.Distribution) -> bool:
    return isinstance(_base(distribution), dist.MaskedDistribution)


def _law(distribution: dist.Distribution) -> str:
    """'Normal(loc 0, scale 2.5)'. One that wraps another has no such short form."""
    base = _base(distribution)
    names = [name for name in base.arg_constraints if hasattr(base, name)]
    wrapper = type(base) is dist.TransformedDistribution or "Truncated" in type(base).__name__
    if wrapper or not names:
        return f"a {type(base).__name__} {COMPUTED}"
    values = (f"{name} {value_text(getattr(base, name))}" for name in names)
    return f"{type(base).__name__}({', '.join(values)})"
