"""A test split that the user gave is read, or refused. None is drawn in its place."""

import json

import pytest

from sketchlab.data.discovery import discover

PEOPLE = "abcdefghij"
TRAIN, TEST = PEOPLE[:7], PEOPLE[7:]


def names_in_test(listing):
    assert listing.problems == []
    assert not any("were drawn" in note for note in listing.notes)
    return "".join(pair.name for pair in listing.pairs if pair.split == "test")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("{}_list.txt", "{}.png"),
        ("list_{}.txt", "{}"),
        ("{}List.TXT", "photos/{0}.png sketches/{0}.png"),
        ("{}ing-files.lst", "{}.jpg 3"),
        ("{}.flist", "/home/anna/photos/{}.png"),
        ("{}_names.csv", "{},30"),
        ("{}.csv", "0,{}.png"),
        ("splits/{}.txt", "{}"),
        ("{}_list.txt", "photos/{0}.png||sketches/{0}.png||7"),
    ],
)
def test_the_usual_lists_are_read(tmp_path, add_pairs, name, line):
    add_pairs(tmp_path, PEOPLE)
    for split, people in (("train", TRAIN), ("test", TEST)):
        (path := tmp_path / name.format(split)).parent.mkdir(exist_ok=True)
        path.write_text("\n".join(map(line.format, people)))
    assert names_in_test(discover(tmp_path)) == TEST


def test_a_plain_list_wins_over_others_of_its_split(tmp_path, add_pairs):
    add_pairs(tmp_path, PEOPLE)
    for name, people in {"test.txt": TEST, "test_list.txt": "a", "test_small.txt": "b"}.items():
        (tmp_path / name).write_text("\n".join(people))
    assert names_in_test(discover(tmp_path)) == TEST


def test_a_column_of_splits_is_read_under_any_title(tmp_path, add_pairs):
    add_pairs(tmp_path, PEOPLE)
    rows = [f"photos/{name}.png,sketches/{name}.png,{'Test' if name in TEST else 'Train'}" for name in PEOPLE]
    (tmp_path / "pairs.csv").write_text("\n".join(["photo,sketch,usage", *rows]))
    assert names_in_test(discover(tmp_path)) == TEST


@pytest.mark.parametrize("home", ["", "faces", "train"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("splits.json", json.dumps({"train": [0, 1], "test": [2]})),
        ("test_idx.mat", ""),
        ("test_list.txt", ""),
        ("fold1_test.txt", "h.png\ni.png"),
        ("test", "h.png\ni.png"),
        ("annotations/test_list.txt", "h.png\ni.png"),
        ("photos/test.txt", "h.png\ni.png"),
        ("ImageSets/Main/test.txt", "h\ni"),
        ("list_eval_partition.txt", "a.png 0\nh.png 2"),
        ("metadata.csv", "\n".join(f"{name}.png,{'test' if name in TEST else 'train'}" for name in PEOPLE)),
    ],
)
def test_a_list_that_is_not_understood_is_a_problem(tmp_path, add_pairs, home, name, text):
    add_pairs(tmp_path / home, PEOPLE)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    listing = discover(tmp_path)
    assert [f"{name} seems to give a test split" in problem for problem in listing.problems] == [True]
    assert listing.notes == []


def test_the_lists_of_another_set_do_not_stop_a_draw(tmp_path, add_pairs):
    add_pairs(tmp_path / "plain", PEOPLE)
    (add_pairs(tmp_path / "listed", PEOPLE) / "test.txt").write_text("a")
    listing = discover(tmp_path)
    assert (listing.problems, sum(pair.split == "test" for pair in listing.pairs)) == ([], 3)


def test_other_texts_do_not_stop_a_draw(tmp_path, add_pairs):
    before = discover(add_pairs(tmp_path, PEOPLE))
    (tmp_path / "README.txt").write_text("There is no test split. a.png is blurred.")
    (tmp_path / "latest.txt").write_text("a.png")
    (tmp_path / "test_log.txt").write_text("loss 0.3")
    (tmp_path / "ages.csv").write_bytes("\n".join(f"{name}.png,3\xe9" for name in PEOPLE).encode("latin-1"))
    (tmp_path / "record").mkdir()
    (tmp_path / "record/0000007.json").write_text(json.dumps({"test": list(PEOPLE)}))
    assert discover(tmp_path) == before


@pytest.mark.parametrize(
    ("train", "test", "folders"),
    [
        ("train", "eval", ("photos", "sketches")),
        ("train", "test_set", ("photos", "sketches")),
        ("train", "test", ("input", "target")),
        ("TrainData", "TestData", ("photos", "sketches")),
        ("train2017", "test2017", ("photos", "sketches")),
    ],
)
def test_a_test_folder_that_is_not_understood_is_a_problem(tmp_path, add_pairs, train, test, folders):
    add_pairs(tmp_path / train, TRAIN)
    add_pairs(tmp_path / test, TEST, folders=folders)
    assert "seems to be a test split" in "".join(discover(tmp_path).problems)


def test_trainset_and_testset_are_splits(tmp_path, add_pairs):
    add_pairs(tmp_path / "TrainSet", TRAIN)
    add_pairs(tmp_path / "TestSet", TEST)
    assert names_in_test(discover(tmp_path)) == TEST
