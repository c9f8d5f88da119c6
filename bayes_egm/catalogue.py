"""The likelihood methods: each one's name, its class in ``samplers``, and its words for a paper.

Only the standard library is imported, since the command lists the names.
"""

from typing import NamedTuple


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
        "methods.ExpansionMethod",
        "The likelihood's intractable log normalizing constant was replaced by a quadratic "
        "expansion, from moments that were simulated around a pilot estimate.",
    ),
    "persistent": Entry(
        "methods.PersistentMethod",
        "methods.PersistentMethod",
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
        "model without edges (Chen et al., 2024), in a pseudo-marginal sampler.",
    ),
}
SCORING_RULES = ("ratio-log", "ratio-brier", "ratio-flow", "ratio-fisher", "score-matching")
LIKELIHOODS = ("auto", *METHODS, *SCORING_RULES)
