import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError


def test_a_sound_set_is_summarised(cli, faces):
    outcome = cli("data", faces)
    assert outcome.status == 0
    assert "train 3 3 12x10 (3) test 2 2 9x14 (2) No problems." in " ".join(outcome.out.split())


def test_problems_are_listed_in_full_and_give_status_2(cli, faces):
    (faces / "train/sketches/anna.png").unlink()
    (faces / "test/photos/dev.png").write_text("not an image")
    outcome = cli("data", faces, "--json")
    result = json.loads(outcome.out)
    assert (outcome.status, len(result["pairs"])) == (2, 4)
    assert result["pairs"][0] == {
        "split": "train",
        "photo": str(faces / "train/photos/Ben.png"),
        "sketch": str(faces / "train/sketches/Ben.png"),
        "mask": str(faces / "train/masks/Ben.png"),
        "set": "",
        "name": "Ben",
        "photo_side": None,
    }
    unpaired, damaged = result["problems"]
    assert "anna.png has no partner" in unpaired
    assert "dev.png cannot be read" in damaged
    assert damaged in cli("data", faces).out


def test_the_mask_layout_is_applied(cli, faces):
    Image.new("L", (10, 12), 17).save(faces / "train/masks/anna.png")
    assert cli("data", faces).status == 2
    assert cli("data", faces, "--mask-layout", "bisenet19").status == 0
    assert "Did you mean bisenet19?" in cli("data", faces, "--mask-layout", "bisenet").err


def test_a_photo_in_both_splits_is_noted(cli, faces):
    for path in faces.glob("train/*/anna.png"):
        shutil.copy(path, faces / "test" / path.parent.name / "twin.png")
    result = json.loads(cli("data", faces, "--json").out)
    assert result["overlap"] == {"photos": [["twin", "anna"]], "sketches": [["twin", "anna"]]}
    assert ["twin (as anna)" in note for note in result["notes"]] == [True, True]


def test_the_contact_sheet_goes_to_the_cache_unless_a_file_is_named(cli, faces, tmp_path):
    before = sorted(faces.rglob("*"))
    path = Path(cli("data", faces).out.partition("Contact sheet: ")[2].strip())
    assert path.is_relative_to(tmp_path / "cache")
    assert sorted(faces.rglob("*")) == before
    cli("data", faces, "--sheet", tmp_path / "out/sheet.png")
    assert Image.open(tmp_path / "out/sheet.png").tobytes() == Image.open(path).tobytes()
    assert "--sheet" in cli("data", faces, "--sheet", tmp_path / "sheet.xyz").err


def test_the_contact_sheet_shows_sketches_and_masks(cli, faces):
    sheets = {cli("data", faces).out}
    for role in ("sketches", "masks"):
        path = faces / "test" / role / "eve.png"
        Image.open(path).rotate(180).save(path)
        sheets.add(cli("data", faces).out)
    assert len(sheets) == 3  # a sheet is named by its pixels


def test_sets_are_counted_apart_and_can_be_chosen(cli, tmp_path, add_pairs):
    for name in ("north", "south", "west"):
        add_pairs(tmp_path / name, [f"{name}{number}" for number in range(5)])
    result = json.loads(cli("data", tmp_path, "--json", "--sets", "north,West").out)
    assert {name: splits["train"]["pairs"] for name, splits in result["sets"].items()} == {"north": 4, "west": 4}
    assert result["splits"]["test"] == {"pairs": 2, "masks": 0, "sizes": {"12x10": 2}}


def test_folders_whose_names_never_pair_are_one_problem_and_no_missing_split(cli, tmp_path, add_pairs):
    for split, people in (("Training", "abc"), ("Testing", "de")):
        add_pairs(tmp_path / "AR", people, folders=(f"{split} Photos", f"{split} Sketches"))
    add_pairs(tmp_path / "CUHK Students/Training", "fghij")
    test = add_pairs(tmp_path / "CUHK Students/Testing", [f"f-{number:03}-01" for number in range(100)])
    for number, path in enumerate(sorted(test.glob("sketches/*"))):
        path.rename(path.with_stem(str(number)))
    result = json.loads(cli("data", tmp_path, "--json").out)
    [problem] = result["problems"]
    assert f"None of the 100 files in {test / 'photos'} (f-000-01.png, " in problem
    assert f"100 files in {test / 'sketches'} (0.png, " in problem
    assert not any("no test split" in note for note in result["notes"])
    assert result["sets"]["AR"]["test"]["pairs"] == 2


def test_each_kind_of_problem_is_said_once_with_a_count(cli, tmp_path, add_pairs):
    add_pairs(tmp_path, [f"p{number:03}" for number in range(120)], masks=True)
    for number in range(100):
        (tmp_path / f"masks/p{number:03}.png").write_text("not an image")
    for number in range(100, 110):
        Image.new("L", (number, 9)).save(tmp_path / f"sketches/p{number}.png")
    result = json.loads(cli("data", tmp_path, "--json").out)
    assert [problem.partition(" of one kind")[0] for problem in result["problems"]] == ["100", "10"]
    assert [problem.count("cannot be read") for problem in result["problems"]] == [3, 0]
    assert len(result["all_problems"]) == 110
    with pytest.raises(UserError) as error:
        prepare(tmp_path)
    assert str(error.value).splitlines()[1:] == [f"- {problem}" for problem in result["problems"]]
