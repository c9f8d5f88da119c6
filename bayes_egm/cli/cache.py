"""The command's store of compiled programs, which spares a second run most of its start-up."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

#: Beyond this, the programs that were used longest ago are dropped. A run adds about a megabyte.
_MOST_BYTES = 256 * 2**20


def private_folder() -> Path | None:
    """None where it cannot be made, or where someone else could have put a program in it."""
    import platformdirs

    folder = platformdirs.user_cache_path("bayes-egm", appauthor=False)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.stat()
    except OSError:
        return None
    shared = os.name == "posix" and (found.st_uid != os.getuid() or found.st_mode & 0o077)
    return None if shared else folder


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Turn on JAX's persistent cache, unless the user has set it up or turned it off.

    JAX compiles anew whatever it cannot read, but never mends an entry. So after any trouble the
    folder is emptied.
    """
    import jax

    settings = jax.config.values
    chosen = settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]
    if chosen or not (folder := private_folder()):
        yield
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show, troubles = warnings.showwarning, []

    def note(message: Warning | str, *place: Any, **more: Any) -> None:
        if "persistent compilation cache" in str(message):
            troubles.append(message)
        else:
            show(message, *place, **more)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", ".*persistent compilation cache")
        warnings.showwarning = note  # type: ignore[assignment]
        yield
    if troubles:
        shutil.rmtree(folder, ignore_errors=True)
