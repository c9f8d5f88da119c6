"""An output folder, which one process at a time may hold."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bayes_egm.errors import InputError
from bayes_egm.fitted import NAMED_TABLES
from bayes_egm.terms.regressors import term_with_role

#: Each is written last, so its presence marks a finished run or fit.
FINISHED_MARKERS = ("diagnostics.json", "fit.json")
_RESULT_FILES = (
    *("posterior.nc", "fit.nc", "report.html", "edges.csv", "parameters.csv"),
    *("cells.csv", "effects.csv", "moderation.csv", "differences.csv"),
    *("temporal.csv", "subjects.csv", *(f"{name}.csv" for name in NAMED_TABLES)),
    *("cluster_nodes.csv", "cluster_pairs.csv", "cluster_numbers.csv", "cluster_evidence.csv"),
)
_LOCK = ".lock"


@contextmanager
def held_folder(path: str | Path, force: bool = False) -> Iterator[Path]:
    """Create a folder, and lock it. A folder that was made here and stays empty is removed again.

    The operating system gives up the lock of a killed process. A thread may nest these calls.
    Finished results are an error, unless ``force`` is set.
    """
    folder = Path(path)
    with new_folders(folder):
        lock = FileLock(folder.resolve() / _LOCK, timeout=0, is_singleton=True)
        try:
            lock.acquire()
        except Timeout:
            raise _in_use(folder) from None
        except OSError as error:
            raise _unwritable(folder, error) from error
        try:
            if not (folder / _LOCK).exists():  # its last holder removed the file as this one came
                raise _in_use(folder)
            if not force and any((folder / marker).exists() for marker in FINISHED_MARKERS):
                raise InputError(
                    f"{folder} already holds finished results. Choose another folder, or pass "
                    "--force to replace them."
                )
            yield folder
        finally:
            if lock.lock_counter == 1:
                with suppress(OSError):  # Windows removes the file on release, and not before
                    (folder / _LOCK).unlink()
            lock.release()


@contextmanager
def new_folders(folder: Path) -> Iterator[None]:
    """Create a folder and its parents, and afterwards remove those of them that are still empty."""
    try:
        made = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error
    try:
        yield
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()


def _in_use(folder: Path) -> InputError:
    return InputError(
        f"Another run is writing to {folder} now. Wait for it, or choose another folder."
    )


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another.")


def clear_results(folder: Path) -> None:
    """Remove an earlier run's or fit's files, its marker first, so that no two get mixed."""
    terms = []
    for marker in FINISHED_MARKERS:
        with suppress(OSError, ValueError):
            terms += json.loads((folder / marker).read_bytes()).get("terms", ())
    tables = [f"{term_with_role(role).table}.csv" for role in terms if role.isidentifier()]
    for name in (*FINISHED_MARKERS, *_RESULT_FILES, *tables):
        (folder / name).unlink(missing_ok=True)
    for path in (*folder.glob("findings/*.csv"), *folder.glob("findings/*.graphml")):
        path.unlink()
    # A user may have worked on a figure, so these are set aside and not deleted.
    for name in ("figures", "plan", "export"):
        if (folder / name).is_dir():
            places = (folder / f"{name}_of_earlier_run_{number}" for number in itertools.count(1))
            (folder / name).rename(next(place for place in places if not place.exists()))
