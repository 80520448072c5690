from pathlib import Path

import numpy as np
import pytest

from sketchlab.data.dataset import prepare
from sketchlab.images import encode_png, rgb
from sketchlab.report.figures.inputs import FigureInputs, FigureOptions
from sketchlab.report.figures.paper import blur, grid, smoothed
from sketchlab.report.figures.sampling import sampling
from studies import TINY, run_without_ray

pytestmark = pytest.mark.slow

AWKWARD = r"_$\nonsense{$ & 50%"
STUDY = {
    "name": "shown",
    "base": TINY | {"train.epochs": 3, "train.batch": 2, "train.lr": 2e-3},
    "ablation": {"seeds": 2},
    "bases": {
        "panet": {
            "model.name": "panet",
            "ablation": {
                "variants": {
                    "FAPD": {"model.regions": []},
                    AWKWARD: {"model.regions": [], "model.deformable": False},
                }
            },
        },
        "back": {"model.name": "cagan", "data.direction": "sketch-to-photo"},
    },
}


def write_faces(folder, first):
    faces = prepare(None)
    for row in range(first, first + 8):
        labels = faces.masks(row).argmax(2, keepdims=True).astype(np.uint8)
        for kind, pixels in (("photos", faces.photo(row)), ("sketches", faces.sketch(row)), ("masks", labels)):
            path = folder / ("train" if row < first + 6 else "test") / kind / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_png(pixels))
    return folder


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    out = tmp_path_factory.mktemp("figures")
    return run_without_ray(STUDY, out, data=write_faces(out / "data", 0))


def test_every_kind_that_applies_is_saved_as_pdf_and_png(record, cli):
    outcome = cli("figure", "shown", "--out", record.folder.local.parent, "--count", 1)

    assert outcome.status == 0, outcome.err
    names = [f"{kind}-panet" for kind in ("losses", "grid", "sampling", "capm", "blur")] + ["losses-back", "grid-back"]
    paths = [record.folder.local / f"paper-figures/{name}.{suffix}" for name in names for suffix in ("pdf", "png")]
    assert list(map(Path, outcome.out.splitlines())) == paths
    assert all(path.suffix[1:].upper().encode() in path.read_bytes()[:4] for path in paths)


def test_the_grid_shows_the_seed_that_is_best_on_validation(record):
    inputs = FigureInputs(record, "panet", FigureOptions(faces=["7"], rows=["FAPD"]))
    [row], [face] = inputs.rows, inputs.faces
    assert row.chosen.score > min(run.score for run in row.runs)

    shown = {panel.get_title(): panel.images[0].get_array() for panel in grid(inputs).axes}

    assert list(shown) == ["photo", "FAPD", "ground truth"]
    assert np.array_equal(shown["photo"], prepare(None).photo(7))
    assert np.array_equal(shown["FAPD"], rgb(inputs.predictor(row).draw(face.source)))
    assert np.array_equal(shown["ground truth"], rgb(prepare(None).sketch(7)))


def test_own_images_have_no_ground_truth(record, tmp_path):
    options = FigureOptions(photos=write_faces(tmp_path, 20) / "test/sketches", count=1)
    assert [panel.get_title() for panel in grid(FigureInputs(record, "back", options)).axes] == [
        "sketch",
        "base (CA-GAN)",
    ]


def test_sampling_pairs_the_rows_that_differ_only_in_their_decoder(record):
    axes = sampling(FigureInputs(record, "panet", FigureOptions(pixels=[(130, 90)]))).axes

    assert [axes[0].get_ylabel(), axes[3].get_ylabel()] == ["deformable decoder\nFAPD", f"plain decoder\n{AWKWARD}"]
    points = axes[3].collections[0].get_offsets()
    assert len(points) == 729
    assert points.mean(0).tolist() == pytest.approx([90, 130], abs=1e-3)


def test_scoot_prefers_the_sharp_sketch(record):
    labels = [panel.get_xlabel().split() for panel in blur(FigureInputs(record, "panet", FigureOptions())).axes]
    own, blurred, sharp, _ = (dict(zip(words[::2], map(float, words[1::2]), strict=True)) for words in labels)
    assert own == {"SSIM": 100, "Scoot": 100, "FSIM": 100}
    assert sharp["Scoot"] > blurred["Scoot"]
    assert sharp["SSIM"] < blurred["SSIM"]


def test_curves_average_adjacent_epochs(record):
    row = FigureInputs(record, "back", FigureOptions()).rows[0]
    first, second, third = (row.runs[1].losses[epoch]["l1"] for epoch in (1, 2, 3))
    epochs, seeds = smoothed(row, "l1", 2)
    assert epochs.tolist() == [1.5, 2.5]
    assert seeds[1].tolist() == pytest.approx([(first + second) / 2, (second + third) / 2])
    assert smoothed(row, "l1", 40)[0].tolist() == [2]


def test_data_may_move_but_not_change(record, tmp_path, cli):
    moved = cli("figure", record.folder, "grid", "--base", "back", "--data", write_faces(tmp_path / "same", 0))
    changed = cli("figure", record.folder, "grid", "--data", write_faces(tmp_path / "other", 1))
    assert (moved.status, changed.status) == (0, 2)
    assert "not those that the study was scored on" in changed.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["gird"], "Did you mean grid?"),
        (["capm", "--base", "back"], "needs a PANet with CAPM"),
        (["grid", "--base", "pant"], "Did you mean panet?"),
        (["grid", "--row", "FAPD-SC"], "base; FAPD"),
        (["grid", "--face", "0"], "Choose from 6, 7"),
        (["grid", "--data", "nowhere"], "--data"),
        (["grid", "--photos", "."], "--base"),
        (["sampling", "--pixel", "5"], "X,Y"),
        (["sampling", "--pixel", "5000,5"], "outside"),
    ],
)
def test_a_mistake_is_explained(record, cli, arguments, complaint):
    outcome = cli("figure", record.folder, *arguments)
    assert outcome.status == 2
    assert complaint in outcome.err
