import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from report.made_up import AWKWARD_NAMES, made_up_run, true_edges, with_evidence

from bayes_egm import InputError, plots
from bayes_egm.plots import arrows
from bayes_egm.plots.axes import draw
from bayes_egm.plots.chart import BLUE, VERMILION
from bayes_egm.plots.views import GraphView


@pytest.fixture
def ax():
    return Figure(figsize=(7, 6), dpi=60).add_subplot()


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def drawn_intervals(ax):
    """Each named row's (lower, upper)."""
    lines = [line for lines in ax.collections for line in lines.get_segments()]
    return {row_names(ax)[int(a[1])]: (a[0], b[0]) for a, b in lines if a[1] == b[1]}


def drawn_edges(ax):
    """The colour and the width of each line, by the labels nearest to its ends."""
    places = np.array([text.get_position() for text in ax.texts])
    found = {}
    for lines in ax.collections:
        for line, width in zip(lines.get_segments(), lines.get_linewidths(), strict=True):
            ends = [np.linalg.norm(places - line[end], axis=1).argmin() for end in (0, -1)]
            found[tuple(ax.texts[e].get_text() for e in ends)] = (
                to_hex(lines.get_colors()[0]),
                width,
            )
    return found


@pytest.mark.parametrize(
    "layout", ["spring", "circle", dict(a=(0, 0), b=(1, 0), c=(1, 1), d=(0, 1))]
)
def test_the_network_shows_sign_and_weight(ax, layout):
    assert plots.network(made_up_run("abcd"), ax, layout=layout) is ax
    edges = drawn_edges(ax)
    colours = {pair: colour for pair, (colour, _) in edges.items()}
    assert colours == {("a", "b"): BLUE, ("b", "c"): VERMILION, ("c", "d"): BLUE}
    assert edges["a", "b"][1] > edges["b", "c"][1] > edges["c", "d"][1]


def test_all_edges_but_the_masked(ax):
    assert len(drawn_edges(plots.network(made_up_run(4, fixed=[1]), ax, edges="all"))) == 5


def test_the_layout_is_the_same_for_every_seed_and_group():
    def places(run, **options):
        return plots.network(run, Figure().add_subplot(), **options).lines[0].get_xydata().tolist()

    groups = made_up_run(9, prefixes=("a", "b"))
    assert places(made_up_run(9)) == places(made_up_run(9, seed=1))
    assert places(groups, graph="a") == places(groups, graph="b")


def test_fifty_labels_neither_overlap_nor_leave_the_figure():
    ax = plots.network(made_up_run([f"{'A Long Title ' * (j % 3)}{j}" for j in range(50)]))
    pyplot.close(ax.figure)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(box.count_overlaps(boxes[:index]) for index, box in enumerate(boxes))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert min(text.get_fontsize() for text in ax.texts) >= 8


def crossed_names(ax):
    """Those that Matplotlib draws over some line."""
    ax.figure.draw_without_rendering()
    lines = [line for lines in ax.collections for line in lines.get_paths()]
    lines = [
        ax.transData.transform_path(line)
        for line in lines + [c.get_path() for c in ax.lines if c.get_marker() != "o"]
    ]
    return [
        text.get_text()
        for text in ax.texts
        if any(line.intersects_bbox(text.get_window_extent(), filled=False) for line in lines)
    ]


@pytest.mark.parametrize(("size", "stem", "most"), [(16, "trouble sleeping ", 0), (50, "item ", 2)])
def test_names_keep_clear_of_the_lines(size, stem, most):
    run = made_up_run([f"{stem}{j}" for j in range(size)], draws=20)
    j, k = np.triu_indices(size, 1)
    run.tree["posterior"]["theta_edges"].values[..., (k == j + 3) & (j % 2 == 0)] += 0.4
    ax = plots.network(run)
    pyplot.close(ax.figure)
    assert len(crossed_names(ax)) <= most


@pytest.mark.parametrize("layout", ["spring", "circle"])
def test_no_arrow_or_loop_crosses_a_name(layout, monkeypatch):
    monkeypatch.setattr(arrows, "_weights", lambda *_: np.eye(8) + np.eye(8, k=1))
    view = replace(GraphView.of(made_up_run(8), None), layout=layout)
    ax = draw(arrows.temporal_chart(view), Figure(figsize=(8, 7)).add_subplot())
    assert crossed_names(ax) == []


@pytest.mark.parametrize("order", ["columns", "clusters"])
def test_the_heat_map_holds_the_means(ax, order):
    run = made_up_run("edcba", fixed=[1])
    cells, names = plots.heat_map(run, ax, order=order).images[0].get_array(), row_names(ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == names
    for edge in run.edges.drop(1).itertuples():
        assert cells[names.index(edge.source), names.index(edge.target)] == edge.mean
    assert cells.mask.sum() == 5 + 2


def test_intervals_of_the_strongest_edges(ax):
    run = made_up_run("abcd")
    assert row_names(plots.intervals(run, ax, top=3)) == ["a — b", "c — d", "b — c"]
    assert ax.yaxis_inverted()
    assert drawn_intervals(ax)["b — c"] == tuple(run.edges.loc[3, ["lower", "upper"]])


def test_intervals_without_a_graph(ax):
    run = made_up_run(2, prefixes=())
    ends = tuple(run.summary.loc[0, ["lower", "upper"]])
    assert drawn_intervals(plots.intervals(run, ax)) == {"scale": ends}


def test_centrality_intervals_hold_the_sums(ax):
    plots.centrality(made_up_run("abcd"), ax, measure="expected_influence")
    ab, _, _, bc, _, cd = true_edges(4)
    for node, total in {"a": ab, "b": ab + bc, "c": bc + cd, "d": cd}.items():
        lower, upper = drawn_intervals(ax)[node]
        assert lower < total < upper < lower + 0.5


@pytest.mark.parametrize(("group", "reference", "truth"), [("z", "x", 2), ("x", "y", -1)])
def test_group_differences_run_from_the_reference(ax, group, reference, truth):
    run = made_up_run("abcd", prefixes="xyz")
    plots.group_differences(run, ax, group=group, reference=reference, top=1)
    lower, upper = drawn_intervals(ax)["a — b"]
    assert lower < truth < upper
    assert ax.get_xlabel() == f"θ in '{group}' − θ in '{reference}'"


def test_each_kind_of_evidence():
    run = with_evidence(made_up_run("abcd", fixed=[2]), [40, -2, np.nan, 1.5, -1.3, 0.3])
    scatter, network, matrix = Figure().subplots(3)
    plots.evidence(run, scatter)
    assert [list(dots.get_ydata()) for dots in scatter.lines] == [[-2, -1.3], [0.3], [6, 1.5]]
    plots.evidence(run, network, kind="network")
    assert set(drawn_edges(network)) == {("a", "b"), ("b", "c"), ("c", "d")}
    assert drawn_edges(network)["c", "d"][0] not in (BLUE, VERMILION)
    assert plots.evidence(run, matrix, kind="matrix").images[0].get_array()[1, 2] == 1.5


@pytest.mark.parametrize(
    "name", sorted({*plots.__all__} - {"predictive_check", "plan", "temporal"})
)
def test_names_stay_text_with_no_warnings(ax, name, caplog):
    names = [*AWKWARD_NAMES, "नींद"]
    run = made_up_run(
        names, prefixes=("_$men^$", "女") if name == "group_differences" else ("theta",)
    )
    if name == "evidence":
        plots.evidence(with_evidence(run, np.linspace(-3, 3, 45)), ax, kind="network")
    else:
        getattr(plots, name)(run, ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert any("costs $5 or $_{x" in text.get_text() for text in ax.findobj(Text))
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_an_svg_file_keeps_the_names_as_text(ax):
    plots.network(made_up_run(["$a$", "<b>", "é"]), ax)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    assert all(f">{name}</text>" in file.getvalue() for name in ("$a$", "&lt;b&gt;", "é"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("network", {"graph": None}, "graphs are 'x', 'y' and 'z'"),
        ("network", {"layout": "grid"}, "Choose 'auto', 'spring' or 'circle'"),
        ("network", {"layout": {"a": (0, 0)}}, r"no \(x, y\) for 'b'"),
        ("network", {"edges": "some"}, "Choose from supported, present, all"),
        ("network", {"ax": "left"}, "one Matplotlib Axes"),
        ("heat_map", {"order": "rows"}, "Choose from auto, columns, clusters"),
        ("intervals", {"top": 0}, "at least 1"),
        ("centrality", {"measure": "betweenness"}, "Choose from strength"),
        ("evidence", {}, "sample the model ising_groups"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        getattr(plots, name)(made_up_run("abc", prefixes="xyz"), **{"graph": "x"} | options)


@pytest.mark.parametrize(
    ("family", "options", "advice"),
    [
        ("Ising", {}, "model ising_selection"),
        ("ordinal", {}, "model ordinal_selection"),
        ("counts", {}, "model counts_selection"),
        ("ordinal", {"prefixes": "xy"}, "model ordinal_groups"),
        ("mixed", {"prefixes": "xy"}, "`priors.groups`"),
        ("Poisson", {}, "`priors.spike_and_slab`"),
        ("Ising", {"hidden": 1}, "`priors.spike_and_slab`"),
        ("Ising", {"outcomes": ["y"]}, "`priors.spike_and_slab`"),
    ],
)
def test_advice_on_selection_fits_the_run(family, options, advice):
    run = made_up_run(3, **options)
    run.graphs[:] = [replace(g, space=replace(g.space, name=family)) for g in run.graphs]
    with pytest.raises(InputError, match=advice):
        plots.evidence(run, graph=run.graphs[0].prefix)


def test_three_groups_must_be_named():
    with pytest.raises(InputError, match="Name two of them"):
        plots.group_differences(made_up_run(3, prefixes="xyz"))
