import pytest

import sketchlab
from pairs import write_pairs
from sketchlab.data.dataset import prepare
from sketchlab.data.splits import split
from sketchlab.errors import UserError
from sketchlab.record.run_files import GENERATOR, remove_checkpoints
from sketchlab.report.figures.inputs import FigureInputs, FigureOptions
from sketchlab.report.results import find_record
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import Evaluator
from studies import TINY, run_without_ray


@pytest.mark.slow
def test_figure_and_draw_after_a_study_of_one_set_that_kept_only_its_best_seeds(cli, tmp_path):
    photos = write_pairs(tmp_path / "faces/north") / "test/photos"
    write_pairs(tmp_path / "faces/south", size=(44, 52))
    ablation = {"seeds": 3, "variants": {"fast": {"train.lr": 0.01}}}
    study = {"name": "north", "base": TINY | {"data.sets": ["north"]}, "ablation": ablation, "keep": "best"}
    record = run_without_ray(study, tmp_path, data=tmp_path / "faces")
    folders = [record.run_folder(run.id) for run in record.state.active()]
    gone = [folder for folder in folders if not folder.has(GENERATOR)]
    assert len(gone) == 4

    figure = cli("figure", "north", "grid", "--out", tmp_path)
    assert figure.status == 0, figure.err
    assert cli("draw", record.folder, photos, "--out", tmp_path / "drawn").status == 0
    refusal = cli("draw", gone[0], photos, "--out", tmp_path / "other")
    assert refusal.status == 2
    assert "`keep`" in refusal.err


@pytest.mark.slow
def test_a_run_shows_validation_faces_until_its_test_set_is_opened(cli, tmp_path):
    data = write_pairs(tmp_path / "faces")
    figure = ("figure", "train", "grid", "--out", tmp_path)

    def shown(**options):
        return [
            face.name for face in FigureInputs(find_record("train", tmp_path), "base", FigureOptions(**options)).faces
        ]

    [run] = sketchlab.train(TINY, data, tmp_path).record.state.active()
    validated = list(run.best.evaluation.gains)
    assert shown() == validated
    assert cli(*figure).out.split()[-1].endswith("grid-val.png")

    [run] = sketchlab.train(TINY, data, tmp_path, test=True).record.state.active()
    assert set(shown()) <= run.test.evaluation.gains.keys()
    assert shown(validation=True) == validated
    assert cli(*figure).out.split()[-1].endswith("grid.png")

    other = write_pairs(tmp_path / "other", size=(44, 52))
    assert "validation pairs of" in cli(*figure, "--validation", "--data", other).err
    sketchlab.train(TINY | {"data.val": 0}, data, tmp_path)
    assert "data.val is 0" in cli(*figure, "--validation").err
    assert "again with --test" in cli(*figure).err

    sketchlab.train(TINY | {"train.lr": 1e30}, data, tmp_path)
    assert "The latest run, run 3, has not finished" in cli(*figure).err


@pytest.mark.slow
@pytest.mark.parametrize("ema", [0, 0.5])
def test_a_run_under_way_is_drawn_from_its_checkpoint_as_a_validation_saw_it(cli, tmp_path, ema):
    data = write_pairs(tmp_path / "faces")
    train = {"train.epochs": 5, "train.checkpoint_seconds": 0, "train.ema": ema, "train.lr": 0.01, "eval.every": 1}
    record = run_without_ray({"name": "long", "base": TINY | train}, tmp_path, data=data, messages=3)
    inputs = FigureInputs(record, "base", FigureOptions(validation=True))
    [row] = inputs.rows
    assert row.title.endswith(", at epoch 2 of 5")
    predictor, dataset = inputs.predictor(row), prepare(data)
    rows = split(dataset, predictor.settings.data.val).val
    scored, _ = Evaluator(dataset, "val", rows, predictor.settings, ProcessGroup(predictor.device)).evaluate(predictor)
    assert scored.scores == pytest.approx(row.chosen.validations[2].scores)
    assert scored.scores != pytest.approx(row.chosen.validations[3].scores)

    figure = ("figure", "long", "grid", "--out", tmp_path)
    assert cli(*figure, "--validation").out.split()[-1].endswith("grid-val.png")
    assert "With --validation, a run under way" in cli(*figure).err

    remove_checkpoints(record.run_folder(row.chosen.id))
    with pytest.raises(UserError, match="Try again"):
        inputs.predictor(row)
