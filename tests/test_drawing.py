import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from sketchlab import api
from sketchlab.config.generators import build_generator
from sketchlab.config.resolve import resolve
from sketchlab.data.components import from_labels
from sketchlab.data.dataset import prepare
from sketchlab.data.splits import split
from sketchlab.errors import UserError
from sketchlab.images import encode_png, read_picture, resize
from sketchlab.inference import draw as drawing
from sketchlab.inference.predictor import Predictor, save_generator
from sketchlab.storage import Folder
from sketchlab.tracking.pyfunc import PyfuncModel
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import Evaluator
from sketchnets.initialisation import initialise
from studies import TINY, run_without_ray

STRETCHED = {"data.fit": "resize"}
SIZES = {"anna": (40, 30), "ben.v2": (17, 90), "cleo": (1, 1), "dan": (130, 101)}


def save_model(folder, seed=0, **keys):
    settings = resolve(TINY | keys)
    generator = build_generator(settings)
    initialise(generator, seed)
    save_generator(Folder.at(folder), settings, generator.state_dict(), 1)
    return folder


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(pixels))


def noise(size, channels=3, below=256):
    return np.random.default_rng(size).integers(below, size=(*size, channels), dtype=np.uint8)


def face_labels(size):
    return resize(prepare(None).masks(0).argmax(2, keepdims=True).astype(np.uint8), size, Image.Resampling.NEAREST)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model")


@pytest.fixture
def photos(tmp_path):
    for name, size in SIZES.items():
        write(tmp_path / "faces/photos" / f"{name}.png", noise(size))
    return tmp_path / "faces/photos"


def test_a_picture_has_its_photos_size_and_is_the_same_at_any_batch(model, photos, tmp_path):
    drawn = api.draw(model, photos, tmp_path / "one", batch=1)
    api.draw(model, photos, tmp_path / "three", batch=3)
    [alone] = api.draw(model, photos / "dan.png", tmp_path / "alone")

    assert {path.stem: read_picture(path).shape[:2] for path in drawn} == SIZES
    assert contents(tmp_path / "one") == contents(tmp_path / "three")
    assert alone.read_bytes() == drawn[-1].read_bytes()
    assert np.array_equal(read_picture(alone), Predictor.load(model).draw(noise(SIZES["dan"])))


def test_no_more_than_a_batch_is_read_ahead(model, photos, tmp_path, monkeypatch):
    read, ahead, real = [], [], Predictor.draw
    monkeypatch.setattr(drawing, "read_picture", lambda path: read.append(path) or read_picture(path))
    monkeypatch.setattr(Predictor, "draw", lambda *given: (real(*given), ahead.append(len(read) - len(ahead) - 1))[0])
    api.draw(model, photos, tmp_path / "out", batch=1)
    assert max(ahead) <= 1


def test_bad_photos_are_named_and_the_rest_are_drawn(model, photos, tmp_path, cli):
    Image.new("RGB", (20, 20)).save(photos / "Anna.jpg")
    (photos / "cleo.png").write_text("not a picture")

    outcome = cli("draw", model, photos, "--out", tmp_path / "out")

    assert outcome.status == 2
    assert all(name in outcome.err for name in ("Anna.jpg", "anna.png", "cleo.png"))
    assert contents(tmp_path / "out").keys() == {"ben.v2.png", "dan.png"}


def test_avif_is_drawn_and_heic_is_named(model, photos, tmp_path, cli):
    Image.fromarray(noise((20, 20))).save(photos / "eve.avif")
    (photos / "fay.HEIC").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    outcome = cli("draw", model, photos, "--out", tmp_path / "out")
    assert (tmp_path / "out/eve.png").exists()
    assert outcome.status == 2
    assert "fay.HEIC cannot be read" in outcome.err


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on the built-in faces, which are 250x200."""
    record = run_without_ray(
        {"name": "one", "base": TINY | STRETCHED | {"train.epochs": 1}}, tmp_path_factory.mktemp("study")
    )
    [run] = record.state.runs.values()
    return record.run_folder(run.id).local


@pytest.mark.parametrize("size", [(250, 200), (900, 1600), (1600, 900), (600, 600)])
def test_the_network_sees_any_photo_stretched_as_its_training_faces_were(trained, size):
    side, photo = min(size) * 4 // 5, np.zeros((*size, 3), np.uint8)
    photo[(size[0] - side) // 2 :, (size[1] - side) // 2 :][:side, :side] = 255
    source, _ = Predictor.load(trained).inputs(photo, None)
    square = (source[0, 0] + 1) / 2
    assert square.sum(1).max() / square.sum(0).max() == pytest.approx(250 / 200, rel=0.08)


def test_a_wide_photo_is_drawn_as_the_middle_of_a_portrait(trained, tmp_path):
    wide, predictor = noise((16, 32)), Predictor.load(trained)
    write(tmp_path / "wide.png", wide)
    [drawn] = api.draw(trained, tmp_path / "wide.png", tmp_path / "out")
    # 16x32 is 16 of a portrait's 40 rows, and so 13 of the network's 32.
    seen = np.pad(resize(wide, (13, 32)), ((9, 10), (0, 0), (0, 0)), "edge")
    expected = resize(Predictor(predictor.settings, predictor.generator, 0).draw(seen)[9:22], (16, 32))
    assert np.array_equal(read_picture(drawn), expected)
    assert np.array_equal(PyfuncModel(predictor).predict(wide[None])[0], expected)


def test_a_study_fits_its_own_pairs_alike_whatever_the_generator_records(trained):
    predictor = Predictor.load(trained)
    evaluator = Evaluator(
        prepare(None), "test", range(48, 51), resolve(TINY | STRETCHED), ProcessGroup(torch.device("cpu"))
    )
    of_other_faces = Predictor(predictor.settings, predictor.generator, 0, (2, 2))
    assert evaluator.evaluate(of_other_faces) == evaluator.evaluate(predictor)


def test_a_generator_that_records_no_proportions_is_taken_for_one_of_portraits(tmp_path):
    predictor = Predictor.load(save_model(tmp_path, **STRETCHED))
    stretching = Predictor(predictor.settings, predictor.generator, 0)
    for size, is_stretched in [((250, 200), True), ((160, 90), True), ((64, 64), True), ((90, 160), False)]:
        assert np.array_equal(predictor.draw(noise(size)), stretching.draw(noise(size))) == is_stretched


def test_a_squashed_drawing_is_made_again_and_the_others_are_kept(photos, tmp_path):
    model = save_model(tmp_path / "model", **STRETCHED)
    predictor = Predictor.load(model)
    drawn = api.draw(Predictor(predictor.settings, predictor.generator, 0), photos, tmp_path / "out")
    files = [path.stat().st_ino for path in drawn]
    api.draw(model, photos, tmp_path / "out")
    assert [path.stem for path, file in zip(drawn, files, strict=True) if path.stat().st_ino != file] == ["ben.v2"]


@pytest.mark.parametrize("place", ["masks", "photos/masks"])
def test_masks_are_found_and_missing_ones_named(place, photos, tmp_path):
    model = save_model(tmp_path / "model", **{"model.name": "cagan"})
    with pytest.raises(UserError, match="sketchlab masks"):
        api.draw(model, photos, tmp_path / "out")
    labels = face_labels(SIZES["anna"])
    for name in ("anna", "dan"):
        write(photos.parent / place / f"{name}.png", labels)

    with pytest.raises(UserError, match=r"(?s)ben\.v2\.png has no mask.*dan\.png is not the size"):
        api.draw(model, photos, tmp_path / "out")

    expected = Predictor.load(model).draw(noise(SIZES["anna"]), from_labels(labels[..., 0]))
    assert np.array_equal(read_picture(tmp_path / "out/anna.png"), expected)


def test_the_models_mask_layout_holds_unless_another_is_named(photos, tmp_path):
    model = save_model(tmp_path / "model", **{"model.name": "cagan", "data.mask_layout": "helen11"})
    own = face_labels(SIZES["anna"])
    helen = np.uint8([0, 1, 2, 4, 6, 7, 8, 10])[own]

    def drawn(layout, labels):
        write(tmp_path / "labels/anna.png", labels)
        [path] = api.draw(model, photos / "anna.png", tmp_path, masks=tmp_path / "labels", mask_layout=layout)
        return read_picture(path).tolist()

    assert drawn(None, helen) == drawn("helen11", helen) == drawn("components", own)
    with pytest.raises(UserError, match="--mask-layout components"):
        drawn(None, own)


def test_an_input_is_never_overwritten(model, photos, tmp_path):
    before = contents(photos)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/anna.png").symlink_to(photos / "anna.png")
    for source in (photos, photos / "anna.png", tmp_path / "links"):
        with pytest.raises(UserError, match="being read"):
            api.draw(model, source, photos, overwrite=True)
    assert contents(photos) == before


def test_a_file_that_is_no_drawing_is_kept(model, photos, tmp_path):
    write(tmp_path / "sketches/anna.png", noise((20, 20)))
    before = contents(tmp_path / "sketches")
    with pytest.raises(UserError, match=r"anna\.png.*--overwrite"):
        api.draw(model, photos, tmp_path / "sketches")
    assert contents(tmp_path / "sketches") == before


def test_two_models_never_share_a_folder_even_after_an_interruption(model, photos, tmp_path, monkeypatch):
    out, other = tmp_path / "out", save_model(tmp_path / "other", seed=1)
    api.draw(model, photos, out)
    write(out / "logo.png", noise((5, 5)))
    with pytest.raises(UserError, match="did not draw"):
        api.draw(other, photos / "anna.png", out)

    def interrupted(photos, *_):
        yield photos[0]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(drawing, "tracked", interrupted)
        with pytest.raises(KeyboardInterrupt):
            api.draw(other, photos, out, overwrite=True)

    assert contents(out).keys() == {"anna.png", "logo.png"}
    with pytest.raises(UserError, match="did not draw"):
        api.draw(model, photos, out)


def test_only_missing_and_changed_photos_are_drawn_again(model, photos, tmp_path):
    drawn = api.draw(model, photos, tmp_path / "out")
    files = [path.stat().st_ino for path in drawn]
    write(photos / "anna.png", noise((33, 33)))
    drawn[1].unlink()

    assert api.draw(model, photos, tmp_path / "out") == drawn
    assert [read_picture(path).shape[:2] for path in drawn[:2]] == [(33, 33), SIZES["ben.v2"]]
    assert [path.stat().st_ino for path in drawn[2:]] == files[2:]


def test_a_model_is_a_folder_a_uri_or_a_file_of_any_name(model, photos, tmp_path):
    renamed = shutil.copy(model / "generator.safetensors", tmp_path / "mine.safetensors")
    for index, reference in enumerate((model, model.as_uri(), renamed)):
        api.draw(reference, photos, tmp_path / str(index))
        assert contents(tmp_path / str(index)) == contents(tmp_path / "0")
    for wrong, complaint in ((model / "settings.json", "no generator"), (tmp_path / "nowhere", "holds no")):
        with pytest.raises(UserError, match=complaint):
            api.load(wrong)


@pytest.mark.parametrize("reference", ["0" * 32, "runs:/abc", "models:/sketcher/1"])
def test_an_mlflow_run_is_looked_for_in_the_store(reference, photos, tmp_path, cli):
    outcome = cli("draw", reference, photos, "--out", tmp_path / "out", "--store", tmp_path / "studies")
    assert outcome.status == 2
    assert f"no MLflow store for {tmp_path / 'studies'}" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fit", "size"), [("panet", "resize", "32x32"), ("cagan", "pad", "64x64")])
def test_a_checkpoint_scores_the_same_in_validation_reloaded_and_from_drawn_files(name, fit, size, tmp_path, cli):
    faces, data = prepare(None), tmp_path / "data"
    for row in range(12):
        part, shape = data / ("train" if row < 10 else "test"), (50 + 5 * row, 41 + row)  # some exceed the canvas
        labels = faces.masks(row).argmax(2, keepdims=True).astype(np.uint8)
        write(part / f"photos/{row}.png", resize(faces.photo(row), shape))
        write(part / f"sketches/{row}.png", resize(faces.sketch(row), shape))
        write(part / f"masks/{row}.png", resize(labels, shape, Image.Resampling.NEAREST))
    keys = {"model.name": name, "data.fit": fit, "data.size": size, "data.val": 0.4, "eval.size": None}
    record = run_without_ray({"name": "one", "base": TINY | keys | {"train.batch": 1}}, tmp_path, data=data)
    [run] = record.state.runs.values()
    validation = run.best.evaluation

    predictor, dataset = Predictor.load(record.run_folder(run.id), "cpu"), prepare(data)
    evaluator = Evaluator(
        dataset, "val", split(dataset, 0.4).val, resolve(run.proposal.settings), ProcessGroup(torch.device("cpu"))
    )
    assert evaluator.evaluate(predictor)[0].scores == validation.scores

    for kind in ("photos", "sketches", "masks"):
        for face in validation.gains:
            write(tmp_path / f"val/{kind}/{face}.png", read_picture(data / f"train/{kind}/{face}.png"))
    drawn = cli("draw", tmp_path / "one", tmp_path / "val/photos", "--out", tmp_path / "drawn", "--device", "cpu")
    assert drawn.status == 0, drawn.err
    scored = json.loads(cli("score", tmp_path / "val/sketches", tmp_path / "drawn", "--json").out)
    for metric in ("scoot", "fsim"):
        assert scored[metric] == pytest.approx(validation.scores[metric], abs=1e-12)
