"""The HTML report."""

from pathlib import Path


def write_report(posterior, path: Path) -> None:
    Path(path).write_text("")
