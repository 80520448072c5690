import json

import numpy as np
import pytest

from sketchlab.images import encode_png


@pytest.fixture
def folders(tmp_path, texture):
    """Five references, and their exact copies under names that sort in another order."""
    references, candidates = tmp_path / "references", tmp_path / "candidates"
    references.mkdir()
    candidates.mkdir()
    for number in range(8, 13):
        (references / f"sketch{number:03}.png").write_bytes(encode_png(texture(number)))
        (candidates / f"{number}.png").write_bytes(encode_png(texture(number)))
    return references, candidates


def test_two_files_give_fractions_in_json_and_percent_in_a_table(cli, golden):
    files = golden / "strokes-200x250.png", golden / "strokes-shifted-200x250.png"
    scoot, fsim = pytest.approx(0.768452349873, abs=1e-9), pytest.approx(0.698566881401, abs=1e-6)  # FSIM is float32
    assert json.loads(cli("score", *files, "--json").out) == {"count": 1, "scoot": scoot, "fsim": fsim}
    assert cli("score", *files).out.split()[-3:] == ["1", "76.85%", "69.86%"]


def test_folders_are_paired_by_name(cli, folders):
    scores = json.loads(cli("score", *folders, "--metrics", "FSIM, nlda", "--json").out)
    assert scores == pytest.approx({"count": 5, "fsim": 1, "nlda": 1, "nlda_seed": 0})


def test_a_flat_image_gives_null_and_is_named(cli, folders):
    (folders[1] / "9.png").write_bytes(encode_png(np.zeros((40, 32, 1), np.uint8)))
    ended = cli("score", *folders, "--json")
    assert json.loads(ended.out) == {"count": 5, "scoot": None, "fsim": None}
    assert str(folders[1] / "9.png") in ended.err
    assert ended.err.count(".png") == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "9.png has no partner"),
        (b"text", "sketch009.png cannot be read"),
        (encode_png(np.eye(8, dtype=np.uint8)[..., None]), "sketch009.png is 8x8"),
    ],
    ids=["missing", "broken", "tiny"],
)
def test_a_bad_reference_is_named(cli, folders, content, message):
    path = folders[0] / "sketch009.png"
    path.unlink()
    if content:
        path.write_bytes(content)
    ended = cli("score", *folders, "--json")
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["references", "nowhere"], "nowhere does not exist"),
        (["references", "candidates/9.png"], "two files, or two folders"),
        (["references", "."], "holds no images"),
        (["references", "candidates", "--metrics", "fism"], "Did you mean fsim?"),
        (["references", "candidates", "--metrics", ","], "--metrics is empty"),
    ],
)
def test_bad_arguments_are_explained(cli, folders, monkeypatch, arguments, message):
    monkeypatch.chdir(folders[0].parent)
    ended = cli("score", *arguments)
    assert ended.status == 2
    assert message in ended.err
