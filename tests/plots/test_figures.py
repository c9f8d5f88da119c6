"""Networks for a paper, and the command that writes every figure."""

from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from report.made_up import made_up_run, sometimes_absent

from bayes_egm import InputError, analysis, plots
from bayes_egm.cli.main import main
from bayes_egm.cli.node_file import read_node_file
from bayes_egm.results.storage import write_tree

NAMES = ["sadness", "tired", "worry", "$tense$"]


@pytest.fixture
def ax():
    return Figure(figsize=(8, 5), dpi=60).add_subplot()


def shapes_under(ax, label):
    """The shapes that are centred on a text, or fan out from it, from the lowest up."""
    centre = next(text.get_position() for text in ax.texts if text.get_text() == label)
    return [
        shape
        for shape in ax.patches
        if np.allclose(centre, shape.xy[0]) or np.allclose(centre, shape.xy[:64].mean(axis=0))
    ]


@pytest.mark.parametrize(
    "groups",
    [{"mood": NAMES[:2], "fear": "worry"}, {"sadness": "mood", "tired": "mood", "worry": "fear"}],
)
def test_groups_colour_the_nodes_and_the_key_names_them(ax, groups):
    plots.network(made_up_run(NAMES), ax, groups=groups, labels={"tired": ("T", "Feeling tired")})
    fills = {label: shapes_under(ax, label)[-1].get_facecolor() for label in "1T34"}
    assert fills["1"] == fills["T"] != fills["3"] != fills["4"] == (1, 1, 1, 1)
    key = "mood|1|sadness|T|Feeling tired|fear|3|worry|no group|4|$tense$"
    assert "|".join(text.get_text() for text in ax.texts[4:]) == key


def test_rings_are_filled_as_far_as_the_predictability(ax):
    run = made_up_run("abc")
    plots.network(run, ax, rings=True)
    for node, share in analysis.predictability(run)[["node", "mean"]].values:
        centre, *arc, _ = shapes_under(ax, node)[1].xy @ [1, 1j]
        turn = np.angle((arc[0] - centre) / (arc[-1] - centre)) % (2 * np.pi)
        assert turn / (2 * np.pi) == pytest.approx(share)


def test_the_key_of_widths_is_on_the_scale_of_the_lines(ax):
    run = made_up_run(4)
    legend = plots.network(run, ax).get_legend()
    weights = run.edges["mean"].abs().nlargest(3)
    widths = sorted((w for lines in ax.collections for w in lines.get_linewidths()), reverse=True)
    for text, line in list(zip(legend.get_texts(), legend.get_lines(), strict=True))[2:]:
        weight = float(text.get_text().split()[-1])
        assert line.get_linewidth() == pytest.approx(
            np.polyval(np.polyfit(weights, widths, 1), weight)
        )
    assert len(legend.get_lines()) == 5


def test_each_panel_has_its_own_edges_on_one_layout(ax):
    plots.evidence(sometimes_absent(), ax, kind="panels")
    nodes = [text for text in ax.texts if text.get_text() in "abc"]
    places = np.array([text.get_position() for text in nodes]).reshape(3, 3, 2)
    np.testing.assert_allclose(places - places[:, :1], [places[0] - places[0, 0]] * 3, atol=1e-9)
    for panel, pair, lines in zip(places, ([0, 1], [1, 2], [0, 2]), ax.collections, strict=True):
        (line,) = lines.get_segments()
        np.testing.assert_allclose(line[[0, -1]], panel[pair])


def test_intervals_given_inclusion_are_coloured_by_the_verdict(ax):
    plots.intervals(sometimes_absent(), ax, given_inclusion=True)
    assert [t.get_text() for t in ax.get_legend().get_texts()] == ["present, positive", "undecided"]
    assert ax.collections[1].get_segments()[0][0, 0] > 0.8


def test_the_check_of_totals_draws_the_data(ax):
    run = made_up_run(3)
    plots.predictive_check(run, ax, num_draws=20)
    drawn = dict(point for dots in ax.lines for point in dots.get_xydata().tolist())
    shares = np.bincount(run.graph().values.sum(axis=1).astype(int)) / 200
    assert drawn == pytest.approx(dict(enumerate(shares)))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("network", {"groups": {"x": ["a", "z"]}}, "'z', which is not a node"),
        ("network", {"groups": {"x": ["a"], "y": ["a"]}}, "in the groups 'x' and 'y'"),
        ("network", {"groups": ["x", "y", "y"]}, "Give a mapping"),
        ("network", {"labels": {"a": ("b", "First")}}, "both have the short label"),
        ("network", {"labels": {"a": ("Sadness", "Sad")}}, "at most 5"),
        ("network", {"rings": {"a": 0.5}}, "True or False"),
        ("evidence", {"labels": True}, "no nodes to group"),
        ("intervals", {"given_inclusion": True}, "does not select"),
        ("predictive_check", {"check": "shape", "num_draws": 20}, "For this run"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        getattr(plots, name)(made_up_run("abc"), **options)


@pytest.fixture
def folder(tmp_path):
    write_tree(tmp_path / "posterior.nc", sometimes_absent().tree)
    return tmp_path


def test_the_command_writes_every_figure_and_the_words(folder):
    (folder / "nodes.csv").write_text(
        "\ufeffNode;label;group\r\na;$5, <b> or $6;x\r\nb;;x\r\n", "utf-8"
    )
    flags = ["--nodes", str(folder / "nodes.csv"), "--format", "svg", "--all"]
    assert main(["figures", str(folder), *flags]) == 0
    written = folder / "figures"
    stems = {path.stem for path in written.glob("*.svg")}
    assert {"network", "evidence", "intervals", "predictability", "check_total"} < stems
    captions = (written / "captions.txt").read_text("utf-8").split("\n\n")
    assert {caption.partition(":")[0] for caption in captions} == stems
    for stem in ("network", "evidence", "heat_map", "centrality_strength"):
        assert "$5, <b> or $6" in ElementTree.parse(written / f"{stem}.svg").getroot().itertext()
    assert "2 chains of 60 draws" in (written / "methods.txt").read_text("utf-8")
    assert (written / "sample.csv").exists() and (written / "odds_ratios.csv").exists()


def test_by_default_the_command_simulates_nothing(folder, capsys, monkeypatch):
    for name in ("what_if", "predictive_checks", "communities"):
        monkeypatch.delattr(analysis, name)
    monkeypatch.setattr("bayes_egm.cli.figures.save", lambda _, path, dpi: path.touch())
    assert main(["figures", str(folder)]) == 0
    assert {"network.pdf", "methods.txt"} < {path.name for path in (folder / "figures").iterdir()}
    assert "add --all" in capsys.readouterr().out


def test_a_node_file_keeps_names_that_look_like_numbers_gaps_or_totals(tmp_path):
    path = tmp_path / "nodes.csv"
    path.write_text("My nodes\nnode|group|label\n01|1.50|x\nNA|b\n||\nTotal|b|'=y\n")
    groups, labels = read_node_file(path, ["01", "NA", "Total"])
    assert groups == {"01": "1.50", "NA": "b", "Total": "b"} and labels["Total"] == ("", "=y")


def test_groups_get_a_file_each_in_each_format(tmp_path):
    write_tree(tmp_path / "posterior.nc", made_up_run(3, prefixes=("a b", "a.b")).tree)
    flags = ["--only", "network", "--format", "PDF,png", "--dpi", "40", "--no-rings"]
    assert main(["figures", str(tmp_path), "-o", str(tmp_path / "out"), *flags]) == 0
    starts = sorted(path.read_bytes()[1:4] for path in (tmp_path / "out").glob("network*"))
    assert starts == [b"PDF", b"PDF", b"PNG", b"PNG"]
    assert (tmp_path / "out" / "methods.txt").exists()


@pytest.mark.parametrize(
    ("nodes", "flags", "message"),
    [
        ("node,group\nz,x", [], "'z', which is not a node"),
        ("node,group\na,x\na,y", [], "two rows for 'a'"),
        ("node,lable\na,x", [], "has the columns 'node' and 'lable'"),
        ("", [], "has no rows"),
        ("node,label\na,sad, blue", [], "Line 2 has 3 cells, but the table has 2"),
        ("node,short\na,sadness", [], "at most 5"),
        ("node,group\na,x", ["--format", "jpg"], "Choose from pdf, svg, png"),
        ("node,group\na,x", ["--only", "netwrok"], "Choose from network"),
        ("node,group\na,x", ["--only", "effects"], "does not apply"),
        ("node,group\na,x", ["--only", "check", "--all"], "Leave one out"),
        ("node,group\na,x", ["--fdr", "5"], "between 0 and 1"),
    ],
)
def test_the_command_refuses_mistakes(folder, capsys, nodes, flags, message):
    (folder / "nodes.csv").write_text(nodes)
    assert main(["figures", str(folder), "--nodes", str(folder / "nodes.csv"), *flags]) == 2
    assert message in capsys.readouterr().err and not (folder / "figures").exists()
