import shutil

import pytest
from PIL import Image

from sketchlab.data.dataset import prepare
from sketchlab.data.discovery import discover
from sketchlab.data.splits import split
from sketchlab.errors import UserError

CLEAN = """photo,sketch,split
photos/anna.png,sketches/b e n.png,train
photos/b e n.png,sketches/zoë 李.png,train
photos/zoë 李.png,sketches/anna.png,test
"""


@pytest.fixture
def listed(tmp_path, add_pairs):
    add_pairs(tmp_path, ["anna", "b e n", "zoë 李"], masks=True)

    def write(text, name="mine.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace(",", " , ").replace("\n", "\n\n,,\n"),
        "My pairs; spring, 2020\n\n" + CLEAN,
        CLEAN.replace("photo,sketch,split", "Image Path,sketchFile,SET").replace("train", "Training"),
        CLEAN.upper().replace("Ë", "E\u0308"),
        CLEAN + "# the end\nphoto,sketch,split\n" + CLEAN.splitlines()[1],
    ],
)
def test_a_list_reads_alike_however_it_was_saved(listed, text):
    listing = discover(listed(text))
    assert listing.problems == []
    assert [(pair.photo.stem, pair.sketch.stem, pair.split) for pair in listing.pairs] == [
        ("anna", "b e n", "train"),
        ("b e n", "zoë 李", "train"),
        ("zoë 李", "anna", "test"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN.replace("sketches/anna", "sketches/nobody"), r"line 4: there is no file .*nobody"),
        (CLEAN.replace("test", "tset"), r"line 4: the split is 'tset'\. Did you mean test"),
        (CLEAN.replace("sketches/anna.png", ""), "line 4: it names no sketch"),
        (CLEAN.replace("sketches/b", "photos/anna.png,train,"), "line 2"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.replace("photo,sketch,split", "image,sketch,input"), "image and input could each be"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("photo,sketch\n", "no train pairs"),
    ],
)
def test_a_mistake_in_a_list_is_named(listed, text, expected):
    with pytest.raises(UserError, match=expected):
        prepare(listed(text))


def test_a_name_that_fits_two_files_is_refused(listed, tmp_path):
    shutil.copy(tmp_path / "photos/anna.png", tmp_path / "photos/anna.bmp")
    assert discover(listed(CLEAN)).problems == []
    assert "could be any of" in discover(listed(CLEAN.replace("photos/anna.png", "photos/anna.jpg"))).problems[0]


def test_a_changed_list_is_noticed(listed):
    before = prepare(listed(CLEAN))
    after = prepare(listed(CLEAN.replace("sketches/b e n", "sketches/anna")))
    assert after.sketch(0).tobytes() == before.sketch(2).tobytes() != before.sketch(0).tobytes()


def test_cagan_lists_give_sets_and_masks(tmp_path, add_pairs):
    for name in ("AR", "CUHK"):
        add_pairs(tmp_path / name, "123", masks=True, folders=("photos", "sketches", "mat"))
    for part, numbers in [("train", "12"), ("test", "3")]:
        lines = [
            f"{s}/photos/{n}.png||{s}/sketches/{n}.png||{s}/mat/{n}.png||9" for s in ("AR", "CUHK") for n in numbers
        ]
        (tmp_path / f"list_{part}.txt").write_text("\n".join(lines))
    dataset = prepare(tmp_path, sets=["CUHK"])
    assert (dataset.names, dataset.rows("test"), dataset.has_masks) == (["CUHK/1", "CUHK/2", "CUHK/3"], [2], True)
    assert sorted(prepare(tmp_path / "list_train.txt").names) == ["AR/1", "AR/2", "CUHK/1", "CUHK/2"]


def test_photos_of_one_name_are_told_apart_and_one_photos_sketches_stay_together(tmp_path, add_pairs):
    for folder in "xy":
        add_pairs(tmp_path / folder, "12345")
    for path in tmp_path.glob("y/photos/*"):
        Image.open(path).rotate(180).save(path)
    rows = [f"{p}/photos/{n}.png,{s}/sketches/{n}.png" for p in "xy" for s in "xy" for n in "12345"]
    (tmp_path / "pairs.csv").write_text("\n".join(["photo,sketch", *rows]))
    dataset = prepare(tmp_path)
    assert len(set(dataset.names)) == 20
    parts = vars(split(dataset, 0.4)).values()
    assert [len({dataset.photo(row).tobytes() for row in rows}) * 2 for rows in parts] == list(map(len, parts))


def test_repeated_rows_are_one_note(listed):
    [note] = discover(listed(CLEAN + CLEAN * 10)).notes
    assert note.startswith("Left out 30 repeated rows")
