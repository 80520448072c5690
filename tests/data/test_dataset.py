import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

from sketchlab.data.dataset import Dataset, prepare, source_and_target
from sketchlab.data.splits import split
from sketchlab.errors import UserError


def half_black(mode, colour):
    image = Image.new(mode, (10, 12), colour)
    image.paste(0, (0, 6, 10, 12))
    return image


def test_rows_hold_the_pixels_of_their_files(faces):
    dataset = prepare(faces)
    assert dataset.names == ["anna", "Ben", "cleo", "dev", "eve"]
    assert (dataset.rows("train"), dataset.rows("test"), dataset.size(3)) == ([0, 1, 2], [3, 4], (9, 14))
    assert_array_equal(dataset.photo(3), Image.open(faces / "test/photos/dev.png"))
    assert_array_equal(dataset.sketch(3)[..., 0], Image.open(faces / "test/sketches/dev.png"))
    assert_array_equal(dataset.masks(3).argmax(2), Image.open(faces / "test/masks/dev.png"))


def test_grey_photos_and_colour_sketches_get_the_usual_channels(faces):
    half_black("L", 9).save(faces / "train/photos/anna.png")
    half_black("RGB", (255, 0, 0)).save(faces / "train/sketches/anna.png")
    dataset = prepare(faces)
    assert (dataset.photo(0)[0, 0].tolist(), dataset.sketch(0)[0, 0].tolist()) == ([9, 9, 9], [76])


def test_the_direction_says_which_picture_is_the_source():
    assert [source_and_target("p", "s", way) for way in ("photo-to-sketch", "sketch-to-photo")] == [
        ("p", "s"),
        ("s", "p"),
    ]


def test_pixels_are_never_copied(faces):
    dataset = prepare(faces)
    assert np.shares_memory(dataset.photo(1), dataset.photo(1))
    assert len(pickle.dumps(dataset)) < dataset.path.stat().st_size / 10
    assert_array_equal(pickle.loads(pickle.dumps(dataset)).photo(1), dataset.photo(1))


def test_an_unchanged_folder_is_not_read_again(faces, monkeypatch):
    first = prepare(faces)
    monkeypatch.delattr(Image, "open")
    monkeypatch.delattr(Path, "read_bytes")
    assert prepare(faces).path == first.path


def test_a_copy_elsewhere_gets_the_same_file(faces, tmp_path, monkeypatch):
    first = prepare(faces)
    shutil.copytree(faces, tmp_path / "copy", copy_function=shutil.copy)
    monkeypatch.setenv("SKETCHLAB_CACHE", str(tmp_path / "other-cache"))
    second = prepare(tmp_path / "copy")
    assert (second.path.name, second.path.read_bytes()) == (first.path.name, first.path.read_bytes())


def test_added_and_removed_pairs_are_noticed(faces, add_pairs):
    prepare(faces)
    add_pairs(faces / "test", ["fay"], masks=True)
    assert prepare(faces).names[3:] == ["dev", "eve", "fay"]
    for path in faces.glob("test/*/dev.png"):
        path.unlink()
    assert prepare(faces).names[3:] == ["eve", "fay"]


def test_a_change_that_keeps_size_and_mtime_is_noticed(faces):
    (faces / "train/sketches/anna.png").unlink()
    for level in (10, 20):
        half_black("L", level).save(faces / "train/sketches/anna.bmp")
        os.utime(faces / "train/sketches/anna.bmp", (1, 1))
        assert prepare(faces).sketch(0).max() == level


def test_a_digest_covers_only_what_it_is_asked_about(faces, add_pairs):
    before = prepare(faces)
    add_pairs(faces / "train", ["aaron"], masks=True)
    half_black("L", 1).save(faces / "train/masks/anna.png")
    half_black("L", 200).save(faces / "train/sketches/cleo.png")
    after = prepare(faces)
    assert after.digest([1, 2], False) == before.digest([0, 1], False) != before.digest([1, 0], False)
    assert after.digest([1, 2], False) == prepare(faces, masks=False).digest([1, 2], False)
    assert after.digest([1], True) != before.digest([0], True)
    assert after.digest([3], False) != before.digest([2], False)


def test_mat_masks_need_a_layout_only_if_masks_are_wanted(faces):
    for path in list(faces.glob("*/masks/*")):
        savemat(path.with_suffix(".mat"), {"res_label": np.eye(19)[np.full(Image.open(path).size[::-1], 2)]})
        path.unlink()
    with pytest.raises(UserError, match=r"data\.mask_layout"):
        prepare(faces)
    assert not prepare(faces, masks=False).has_masks
    assert [prepare(faces, layout).masks(0)[0, 0].argmax() for layout in ("cagan19", "bisenet19")] == [4, 2]


def test_damaged_and_mismatched_files_are_named_together(faces, tmp_path):
    photo = faces / "train/photos/anna.png"
    photo.write_bytes(photo.read_bytes()[:200])
    Image.new("L", (5, 6)).save(faces / "train/sketches/Ben.png")
    Image.new("L", (7, 8), 1).save(faces / "test/masks/eve.png")
    with pytest.raises(UserError, match=r"(?s)anna\.png cannot be read.*Ben\.png is 6x5.*eve\.png is 8x7"):
        prepare(faces)
    assert not list(tmp_path.glob("cache/*.arrow"))


def test_problems_with_names_come_before_decoding(faces, monkeypatch):
    for number in range(7):
        (faces / f"train/sketches/extra{number}.png").touch()
    monkeypatch.delattr(Image, "open")
    with pytest.raises(UserError, match=r"7 of one kind, such as: .*extra0\.png has no partner"):
        prepare(faces)


def test_a_dangling_link_is_named(faces):
    (faces / "train/photos/anna.png").unlink()
    (faces / "train/photos/anna.png").symlink_to("gone.png")
    with pytest.raises(UserError, match=r"anna\.png cannot be read"):
        prepare(faces)


def test_a_file_in_another_format_is_refused(tmp_path):
    pa.ipc.new_file(tmp_path / "other.arrow", pa.schema({"name": pa.string()})).close()
    with pytest.raises(UserError, match="data format"):
        Dataset(tmp_path / "other.arrow")


def test_validation_rows_come_from_training_rows_whatever_the_test_set(tmp_path, add_pairs):
    add_pairs(tmp_path / "train", [f"p{n}" for n in range(88)])
    add_pairs(tmp_path / "test", ["a"])
    splits = split(prepare(tmp_path), 0.15)
    assert (len(splits.train), len(splits.val), splits.test) == (75, 13, (88,))
    assert sorted(splits.train + splits.val) == list(range(88))
    add_pairs(tmp_path / "test", ["b", "p3"])
    assert split(prepare(tmp_path), 0.15).val == splits.val


def test_a_given_validation_split_is_kept_and_other_sets_get_a_drawn_one(tmp_path, add_pairs):
    for folder, people in {"one/train": "abcd", "one/val": "ef", "one/test": "g", "two": "hijklmnopq"}.items():
        add_pairs(tmp_path / folder, people)
    alone, pooled = prepare(tmp_path / "one"), prepare(tmp_path)
    assert [alone.names[row] for row in split(alone, 0.5).val] == ["e", "f"]
    assert len(split(alone, 0).train) == 6
    assert "validation" in alone.notes[0]
    assert sorted(pooled.sets[row] for row in split(pooled, 0.5).val) == ["one"] * 2 + ["two"] * 4


def test_rows_are_found_across_batches(faces, monkeypatch):
    monkeypatch.setattr("sketchlab.data.dataset._BATCH_BYTES", 900)
    dataset = prepare(faces)
    assert pa.ipc.open_file(dataset.path).num_record_batches == 3
    for row, name in enumerate(dataset.names):
        assert_array_equal(dataset.photo(row), Image.open(next(faces.glob(f"*/photos/{name}.png"))))


def test_validation_takes_no_pair_or_at_least_two(faces):
    dataset = prepare(faces)
    assert [len(split(dataset, val).val) for val in (0, 0.01)] == [0, 2]
    for val in (0.9, -0.1):
        with pytest.raises(UserError, match=r"data\.val"):
            split(dataset, val)
