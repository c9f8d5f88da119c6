"""A run stored in format version 1 must open, whole, in every later release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm.data import write_csv

STORED = Path(__file__).parent / "fixtures" / "run_v1"


def test_it_gives_the_tables_that_were_written_with_it(tmp_path):
    posterior = egm.load(STORED)
    for name, table in (("edges.csv", posterior.edges), ("parameters.csv", posterior.summary)):
        write_csv(table, tmp_path / name)
        written = pd.read_csv(STORED / name)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name)[list(written)], written)
    assert posterior.diagnostics == json.loads((STORED / "diagnostics.json").read_text("utf-8"))


def test_it_holds_its_data_family_and_coding():
    posterior = egm.load(STORED)
    graph = posterior.graph()
    votes = pd.read_csv(Path(__file__).parents[1] / "examples" / "housevotes84.csv")
    votes = votes.loc[:59, ["V1", "V3", "V4"]]
    np.testing.assert_array_equal(graph.values, (votes == "y").astype(float).mask(votes.isna()))
    assert graph.names == ("größe", "=b", "睡眠")
    assert graph.space == egm.families.ISING.space(3)
    assert posterior.record("coding")["größe"] == {"n": 0, "y": 1}
    assert {"audit", "inclusion", "log_prior", "sample_stats"} < set(posterior.tree.children)


def test_it_can_be_saved_and_drawn_again(tmp_path):
    egm.save(egm.load(STORED), tmp_path)
    assert egm.load(tmp_path).tree.identical(egm.load(STORED).tree)
    assert "größe" in (tmp_path / "report.html").read_text("utf-8")


def test_a_damaged_file_is_named(tmp_path):
    damaged = Path(shutil.copy(STORED / "posterior.nc", tmp_path))
    damaged.write_bytes(damaged.read_bytes()[:2000])
    with pytest.raises(egm.InputError, match="damaged"):
        egm.load(tmp_path)


def test_arviz_gets_a_dimension_for_the_groups_of_a_stored_run():
    posterior = egm.load(Path(__file__).parent / "fixtures" / "run_v2")
    draws, labels = posterior.to_arviz()["posterior"], [g.prefix for g in posterior.networks]
    assert draws["theta_edges"].dims == ("chain", "draw", "group", "edge")
    for label in labels:
        own = posterior.tree["posterior"][f"{label}_edges"]
        np.testing.assert_array_equal(draws["theta_edges"].sel(group=label), own)
        assert f"{label}_edges" not in draws
