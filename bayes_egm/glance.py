"""What a table or a result shows of itself, as text in a terminal and as HTML in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import pandas as pd

from bayes_egm.keywords import for_caller

_FORMATS = {"ess_bulk": "{:.0f}".format, "r_hat": "{:.2f}".format}
_MOST_COLUMNS = 14


class Glance(NamedTuple):
    """``problems`` is None without a verdict. ``steps`` are lines of code, with their use."""

    title: str
    blocks: Sequence[str | pd.DataFrame]
    problems: Sequence[str] | None = None
    steps: Mapping[str, str] | None = None
    digits: str = "{:.2f}"

    @property
    def _verdict(self) -> str:
        return "Verdict: NOT ok." if self.problems else "Verdict: ok. Every check passed."

    def _options(self, table: pd.DataFrame) -> dict:
        formats = {name: _FORMATS[name] for name in table.columns.intersection(_FORMATS)}
        shape = {"index": False, "max_cols": _MOST_COLUMNS}
        return shape | {"float_format": self.digits.format, "formatters": formats}

    def text(self) -> str:
        lines = [self.title]
        for own in self.blocks:
            lines.append(
                for_caller(own)
                if isinstance(own, str)
                else own.to_string(**self._options(own)) + "\n"
            )
        if self.problems is not None:
            lines += [self._verdict, *(f"- {for_caller(problem)}" for problem in self.problems)]
        if self.steps:
            width = max(map(len, self.steps))
            lines += [
                "",
                "Next:",
                *(f"  {code:{width}}  # {use}" for code, use in self.steps.items()),
            ]
        return "\n".join(lines)

    def html(self) -> str:
        """The classes keep a notebook from reading dollar signs in users' text as mathematics."""
        parts = [f"<p><b>{escape(self.title)}</b></p>"]
        if self.problems is not None:
            colour = "#d55e00" if self.problems else "#009e73"
            items = "".join(f"<li>{escape(for_caller(text))}</li>" for text in self.problems)
            parts.append(
                f'<div style="border-left: 5px solid {colour}; padding: .3em .7em; margin: .4em 0">'
                f"<b>{self._verdict}</b>{f'<ul>{items}</ul>' * bool(items)}</div>"
            )
        for own in self.blocks:
            parts.append(
                f"<p>{escape(for_caller(own))}</p>"
                if isinstance(own, str)
                else own.to_html(border=0, **self._options(own))
            )
        if self.steps:
            items = "".join(
                f"<li><code>{escape(c)}</code>: {escape(x)}</li>" for c, x in self.steps.items()
            )
            parts.append(f"<p>Next:</p><ul>{items}</ul>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Shown:
    """Gives both views from ``glance``. A dataclass needs ``repr=False`` to keep them."""

    def glance(self) -> Glance:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.glance().text()

    def _repr_html_(self) -> str:
        return self.glance().html()
