import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from scipy import ndimage
from scipy.io import savemat

from data.scenes import TARGETS, Pose, centroid, found_points, load, save, save_points, snapshot
from sketchlab.data.align import TEMPLATE, find_transform, warp_picture
from sketchlab.data.components import from_labels
from sketchlab.data.discovery import discover
from sketchlab.data.landmarks import mask_centres
from sketchlab.data.mask_files import read_masks

TILTED = Pose(degrees=20, scale=1.2, shift=9.3 - 4.6j)


def write_face(home, name="anna", pose=TILTED, landmarks=True, mask=True):
    save(home / "photos" / f"{name}.png", pose.picture())
    save(home / "sketches" / f"{name}-sz1.png", pose.picture())
    if mask:
        save(home / "masks" / f"{name}.png", pose.labels())
    if landmarks:
        save_points(home / "landmarks" / f"{name}.txt", pose.points())


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize(("landmarks", "tolerance"), [(True, 0.1), (False, 0.5)], ids=["landmarks", "masks"])
@pytest.mark.parametrize(
    "pose",
    [
        Pose(shift=17.5 - 11.25j),
        TILTED,
        Pose(degrees=-35, scale=0.5, shift=3.4j, size=(120, 130)),
        Pose(degrees=90, scale=0.8),
        Pose(degrees=180, scale=1.5, shift=-8.7),
        Pose(degrees=-130, scale=3.3, shift=20.2 + 10.9j, size=(531, 550)),
    ],
    ids=lambda pose: f"{pose.degrees} degrees x{pose.scale}",
)
def test_a_moved_face_comes_back_to_the_targets(cli, source, out, pose, landmarks, tolerance):
    write_face(source, pose=pose, landmarks=landmarks)
    assert cli("align", source, "--out", out).status == 0
    for picture in ("photos/anna.png", "sketches/anna-sz1.png"):
        assert load(out / picture).shape == (250, 200, 3)
        assert_allclose(found_points(out / picture), TARGETS, atol=tolerance)
    eyes = load(out / "masks/anna.png") == 3
    assert_allclose([centroid(eyes[:, :100]), centroid(eyes[:, 100:]) + np.array([100, 0])], TARGETS[:2], atol=0.5)


def test_an_aligned_picture_is_left_as_it_is():
    noise = np.random.default_rng(0).integers(0, 256, (250, 200, 3), np.uint8)
    assert_array_equal(warp_picture(noise, find_transform(TEMPLATE, keep_shape=False)), noise)


def test_fine_stripes_shrink_to_grey_and_not_to_moire():
    stripes = np.zeros((1200, 1000, 1), np.uint8)
    stripes[:, ::2] = 255
    warped = warp_picture(stripes, find_transform(TEMPLATE * 4.3 + 40, keep_shape=False))
    assert_allclose(warped, 127.5, atol=4)


def test_beyond_the_source_is_its_paper():
    paper = np.full((80, 80, 1), 230, np.uint8)
    paper[30:50, 30:50] = 0
    warped = warp_picture(paper, find_transform(TEMPLATE - (60, 100), keep_shape=False))
    assert (warped[:90] == 230).all()
    assert warped[140, 100] == 0


@pytest.mark.parametrize(("options", "mouth"), [([], (100, 180)), (["--keep-shape"], (104, 195))])
def test_a_long_face_is_stretched_unless_its_shape_is_kept(cli, source, out, options, mouth):
    write_face(source, pose=Pose(degrees=-100, mouth=104 + 195j), mask=False)
    assert cli("align", source, "--out", out, *options).status == 0
    assert_allclose(found_points(out / "photos/anna.png"), [*TARGETS[:2], mouth], atol=0.1)


def test_landmarks_may_lie_elsewhere_and_count_from_one(cli, tmp_path, source, out):
    write_face(source / "train", landmarks=False, mask=False)
    save_points(tmp_path / "points/train/anna.dat", TILTED.points() + 1)
    save(source / "train/sketches/anna-sz1.png", Pose().picture())
    save_points(tmp_path / "drawn/anna.dat", Pose().points() + 1)
    options = ["--landmarks", tmp_path / "points", "--sketch-landmarks", tmp_path / "drawn", "--one-based"]
    assert cli("align", source, "--out", out, *options).status == 0
    for picture in ("train/photos/anna.png", "train/sketches/anna-sz1.png"):
        assert_allclose(found_points(out / picture), TARGETS, atol=0.1)


@pytest.mark.parametrize(
    "place",
    ["sketches/anna-sz1.txt", "sketch_points/anna.3pts", "landmarks/anna-sz1.csv", "landmarks/sketches/anna.pts"],
)
def test_a_sketch_of_another_size_moves_by_its_own_landmarks(cli, source, out, place):
    write_face(source, mask=False)
    drawn = Pose(degrees=-8, scale=0.9, size=(200, 170))
    save(source / "sketches/anna-sz1.png", drawn.picture())
    refused = cli("align", source, "--out", out)
    assert (refused.status, snapshot(out)) == (2, {})
    assert "anna-sz1.png landmarks of its own" in refused.err

    save_points(source / place, drawn.points())
    assert cli("align", source, "--out", out).status == 0
    for picture in ("photos/anna.png", "sketches/anna-sz1.png"):
        assert_allclose(found_points(out / picture), TARGETS, atol=0.1)


def test_landmarks_that_ignore_the_exif_rotation_are_refused(cli, source, out):
    stored, exif = Pose(degrees=-90, size=(280, 280)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_points(source / "anna.txt", stored.points())
    Image.fromarray(stored.picture()).save(source / "anna.png", exif=exif)
    assert "EXIF rotation of anna.png" in cli("align", source, "--out", out).err

    save_points(source / "anna.txt", Pose(size=(280, 280), shift=-1).points())
    assert cli("align", source, "--out", out).status == 0
    assert_allclose(found_points(out / "photos/anna.png"), TARGETS, atol=0.1)


def test_landmarks_that_miss_the_masks_face_are_refused(cli, source, out):
    write_face(source)
    save_points(source / "landmarks/anna.txt", TILTED.points() / 5)  # found on a thumbnail
    result = cli("align", source, "--out", out)
    assert (result.status, snapshot(out)) == (2, {})
    assert "no face where its points are" in result.err


def test_a_photo_never_borrows_its_sketchs_landmarks(cli, source, out):
    write_face(source, landmarks=False)
    save_points(source / "landmarks/anna-sz1.txt", TILTED.points() + 20)
    assert "0 by landmarks, 1 by masks" in cli("align", source, "--out", out).out
    assert_allclose(found_points(out / "photos/anna.png"), TARGETS, atol=0.5)


def test_the_copy_is_a_data_set_with_the_same_pairs(cli, source, out):
    for split, name in [("train", "anna"), ("train", "ben.v2"), ("test", "anna")]:
        write_face(source / split, name, pose := Pose(degrees=len(split) * 9))
        save(source / split / f"sketches/{name}-sz1.png", 255 - pose.picture().max(2))  # not the photo again
    before = snapshot(source)
    assert cli("align", source, "--out", out).status == 0
    read = [cli("data", folder, "--json") for folder in (source, out)]
    assert read[1].status == 0
    assert json.loads(read[1].out)["pairs"] == json.loads(read[0].out.replace(str(source), str(out)))["pairs"]
    assert_allclose(found_points(out / "test/photos/anna.png"), TARGETS, atol=0.1)
    assert snapshot(source) == before


def test_a_bare_folder_of_photos_is_aligned(cli, source, out):
    save(source / "anna.png", TILTED.picture())
    save_points(source / "anna.txt", TILTED.points())
    assert cli("align", source, "--out", out).status == 0
    assert_allclose(found_points(out / "photos/anna.png"), TARGETS, atol=0.1)


@pytest.mark.parametrize("stray", ["__MACOSX", "__macosx", "@eaDir", "$RECYCLE.BIN", "System Volume Information"])
def test_a_folder_that_a_data_set_ignores_is_no_split(cli, source, out, stray):
    for folder in ("train", stray):
        write_face(source / folder)
    assert cli("align", source, "--out", out).status == 0
    assert [path.name for path in out.iterdir()] == ["train"]


def test_soft_masks_stay_soft(cli, source, out):
    write_face(source, landmarks=False, mask=False)
    helen = np.array([0, 1, 2, 5, 6, 9, 8, 10])[TILTED.labels()]
    (source / "masks").mkdir()
    savemat(source / "masks/anna.mat", {"res_label": ndimage.gaussian_filter(np.eye(11)[helen], (2, 2, 0))})
    assert "--mask-layout" in cli("align", source, "--out", out).err

    assert cli("align", source, "--out", out, "--mask-layout", "helen11").status == 0
    masks = read_masks(out / "masks/anna.mat", "helen11")
    assert len(np.unique(masks[..., 3])) > 50
    assert_allclose(masks.sum(2), 255, atol=3)
    assert_allclose(centroid(masks[:, :100, 3]), TARGETS[0], atol=0.3)


def test_label_maps_keep_their_layout(cli, source, out):
    write_face(source, landmarks=False)
    clothes = 16  # in no component
    save(source / "masks/anna.png", np.uint8([clothes, 1, 2, 5, 10, 13, 11, 17])[TILTED.labels()])
    assert cli("align", source, "--out", out, "--mask-layout", "bisenet19").status == 0
    masks = read_masks(out / "masks/anna.png", "bisenet19")
    assert_allclose(mask_centres(masks), TARGETS, atol=0.5)
    assert masks[..., 1:].sum() / 255 == pytest.approx(np.pi * 65**2, rel=0.005)


def test_specks_and_a_smaller_face_do_not_move_the_centres():
    labels = np.maximum(Pose(shift=-60).labels(), Pose(scale=0.7, shift=80).labels())
    labels[120:122, 80:82], labels[110:112, 80:82] = 3, 5
    assert_allclose(mask_centres(from_labels(labels)), Pose(shift=-60).points(), atol=0.1)


def test_faces_without_points_are_named_and_the_rest_written(cli, source, out):
    for name in ("good", "winking", "mute", "bare", "outside", "fractions", "damaged", "small"):
        write_face(source, name, Pose(), landmarks=False, mask=name != "bare")
    labels = Pose().labels()
    save(source / "masks/winking.png", np.where((labels == 3) & (np.arange(280) > 140), 1, labels))
    save(source / "masks/mute.png", np.where(labels >= 5, 1, labels))
    save(source / "masks/small.png", labels[::2, ::2])
    save_points(source / "landmarks/outside.txt", Pose().points() * 3)
    save_points(source / "landmarks/fractions.txt", Pose().points() / 300)
    (source / "photos/damaged.png").write_bytes(b"not a picture")
    result = cli("align", source, "--out", out)
    assert result.status == 2
    for name, cause in {
        "winking": "one eye",
        "mute": "no mouth",
        "bare": "neither a landmark file nor a mask",
        "outside": "outside the picture",
        "fractions": "give pixels",
        "damaged": "cannot be read",
        "small": "its mask is 150x140",
    }.items():
        assert any(f"{name}.png" in line and cause in line for line in result.err.splitlines()), name
    assert sorted(path.name for path in snapshot(out)) == ["good-sz1.png", "good.png", "good.png"]


@pytest.mark.parametrize(
    ("given", "target"),
    [("source", "source"), ("source", "link"), ("source", "source/photos"), ("source/photos", "source")],
)
def test_the_input_is_never_written_over(cli, tmp_path, source, given, target):
    write_face(source)
    (tmp_path / "link").symlink_to(source)
    before = snapshot(source)
    result = cli("align", tmp_path / given, "--out", tmp_path / target)
    assert (result.status, snapshot(source)) == (2, before)
    assert "into the input" in result.err


def test_mistakes_about_the_whole_folder_are_said_once(cli, tmp_path, source, out):
    assert "is not a folder" in cli("align", source, "--out", out).err
    source.mkdir()
    assert "no photos" in cli("align", source, "--out", out).err
    write_face(source, landmarks=False, mask=False)
    assert "sketchlab masks" in cli("align", source, "--out", out).err
    assert "named like a photo" in cli("align", source, "--out", out, "--landmarks", tmp_path).err
    write_face(source)
    assert "cannot be written" in cli("align", source, "--out", source / "photos/anna.png/below").err
    save_points(source / "photos/anna.pts", TILTED.points())
    assert "have the same name" in cli("align", source, "--out", out).err


@pytest.mark.slow
def test_the_template_is_the_mean_cuhk_face(shared):
    points = np.array([mask_centres(read_masks(pair.mask, None)) for pair in discover(shared / "data/cuhk").pairs])
    eye, other_eye, mouth = (points @ [1, 1j]).T
    placed = 75 + 125j + 50 * (mouth - eye) / (other_eye - eye)
    assert len(placed) == 188
    assert_allclose([placed.real.mean(), placed.imag.mean()], TEMPLATE[2], atol=0.5)
