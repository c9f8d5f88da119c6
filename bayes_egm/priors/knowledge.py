"""What a researcher knows of single edges, checked against the data and the family."""

import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.core import Tracer
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.data.phrases import listed
from bayes_egm.errors import InputError
from bayes_egm.model import Array, Family, Partition, Theta, allowed_pairs, namespace
from bayes_egm.priors.assembly import from_edges
from bayes_egm.priors.pairs import OTHERS, Pairs, is_table
from bayes_egm.terms.base import TermPrior
from bayes_egm.terms.lags import CrossedPrior
from bayes_egm.terms.notes import note, value_text
from bayes_egm.terms.traits import Traits

#: Pairs of column names, a labelled table that marks them, or its file.
NamedPairs: TypeAlias = Iterable | pd.DataFrame | os.PathLike | None
#: One number, or a value for each of some pairs: in a mapping, a labelled table or its file.
PerEdge: TypeAlias = ArrayLike | Mapping | pd.DataFrame | pd.Series | str | os.PathLike

EACH_CELL = "For a nominal node, each cell had that prior."
_MOST_NAMED = 10
_LIMITS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "scale": (lambda x: x > 0, "a number above 0. To fix an edge at zero, name it in `zero`"),
    "location": (np.isfinite, "a finite number"),
    "inclusion": (lambda x: (x >= 0) & (x <= 1), "a probability between 0 and 1"),
}


class Knowledge:
    """The arguments that the priors on one network share.

    Attributes:
        allowed: (pairs,) those that are not fixed at zero.
        signs: (pairs,) 1 or −1 where the user or the family fixes the sign, and otherwise 0.
        traits: drawn before the edges, whose latent variables follow them.
    """

    def __init__(
        self,
        name: str,
        data: Table,
        family: Family,
        mask: ArrayLike | None,
        zero: NamedPairs,
        positive: NamedPairs,
        negative: NamedPairs,
    ) -> None:
        self.data, self.family, self.space = data, family, family.space(data.num_nodes)
        self._name, self._sentences = name, list[str]()
        self.traits = Traits(name, data, self.space) if data.design.traits else None
        self._masked = ~allowed_pairs(mask, data.names)
        given = {"zero": zero, "positive": positive, "negative": negative}
        rest = [name for name, pairs in given.items() if isinstance(pairs, str) and pairs == OTHERS]
        if len(rest) > 1:
            raise InputError(f"`{rest[0]}` and `{rest[1]}` cannot both take the {OTHERS!r}.")
        marks = {
            name: Pairs(name, data.names).marked(None if name in rest else pairs)
            for name, pairs in given.items()
        }
        for name in rest:
            marks[name] = ~(np.any([*marks.values()], axis=0) | self._masked)
            marks[name] &= self.space.signed | (name == "zero")
        self._zero, up, down = marks.values()
        self.allowed = ~(self._masked | self._zero)
        self.refuse(up & down, "is both `positive` and `negative`. Keep one.")
        for name in ("positive", "negative"):
            self.refuse(marks[name] & ~self.allowed, f"is both zero and `{name}`. Keep one.")
            self._say(marks[name], f"The prior was cut to {name} values for")
        self.refuse_nominal(up | down, "sign")
        self.refuse(
            up & family.negative_edges,
            f"is `positive`, and the {family.name} family has only negative edges. Use "
            "truncated_poisson.",
        )
        self.signs = up.astype(int) - (down | family.negative_edges)

    @property
    def partition(self) -> Partition:
        """Of the cells of the allowed pairs."""
        return self.space.cell_set.partition.select(self.allowed)

    def refuse(self, marked: np.ndarray, reason: str) -> None:
        if marked.any():
            pair = Pairs("", self.data.names).title(int(marked.argmax()))
            raise InputError(f"The edge {pair} {reason}")

    def refuse_nominal(self, marked: np.ndarray, what: str) -> None:
        self.refuse(
            marked & ~self.space.signed,
            f"is a nominal column's. It has a cell for each level, and so no one {what}.",
        )

    def fix_at_zero(self, marked: Array) -> None:
        if not self.family.negative_edges:
            self.refuse(marked & (self.signs != 0), "has a sign, and no chance of being present.")
        self._zero, self.allowed = self._zero | marked, self.allowed & ~marked

    def named(self, argument: str, given: Any) -> tuple[np.ndarray, Array, Any]:
        """(pairs,) which have a value in a table and those values, and the one for the others."""
        found, others = Pairs(argument, self.data.names).values(given)
        marked, places = np.zeros(len(self.allowed), bool), np.array([*found], int)
        marked[places] = True
        if any(isinstance(value, Tracer) for value in found.values()):
            values: Array = jnp.ones(len(marked)).at[places].set(jnp.array([*found.values()]))
        else:
            values = np.ones(len(marked))
            values[places] = [*found.values()]
            # A whole table has to put something where an edge is zero. A mapping does not.
            if isinstance(given, Mapping) and argument != "scale":
                clash = marked & ~self.allowed & (values != 0)
                self.refuse(clash, f"is zero, and has its own `{argument}`. Keep one.")
            self._require_valid(argument, values, marked & self.allowed)
        shown = marked & self.allowed
        own = (
            []
            if shown.sum() > _MOST_NAMED
            else [found[at] for at in np.flatnonzero(shown).tolist()]
        )
        own = [f" ({value_text(value)})" for value in own]
        self._say(shown, f"The {argument} was set separately for", own)
        return marked, values, others

    def per_edge(self, argument: str, given: Any, default: float) -> Array:
        """One number, or (allowed,) numbers. Pairs that a table leaves out take the default."""
        count, size = int(self.allowed.sum()), self.data.num_nodes
        if isinstance(given, list | tuple):
            try:
                given = np.array(given, float)
            except (TypeError, ValueError):
                given = np.zeros((0, 0))
        if is_table(given) or (isinstance(given, np.ndarray) and given.shape == (size, size)):
            marked, values, others = self.named(argument, given)
            others = default if others is None else self.per_edge(argument, others, default)
            return namespace(values, others).where(
                marked[self.allowed], values[self.allowed], others
            )
        if not hasattr(given, "real") or np.shape(given) not in ((), (1,), (count,)):
            raise InputError(
                f"`{argument}` must be one number, a mapping such as "
                f"{{{tuple(self.data.names[:2])}: 0.3}}, a labelled table, or a vector with an "
                f"entry for each of the {count:,} free pairs."
            )
        if isinstance(given, Real | np.ndarray):
            values = np.ones(len(self.allowed))
            values[self.allowed] = given
            self._require_valid(argument, values, self.allowed, np.ndim(np.asarray(given)) > 0)
        return given

    def locations(self, given: PerEdge) -> Array:
        """``per_edge``, for the centre of each edge's prior."""
        location = self.per_edge("location", given, 0.0)
        whole = np.zeros(len(self.allowed))
        # A latent one can lie anywhere.
        whole[self.allowed] = np.nan if isinstance(location, Tracer) else location
        self.refuse_nominal(whole != 0, "location")
        self.refuse(whole * self.signs < 0, "has a `location` on the wrong side of its sign.")
        return location

    def _require_valid(
        self, argument: str, values: np.ndarray, used: np.ndarray, by_pair: bool = True
    ) -> None:
        is_valid, wanted = _LIMITS[argument]
        if (bad := used & ~(is_valid(values) & np.isfinite(values))).any():
            if by_pair:
                self.refuse(bad, f"has the {argument} {values[bad][0]:g}. Give {wanted}.")
            raise InputError(f"`{argument}` is {values[bad][0]:g}. Give {wanted}.")

    def _say(self, marked: np.ndarray, opening: str, details: list[str] | None = None) -> None:
        if marked.any():
            self._sentences.append(f"{opening} {self._listed(marked, details)}.")

    def _listed(self, marked: np.ndarray, details: list[str] | None = None) -> str:
        if marked.sum() > _MOST_NAMED:
            return f"{marked.sum():,} of the {len(marked):,} pairs"
        titles = np.array(self.space.edge_set.titles(self.data.names, " – "), object)[marked]
        return listed(list(titles + (np.array(details, object) if details else "")), _MOST_NAMED)

    def theta(
        self,
        edges: Array,
        node_scale: float,
        effects: TermPrior,
        moderation: TermPrior,
        lags: CrossedPrior | None = None,
    ) -> Theta:
        return from_edges(
            self._name,
            self.data,
            edges,
            self.family,
            mask=self.space.edge_set.matrix(self.allowed),
            node_scale=node_scale,
            effects=effects,
            moderation=moderation,
            lags=lags,
            traits=self.traits,
        )

    def noted(self, theta: Theta, prior: str, nominal: str = "", *latents: str) -> Theta:
        """θ, after a note that each edge had this ``prior``, with its further ``latents``."""
        words = f"Each {'standardised edge' if self.space.kinds else 'edge θ'} had {prior}."
        words += " That prior was cut to negative values." * self.family.negative_edges
        words += f" {nominal}" * self.space.has_blocks
        if masked := int(self._masked.sum()):
            words += f" Of the {len(self.allowed):,} pairs, a mask fixed {masked:,} at zero."
        if self._zero.any():
            words += f" We fixed {self._listed(self._zero)} at zero."
        parts = ("edges_base", "signed_base", "blocks_base", "inclusion_rate", *latents)
        sites = [f"{theta.name}_{part}" for part in parts]
        note([theta], sites, " ".join([words, *self._sentences]))
        return theta
