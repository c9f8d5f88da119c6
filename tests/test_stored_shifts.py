"""A run and a fit that are stored in format version 4 must always open.

The run has selected edges, a shift for each site, a term whose code is gone, and an outcome with
gaps. The fit has clusters.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm.data import write_csv

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(("folder", "load"), [("run_v4", egm.load), ("fit_v4", egm.load_fit)])
def test_they_give_the_tables_that_were_written_with_them(folder, load, tmp_path):
    result = load(FIXTURES / folder)
    other = {"season": result.term("season")} if folder == "run_v4" else {"effects": result.effects}
    for name, table in {"edges": result.edges, **other}.items():
        write_csv(table, tmp_path / "table.csv")
        written = pd.read_csv(FIXTURES / folder / f"{name}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv")[list(written)], written)


def test_the_run_keeps_its_shifts_and_its_outcome(tmp_path):
    posterior, rows = egm.load(FIXTURES / "run_v4"), pd.read_csv(FIXTURES / "fit_v4" / "rows.csv")
    assert posterior.graph().by_row.space.units.num_shifts == rows["site"].nunique()
    np.testing.assert_allclose(posterior.tree["observed_data"]["y"], rows["y"], rtol=1e-6)
    egm.save(posterior, tmp_path)
    assert egm.load(tmp_path).tree.identical(posterior.tree)
