"""The loading code runs on a small SegFormer that is trained here, on the cartoon faces."""

import errno
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from data.scenes import Pose, load, save, snapshot
from sketchlab.data import cartoons
from sketchlab.data.components import from_labels
from sketchlab.data.dataset import prepare
from sketchlab.data.mask_files import read_masks
from sketchlab.data.masking import shows_a_face
from sketchlab.errors import UserError
from sketchlab.images import resize
from sketchlab.storage import write_file

# In an order of their own, so that only their names can map them.
CLASSES = ["hair", "u_lip", "background", "l_eye", "neck", "nose", "skin", "mouth", "r_brow"]
CLASS_OF_COMPONENT = np.array([2, 6, 8, 3, 5, 1, 7, 0])
SIDE = 64


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    import torch
    from torch.nn import functional

    torch.manual_seed(0)
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[8, 2],
        hidden_sizes=[16, 32],
        patch_sizes=[5, 7],
        strides=[2, 4],
        num_attention_heads=[1, 1],
        mlp_ratios=[2, 2],
        decoder_hidden_size=32,
        drop_path_rate=0,
        classifier_dropout_prob=0,
        id2label=dict(enumerate(CLASSES)),
    )
    model = transformers.SegformerForSemanticSegmentation(config)
    processor = transformers.SegformerImageProcessor(size={"height": SIDE, "width": SIDE})
    dataset = prepare(None)
    photos = [dataset.photo(row).copy() for row in range(32)]
    labels = [CLASS_OF_COMPONENT[dataset.masks(row).argmax(2)].astype(np.uint8) for row in range(32)]
    inputs = processor(photos, labels, return_tensors="pt")
    rarity = (inputs["labels"].flatten().bincount() + 1000.0) ** -0.5  # or the small features are never learnt
    steps = 200
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randperm(len(photos))[:4]
        optimizer.zero_grad()
        logits = functional.interpolate(model(inputs["pixel_values"][batch]).logits, SIDE, mode="bilinear")
        functional.cross_entropy(logits, inputs["labels"][batch], rarity).backward()
        optimizer.step()
        schedule.step()
    folder = tmp_path_factory.mktemp("parser")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def unseen():
    return [cartoons.sample(number) for number in (46, 47, 48, 49)]


@pytest.fixture
def faces(tmp_path, unseen):
    for sample in unseen:
        save(tmp_path / "faces" / sample.split / "photos" / f"{sample.name}.png", sample.photo)
        save(tmp_path / "faces" / sample.split / "sketches" / f"{sample.name}.png", sample.sketch)
    return tmp_path / "faces"


@pytest.mark.slow
def test_masks_agree_with_the_exact_ones_and_train_as_they_are(cli, parser, faces, unseen):
    assert cli("masks", faces, "--parser", parser, "--batch", 3).status == 0
    made = np.array([read_masks(faces / s.split / "masks" / f"{s.name}.png", None).argmax(2) for s in unseen])
    exact = np.array([sample.masks.argmax(2) for sample in unseen])
    overlap = [((made == c) & (exact == c)).sum() / ((made == c) | (exact == c)).sum() for c in (0, 1, 2, 3, 4, 5, 7)]
    assert (made == exact).mean() > 0.85
    assert min(overlap) > 0.15  # a feature is a few pixels to this parser; a wrongly mapped class scores about 0
    prepare(faces)
    assert all(pair["mask"] for pair in json.loads(cli("data", faces, "--json").out)["pairs"])


@pytest.mark.slow
def test_bare_photos_of_any_size_get_masks_and_those_without_a_face_are_named(cli, parser, tmp_path, unseen):
    save(tmp_path / "party/large.png", resize(unseen[0].photo, (333, 301)))
    save(tmp_path / "party/usual.png", unseen[1].photo)
    save(tmp_path / "party/wall.png", np.full((90, 70), 200, np.uint8))
    (tmp_path / "party/damaged.jpg").write_bytes(b"not a picture")
    result = cli("masks", tmp_path / "party", "--parser", parser)
    assert result.status == 2
    assert f"No face was found in {tmp_path / 'party/wall.png'}" in result.err
    assert "damaged.jpg cannot be read" in result.err
    sizes = {path.name: load(path).shape for path in (tmp_path / "party/masks").iterdir()}
    assert sizes == {"large.png": (333, 301), "usual.png": unseen[1].photo.shape[:2]}


@pytest.mark.slow
def test_only_missing_masks_are_made_unless_told_otherwise(cli, parser, faces):
    own = faces / "train/masks/face-46_mask.png"
    save(own, Pose().labels())
    assert "Wrote 3 model-labelled masks" in cli("masks", faces, "--parser", parser).out
    assert np.array_equal(load(own), Pose().labels())

    before = snapshot(faces)
    again = cli("masks", faces, "--parser", faces / "never loaded")
    assert (again.status, snapshot(faces)) == (0, before)

    assert "data.mask_layout=helen11" in cli("masks", faces, "--parser", parser, "--soft", "--overwrite").out
    assert sorted(path.name for path in own.parent.iterdir()) == ["face-46.mat", "face-47.mat"]
    assert cli("data", faces, "--mask-layout", "helen11").status == 0


@pytest.mark.slow
def test_soft_masks_are_the_probabilities_behind_the_labels(cli, parser, faces, tmp_path):
    before = snapshot(faces)
    assert cli("masks", faces, "--parser", parser, "--out", tmp_path / "hard").status == 0
    assert cli("masks", faces / "test/photos", "--parser", parser, "--out", tmp_path / "soft", "--soft").status == 0
    soft = read_masks(tmp_path / "soft/face-48.mat", "helen11")
    assert len(np.unique(soft)) > 200
    assert abs(soft.sum(2) - 255.0).max() <= 4
    assert (soft.argmax(2) == load(tmp_path / "hard/test/masks/face-48.png")).mean() > 0.999
    assert snapshot(faces) == before


def with_other_classes(folder):
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = {number: f"LABEL_{number}" for number in config["id2label"]}
    (folder / "config.json").write_text(json.dumps(config))


def with_pickled_weights(folder):
    import torch
    from safetensors.torch import load_file

    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def without_its_head(folder):
    from safetensors.torch import load, save_file

    weights = load((folder / "model.safetensors").read_bytes())
    save_file({key: value for key, value in weights.items() if "classifier" not in key}, folder / "model.safetensors")


def cut_short(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])


def with_code_of_its_own(folder):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("raise SystemExit(7)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (with_other_classes, "is not a face parser"),
        (with_pickled_weights, "cannot be loaded"),
        (without_its_head, "has no weights for decode_head.classifier"),
        (cut_short, "cannot be loaded"),
        (with_code_of_its_own, "cannot be loaded"),
        (shutil.rmtree, "cannot be loaded"),
    ],
)
def test_an_unfit_parser_is_refused(cli, parser, faces, tmp_path, spoil, cause):
    spoil(shutil.copytree(parser, tmp_path / "parser"))
    before = snapshot(faces)
    result = cli("masks", faces, "--parser", tmp_path / "parser")
    assert (result.status, snapshot(faces)) == (2, before)
    assert cause in result.err


@pytest.mark.slow
def test_a_missing_extra_is_named(cli, faces, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = cli("masks", faces)
    assert result.status == 2
    assert "[masks]" in result.err


def test_a_read_only_folder_is_refused_before_the_parser_is_loaded(cli, faces, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse)  # permission bits would not stop root
    result = cli("masks", faces, "--parser", faces / "never loaded")
    assert result.status == 2
    assert "masks cannot be written (Read-only file system). Choose another folder with --out" in result.err


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "mask.png").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(UserError, match="No space left"):
        write_file(tmp_path / "mask.png", b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mask.png": "old"}


@pytest.mark.parametrize("target", ["photos", "sketches"])
def test_masks_never_replace_pictures(cli, faces, target):
    result = cli("masks", faces / "test/photos", "--out", faces / "test" / target, "--overwrite", "--parser", faces)
    assert result.status == 2
    assert "among the pictures" in result.err


def test_a_face_is_skin_with_two_features():
    labels = Pose().labels()
    assert shows_a_face(from_labels(labels))
    assert not shows_a_face(from_labels(np.where(labels == 3, 1, labels)))
    assert not shows_a_face(from_labels(np.where(labels == 1, 0, labels)))
