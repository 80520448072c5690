"""Trains one run, from its checkpoint if it has one. It yields what happens, and its host decides what to do."""

import math
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from sketchlab.config.generators import needs_masks
from sketchlab.config.imports import Sources
from sketchlab.config.plugins import objective_of
from sketchlab.config.settings import Settings, TrainSettings
from sketchlab.data.dataset import fitted
from sketchlab.data.splits import split
from sketchlab.hardware import device_name
from sketchlab.inference.predictor import Predictor, save_generator
from sketchlab.record.events import Ended, Ending, Evaluation, Reported, Scores
from sketchlab.record.run_files import GENERATOR, Drawing, plain_name, read_drawings, write_drawings
from sketchlab.record.tensor_files import offloaded
from sketchlab.storage import Folder
from sketchlab.training.assets import Assets
from sketchlab.training.batches import Batches
from sketchlab.training.checkpoint import restore_checkpoint, save_checkpoint
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import Evaluator, drawings_file_for
from sketchlab.training.gan import Gan


@dataclass(frozen=True)
class Task:
    run: str
    settings: Settings  # with a definite precision
    assets: Assets
    folder: Folder  # for its checkpoint and generator
    objective: str = "gain"
    test: bool = False  # whether it may open the test set
    sources: Sources = field(default_factory=dict)  # the user's code that it runs, as the study was loaded with it


@dataclass(frozen=True)
class EpochEnd:
    """An epoch ended with nothing to record."""

    run: str
    epoch: int
    seconds: float  # since the last report


Message = EpochEnd | Reported | Ended


CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 120, 0.02


def execute(
    task: Task, group: ProcessGroup, on_step: Callable[[float], object] = lambda _: None
) -> Generator[Message, None, None]:
    """Yields a message after each epoch, and `Ended` last. `on_step` is told the epochs done, in fractions.

    A checkpoint is written only after the host has taken that epoch's message, so the record is never behind it.
    """
    return Trainer(task, group, on_step).messages()


def checkpoint_interval(train: TrainSettings, last_took: float) -> float:
    """By default, checkpoints become rarer when they are slow to write, so that they take little of the run's time."""
    if train.checkpoint_seconds is not None:
        return train.checkpoint_seconds
    return max(CHECKPOINT_SECONDS, last_took / CHECKPOINT_SHARE)


class Trainer:
    def __init__(self, task: Task, group: ProcessGroup, on_step: Callable[[float], object]) -> None:
        self.task, self.settings, self.group, self._on_step = task, task.settings, group, on_step
        self._reported_at = time.monotonic()
        self._unreported: dict[int, Scores] = {}
        self.dataset = task.assets.unpack()
        self.splits = split(self.dataset, self.settings.data.val)
        self._drawings_file = drawings_file_for(self.dataset, self.settings)

    def messages(self) -> Generator[Message, None, None]:
        folder, group, drawings_file = self.task.folder, self.group, self._drawings_file
        # A run that has its test drawings only needs scoring. One that has its generator needs no training.
        is_drawn, is_trained = (all(group.gather(folder.has(name))) for name in (drawings_file, GENERATOR))
        if not (is_drawn or is_trained) and (divergence := (yield from self._train())):
            yield self._end("diverged", divergence)
            return
        if self.task.test:
            if is_drawn:
                drawings, epoch = read_drawings(folder, drawings_file)
            else:
                drawings, epoch = self._draw_test_pairs(Predictor.load(folder, str(group.device)), drawings_file)
            evaluation, samples = self._tester.score(drawings)
            if all(group.gather(folder.has(plain_name(drawings_file)))):
                plain, _ = self._tester.score(read_drawings(folder, plain_name(drawings_file))[0])
                evaluation = evaluation.model_copy(update={"plain": plain.scores})
            yield self._report(epoch, evaluation, samples)
        yield self._end("finished")

    @cached_property
    def _tester(self) -> Evaluator:
        return Evaluator(self.dataset, "test", self.splits.test, self.settings, self.group)

    def _draw_test_pairs(self, predictor: Predictor, file: str) -> tuple[list[Drawing], int]:
        drawings = self._tester.draw(predictor)
        if self.group.is_leader:
            write_drawings(self.task.folder, file, drawings, predictor.epoch)
        return drawings, predictor.epoch

    def _train(self) -> Generator[Message, None, str | None]:
        """Returns why the run diverged, or None once its generator is saved."""
        settings, group, last = self.settings, self.group, self.settings.train.epochs
        images = fitted(self.dataset, settings.data.size, settings.data.fit)
        batches = Batches(images, self.splits.train, settings, group, needs_masks(settings))
        validator = Evaluator(self.dataset, "val", self.splits.val, settings, group) if self.splits.val else None
        gan, objective = Gan(settings, group), objective_of(settings, self.task.objective)
        state = restore_checkpoint(self.task.folder, gan)
        checkpoint_due = time.monotonic() + checkpoint_interval(settings.train, 0)

        for epoch in range(state.epoch + 1, last + 1):
            state.epoch = epoch
            self._unreported[epoch] = losses = self._train_epoch(gan, batches, epoch)
            if not all(map(math.isfinite, losses.values())):
                yield self._report(epoch)
                return f"a loss was not finite in epoch {epoch}"
            saving = group.is_leader and epoch < last and time.monotonic() >= checkpoint_due
            scheduled = epoch % settings.eval.every == 0 or epoch == last
            if scheduled and validator:
                kept = gan.kept(batches.from_epoch(epoch))
                evaluation, samples = validator.evaluate(Predictor(settings, kept, epoch))
                if state.keeps(evaluation, objective, settings.train.ema):
                    state.best_epoch, state.best_weights = epoch, offloaded(kept.state_dict())
                yield self._report(epoch, evaluation, samples)
            elif scheduled or saving:
                yield self._report(epoch)
            else:
                yield EpochEnd(self.task.run, epoch, time.monotonic() - self._reported_at)
            if saving:
                began = time.monotonic()
                save_checkpoint(self.task.folder, gan, state)
                checkpoint_due = time.monotonic() + checkpoint_interval(settings.train, time.monotonic() - began)

        if validator is None:
            kept = gan.kept(batches.from_epoch(last))
            a_few = Evaluator(self.dataset, "val", self.splits.train[:8], settings, group)
            if all(drawing.is_blank for drawing in a_few.draw(Predictor(settings, kept, last))):
                return "its drawings were blank"
            state.best_epoch, state.best_weights = last, kept.state_dict()
        if not state.best_weights:
            return f"no validation gave a {self.task.objective}: the drawings were blank"
        if self.task.test and gan.average is not None:
            group.share_buffers(gan.generator)
            self._draw_test_pairs(Predictor(settings, gan.generator, last), plain_name(self._drawings_file))
        if group.is_leader:
            sizes = map(self.dataset.size, range(len(self.dataset)))
            save_generator(self.task.folder, settings, state.best_weights, state.best_epoch, sizes)
        group.gather(None)  # the other workers wait until it is saved, since they load it next
        return None

    def _train_epoch(self, gan: Gan, batches: Batches, epoch: int) -> Scores:
        """The mean of each loss over all workers' pairs."""
        gan.begin_epoch(epoch)
        total: Tensor | float = 0
        for step, batch in enumerate(batches.of_epoch(epoch), 1):
            losses = gan.step(batch)
            # Summed on the device: reading a loss would make the host wait for the GPU at every step.
            total = total + torch.stack(list(losses.values())).sum(1) * (batch.weight > 0)
            self._on_step(epoch - 1 + step / len(batches))
        means = self.group.sum(torch.as_tensor(total)) / len(self.splits.train)
        return dict(zip(losses, means.tolist(), strict=True))

    def _report(self, epoch: int, evaluation: Evaluation | None = None, samples: bytes | None = None) -> Reported:
        losses, self._unreported = self._unreported, {}
        return Reported(
            run=self.task.run,
            epoch=epoch,
            seconds=self._seconds_since_report(),
            device=device_name(self.group.device),
            losses=losses,
            evaluation=evaluation,
            samples=samples,
        )

    def _end(self, status: Ending, message: str = "") -> Ended:
        return Ended(run=self.task.run, status=status, message=message, seconds=self._seconds_since_report())

    def _seconds_since_report(self) -> float:
        began, self._reported_at = self._reported_at, time.monotonic()
        return self._reported_at - began
