import json
import shutil

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from pairs import write_pairs
from sketchlab.data.dataset import prepare
from sketchlab.images import encode_png, grey, resize, rgb, to_pillow
from sketchlab.metrics.scorer import Scorer, summarise
from studies import TINY, run_without_ray

RESNET = "timm/resnet18.a1_in1k"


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


def test_a_pair_that_cannot_be_read_is_not_left_out(cli, folders):
    for folder in folders:
        (folder / "13.heic").write_bytes(b"\0\0\0\x18ftypheic")
    ended = cli("score", *folders)
    assert ended.status == 2
    assert "13.heic cannot be read" in ended.err


def test_ink_on_nothing_is_scored_on_white(cli, folders, texture):
    Image.fromarray(np.dstack([0 * texture(9), 255 - texture(9)])).save(folders[1] / "9.png")
    assert json.loads(cli("score", *folders, "--json").out) == pytest.approx({"count": 5, "scoot": 1, "fsim": 1})


def padded(image, size, **options):
    margins = [((full - side) // 2, (full - side + 1) // 2) for full, side in zip(size, image.shape, strict=False)]
    return np.pad(image, [*margins, (0, 0)], **options)


SHAPES = {
    "as CA-GAN pads": (lambda image: padded(image, (256, 256), constant_values=128), None),
    "on white": (lambda image: padded(image, (256, 256), constant_values=255), None),
    "mirrored": (lambda image: padded(image, (286, 286), mode="reflect"), None),
    "to a multiple of 16": (lambda image: padded(image, (256, 208)), None),
    "letterboxed": (lambda image: padded(resize(image, (256, 205)), (256, 256)), (256, 205)),
    "stretched": (lambda image: resize(image, (256, 256)), (256, 256)),
    "stretched a little": (lambda image: resize(image, (128, 96)), (128, 96)),
    "smaller": (lambda image: resize(image, (128, 102)), (128, 102)),
}


@pytest.fixture
def score_pair(cli, tmp_path):
    def score(reference, candidate, *options):
        for name, image in (("reference.png", reference), ("candidate.png", candidate)):
            (tmp_path / name).write_bytes(encode_png(image))
        return cli("score", tmp_path / "reference.png", tmp_path / "candidate.png", "--json", *options)

    return score


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["sketch", "photo"])
def test_a_candidate_of_another_shape_is_laid_over_its_reference(score_pair, shape, kind):
    faces, (reshape, size) = prepare(None), SHAPES[shape]
    reference, candidate = faces.sketch(0), grey(getattr(faces, kind)(0))
    plain = resize(resize(candidate, size), (250, 200)) if size else candidate
    assert json.loads(score_pair(reference, reshape(candidate)).out) == json.loads(score_pair(reference, plain).out)


@pytest.mark.parametrize("shape", ["cropped", "turned", "in a corner", "unrelated", "to 16", "to 8", "trimmed"])
def test_a_candidate_whose_fit_does_not_show_is_refused(score_pair, shape, texture):
    reference = prepare(None).sketch(0)
    candidate = {
        "cropped": reference[25:225],
        "turned": np.rot90(reference),
        "in a corner": np.pad(reference, ((0, 6), (0, 56), (0, 0))),
        "to 16": np.pad(reference, ((0, 6), (0, 8), (0, 0))),
        "to 8": np.pad(reference, ((0, 6), (0, 0), (0, 0))),
        "trimmed": reference[:248, :192],
        "unrelated": texture(0, (256, 256)),
    }[shape]
    ended = score_pair(reference, candidate)
    assert (ended.status, ended.out) == (2, "")
    assert all(words in ended.err for words in ("candidate.png is", "250x200", "--fit"))


@pytest.mark.parametrize("side", [206, 236])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_padding_is_found_though_the_proportions_match(score_pair, side, level):
    square = prepare(None).sketch(0)[25:225]
    ended = score_pair(square, padded(square, (side, side), constant_values=level))
    assert json.loads(ended.out) == pytest.approx({"count": 1, "scoot": 1, "fsim": 1})
    assert "--fit pad" in ended.err
    in_a_corner = np.pad(square, ((0, side - 200), (0, side - 200), (0, 0)), constant_values=level)
    assert score_pair(square, in_a_corner).status == 2
    larger = resize(square, (side, side))
    assert score_pair(square, larger).out == score_pair(square, larger, "--fit", "resize").out


def test_a_fit_that_is_named_holds(score_pair, texture):
    reference, candidate = texture(0), texture(1, (64, 64))
    for fit, part in [("resize", np.s_[:]), ("pad", np.s_[12:52, 16:48]), ("letterbox", np.s_[:, 6:57])]:
        expected = score_pair(reference, resize(candidate[part], (40, 32))).out
        assert json.loads(score_pair(reference, candidate, "--fit", fit).out) == json.loads(expected)


def test_real_drawings_that_were_stretched_a_little_are_scored(cli, shared):
    folders = shared / "data/cufs/CUHK_student_test/sketches", shared / "data/drawings/patch"
    found, named = (cli("score", *folders, "--metrics", "scoot", *fit) for fit in ([], ["--fit", "resize"]))
    assert (found.status, found.out) == (0, named.out)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["tinted sketches", "photos", "grey photos", "grey candidates"])
def test_fid_is_the_studys(cli, tmp_path, case, monkeypatch):
    faces, pairs, marks = prepare(None), [], PngImagePlugin.PngInfo()
    if case == "grey photos":
        marks.add_text("sketchlab model", "as `draw` signs")
    for row in range(3):
        photo, sketch = faces.photo(row), faces.sketch(row)
        sepia = (sketch * [1, 0.9, 0.7]).astype(np.uint8)
        # The file, what a study makes of it, and the drawing.
        file, reference, candidate = {
            "tinted sketches": (sepia, grey(sepia), faces.sketch(row + 3)),
            "photos": (photo, photo, faces.photo(row + 3)),
            "grey photos": (grey(photo), rgb(grey(photo)), faces.photo(row + 3)),
            "grey candidates": (photo, photo, sketch),
        }[case]
        pairs.append((reference, candidate))
        for folder, image in (("references", file), ("drawn", candidate)):
            (tmp_path / folder).mkdir(exist_ok=True)
            to_pillow(image).save(tmp_path / folder / f"{row}.png", pnginfo=marks)
    monkeypatch.chdir(tmp_path)
    command = ["score", "references", "drawn", "--metrics", "fid", "--fid-network", RESNET, "--json"]
    if case == "grey candidates":
        refused = cli(*command)
        assert (refused.status, "--direction" in refused.err) == (2, True)
        command += ["--direction", "sketch-to-photo"]
    assert json.loads(cli(*command).out)["fid"] == summarise(Scorer(["fid"], RESNET).measure(pairs))["fid"]


def test_with_the_inputs_it_gives_the_gain_that_a_study_gives(cli, tmp_path):
    faces = write_pairs(tmp_path / "faces", train=8)
    keys = TINY | {"eval.size": None, "eval.gain": "scoot,ssim,lpips"}
    record = run_without_ray({"name": "s", "base": keys}, tmp_path, data=faces)
    [run] = record.state.active()
    [archive] = (each for each in record.run_folder(run.id).local.glob("*.zip") if "plain" not in each.name)
    shutil.unpack_archive(archive, tmp_path / "drawn")
    arguments = "score", faces / "test/sketches", tmp_path / "drawn", "--input", faces / "test/photos"
    found = json.loads(cli(*arguments, "--json").out)
    assert {name: found[name] for name in run.test.scores} == pytest.approx(run.test.scores)
    assert f"{found['gain']:.4f}" in cli(*arguments).out
    only = json.loads(cli(*arguments, "--gain", "FSIM", "--metrics", "gain", "--json").out)
    assert only["gain"] == pytest.approx(found["fsim"] / found["untouched"]["fsim"])
    refused = cli(*arguments[:3], "--metrics", "gain")
    assert (refused.status, "--input" in refused.err) == (2, True)
