"""The methods section of a paper, written from what a run recorded.

What the record cannot say is left to the author, in square brackets.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayes_egm.analysis.differences import ORDINARY, has_group_evidence
from bayes_egm.analysis.odds import log_odds_per_weight
from bayes_egm.analysis.sample_table import node_types
from bayes_egm.catalogue import METHODS
from bayes_egm.data.design import joined_designs
from bayes_egm.data.phrases import counted, listed, quoted
from bayes_egm.data.survey_checks import degrees_of_freedom
from bayes_egm.errors import InputError, require_rate
from bayes_egm.fitted import Graph
from bayes_egm.keywords import command_line
from bayes_egm.report.references import cited_in
from bayes_egm.results import Run
from bayes_egm.results.boltzmann_fit import BoltzmannFit
from bayes_egm.results.fit import Fit
from bayes_egm.results.run import SMALLEST_EDGE
from bayes_egm.results.storage import dropped_rows
from bayes_egm.terms.assumptions import in_sentences

_SAMPLERS = {
    "NUTS": "the No-U-Turn sampler (Hoffman & Gelman, 2014)",
    "HMC": "Hamiltonian Monte Carlo",
    "noisy HMC": "Hamiltonian Monte Carlo with simulated gradients",
    "noisy HMC with births and deaths": "Hamiltonian Monte Carlo with simulated gradients, in "
    "which edges were born and died at locally balanced rates (Zanella, 2020)",
    "Gibbs selection and HMC": "Gibbs updates of the inclusion indicators, in turn with "
    "Hamiltonian Monte Carlo",
}
_MOST_CODINGS = 3


def methods_text(result: Run | Fit, *, fdr: float = 0.05) -> str:
    """A draft of a paper's methods: data, model, prior, computation, software and references.

    It is plain text, with a blank line between paragraphs. Square brackets mark what only you can
    write, such as a prior of your own, and any reason not to trust the result.

    Args:
        result: a run, or the fit of a network.
        fdr: the false discovery rate of the graph that you report, if the prior selects edges.
    """
    paragraphs, references = methods_parts(result, fdr)
    return "\n\n".join([*paragraphs, *["References"] * bool(references), *references]) + "\n"


def has_methods(result: object) -> bool:
    return isinstance(result, Run | Fit) and not isinstance(result, BoltzmannFit)


def methods_parts(result: Run | Fit, fdr: float) -> tuple[list[str], list[str]]:
    """The paragraphs, and the works that they cite."""
    if not has_methods(result):
        raise InputError(
            f"A methods text needs a posterior or a network's fit, and got a "
            f"{type(result).__name__}. Pass what `sample`, `fit` or `load` returns."
        )
    require_rate("fdr", fdr)
    if isinstance(result, Run):
        parts = [_data(result), _prior(result, fdr), _computation(result)]
    else:
        parts = [_fit(result)]
    paragraphs = [" ".join(part) for part in parts]
    if result.problems:
        with command_line():  # a page reads the same whoever writes it
            problems = " ".join(result.problems)
        paragraphs.insert(0, f"[Do not report this result yet. It failed its checks. {problems}]")
    return paragraphs, cited_in(" ".join(paragraphs))


def _data(posterior: Run) -> Iterator[str]:
    found, graphs = posterior.diagnostics, posterior.graphs
    yield from _reading(found["rows"], found["columns"], found["notices"], dropped_rows(found))
    if not graphs:
        yield "The model had no graph: it was a user-defined density. [Describe it here.]"
        return
    seen = [np.isnan(graph.values[:, graph.visible]) for graph in graphs]
    if len(graphs) > 1 or seen[0].shape != (found["rows"], found["columns"]):
        parts = [
            f"{quoted(graph.prefix)} ({counted(len(x), 'row')}, {counted(x.shape[1], 'variable')})"
            for graph, x in zip(graphs, seen, strict=True)
        ]
        count = counted(len(posterior.networks), "network")
        yield f"The model had {count}, for {listed(parts, len(parts))}."
    if gaps := sum(int(x.sum()) for x in seen):
        yield (
            f"Of the modelled values, {gaps:,} ({gaps / sum(x.size for x in seen):.2%}) "
            f"{'was' if gaps == 1 else 'were'} missing. Their rows were kept, and the values were "
            "taken to be missing at random."
        )
    yield from dict.fromkeys(sentence for graph in graphs for sentence in _model(graph))
    if any(graph.has_own_shifts for graph in graphs):
        yield (
            "Node terms or edges were shifted from row to row, and we report the network without "
            "those shifts. [Describe them here.]"
        )
    for name in posterior.outcomes:
        lacking = int(posterior.tree["observed_data"][name].isnull().sum())
        own = f", which had {counted(lacking, 'missing value')}" * bool(lacking)
        yield f"The model also observed {quoted(name)}{own}. [Describe that part here.]"
    rows = sum(len(graph.values) for graph in graphs)
    yield from joined_designs([graph.design for graph in graphs]).describe(rows)
    yield from in_sentences(posterior.assumptions)
    if effects := found.get("design_effect"):
        how = "the curvature of the likelihood was adjusted by"
        if "by_row" in posterior.tree.children:
            how = "the posterior was widened by the infinitesimal jackknife's"
        yield f"For that, {how} design effects, whose mean was {effects['mean']:.2f}."
        if degrees := effects.get("degrees_of_freedom"):
            yield f"Widths were then raised to those of {_student(degrees)}."


def _student(degrees: float) -> str:
    return f"Student's t with {round(float(degrees), 1):,g} degrees of freedom"


def _reading(
    rows: int, columns: int, notices: Sequence[str], dropped: Sequence[str]
) -> Iterator[str]:
    """The size of the table, the rows that it lost, and its coding."""
    yield f"The data had {counted(rows, 'row')} and {counted(columns, 'variable')}."
    yield from (f"That is after leaving out {rows}." for rows in dropped)
    yield from (f"We r{notice[1:]}" for notice in notices if notice.startswith("Reversed "))
    yield from (notice for notice in notices if notice.startswith("Each row's total "))
    codings = [notice for notice in notices if notice.startswith("Coded ")]
    if len(codings) > _MOST_CODINGS:
        yield "[Give the coding of the variables, which the report lists.]"
    else:
        yield from (f"We c{notice[1:]}" for notice in codings)


def _model(graph: Graph) -> Iterator[str]:
    space, hidden = graph.space, int((~graph.visible).sum())
    kinds = Counter(np.array(node_types(graph))[graph.visible].tolist())
    yield (
        f"We used a pairwise Markov random field (Besag, 1974) of the {space.name} family, on "
        f"{listed([f'{count} {kind}' for kind, count in kinds.items()])} nodes"
        + f" and {counted(hidden, 'hidden unit')}" * bool(hidden)
        + ". An edge θ is the association of two nodes given all the others."
    )
    if space.kinds:
        yield "Edges were standardised, as 2θ times the standard deviations of the two nodes."
        yield from ["Counts were binned, and entered as log(1 + x)."] * ("count" in kinds)
        if any(space.transforms):
            yield "Continuous variables that were not normal went through a monotone transform."
        if "piled" in kinds:
            yield "Where answers piled up at a few values, each pile was a category of its own."
        yield from ["The edge of a nominal node has a size and no sign."] * ("nominal" in kinds)
    elif np.allclose(log_odds_per_weight(graph), 2):
        between = " between adjacent values" * (space.num_codes > 2)
        yield f"Each pair counts twice, so the conditional odds ratio{between} is exp(2θ)."
    if graph.design.lags:
        within = [name for name in (graph.design.subject, graph.design.day) if name]
        yield (
            "Each row was modelled given the one before it"
            + f" with the same {listed([quoted(name) for name in within])}" * bool(within)
            + ", through a directed network of lag-1 effects. Each is a direct effect, given the "
            "other nodes in both rows. Cross-lagged coefficients, as in a vector autoregression, "
            "are those effects times the conditional covariance of the later row. A row that "
            "followed no other served only as a predecessor, and is not counted above."
        )
    if count := graph.design.traits:
        yield (
            f"The model also had {counted(count, 'latent trait')} (Chen et al., 2018), and we "
            "report "
            "the residual network." + " Loadings were rotated by varimax." * (count > 1)
        )
    if space.negative_edges:
        yield "The family allows no positive edges."


def _prior(posterior: Run, fdr: float) -> Iterator[str]:
    attributes = posterior.tree.attrs
    arguments = posterior.record("settings").get("model_arguments") or {}
    model = f"the model {quoted(attributes['model_name'])}"
    if arguments:
        model += ", called with " + listed([f"{k} = {v}" for k, v in arguments.items()], 20)
    if "prior" not in attributes:
        yield (
            f"The prior was that of {model}. [This run was stored without a description of its "
            "prior. Write one from the model's source, which the report shows.]"
        )
    else:
        record = posterior.record("prior")
        yield from record["sentences"]
        if not record["complete"]:
            which = "The rest of the prior" if record["sentences"] else "The prior"
            yield f"{which} was user-defined, in the code of {model}. [Describe it here.]"
    rate = "expected false discovery rate of {:g}% (Newton et al., 2004)".format
    if "inclusion" in posterior.tree.children:
        yield (
            "We called an edge present if its inclusion Bayes factor was above 10"
            + " and it was more likely present than not" * ("negligible" in posterior.edges)
            + ", absent if the factor was below 1/10, and otherwise undecided. The selected graph "
            "took edges in order of their inclusion probability, if that was above 0.5 and their "
            f"Bayes factor above 1, up to an {rate(100 * fdr)}."
        )
        if "negligible" in posterior.edges:
            size = posterior.record("settings")["smallest_edge"]
            limit = f"{size:g}" if size else f"{SMALLEST_EDGE:g} on the scale of binary variables"
            yield (
                f"An edge that was otherwise undecided was called negligible if its size was below "
                f"{limit} with a probability of 95%."
            )
    if has_group_evidence(posterior):
        yield f"Edges were declared to differ between groups at an {rate(5)}."
        yield (
            "Networks were called the same only where the data would probably have shown a "
            f"difference of {ORDINARY} in any edge, on the scale of binary variables."
        )
    yield "We report posterior means and central 95% credible intervals."
    if "inclusion" in posterior.tree.children:
        yield "Those of an edge given its inclusion are over the draws in which it was present."


def _computation(posterior: Run) -> Iterator[str]:
    found, versions = posterior.diagnostics, posterior.record("versions")
    name = found["likelihood"]
    if found["generalized"]:
        source = "(Hyvärinen, 2005)" if name == "score-matching" else "(Hiraoka et al., 2014)"
        yield (
            f"The scoring rule {name} {source} stood in for the likelihood, which gives a "
            "generalized posterior (Bissiri et al., 2016)."
        )
        yield from dict.fromkeys(
            site["calibration"] for site in found["details"].values() if "calibration" in site
        )
    else:
        yield METHODS[name].words
    if earlier := found["earlier_attempts"]:
        names = listed(list(dict.fromkeys(attempt["likelihood"] for attempt in earlier)))
        yield f"We discarded {counted(len(earlier), 'earlier attempt')} ({names})."
    sampler = _SAMPLERS.get(found["sampler"], f"the sampler {quoted(found['sampler'])}")
    yield (
        f"We ran {counted(found['chains'], 'chain')} of {found['draws']:,} draws, each after "
        f"{found['warmup']:,} warm-up draws, by {sampler}."
    )
    yield from _diagnostics(found, hidden=any(not g.visible.all() for g in posterior.graphs))
    if found["audit"]:
        yield from _audit(found["audit"], {"inclusion", "differences"} & {*posterior.tree.children})
    libraries = {"numpyro": "NumPyro {} (Phan et al., 2019)", "jax": "JAX {}"}
    libraries["arviz-stats"] = "arviz-stats {}"
    used = [text.format(versions[key]) for key, text in libraries.items() if key in versions]
    yield (
        f"The software was bayes_egm {versions['bayes-egm']}{f', with {listed(used)}' * bool(used)}"
        f", and the seed was {posterior.record('settings')['seed']}."
    )


def _diagnostics(found: dict[str, Any], hidden: bool) -> Iterator[str]:
    figures = [
        text.format(found[key])
        for key, text in (
            ("largest_r_hat", "the largest R-hat was {:.3f}"),
            ("least_ess_bulk", "the least bulk effective sample size was {:,.0f}"),
            ("least_ess_tail", "the least tail effective sample size was {:,.0f}"),
        )
        if found.get(key) is not None
    ]
    if figures:
        over = "the quantities that hidden units leave identified" if hidden else "all parameters"
        yield f"Over {over}, {listed(figures)} (Vehtari et al., 2021)."
    if (error := found.get("largest_mcse")) is not None:
        yield (
            "Where parameters were many, we judged convergence by the Monte Carlo error of the "
            f"posterior means, which was at most {error:.2f} posterior standard deviations."
        )
    if "HMC" in found["sampler"] or found["sampler"] == "NUTS":
        yield f"The run had {counted(found['divergences'], 'divergent transition')}."


def _audit(audit: dict[str, Any], selections: set[str]) -> Iterator[str]:
    source = "summing over all states" if audit["reference"] == "enumeration" else "new simulation"
    yield (
        f"The run {'passed' if audit['passed'] else 'failed'} an audit against the gradient of "
        f"the true likelihood, found by {source}."
    )
    if None not in (audit["error"], audit["noise"], audit["precision_error"]):
        yield (
            f"It put the average error of the posterior means at {audit['error']:.2f} posterior sd "
            f"(with a noise of {audit['noise']:.2f}), and that of the precision at "
            f"{abs(audit['precision_error']):.1%}."
        )
    if (error := audit.get("inclusion_error")) is not None:
        error = max(error, audit["inclusion_noise"], 0.01)
        yield f"Inclusion probabilities in doubt were off by about {error:.2f}."
    elif selections:
        yield "The audit does not cover inclusion probabilities."


def _fit(fit: Fit) -> Iterator[str]:
    yield from _reading(fit.num_rows, len(fit.names), fit.notices, fit.dropped)
    if any("missing at random" in notice for notice in fit.notices):
        yield "Incomplete rows were kept, and the missing values taken to be missing at random."
    yield from _model(fit.graph())
    yield from fit.design.describe(fit.num_rows)
    yield from in_sentences(fit.assumptions)
    how = "computed exactly" if fit.method == "exact" else f"simulated (method: {fit.method})"
    yield f"We estimated it by maximum likelihood, with the gradient {how}."
    if "ebic" in fit.tables:
        yield (
            "Along a path of L1 penalties, each graph was refitted without the penalty, cleared of "
            "edges too small to pay their price under the extended BIC, and refitted again. From "
            "the best graph, the weakest edges were removed for as long as the criterion fell."
        )
    elif fit.l1:
        chosen = ", chosen by cross-validation for prediction, and not to select a graph"
        chosen *= "cross_validation" in fit.tables
        yield f"The edges had an L1 penalty of {fit.l1:.3g} per row{chosen}."
    elif fit.edges["se"].notna().any():
        source = "the Fisher information"
        if (design := fit.design.for_errors).is_survey:
            source = f"the spread over {quoted(design.cluster)}"
            source = "the survey's design" if fit.design.is_survey else source
            source += f", and {_student(degrees_of_freedom(design)[0])}"
        yield f"We report 95% Wald intervals, with standard errors from {source}."
    yield "The software was bayes_egm. [Add its version, which a fit does not record.]"
