"""A run as one subject sees it, for pictures of that subject's networks."""

from bayes_egm.data.design_columns import covariate_value
from bayes_egm.errors import InputError
from bayes_egm.fitted import Fitted, chosen_graph
from bayes_egm.results.run import Run


def of_subject(result: Fitted, graph: str | None, subject: object) -> Run:
    """The run with this subject's edges and temporal effects in place of the averages."""
    chosen = chosen_graph(result, graph)
    design, space, name = chosen.design, chosen.space, str(chosen.design.subject)
    if not (found := [own for own in chosen.varying if own.column == name]):
        raise InputError(
            "This result has no network for each subject. That needs `sample` with --subject, and "
            "without --assume same-edges."
        )
    assert isinstance(result, Run)
    own, at = found[0], design.levels[name].index(str(covariate_value(design, name, subject)))
    typed = space.typed(chosen.residual.draws).copy()
    typed[..., space.pairs] += 0 if own.pairs is None else own.pairs[:, :, at]
    space.effects(typed)[:, :, design.has_role("lag")] += own.slopes[:, :, at]  # type: ignore[index]
    tree = result.tree.drop_nodes("inclusion", errors="ignore")  # which is of the averages
    for part, draws in space.variables(space.untyped(typed)).items():
        variable = f"posterior/{chosen.prefix}_{part}"
        tree[variable] = tree[variable].copy(data=draws)
    return Run(tree)
