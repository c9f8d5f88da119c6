"""The frame of a report: a verdict, then sections of paragraphs, figures and tables.

The page loads nothing and runs no script, and every text that goes into it is escaped.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from bayes_egm.files import write_text
from bayes_egm.plots.chart import Chart
from bayes_egm.report.svg import to_svg

#: A longer table would slow the browser. The CSV files hold every row.
MOST_ROWS = 1500
_FORMATS = {"ess_bulk": ",.0f", "r_hat": ".3f"}
_ESTIMATES = ("mean", "sd", "lower", "upper")
_MISSING = "–"


class Verdict(NamedTuple):
    ok: bool
    summary: str
    problems: Sequence[str]
    notices: Sequence[str]


class Heading(NamedTuple):
    text: str


class Figure(NamedTuple):
    """Charts side by side, as far as the window allows."""

    charts: Sequence[Chart]
    caption: str = ""


class Table(NamedTuple):
    """A frame without its index. A folded table shows only its caption until that is clicked."""

    frame: pd.DataFrame
    caption: str = ""
    folded: bool = False

    @property
    def body(self) -> str:
        """The rows as HTML. A template takes several times as long over them."""
        frame = self.frame.head(MOST_ROWS)
        # Estimates are written finely enough to show nearly every standard deviation.
        spreads = frame["sd"][frame["sd"] > 0] if "sd" in frame else ()
        fine = np.quantile(spreads, 0.1, method="lower") if len(spreads) else None
        columns = [_cells(c, fine if name in _ESTIMATES else None) for name, c in frame.items()]
        return "\n".join(f"<tr>{''.join(row)}" for row in zip(*columns, strict=True))


class Facts(NamedTuple):
    values: Mapping[str, Any]


class Code(NamedTuple):
    text: str


#: A ``str`` is a paragraph.
Block = str | Heading | Figure | Table | Facts | Code
Blocks = Iterator[Block]


def write_page(
    path: str | Path,
    title: str,
    subtitle: str,
    verdict: Verdict,
    sections: Mapping[str, Iterable[Block]],
) -> None:
    """Write one self-contained HTML file, atomically. A section with no blocks is left out."""
    filled = {name: blocks for name, own in sections.items() if (blocks := list(own))}
    page = _template().render(title=title, subtitle=subtitle, verdict=verdict, sections=filled)
    write_text(Path(path), page)


def as_text(value: Any) -> str:
    """A value as a reader would write it."""
    if value is None or value is pd.NA:
        return _MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}" if abs(int(value)) >= 10_000 else str(value)
    if isinstance(value, float | np.floating):
        return _number(float(value), ",.1f" if abs(float(value)) >= 1000 else ".4g")
    if isinstance(value, Mapping):
        return "; ".join(f"{key} = {as_text(item)}" for key, item in value.items()) or _MISSING
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value)) or _MISSING
    return str(value)


def _number(value: float, form: str) -> str:
    return _MISSING if value != value else format(value, f"z{form}").replace("-", "−")


def _cells(column: pd.Series, scale: float | None) -> list[str]:
    """A column's numbers get equally many places, enough to show ``scale`` or the largest."""
    if column.dtype.kind != "f":
        opening = "<td>" if column.dtype.kind in "iu" else "<td class=text>"
        return [opening + escape(as_text(value)) for value in column.tolist()]
    values = column.to_numpy(float, na_value=np.nan)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    scale = scale or largest
    places = int(np.clip(1 - np.floor(np.log10(scale)), 1 if scale >= 1000 else 3, 8))
    form = _FORMATS.get(
        str(column.name), f",.{places}f" if scale > 1e-7 and largest < 1e9 else ".3g"
    )
    return ["<td>" + _number(value, form) for value in values.tolist()]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_egm.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": to_svg, "text": as_text}
    environment.globals["most_rows"] = MOST_ROWS
    return environment.get_template("page.html")
