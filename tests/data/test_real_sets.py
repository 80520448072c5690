import csv
import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data.scenes import save
from sketchlab.data import splits as splitting
from sketchlab.data.dataset import prepare
from sketchlab.data.discovery import discover
from sketchlab.errors import UserError

# All that could be read before the checks on pixels. For training, validation and test: hashes of names and pixels.
RECORDED = {
    "cufs": "2ef0be43-3a77278f 6ddb08be-16d082ee 3f5b6c8c-8e8fa7c2",
    "cufs/AR": "58e4d84c-c93afc31 688c560c-a680454a d0c26d07-4fb92bcb",
    "cufs/CUHK_student_test": "00933b48-a4cbe00e c5a83499-87f488ec d01fe002-80a71900",
    "cufs/CUHK_student_train": "c195c54e-a09272d4 f62860d9-19119d48 c70aa524-6d99b653",
    "cuhk": "ce3ef91b-f011f6f5 2cede857-2a6a7538 62b4fa52-00522a0d",
    "cuhk/test": "51d56b92-725e54cf 2a72cde6-1fc99634 668a5e60-aa265277",
    "cuhk/train": "90fd5465-4956f05b 13056e80-c86748e4 e73b0bdb-32682937",
    "cuhk-png.csv": "6ad931dc-fa9f46de 5d0e55a6-eeed3eae 7a8cc9ae-152aaa44",
    "fs2k-sample": "30e2fcd7-cf4f0283 d6ec0469-4829ad26 0c0dbcc5-6c8ec38a",
}


@pytest.mark.parametrize(("folder", "splits"), [("cuhk", ("train", "test")), ("cuhk/train", ("train",))])
def test_cuhk_is_paired_as_published(shared, folder, splits):
    listing = discover(shared / "data" / folder)
    with (shared / "data/cuhk-pairs.csv").open() as file:
        expected = sorted(tuple(row) for row in csv.reader(file) if row[0] in splits)
    assert sorted((p.photo.parts[-3], p.photo.name, p.sketch.name) for p in listing.pairs) == expected
    assert all(pair.mask.stem == pair.photo.stem for pair in listing.pairs)
    if folder == "cuhk":
        assert all(pair.split == pair.photo.parts[-3] for pair in listing.pairs)


@pytest.mark.parametrize(
    ("folder", "counts", "drawn"),
    [
        ("cuhk", {"": (88, 100)}, False),
        ("cuhk/train", {"": (70, 18)}, True),
        ("cufs", {"AR": (100, 23), "CUHK_student": (88, 100)}, False),
        ("cufs/AR", {"": (100, 23)}, False),
        ("cufs/CUHK_student_test", {"": (80, 20)}, True),
        ("fs2k-sample", {"style0": (9, 9), "style1": (9, 8), "style2": (18, 7)}, False),
    ],
)
def test_every_folder_has_its_sets_and_splits(shared, folder, counts, drawn):
    listing = discover(shared / "data" / folder)
    found = Counter((pair.set, pair.split) for pair in listing.pairs)
    assert {name: (found[name, "train"], found[name, "test"]) for name, _ in found} == counts
    assert len({(pair.split, pair.name) for pair in listing.pairs}) == len(listing.pairs)
    assert (listing.problems, any("were drawn" in note for note in listing.notes)) == ([], drawn)


def test_cufs_follows_its_names_and_lists(shared):
    root = shared / "data/cufs"
    pairs = discover(root).pairs
    assert all(pair.sketch == pair.photo.parents[1] / "sketches" / pair.photo.name for pair in pairs)
    tested = {pair.photo for pair in pairs if pair.split == "test"}
    listed = {root / "AR/photos" / name for name in (root / "AR/test.txt").read_text().split()}
    assert tested == listed | set(root.glob("CUHK_student_test/photos/*"))


def test_fs2k_follows_its_annotations(shared):
    root = shared / "data/fs2k-sample"
    expected = {
        (split, f"style{entry['style']}", entry["image_name"], f"sketch{entry['image_name'][5]}")
        for split in ("train", "test")
        for entry in json.loads((root / f"anno_{split}.json").read_text())
    }
    pairs = discover(root).pairs
    assert {(p.split, p.set, f"{p.photo.parent.name}/{p.photo.stem}", p.sketch.parent.name) for p in pairs} == expected
    assert all(pair.photo.stem[-4:] == pair.sketch.stem[-4:] for pair in pairs)
    assert prepare(root, sets=["style1"]).sets == ["style1"] * 17
    with pytest.raises(UserError, match="Did you mean style2"):
        prepare(root, sets=["style 2"])


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["cuhk", "cufs", "fs2k-sample"])
def test_every_file_decodes_and_no_two_people_are_taken_for_one(shared, cli, folder):
    result = json.loads(cli("data", shared / "data" / folder, "--json").out)
    assert (result["problems"], result["overlap"]) == ([], {"photos": [], "sketches": []})


@pytest.mark.slow
@pytest.mark.parametrize("source", RECORDED)
def test_real_sets_keep_their_pairs_splits_and_pixels(shared, source):
    dataset = prepare(shared / "data" / source)

    def hashes(rows):
        names = repr([(dataset.sets[row], dataset.names[row]) for row in rows])
        return f"{hashlib.sha256(names.encode()).hexdigest()[:8]}-{dataset.digest(rows, masks=True)[:8]}"

    assert " ".join(map(hashes, vars(splitting.split(dataset, 0.15)).values())) == RECORDED[source]


@pytest.mark.slow
def test_the_two_copies_of_cuhk_are_kept_together_despite_their_borders(shared):
    dataset = prepare(shared / "data", masks=False)
    validated = {dataset.names[row] for row in splitting.split(dataset, 0.15).val}
    with (shared / "data/cuhk-png.csv").open() as file:
        # Two pairs are cropped differently in the two copies, and so have masks of their own.
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and row["mask"].startswith("cuhk/")]
    sides = Counter(
        (f"cuhk/{Path(row['mask']).stem}" in validated, f"cufs/CUHK_student/{Path(row['photo']).stem}" in validated)
        for row in rows
    )
    assert sides == {(True, True): 17, (False, False): 69}
    assert splitting.seen_in_training(dataset) == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["cufs/AR", "fs2k-sample"])
def test_real_sketches_on_black_with_grey_photos_are_accepted_unless_swapped_or_mixed(shared, tmp_path, source):
    pairs = discover(shared / "data" / source).pairs[-40:]
    greys = [[np.array(Image.open(path).convert("L")) for path in (pair.photo, pair.sketch)] for pair in pairs]

    def written(name, roles, inverted):
        for number, (photo, sketch) in enumerate(greys):
            part = "train" if number % 2 else "test"
            for role, image in zip(roles, (photo, 255 - sketch if part in inverted else sketch), strict=True):
                save(tmp_path / name / part / role / f"{number}.bmp", image)
        return tmp_path / name

    for inverted in ((), ("train", "test")):
        assert len(prepare(written("sound", ("photos", "sketches"), inverted))) == 40
    with pytest.raises(UserError, match="test sketches are inverted"):
        prepare(written("mixed", ("photos", "sketches"), ["test"]))
    with pytest.raises(UserError, match="look swapped"):
        prepare(written("swapped", ("sketches", "photos"), ()))
