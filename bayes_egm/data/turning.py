"""Tables with a variable in each row, as sequencing pipelines write them."""

import re

import pandas as pd

from bayes_egm.data.cells import Sheet
from bayes_egm.data.columns import written
from bayes_egm.data.phrases import columns_named, quoted
from bayes_egm.errors import InputError

#: A first column of this name leaves no doubt.
FEATURES = re.compile(r"#? ?(z?otu|asv)[ _.-]?id|# ?(otu|asv|feature ?id)", re.IGNORECASE)
#: Nor do these leave much, in the header or down the first column.
_TAXONOMY = r"taxonomy|taxon|consensus ?lineage|clade_name|gene_?id|feature[ -]id"
_FEATURE = r"(?i)(z?otu|asv|denovo|ens[a-z]*[gt])[\W_]?\d|[dkg]__|[acgt]{50}"
_ANNOTATION = re.compile(rf"(?i){_TAXONOMY}|ncbi_tax_id|confidence|chr|start|end|length|total")


def turned(sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
    """The cells with rows for columns, and notices. The first column may name the variables."""
    first, *others = sheet.columns
    has_header = any(column.name for column in sheet.columns)
    has_names = (
        first.is_text.all() or FEATURES.fullmatch(first.name) or has_header > bool(first.name)
    )
    columns = [c for c in (others if has_names else sheet.columns) if c.name or not has_header]
    numeric = [c for c in columns if not all(x and x[0].isalpha() for x in written(c)[:50])]
    kept = numeric if 2 * len(numeric) > len(columns) else columns
    kept = [column for column in kept if not _ANNOTATION.fullmatch(column.name)]
    names = [name or "" for name in written(first)] if has_names else [""] * len(sheet.rows)
    frame = pd.DataFrame([*map(written, kept)], [c.title for c in kept], names, dtype=object)
    notice = (
        f"Turned the table: {len(names):,} variables in rows, {len(kept):,} samples in columns."
    )
    if skipped := [column.title for column in columns if column not in kept]:
        notice += f" Skipped {columns_named(skipped)}, as no sample."
    return frame, [*sheet.notices, notice]


def refuse_unturned(sheet: Sheet) -> None:
    signs = [c.name for c in sheet.columns if re.fullmatch(_TAXONOMY, c.name, re.IGNORECASE)]
    for names in (sheet.rows[:50], *(written(c)[:50] for c in sheet.columns if not c.position)):
        found = {name for name in map(str, names) if re.match(_FEATURE, name)}
        signs += [min(found)] if 2 * len(found) > len(names) else []
    if signs:
        raise InputError(
            f"The table seems to have a taxon or a gene in each row (see {quoted(signs[0])}), and "
            "the network would then be one of the samples. Pass --transpose to model the rows, or "
            "--no-transpose to model the columns."
        )
