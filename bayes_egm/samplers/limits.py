"""Refusing a run that would not fit in memory, before it starts."""

from bayes_egm.binding.target import Target
from bayes_egm.errors import InputError
from bayes_egm.memory import require_memory
from bayes_egm.options import Settings
from bayes_egm.samplers.metric import LOW_RANK_ROWS

#: Beyond these, one run of persistent chains takes days. Most of a selected graph stands still.
MOST_PARAMETERS, MOST_SELECTED = 130_000, 510_000
#: Over all chains, at the first try, where the draws are most of a run's cost.
USUAL_DRAWS = 2000
#: Without --draws, a run keeps no more draws than hold these numbers, or than the fewest.
_MOST_NUMBERS, _FEWEST_DRAWS = 5e7, 200


def most_draws(target: Target) -> int:
    """Over all chains."""
    return int(max(_MOST_NUMBERS / target.size, _FEWEST_DRAWS))


def estimated_memory(target: Target, settings: Settings) -> float:
    """Bytes at the peak. The draws are held as u, as θ and as the model's variables.

    In a large graph, tuning holds about five copies of the metric's rows, and the audit as many.
    """
    num_draws = settings.num_chains * (settings.num_draws or 0) or min(
        USUAL_DRAWS, most_draws(target)
    )
    per_draw = 4 * 3 * (target.size + sum(site.space.num_shared for site in target.graphs))
    per_draw *= 2 if target.slabs else 1  # their odds too, and the audit takes nearly all of them
    gradients = 4 * 2 * 5 * (_FEWEST_DRAWS if target.slabs else LOW_RANK_ROWS) * target.size
    data = 4 * target.table.values.nbytes
    return num_draws * per_draw + gradients + data


def check_memory(target: Target, settings: Settings) -> None:
    remedy = "Choose fewer columns with --columns, or use `bayes-egm fit`, which keeps no draws."
    if target.size > (most := MOST_SELECTED if target.slabs else MOST_PARAMETERS):
        raise InputError(
            f"The model has {target.size:,} parameters, and sampling takes at most "
            f"{most:,}. {remedy}"
        )
    require_memory(
        estimated_memory(target, settings), f"Ask for fewer --draws or --chains. {remedy}"
    )
