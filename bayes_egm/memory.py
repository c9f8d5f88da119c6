"""Making room for work before it starts, and refusing what would not fit in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import jax
import psutil

from bayes_egm.errors import InputError

#: Bytes that Python, JAX and the other libraries hold before any work.
_LIBRARIES = 0.7e9
_MAPS, _MAP_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")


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


def require_memory(arrays: float, remedy: str = "Use fewer rows or fewer columns.") -> None:
    needed, available = _LIBRARIES + arrays, available_memory()
    if needed > available:
        raise InputError(
            f"This needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB are "
            f"available. {remedy}"
        )


def release_programs() -> None:
    """Drop the compiled programs once they hold half the memory maps that Linux allows a process.

    Each analysis of a new shape adds about 600 maps, and at the limit XLA crashes the interpreter.
    """
    if _MAP_LIMIT.exists() and 2 * _MAPS.read_bytes().count(b"\n") > int(_MAP_LIMIT.read_text()):
        jax.clear_caches()
