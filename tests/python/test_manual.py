import doctest
import re
from pathlib import Path

import pytest

from support import run_python

ROOT = Path(__file__).parents[2]


def test_the_example():
    assert run_python(ROOT / "examples/search.py") == "query 0: row 7 at 0.08\nquery 1: row 42 at 0.08\n"


@pytest.mark.parametrize(
    "page", [page.name for page in sorted(ROOT.glob("docs/*.md")) if "```pycon" in page.read_text()]
)
def test_the_manual_shows_what_happens(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sessions = re.findall(r"```pycon\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(sessions), {}, page, None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 0
    assert results.failed == 0
