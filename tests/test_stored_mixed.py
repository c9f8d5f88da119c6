"""A run and a fit of mixed nodes in a series, stored in format version 3, must always open."""

from pathlib import Path

import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm.data import write_csv

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(("folder", "load"), [("run_v3", egm.load), ("fit_v3", egm.load_fit)])
def test_they_give_the_tables_that_were_written_with_them(folder, load, tmp_path):
    result = load(FIXTURES / folder)
    assert result.graph().space.kinds == ("continuous", "nominal", "count")
    for name in ("edges", "cells", "temporal", *["subjects"] * (folder == "run_v3")):
        write_csv(getattr(result, name), tmp_path / "table.csv")
        written = pd.read_csv(FIXTURES / folder / f"{name}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv")[list(written)], written)


def test_the_fit_still_reads_new_rows_as_it_read_its_own():
    fit = egm.load_fit(FIXTURES / "fit_v3")
    rows = pd.read_csv(FIXTURES / "fit_v3" / "rows.csv")
    assert fit.log_prob(rows).mean() == pytest.approx(fit.log_likelihood)
