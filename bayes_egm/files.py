"""Writing a file so that it is whole or absent, whenever the process dies."""

import io
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_egm.data.export import write_csv
from bayes_egm.errors import InputError

#: What stands for the / of a group's label in the names of a netCDF file, which cannot hold one.
SLASH = "∕"


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Call ``write`` on a neighbouring path, then rename, so that ``path`` is whole or absent."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        write(partial)
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    write_atomically(path, lambda partial: partial.write_text(text, encoding="utf-8"))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Strict JSON: the caller turns NaN and infinities into None."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """With each group's label as its user wrote it."""
    text = io.StringIO()
    write_csv(table, text)
    content = text.getvalue().replace(SLASH, "/").encode()
    write_atomically(path, lambda partial: partial.write_bytes(content))


def file_stems(labels: Sequence[str]) -> list[str]:
    """Users' labels as parts of file names, numbered where a file system might confuse two."""
    stems = [re.sub(r"\W", "_", label)[:50] for label in labels]
    if len({stem.casefold() for stem in stems}) < len(stems):
        return [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return stems


def file_suffixes(labels: Sequence[str]) -> list[str]:
    """What tells the files of several graphs apart. One graph needs nothing."""
    return [f"_{stem}" for stem in file_stems(labels)] if len(labels) != 1 else [""]
