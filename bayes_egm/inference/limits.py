"""Refusing a run that would not fit in memory, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from bayes_egm.errors import InputError
from bayes_egm.inference.settings import Settings
from bayes_egm.inference.target import Target

_LIBRARIES = 0.7e9
#: Beyond this, one run of persistent chains takes days.
MOST_PARAMETERS = 130_000


def estimated_memory(target: Target, settings: Settings) -> float:
    """Bytes at the peak. The draws are held as u, as θ and as the model's variables.

    Tuning and the audit each hold about five copies of 6,144 rows of gradients, in a large graph.
    """
    num_draws = settings.num_chains * (settings.num_draws or 500)
    per_draw = 4 * 3 * (target.size + sum(site.data.space.size for site in target.graphs))
    gradients = 4 * 5 * 6144 * target.size
    data = 4 * target.table.values.nbytes
    return _LIBRARIES + num_draws * per_draw + gradients + data


def cgroup_limits(root: Path = Path("/")) -> Iterator[float]:
    """The caps that a container or a batch scheduler has set on this process and its parents."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield float((mount / folder / name).read_text())


def available_memory() -> float:
    limit = min([float(psutil.virtual_memory().total), *cgroup_limits()])
    if hasattr(psutil, "RLIMIT_AS"):
        cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
        limit = min(limit, cap) if cap > 0 else limit
    return limit


def check_memory(target: Target, settings: Settings) -> None:
    remedy = "Choose fewer columns with --columns, or use `bayes-egm fit`, which keeps no draws."
    if target.size > MOST_PARAMETERS:
        raise InputError(
            f"The model has {target.size:,} parameters, and sampling takes at most "
            f"{MOST_PARAMETERS:,}. {remedy}"
        )
    needed, available = estimated_memory(target, settings), available_memory()
    if needed > available:
        raise InputError(
            f"This run needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            f"are available. Ask for fewer --draws or --chains. {remedy}"
        )
