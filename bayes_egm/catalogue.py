"""The likelihood methods, with their classes and their words for a paper; the models that select.

Only the standard library is imported, since the command lists the names.
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bayes_egm.fitted import Fitted


class Entry(NamedTuple):
    """``selecting`` is the class that serves a spike-and-slab prior, if any does."""

    method: str
    selecting: str | None
    words: str


_CONSTANT = "The likelihood's intractable normalizing constant was"
METHODS = {
    "exact": Entry(
        "methods.ExactMethod",
        "methods.ExactMethod",
        "The likelihood was computed exactly, with its normalizing constant.",
    ),
    "diagonal": Entry(
        "methods.DiagonalMethod",
        "methods.FrozenDiagonalMethod",
        f"{_CONSTANT} estimated by importance sampling from the model without edges (Chen et al., "
        "2024).",
    ),
    "anchored": Entry(
        "methods.AnchoredMethod",
        "methods.AnchoredMethod",
        f"{_CONSTANT} estimated by importance sampling from a fixed bank of draws (Geyer & "
        "Thompson, 1992).",
    ),
    "expansion": Entry(
        "methods.ExpansionMethod",
        "methods.SelectingExpansion",
        "The likelihood's intractable log normalizing constant was replaced by a quadratic "
        "expansion, from moments that were simulated around a pilot estimate.",
    ),
    "persistent": Entry(
        "methods.PersistentMethod",
        "methods.SelectingPersistent",
        f"{_CONSTANT} handled by simulation, with persistent Gibbs chains that followed the "
        "parameters.",
    ),
    "pseudo": Entry(
        "methods.PseudoMethod",
        "methods.PseudoMethod",
        "The likelihood was replaced by the pseudolikelihood (Besag, 1975), so the draws are from "
        "a pseudoposterior.",
    ),
    "exchange": Entry(
        "exchange.ExchangeMethod",
        None,
        "The likelihood's normalizing constant was cancelled by the exchange algorithm (Murray et "
        "al., 2006).",
    ),
    "double-mh": Entry(
        "exchange.DoubleMetropolisMethod",
        None,
        "The likelihood's normalizing constant was approximately cancelled by the double "
        "Metropolis–Hastings algorithm (Liang, 2010).",
    ),
    "pseudo-marginal": Entry(
        "pseudo_marginal.PseudoMarginalMethod",
        None,
        "The likelihood was replaced by an unbiased estimate, from importance sampling of the "
        "model without edges (Chen et al., 2025), in a pseudo-marginal sampler that allows for "
        "negative estimates (Lyne et al., 2015).",
    ),
}
SCORING_RULES = ("ratio-log", "ratio-brier", "ratio-flow", "ratio-fisher", "score-matching")
LIKELIHOODS = ("auto", *METHODS, *SCORING_RULES)


def selection_advice(result: "Fitted") -> str:
    """How to get evidence on the edges of a result like this one, as a clause for a message."""
    if not result.graphs:
        return "sample a model that has a graph"
    graph, networks = result.graphs[0], result.networks
    family = graph.space.name.lower()
    grouped = len(networks) > 1 and all(other.names == graph.names for other in networks)
    has_more = graph.has_own_shifts or bool(getattr(result, "outcomes", ()))
    if (has_more or graph.varying) and graph.design.is_survey:
        return "select edges in a run without the survey's design, or without shifts and outcomes"
    shipped = ("ising", "ordinal") if grouped else ("ising", "ordinal", "mixed", "counts")
    plain = (grouped or len(networks) == 1) and graph.visible.all() and not has_more
    if not (plain and family in shipped):
        return f"use `priors.{'groups' if grouped else 'spike_and_slab'}` in your model file"
    if grouped:
        return f"sample the model {family}_groups with its default prior"
    return f"sample the model {family}_selection"
