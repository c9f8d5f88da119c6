"""The sections that go into a paper as they are: the sample, the odds ratios and the methods."""

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.odds import has_odds_ratios
from bayes_egm.data.phrases import quoted
from bayes_egm.fitted import Fitted
from bayes_egm.report.methods import methods_parts
from bayes_egm.report.page import Block, Blocks, Heading, Table
from bayes_egm.results import Run
from bayes_egm.results.fit import Fit

_IN_WORDS, _MOST_RATIOS = 3, 200


def sample(posterior: Run) -> list[Block]:
    if not posterior.graphs:
        return []
    table = analysis.describe_sample(posterior)
    text = "The rows that the run used. Where an answer has a code after “=”, the statistics are "
    text += "of the codes."
    if any(graph.design.weights for graph in posterior.graphs):
        text += " The table ignores the survey's weights."
    return [text, Table(table, "Table of the sample", folded=len(table) > 30)]


def odds_ratios(result: Fitted) -> Blocks:
    if not (result.graphs and has_odds_ratios(result)):
        return
    table = strongest_first(analysis.odds_ratios(result)).head(_MOST_RATIOS)
    if table.empty:
        return
    caption = "Table of odds ratios, strongest first"
    caption += ", given that the edge is present" * ("inclusion" in table)
    caption += f" (the first {_MOST_RATIOS})" * (len(table) == _MOST_RATIOS)
    yield (
        "An odds ratio of 1 means no edge. It is the same in both directions, and says nothing of "
        "cause. The strongest edges read as follows."
    )
    yield from ratios_in_words(table)
    yield Table(table.drop(columns="meaning"), caption, folded=True)


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    """The odds ratios, furthest from 1 first. An edge that may be absent counts for less."""
    with np.errstate(divide="ignore"):
        sizes = np.abs(np.log(table["odds_ratio"])) * table.get("inclusion", 1)
    return table.loc[sizes.dropna().sort_values(ascending=False, kind="stable").index]


def ratios_in_words(table: pd.DataFrame) -> list[str]:
    return [
        (f"In {quoted(row.graph)}: " if "graph" in table else "") + row.meaning
        for row in table.head(_IN_WORDS).itertuples()
    ]


def methods(result: Run | Fit, fdr: float = 0.05) -> list[Block]:
    paragraphs, references = methods_parts(result, fdr)
    return [*paragraphs, Heading("References"), *references]
