"""Files that decode well, but do not show what their place says."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError


def scanned(image):
    return Image.fromarray(np.random.default_rng(0).normal(245, 2, image.size[::-1]).astype(np.uint8))


def in_sepia(image):
    return ImageOps.colorize(image, "#402000", "#f0e0b0")


def swap(folder):
    (folder / "photos").rename(folder / "spare")
    (folder / "sketches").rename(folder / "photos")
    (folder / "spare").rename(folder / "sketches")


@pytest.fixture
def refused(cli):
    """Checks that a study and `sketchlab data` both refuse the folder."""

    def check(folder, expected):
        with pytest.raises(UserError, match=expected) as error:
            prepare(folder)
        outcome = cli("data", folder)
        assert outcome.status == 2
        assert str(error.value).splitlines()[1].removeprefix("- ") in outcome.out

    return check


@pytest.mark.parametrize("blank", [lambda image: Image.new("RGB", image.size, "white"), scanned])
@pytest.mark.parametrize(("split", "role"), [("train", "sketch"), ("test", "sketch"), ("test", "photo")])
def test_one_blank_picture_is_refused(tmp_path, add_cartoons, refused, split, role, blank):
    add_cartoons(tmp_path / "train", range(3))
    add_cartoons(tmp_path / "test", (3, 4))
    add_cartoons(tmp_path / split, {"empty": 5}, **{role: blank})
    refused(tmp_path, rf"The {role} in .*empty\.png is blank")


@pytest.mark.parametrize(
    ("folder", "numbers"), [("train", range(8)), ("test", range(8, 11)), ("train", [2]), ("other_test", (12, 13))]
)
def test_inverted_sketches_among_others_are_refused(tmp_path, add_cartoons, refused, folder, numbers):
    add_cartoons(tmp_path / "own_train", range(8))
    add_cartoons(tmp_path / "own_test", range(8, 11))
    add_cartoons(tmp_path / (folder if "_" in folder else f"own_{folder}"), numbers, sketch=ImageOps.invert)
    refused(tmp_path, "sketches are inverted")


@pytest.mark.parametrize("photo", [None, ImageOps.grayscale])
@pytest.mark.parametrize("swapped", [["train", "test"], ["test"]])
def test_swapped_folders_are_refused_unless_confirmed(tmp_path, add_cartoons, refused, swapped, photo):
    add_cartoons(tmp_path / "train", range(10), photo)
    add_cartoons(tmp_path / "test", range(10, 20), photo)
    for split in swapped:
        swap(tmp_path / split)
    (tmp_path / "order.txt").write_text("sketch photo")
    refused(tmp_path, r"look swapped in \d+ of the 10 test pairs")
    if len(swapped) == 2:
        (tmp_path / "order.txt").write_text("photo sketch")
        assert len(prepare(tmp_path)) == 20


def test_a_minority_of_mixed_up_pairs_is_refused(tmp_path, add_cartoons, refused):
    add_cartoons(tmp_path / "test", (10, 11))
    swap(add_cartoons(tmp_path / "train", range(4)))
    add_cartoons(tmp_path / "train", range(4, 10))
    refused(tmp_path, "look swapped in 4 of the 10 train pairs")
    add_cartoons(tmp_path / "train", range(4))
    for name in ("p00.png", "p01.png", "p02.png"):
        shutil.copy(tmp_path / "train/photos" / name, tmp_path / "train/sketches")
    refused(tmp_path, "In 3 of the 10 train pairs, the sketch is the photo again")


def test_photos_in_place_of_the_sketches_are_refused(tmp_path, add_cartoons, refused):
    add_cartoons(tmp_path / "train", range(3))
    add_cartoons(tmp_path / "test", (3, 4))
    shutil.copytree(tmp_path / "test/photos", tmp_path / "test/sketches", dirs_exist_ok=True)
    refused(tmp_path, "2 test pairs, the sketch is the photo again")


@pytest.mark.parametrize("photo", [None, ImageOps.grayscale])
@pytest.mark.parametrize(
    "sketch", [in_sepia, ImageOps.invert, lambda image: ImageOps.expand(ImageOps.crop(image, 15), 15, "black")]
)
def test_unusual_styles_are_accepted(tmp_path, add_cartoons, photo, sketch):
    add_cartoons(tmp_path / "unusual", range(25), photo, sketch)
    add_cartoons(tmp_path / "usual", range(25, 30))
    assert len(prepare(tmp_path)) == 30


@pytest.mark.parametrize("order", [None, "photo sketch"])
@pytest.mark.parametrize("count", [2, 3, 4, 5, 6])
def test_strips_of_more_than_two_pictures_are_refused(tmp_path, refused, count, order):
    faces = prepare(None)
    for row in range(5):
        drawings = [np.roll(faces.sketch(row).repeat(3, 2), 2 * shift, 0) for shift in range(count - 1)]
        Image.fromarray(np.hstack([faces.photo(row), *drawings])).save(tmp_path / f"{row}.jpg")
    if order:
        (tmp_path / "order.txt").write_text(order)
    if count == 2:
        assert prepare(tmp_path).size(0) == (250, 200)
    else:
        refused(tmp_path, f"strips of {count} pictures")
