"""The example notebook, and the views that it shows."""

import json
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import bayes_egm as egm

ROOT = Path(__file__).parents[1]


def test_the_notebook_goes_from_a_frame_to_a_figure_and_the_methods(capsys):
    pyplot.switch_backend("agg")
    cells, names = json.loads((ROOT / "examples/questionnaire.ipynb").read_bytes())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    pyplot.close(names["axes"].figure)
    posterior, methods = names["posterior"], capsys.readouterr().out
    found = {(edge.source, edge.target) for edge in posterior.selected_edges().itertuples()}
    assert found >= {("worry", "poor sleep"), ("poor sleep", "tired"), ("worry", "relaxed")}
    assert "poor sleep" in [text.get_text() for text in names["axes"].texts]
    assert "We reversed column 'relaxed'" in methods and "[" not in methods
    for view in (repr(posterior), posterior._repr_html_()):
        for part in ("Verdict: ok", "Assumptions held", "poor sleep", "posterior.plot()"):
            assert part in view


def test_users_text_stays_text_in_the_views():
    name = "<img src=x onerror=alert(1)> $a$"
    rows = pd.DataFrame(
        np.random.default_rng(0).choice(["y", "n"], (80, 3)), columns=[name, "b", "c"]
    )
    for shown in (egm.read_table(rows), egm.fit("ising", rows)):
        assert "<img" not in shown._repr_html_() and escape(name) in shown._repr_html_()
        assert name in repr(shown)
