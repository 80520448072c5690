"""Tries the user's code and the objective on the data, so that a fault is met now and not on a worker."""

import math
import traceback
from collections.abc import Mapping, Sequence

import torch

from sketchlab.config.settings import Settings
from sketchlab.config.terms import build_own_metrics, references
from sketchlab.data.dataset import Dataset
from sketchlab.errors import UserError, counted, some
from sketchlab.images import Pixels, grey, resize, rgb, size_of
from sketchlab.inference.predictor import Predictor
from sketchlab.metrics.planes import require_min_side
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import Evaluator
from sketchlab.training.timing import StepTimer

PAIRS = 2


def try_own_code(settings: Settings, dataset: Dataset) -> None:
    """A step of each kind that training will take, and the scores of two training pairs."""
    own = [*references(settings), *settings.eval.own_metrics.values()]
    if not own:
        return
    mixed = settings.train.precision != "float32"  # on the workers' hardware, `auto` may be bfloat16
    quick = (
        settings.changed("train", batch=min(settings.train.batch, PAIRS), precision="float32")
        .changed("loss", perceptual=0)
        .changed("eval", metrics=tuple(settings.eval.own_metrics.values()))
    )
    cpu, attempt = torch.device("cpu"), "Mend that, or choose a data.size that the model takes."
    try:
        with torch.random.fork_rng(devices=[]):
            timer = StepTimer(quick, cpu)
            timer.take_step()
            evaluator = Evaluator(dataset, "val", dataset.rows("train")[:PAIRS], quick, ProcessGroup(cpu))
            found, _ = evaluator.evaluate(Predictor(quick, timer.gan.generator, 0))
            if quick.train.batch > 1:
                attempt = "An epoch's last step may hold a single pair, so it must train on one."
                StepTimer(quick.changed("train", batch=1), cpu).take_step()
            if mixed:
                attempt = "It fails only in mixed precision. Mend that, or set train.precision=float32."
                StepTimer(quick.changed("train", precision="bfloat16"), cpu).take_step()
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        modules = tuple(name.partition(":")[0].replace(".", "/") for name in own)
        frame = next((f for f in reversed(frames) if any(module in f.filename for module in modules)), None)
        height, width = settings.data.size
        way_out = (
            f"It arose in {frame.filename}, line {frame.lineno}. {attempt}"
            if frame
            else "A generator and a loss term must each return one tensor, and a metric one number."
        )
        raise UserError(
            f"A trial step with {', '.join(own)} failed at {height}x{width}: {type(error).__name__}: {error}\n{way_out}"
        ) from error
    for name, reference in settings.eval.own_metrics.items():
        if math.isnan(found.scores[name]) and math.isnan(found.untouched[name]):
            raise UserError(f"{reference} gives NaN for both a drawing and the untouched input. It must give a number.")


FEWEST_PAIRS = {"fid": 2, "nlda": 4}  # a covariance needs two; NLDA trains on two people and tests on two others


def check_scorable(objective: str, settings: Settings, dataset: Dataset, splits: Mapping[str, Sequence[int]]) -> None:
    for split, rows in splits.items():
        for row in rows if settings.eval.size is None else ():
            require_min_side(dataset.photo(row), f"The {split} pair {dataset.names[row]}")
        if 0 < len(rows) < FEWEST_PAIRS.get(objective, 0):
            raise UserError(
                f"The objective is {objective}, which needs {FEWEST_PAIRS[objective]} pairs, and the {split} split "
                f"has {counted(len(rows), 'pair')}. {'Add test pairs' if split == 'test' else 'Raise data.val'}, "
                "or choose another objective."
            )
        if names := _unscorable_by_own_metric(objective, settings, dataset, rows):
            raise UserError(
                f"The objective {settings.eval.own_metrics[objective]} gives no number for the {split} pairs "
                f"{some(names)}, even when the reference is the drawing. Mend the metric, or remove these pairs."
            )


def _unscorable_by_own_metric(objective: str, settings: Settings, dataset: Dataset, rows: Sequence[int]) -> list[str]:
    if objective not in settings.eval.own_metrics:
        return []
    metric = build_own_metrics(settings)[objective]

    def candidates(row: int) -> list[Pixels]:
        """The untouched input, then the reference."""
        photo, sketch = dataset.photo(row), dataset.sketch(row)
        images = (grey(photo), sketch) if settings.data.direction == "photo-to-sketch" else (rgb(sketch), photo)
        return [resize(image, settings.eval.size or size_of(image)) for image in images]

    def is_scorable(row: int) -> bool:
        images = candidates(row)
        try:
            return any(math.isfinite(metric(images[-1].copy(), image.copy())) for image in images)
        except Exception as error:  # the user's code may raise anything
            raise UserError(
                f"The objective {settings.eval.own_metrics[objective]} failed on the pair {dataset.names[row]} "
                f"({type(error).__name__}: {error}). Mend the metric, or remove the pair."
            ) from error

    return [dataset.names[row] for row in rows if not is_scorable(row)]
