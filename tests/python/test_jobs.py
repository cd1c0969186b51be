"""The examples that do a whole job, on data whose answer is planted."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import nearcode
from support import QUERIES, ROWS, oracle

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def lines_of(*words):
        monkeypatch.setattr("sys.argv", list(words))
        runpy.run_path(EXAMPLES / words[0])
        return capsys.readouterr().out.splitlines()

    monkeypatch.chdir(tmp_path)
    return lines_of


def test_deduplicate(run):
    rows = np.random.default_rng(0).normal(size=(200, 48))
    rows[[90, 150]] = 2 * rows[7] + 0.01
    np.save("rows.npy", rows)
    Path("texts.txt").write_text("".join(f"text {row}\n" for row in range(200)))
    assert run("deduplicate.py", "rows.npy", "texts.txt", "saved")[:5] == [
        "'text 90' repeats 'text 7'",
        "'text 150' repeats 'text 7'",
        "'text 150' repeats 'text 90'",
        "2 of 200 dropped",
        "1.00 text 0",
    ]
    assert set(range(200)) - set(nearcode.load("saved").ids()) == {90, 150}


def test_visual_words(run):
    """Images 0 and 2 have descriptors near the first four rows, and images 1 and 3 near the next four."""
    images = np.arange(400) // 100
    noise = np.random.default_rng(0).normal(size=(400, ROWS.shape[1]))
    np.save("descriptors.npy", ROWS[4 * (images % 2) + np.arange(400) % 4] + noise)
    np.save("images.npy", images)
    assert run("visual_words.py", "descriptors.npy", "images.npy", "8") == [
        f"image {image} is most like image {image ^ 2}, with a cosine of 1.00" for image in range(4)
    ]


def test_recall_curve(run):
    np.save("base.npy", ROWS)
    np.save("queries.npy", QUERIES)
    recalls = [
        float(line.split()[-1]) for line in run("recall_curve.py", "base.npy", "queries.npy", "t.ivecs")
    ]
    assert recalls == sorted(recalls)
    assert recalls[0] < 0.9 < recalls[-1] == 1
    np.testing.assert_array_equal(nearcode.read("t.ivecs"), oracle(ROWS, QUERIES, 10)[1])
