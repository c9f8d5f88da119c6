import pytest
from report.browser import EXECUTABLE, Browser
from report.made_up import AWKWARD_NAMES, made_up_run

from bayes_egm.report import write_report

pytestmark = pytest.mark.skipif(EXECUTABLE is None, reason="needs Chromium on PATH")

# Every text in a picture that is cut off, is tiny, or overlaps another.
ILLEGIBLE = """
[...document.querySelectorAll("svg")].flatMap(svg => {
  const frame = svg.getBoundingClientRect(), found = [];
  const texts = [...svg.querySelectorAll("text")]
    .map(t => [t.textContent, t.getBoundingClientRect()]);
  for (const [index, [text, a]] of texts.entries()) {
    if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1
        || a.bottom > frame.bottom + 1) found.push(`cut off: ${text}`);
    if (Math.min(a.width, a.height) < 8 && text.length > 2) found.push(`tiny: ${text}`);
    for (const [other, b] of texts.slice(0, index))
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
          && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2)
        found.push(`${text} on ${other}`);
  }
  return found;
})
""".strip()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.mark.parametrize("size", [3, 16, 50])
def test_the_page_loads_cleanly_and_is_legible(browser, tmp_path, size):
    films = [f"{'The Long Film ' * (j % 4)}No. {j}" for j in range(size)]
    write_report(made_up_run([*AWKWARD_NAMES, *films][:size]), tmp_path / "report.html")
    browser.resize(1100)
    assert browser.load(tmp_path / "report.html") == ([], [])
    assert browser.evaluate("document.querySelectorAll('#network circle').length") == size
    assert browser.evaluate("document.scripts.length") == 0
    assert browser.evaluate(ILLEGIBLE) == []
    browser.resize(400)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_large_network_can_be_shown_at_full_size(browser, tmp_path):
    names = [f"{'W' * 27}{j}" for j in range(160)]
    write_report(made_up_run(names, draws=8), tmp_path / "report.html")
    browser.resize(1100)
    browser.load(tmp_path / "report.html")
    zoom = "document.querySelector('#network svg').getScreenCTM().a"
    assert browser.evaluate(zoom) < 0.8
    click = "document.querySelector('#network input').click()"
    assert browser.evaluate(f"{click}, {zoom}") == pytest.approx(1, abs=0.01)


def test_the_checks_notice_a_bad_page(browser, tmp_path):
    page = tmp_path / "bad.html"
    texts = '<text y="20">a long line</text><text y="22">two</text>'
    page.write_text(f'<img src="absent.png"><svg width="40" height="50">{texts}</svg>')
    console, requests = browser.load(page)
    assert console
    assert requests == [(tmp_path / "absent.png").as_uri()]
    assert browser.evaluate(ILLEGIBLE) == [
        "cut off: a long line",
        "two on a long line",
    ]
