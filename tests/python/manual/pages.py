"""The pages of the manual, and what they are made of."""

import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[3]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]

_FENCED = re.compile(r"^ *(`{3,}|~{3,})(.*)\n((?s:.*?))^ *\1 *$", re.MULTILINE)


class Block(NamedTuple):
    """A fence that opens with "pycon gpu" has that language and that tag."""

    language: str
    tag: str
    text: str


def blocks(page):
    found = []
    for _, opening, text in _FENCED.findall((ROOT / page).read_text()):
        language, _, tag = opening.strip().partition(" ")
        found.append(Block(language, tag, dedent(text)))
    return found


def prose(page):
    return _FENCED.sub("", (ROOT / page).read_text())


def relative_links(page):
    """The path and the anchor of each, either of which may be empty."""
    targets = re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
