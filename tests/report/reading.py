"""A report as a reader gets it: its text by section, its tags and its tables."""

from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.texts: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.rows: dict[str, list[list[str]]] = defaultdict(list)
        self.pictures: list[str] = []
        self._section = self._tag = ""
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._tag = tag
        if tag == "section":
            self._section = dict(attrs)["id"]
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag == "svg":
            self.pictures.append(dict(attrs)["aria-label"])

    def handle_data(self, data):
        if data.strip():
            self.texts[self._section].append((self._tag, data.strip()))
            if self._tag in ("td", "th"):
                self.rows[self._section][-1].append(data.strip())

    @property
    def sections(self) -> list[str]:
        return [name for name in self.texts if name]

    def text(self, section: str) -> str:
        return " ".join(text for _, text in self.texts[section])

    def within(self, section: str, tag: str) -> list[str]:
        return [text for found, text in self.texts[section] if found == tag]

    def drawn_edges(self) -> set[str]:
        """The network's lines, by their tooltips."""
        return {tip.rpartition(":")[0] for tip in self.within("network", "title") if " — " in tip}
