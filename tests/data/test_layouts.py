"""Whatever the layout, pairing does not depend on file order, letter case, extension or stray files."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from sketchlab.data.dataset import prepare
from sketchlab.data.discovery import discover
from sketchlab.data.folders import mask_folder
from sketchlab.errors import UserError

PEOPLE = {1: "train", 2: "train", 10: "train", 11: "train", 3: "test", 20: "test"}
LAYOUTS = {
    "folders": ("{split}/photos/p{n}", "{split}/sketches/p{n}"),
    "role first": ("photo/{split}/image{n}", "sketch/{split}/sketch_{n:03}"),
    "cuhk": ("CUHK_{split}ing_cropped_photos/photos/f-{n:03}-01", "CUHK_{split}ing_cropped_sketches/F2-{n:03}-01-sz1"),
    "panet": ("CUHK/{renamed}/images/{n}", "CUHK/{renamed}/ground_truth/{n}"),
    "lettered": ("{split}A/{n}_A", "{split}B/{n}_B"),
    "lettered, photo second": ("B/{split}/{n}", "A/{split}/{n}"),
    "photo left": ("{split}/{n}", None),
    "photo right": ("{split}/{n}", None),
    "name lists": ("photos/p{n}", "sketches/p{n}"),
    "fs2k": ("photo/photo1/image{n:04}", "sketch/sketch1/sketch{n:04}"),
    "cagan": ("AR/photos/{n}", "AR/sketches/{other}"),
    "csv": ("one/{n}", "two/{other}"),
    "parquet": ("one/{n}", "two/{other}"),
}


def pattern_of(number):
    """Pictures that differ only in brightness would be copies."""
    return np.random.default_rng(number).random((4, 6)) < 0.5


def photo_of(number):
    pixels = np.full((8, 6, 3), number, np.uint8)
    pixels[4:, :, number % 3][pattern_of(number)] = 250
    return pixels


def sketch_of(number):
    pixels = np.full((8, 6, 3), 100 + number, np.uint8)
    pixels[4:][pattern_of(number)] = 0
    return pixels


def build(root, layout, chance):
    def save(name, pixels):
        spelled = chance.choice([str.upper, str.lower])
        folder, _, stem = name.rpartition("/")
        path = root / respelled(folder) / spelled(stem + chance.choice([".png", ".jpg", ".bmp", ".tiff"]))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, "PNG")

    respelled = chance.choice([str.upper, str.lower, str.title])
    rows = []
    for number, split in chance.sample(list(PEOPLE.items()), len(PEOPLE)):
        words = {"n": number, "other": 21 - number, "split": split, "renamed": split.replace("test", "test_rename")}
        photo, sketch = (pattern and pattern.format(**words) for pattern in LAYOUTS[layout])
        pictures = [photo_of(number), sketch_of(number)]
        if sketch:
            save(photo, pictures[0])
            save(sketch, pictures[1])
        else:
            save(photo, np.hstack(pictures if layout == "photo left" else pictures[::-1]))
        rows.append({"photo": f"{photo}.jpg", "sketch": f"{sketch}.jpg", "split": split})
    write_lists(root, layout, rows)
    for folder in [root, *filter(Path.is_dir, root.rglob("*"))]:
        for stray in chance.sample([".DS_Store", "Thumbs.db", "._1.png", "notes.txt", "__MACOSX/photos/1.png"], 2):
            (folder / stray).parent.mkdir(parents=True, exist_ok=True)
            (folder / stray).write_text("stray")


def write_lists(root, layout, rows):
    if layout == "csv":
        (root / "pairs.csv").write_text("\n".join(map(",".join, [rows[0], *(row.values() for row in rows)])))
    if layout == "parquet":
        parquet.write_table(pa.Table.from_pylist(rows), root / "pairs.parquet")
    for split in ("train", "test"):
        own = [row for row in rows if row["split"] == split]
        if layout == "name lists":
            (root / f"{split}.txt").write_text("\n".join(Path(row["photo"]).name for row in own))
        if layout == "cagan":
            (root / f"list_{split}.txt").write_text("".join(f"{row['photo']}||{row['sketch']}||7\n" for row in own))
        if layout == "fs2k":
            entries = [{"image_name": row["photo"][6:-4], "style": 0} for row in own]
            (root / f"anno_{split}.json").write_text(json.dumps(entries))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_photo_gets_its_own_sketch_and_split(tmp_path, monkeypatch, layout, seed):
    chance = random.Random(f"{layout}{seed}")
    build(tmp_path, layout, chance)
    iterdir = Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: iter(sorted(iterdir(path), key=lambda _: chance.random())))
    dataset = prepare(tmp_path)
    found = [
        (int(dataset.photo(row)[0, 0, 0]), int(dataset.sketch(row)[0, 0, 0]) - 100, split)
        for split in ("train", "test")
        for row in dataset.rows(split)
    ]
    assert sorted(found) == sorted((number, number, split) for number, split in PEOPLE.items())
    assert dataset.names == prepare(tmp_path).names


@pytest.mark.parametrize(("layout", "said"), [("photo right", "the right half was taken"), ("lettered", "A was taken")])
def test_a_side_chosen_by_colour_is_announced(tmp_path, layout, said):
    build(tmp_path, layout, random.Random(0))
    assert said in prepare(tmp_path).notes[0]


@pytest.mark.parametrize("layout", ["fs2k", "lettered"])
def test_masks_are_found_where_the_masks_command_puts_them(tmp_path, layout):
    build(tmp_path, layout, random.Random(0))
    for pair in discover(tmp_path).pairs:
        (folder := mask_folder(pair.photo.parent)).mkdir(exist_ok=True)
        Image.new("L", (6, 8), 7).save(folder / f"{pair.photo.stem}.png")
    assert prepare(tmp_path).masks(0)[0, 0].argmax() == 7


def test_grey_halves_are_asked_about(tmp_path):
    for number in range(3):
        halves = sketch_of(9 * number), sketch_of(100 + 9 * number)
        Image.fromarray(np.hstack(halves)).save(tmp_path / f"{number}.png")
    with pytest.raises(UserError, match=r"Colour does not show.*order\.txt"):
        prepare(tmp_path)
    for order, level in [("Sketch, photo\r\n", 200), ("photo sketch", 100)]:
        (tmp_path / "order.txt").write_text(order)
        assert prepare(tmp_path).photo(0).max() // 100 == level // 100
    (tmp_path / "order.txt").write_text("left")
    assert "must read" in discover(tmp_path).problems[0]


def test_a_changed_annotation_is_noticed_and_a_broken_one_named(tmp_path):
    build(tmp_path, "fs2k", random.Random(0))
    annotation = tmp_path / "anno_test.json"
    assert set(prepare(tmp_path).sets) == {"style0"}
    annotation.write_text(annotation.read_text().replace('"style": 0', '"style": 2'))
    assert prepare(tmp_path).sets[-1] == "style2"
    for text in ("[{", '[{"style": 0}]'):
        annotation.write_text(text)
        with pytest.raises(UserError, match=r"anno_test\.json"):
            prepare(tmp_path)
