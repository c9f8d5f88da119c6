import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bayes_egm.plots.chart import Axis, Chart, Curve, Dots
from bayes_egm.plots.graphs import heat_map_chart
from bayes_egm.plots.styles import disc
from bayes_egm.report.svg import to_svg


def parsed(chart):
    return ElementTree.fromstring(to_svg(chart))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.floats(-6, 6), st.floats(-3, 3), st.booleans())
def test_a_dot_stands_at_the_tick_that_names_its_value(magnitude, spread, log):
    low = 10**magnitude
    x, y = Axis.around([low, low * (1 + 10**spread)], log=log), Axis.of_names(["row"])
    texts = parsed(Chart(x, y, [], "ticks")).iter("text")
    ticks = {
        float(t.text.replace(",", "").replace("−", "-")): float(t.get("x"))
        for t in texts
        if t.text != "row"
    }
    assert len(ticks) >= 2
    dots = parsed(Chart(x, y, [Dots(list(ticks), [0] * len(ticks))], "dots")).iter("circle")
    assert [float(dot.get("cx")) for dot in dots] == pytest.approx(list(ticks.values()), abs=0.11)


def test_values_go_right_and_up():
    chart = Chart(
        Axis(0, 4), Axis(1, 100, log=True), [Dots([1], [10**0.5])], "", width=400, height=200
    )
    (dot,) = parsed(chart).iter("circle")
    assert (float(dot.get("cx")), float(dot.get("cy"))) == (100, 150)


def test_a_curve_breaks_at_a_gap():
    curve = Curve(range(5), [0, 1, np.nan, 1, 0])
    (path,) = parsed(Chart(Axis(0, 4), Axis(0, 1), [curve], "", bare=True)).iter("path")
    assert re.findall("[ML]", path.get("d")) == ["M", "L", "M", "L"]


def test_the_heat_map_puts_each_colour_beside_its_names():
    svg = parsed(heat_map_chart(["a", "b", "c"], np.array([1, 0, -1]), np.array([2, 0, 1]), "θ"))
    href = next(svg.iter("image")).get("href")
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(href.partition(",")[2]))), int)
    rows = [t for t in svg.iter("text") if t.text in "abc" and float(t.get("x")) < 0]
    assert [t.text for t in sorted(rows, key=lambda t: float(t.get("y")))] == ["c", "a", "b"]
    blueness = np.round((pixels[..., 2] - pixels[..., 0]) / 130)
    assert blueness.tolist() == [[0, 0, -1], [0, 0, 1], [-1, 1, 0]]


def test_a_disc_is_filled_and_its_name_stays_text():
    marks = disc(1, 1, 0.3, "#abc", 0.25, "<a>")
    *_, inner = parsed(Chart(Axis(0, 3), Axis(0, 3), marks, "", bare=True)).iter("path")
    assert (inner.get("fill"), inner.find("title").text) == ("#abc", "<a>")
