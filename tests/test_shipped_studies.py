import json
import math

import pytest
import torch
import torch.nn.functional as F

from sketchlab.analysis.ablation import tables
from sketchlab.config.generators import outline
from sketchlab.config.load import load_study, shipped_studies
from sketchlab.config.resolve import resolve
from sketchnets import losses
from studies import TINY, run_without_ray

CGAN, STACKED_CGAN, CAGAN, SCAGAN, PANET = 54_405_505, 108_812_034, 93_477_185, 186_955_394, 6_569_528
PARAMETERS = {
    ("panet-table4", "base"): [PANET, 5_916_471, 5_802_369],
    ("panet-table5", "base"): [PANET, *[6_569_464] * 3, *[6_569_496] * 2, 6_569_560],
    ("cagan-table1", "photo-to-sketch"): [CGAN, 54_410_625, CGAN, CAGAN, STACKED_CGAN, SCAGAN, CAGAN, CGAN],
    ("compare", "base"): [CGAN, CAGAN, SCAGAN, PANET],
    ("paper-vs-released", "panet"): [8_351_575, PANET],
    ("paper-vs-released", "cagan"): [CAGAN, 93_491_905],
    ("paper-vs-released", "scagan"): [SCAGAN, 186_984_834],
    ("paper-vs-released", "cgan"): [CGAN, 54_415_361],
    ("panet-search", "base"): [PANET, PANET, 5_916_471, 6_455_426],
    ("cagan-search", "base"): [CAGAN, CAGAN, CGAN],
}
STUDIES = sorted(shipped_studies().keys() - {"demo"})
SMALL = {key: value for key, value in TINY.items() if key != "model.name"} | {"train.epochs": 1, "ablation.seeds": 1}


def rows_of(study, base, overrides=None):
    declared = load_study(study, overrides).bases[base]
    return {name: resolve(declared.settings | changes) for name, changes in declared.rows.items()}


@pytest.mark.slow
@pytest.mark.parametrize(("study", "base"), PARAMETERS)
def test_rows_have_the_papers_parameter_counts(study, base):
    assert [outline(row).parameters for row in rows_of(study, base).values()] == PARAMETERS[study, base]


def test_table_one_has_the_papers_ticks_in_both_directions():
    study = load_study("cagan-table1")
    for direction, base in study.bases.items():
        rows = {name: resolve(base.settings | changes) for name, changes in base.rows.items()}
        assert {row.data.direction for row in rows.values()} == {direction}
        assert [(row.model.inputs, row.loss.pixel, row.model.stages) for row in rows.values()] == [
            ("image", "l1", 1),
            ("masks", "l1", 1),
            ("image", "compositional", 1),
            ("both", "compositional", 1),
            ("image", "l1", 2),
            ("both", "compositional", 2),
            ("both", "l1", 1),
            ("image", "compositional", 1),
        ]
        loss = rows["weighting alone"].loss
        face = F.pad(torch.ones(1, 1, 250, 200), (28, 28, 3, 3))  # a uniform error, and none in the padding
        weighted = losses.compositional(face, 0 * face, face.expand(1, 8, 256, 256) / 8, loss.alpha)
        plain = rows["base"].loss.lambda_ * losses.l1(face, 0 * face)
        assert (loss.lambda_ * weighted).item() == pytest.approx(plain.item(), rel=1e-3)
        assert outline(rows["CA-GAN"]).parameters == (CAGAN if direction == "photo-to-sketch" else 93_481_283)


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_is_planned_and_scaled_down_from_the_command_line(name, cli):
    small = [
        "model.width=4",
        "data.size=32x32",
        "train.epochs=1",
        "eval.metrics=scoot,fsim",
        "loss.perceptual=0",
        "data.sets=[]",
    ]
    planned = cli("plan", name, "--no-timing", "--json", *small)
    assert planned.status == 0, planned.err
    assert all(row["parameters"] < 500_000 for row in json.loads(planned.out)["variants"])

    for base in load_study(name, SMALL).bases.values():
        for changes in base.rows.values():
            row = resolve(base.settings | changes)
            assert (row.model.width, row.data.size, row.train.epochs) == (4, (32, 32), 1)
        for published in base.ablation.published.values():
            assert published.keys() <= {*base.rows, "FCN"}  # a misspelt row would pass for a quoted method
        if base.search and base.ablation.variants:
            assert resolve(base.settings | base.rows["untuned"]) == resolve(base.settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("compare", {}),
        ("cagan-table1", {}),
        # Without a norm, the paper's PANet still draws blank after so few steps.
        ("paper-vs-released", {"loss.perceptual": 0, "model.norm": "instance"}),
        ("cagan-search", {"search.trials": 2, "search.confirm.top": 1}),
    ],
)
def test_a_study_runs_to_its_table(name, overrides, tmp_path):
    state = run_without_ray(name, tmp_path, SMALL | {"train.lr": 2e-3} | overrides).state

    assert [table.base for table in tables(state)] == list(state.study.bases)
    for table in tables(state):
        assert all(row.same_as or math.isfinite(row.scores["gain"].mean) for row in table.rows)
