import shutil

import pytest

from sketchlab.data import readers
from sketchlab.data.discovery import discover
from sketchlab.data.pairing import Listing, Pair
from sketchlab.errors import UserError


def names(listing, split):
    return [pair.photo.stem for pair in listing.pairs if pair.split == split]


def test_sets_are_pooled_and_one_with_problems_can_be_left_out(tmp_path, add_pairs):
    for folder, name in [("CUHK_train", "a"), ("CUHK_test", "b"), ("AR/train", "a"), ("AR/test", "c")]:
        add_pairs(tmp_path / "archive" / folder, [name])
    assert [pair.name for pair in discover(tmp_path).pairs] == ["AR/a", "CUHK/a", "AR/c", "CUHK/b"]
    (tmp_path / "archive/AR/test/photos/spare.png").touch()
    assert "spare.png" in discover(tmp_path).problems[0]
    chosen = discover(tmp_path, sets=["cuhk"])
    assert ([pair.name for pair in chosen.pairs], chosen.problems) == (["CUHK/a", "CUHK/b"], [])


def test_a_set_is_split_alike_pooled_and_alone(tmp_path, add_pairs):
    for name in ("one", "two"):
        add_pairs(tmp_path / name, [f"p{number}" for number in range(15)])
    assert names(discover(tmp_path, sets=["one"]), "test") == names(discover(tmp_path / "one"), "test")


def test_a_copy_beside_the_folders_own_set_is_left_out_with_a_note(faces):
    before = discover(faces).pairs
    shutil.copytree(faces / "train", faces / "train_old")
    (faces / "train.csv").write_text("name,age\nanna,30")
    listing = discover(faces)
    assert listing.pairs == before
    assert "left out old" in listing.notes[0]


def test_name_lists_give_the_splits_and_their_mistakes_are_named(tmp_path, add_pairs):
    add_pairs(tmp_path, "abcd")
    (tmp_path / "train.txt").write_text("\ufeffname\r\nphotos\\A.jpg\r\n\r\nb\r\n")
    (tmp_path / "test.txt").write_text("c.png")
    listing = discover(tmp_path)
    assert (names(listing, "train"), names(listing, "test"), listing.problems) == (["a", "b"], ["c"], [])
    assert "d.png: left out" in listing.notes[0]
    (tmp_path / "test.txt").write_text("z.png\nb.png")
    missing, twice = discover(tmp_path).problems
    assert "line 1: z.png names 0 pairs" in missing
    assert "b is in the test list too" in twice


def test_the_usual_folder_names_are_read_in_any_case(tmp_path, add_pairs):
    add_pairs(tmp_path / "Train", ["a"], masks=True, folders=("Images", "ground_truth", "MAT"))
    add_pairs(tmp_path / "test_rename", ["b"], masks=True, folders=("photo", "Sketch", "mask"))
    listing = discover(tmp_path)
    assert [(pair.split, pair.mask.parent.name) for pair in listing.pairs] == [("train", "MAT"), ("test", "mask")]
    assert listing.problems == []


def test_stray_files_change_nothing(faces):
    before = discover(faces)
    shutil.copytree(faces / "train", faces / "__MACOSX")
    for folder in [faces, *faces.glob("t*"), *faces.glob("t*/*")]:
        for stray in (".DS_Store", "Thumbs.db", "._anna.png", "notes.txt"):
            (folder / stray).write_text("stray")
    assert discover(faces) == before


@pytest.mark.parametrize("place", ["", "train"])
def test_a_test_split_is_drawn_by_name(tmp_path, add_pairs, place):
    people = [f"p{n:02}" for n in range(15)]
    add_pairs(tmp_path / "one" / place, people)
    add_pairs(tmp_path / "two", [name.upper() for name in people] + ["another"])
    listing = discover(tmp_path / "one")
    assert len(names(listing, "test")) == 3
    assert "3 of the 15 pairs were drawn" in listing.notes[0]
    assert len({name.upper() for name in names(listing, "test")} & set(names(discover(tmp_path / "two"), "test"))) >= 2


@pytest.mark.parametrize(
    ("removed", "expected"),
    [("train/masks/Ben.png", "Ben.png has no partner"), ("test/masks/*", "test photos")],
)
def test_masks_for_only_some_photos_are_a_problem(faces, removed, expected):
    for path in faces.glob(removed):
        path.unlink()
    [problem] = discover(faces).problems
    assert expected in problem
    assert discover(faces, masks=False).problems == []


@pytest.mark.parametrize(("removed", "expected"), [("test/sketches", "no images in"), ("train", "no train pairs")])
def test_a_missing_part_is_a_problem(faces, removed, expected):
    shutil.rmtree(faces / removed)
    [problem] = discover(faces).problems
    assert expected in problem


def test_two_folders_in_one_role_are_a_problem(faces):
    shutil.copytree(faces / "train/photos", faces / "train/images")
    [problem] = discover(faces).problems
    assert "same role" in problem


def test_a_new_layout_needs_only_an_entry_in_the_table_of_readers(tmp_path, add_pairs, monkeypatch):
    def read(photos, masks):
        return {"": Listing([Pair("train", path, path.parents[1] / "back" / path.name, None) for path in photos])}

    add_pairs(tmp_path / "archive", "abcde", folders=("front", "back"))
    monkeypatch.setattr(readers, "READERS", [readers.Reader(lambda folder: sorted(folder.glob("front/*")), read)])
    for listing in (discover(tmp_path), discover(tmp_path / "archive")):
        assert (len(names(listing, "train")), len(names(listing, "test")), listing.problems) == (4, 1, [])


@pytest.mark.parametrize("place", ["missing", "faces/train/photos"])
def test_an_unknown_layout_shows_the_expected_one(faces, place):
    with pytest.raises(UserError, match="DIR/train/photos"):
        discover(faces.parent / place)
