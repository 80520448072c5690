import json
import random

import numpy as np
import pytest
from PIL import Image, ImageOps

from sketchlab.data import splits
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError


def halved(image):
    return image.resize((40, 50), Image.Resampling.LANCZOS)


def framed(image):
    return ImageOps.expand(ImageOps.crop(image, 4), 4, "black")


def dimmed(image):
    return image.point(lambda level: 0.8 * level + 10)


def cropped(image):
    return image.crop((1, 1, 79, 99))


def faces_of(dataset, rows):
    """Every name ends in its face's number."""
    return {int(dataset.names[row][-2:]) for row in rows}


def assert_kept_apart(dataset, val=0.3):
    parts = splits.split(dataset, val)
    train, validation, test = (faces_of(dataset, rows) for rows in (parts.train, parts.val, parts.test))
    assert (train & validation, train & test, validation & test) == (set(), set(), set())
    assert min(len(parts.train), len(parts.val), len(parts.test)) >= 2


@pytest.mark.parametrize(
    ("change", "suffix"),
    [(None, ".jpg"), (halved, ".jpg"), *((each, ".png") for each in (None, framed, ImageOps.mirror, dimmed, cropped))],
)
def test_copies_stay_on_one_side_of_both_draws(tmp_path, add_cartoons, cli, change, suffix):
    add_cartoons(tmp_path, range(12))
    add_cartoons(tmp_path, {f"copy{n:02}": n for n in range(12)}, change, change, suffix)
    dataset = prepare(tmp_path)
    assert_kept_apart(dataset)
    shown = json.loads(cli("data", tmp_path, "--json").out)
    assert [(pair["name"], pair["split"]) for pair in shown["pairs"]] == [
        (dataset.names[row], split) for split in ("train", "test") for row in dataset.rows(split)
    ]
    assert (shown["overlap"], shown["notes"]) == ({"photos": [], "sketches": []}, dataset.notes)
    assert "4 of the 24 pairs were drawn" in dataset.notes[0]


@pytest.mark.parametrize("role", ["photo", "sketch"])
def test_a_copy_of_one_picture_of_a_pair_is_enough(tmp_path, add_cartoons, role):
    add_cartoons(tmp_path, range(12))
    add_cartoons(tmp_path, {f"other{n:02}": n for n in range(12)}, **{role: ImageOps.flip})
    assert_kept_apart(prepare(tmp_path))


@pytest.mark.parametrize("seed", range(4))
def test_copies_in_pooled_sets_follow_each_other_and_any_given_split(tmp_path, add_cartoons, seed):
    chance = random.Random(seed)
    for folder, numbers in {"given/train": range(6), "given/val": (6, 7), "given/test": (8, 9)}.items():
        add_cartoons(tmp_path / folder, numbers)
    for name in ("east", "west"):
        add_cartoons(tmp_path / name, {f"{name}{n:02}": n for n in chance.sample(range(24), 18)})
    dataset = prepare(tmp_path)
    assert_kept_apart(dataset)
    assert faces_of(dataset, dataset.rows("test")) >= {8, 9}


def test_copies_of_given_test_pairs_are_not_called_drawn_and_cannot_overrun_the_draw(tmp_path, add_cartoons, cli):
    add_cartoons(tmp_path / "plain", range(10))
    add_cartoons(tmp_path / "given/train", range(20, 24))
    add_cartoons(tmp_path / "given/test", [0, 30])
    note = prepare(tmp_path).notes[0]
    assert "so 1 of the 10 pairs were drawn" in note
    assert "1 joined it as copies" in note
    add_cartoons(tmp_path / "given/test", range(9))
    with pytest.raises(UserError, match=r"plain has no test split, and 9 of its 10 faces are copies.*data\.sets"):
        prepare(tmp_path)
    outcome = cli("data", tmp_path)
    assert (outcome.status, "were drawn" in outcome.out) == (2, False)


def test_padding_does_not_make_faces_copies(tmp_path, add_cartoons):
    def padded(image):
        return ImageOps.expand(image, 70, "black")

    assert prepare(add_cartoons(tmp_path, range(30), padded, padded)).overlap().sketches == list(range(30))


def test_given_validation_pairs_that_are_trained_on_are_not_validated_on(tmp_path, add_cartoons, cli):
    for folder, numbers in {"train": range(8), "val": (7, 8, 9), "test": (10, 11)}.items():
        add_cartoons(tmp_path / folder, numbers)
    dataset = prepare(tmp_path)
    assert faces_of(dataset, splits.split(dataset, 0.15).val) == {8, 9}
    assert (len(splits.split(dataset, 0.15).train), len(splits.split(dataset, 0).train)) == (8, 11)
    shown = json.loads(cli("data", tmp_path, "--json").out)
    assert [pair["name"] for pair in shown["pairs"] if pair["split"] == "val"] == ["p08", "p09"]
    assert shown["notes"][-1].endswith("is a training one: p07.")
    add_cartoons(tmp_path / "train", [8])
    with pytest.raises(UserError, match="one pair that is no copy"):
        splits.split(prepare(tmp_path), 0.15)
    assert_kept_apart(prepare(add_cartoons(tmp_path / "train", [9]).parent))


def test_copies_of_one_face_cannot_be_split(tmp_path, add_cartoons):
    add_cartoons(tmp_path / "train", dict.fromkeys("abcde", 0))
    with pytest.raises(UserError, match="no test pairs"):
        prepare(tmp_path)
    add_cartoons(tmp_path / "test", [1])
    with pytest.raises(UserError, match="copies of so few faces"):
        splits.split(prepare(tmp_path), 0.15)


def test_test_pairs_seen_in_training_are_named_without_reading_pixels(tmp_path, add_cartoons, monkeypatch):
    add_cartoons(tmp_path / "train", range(3))
    add_cartoons(tmp_path / "val", (3, 4))
    add_cartoons(tmp_path / "test", {"both": 0, "new": 5, "new again": 5, "validated": 3}, halved, halved)
    add_cartoons(tmp_path / "test", {"photo": 1}, sketch=ImageOps.flip)
    add_cartoons(tmp_path / "test", {"sketch": 2}, photo=ImageOps.flip)
    dataset = prepare(tmp_path)
    assert splits.seen_in_training(prepare(None)) == []
    monkeypatch.delattr(Image, "fromarray")
    assert splits.seen_in_training(dataset) == ["both", "photo", "sketch", "validated"]


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_finds_what_comparing_all_with_all_finds(seed):
    from sketchlab.data.overlap import _are_same, _similar_rows

    rng = np.random.default_rng(seed)
    originals = 128 + rng.normal(size=(30, 256)) * rng.uniform(10, 50, (30, 1))
    noise = rng.normal(size=(200, 256)) * rng.uniform(0, 4, (200, 1))
    thumbnails = (originals[rng.integers(30, size=200)] + noise).clip(0, 255).astype(np.uint8)
    expected = np.argwhere([_are_same(each, thumbnails) for each in thumbnails]).tolist()
    assert set(_similar_rows(thumbnails)) == set(map(tuple, expected))
    assert 300 < len(expected) < 1200
