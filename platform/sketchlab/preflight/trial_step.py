"""Takes one real training step on the CPU, to learn what some settings or some code really do."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sketchlab.config.generators import is_built_in, needs_masks
from sketchlab.config.plugins import references
from sketchlab.config.settings import Settings
from sketchlab.data.canvas import place, place_masks
from sketchlab.data.dataset import Dataset, Fitted
from sketchlab.hardware import seeded
from sketchlab.metrics import Metric
from sketchlab.metrics.scorer import Scorer, summarise
from sketchlab.record.events import Probe
from sketchlab.training.batches import Batch, Batches
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan, learning_rates

# The miniature model hides these settings, or one step does not show them. They always have an effect.
ALWAYS_ACT = ("model.width", "data.size", "data.flip", "train.batch", "train.ema", "train.precision")
PERCEPTUAL = ("loss.perceptual", "loss.perceptual_network", "loss.perceptual_layers")  # too costly to try
MINIATURE_WIDTH, MINIATURE_SIDE = 4, 32
PAIRS_READ, PAIRS_STEPPED = 4, 2
ROUNDING = 1e-10  # between two steps in this process
PROBE_ROUNDING = 1e-4  # between two steps in float32, perhaps on different processors
PLAINLY_DIFFERENT = 0.05  # far beyond any rounding
PROJECTIONS = 4

_CPU = ProcessGroup(torch.device("cpu"))


@dataclass(frozen=True)
class Trace:
    """What a run does, as far as one step and its settings show."""

    description: str  # all that the gradients do not show, such as the schedule
    gradients: tuple[Tensor, ...]  # of the generator and the discriminator

    def matches(self, other: "Trace") -> bool:
        return self.description == other.description and all(
            (ours - theirs).norm() <= ROUNDING * ours.norm()
            for ours, theirs in zip(self.gradients, other.gradients, strict=True)
        )


def trace(settings: Settings, dataset: Dataset, rows: Sequence[int]) -> Trace:
    with seeded(0):
        gradients = _gradients(_step(settings, dataset, rows)[0])
    dotted, fitted = settings.dotted(), _first_batch(settings.changed("data", shift=0), dataset, rows).source
    description = (
        [dotted[key] for key in ALWAYS_ACT + (PERCEPTUAL if settings.loss.perceptual else ())],
        [learning_rates(settings.train, epoch) for epoch in range(1, settings.train.epochs + 1)],
        [[list(gradient.shape) for gradient in network] for network in gradients],
        hashlib.sha256(fitted.numpy().tobytes()).hexdigest(),
        settings.data.shift if round(settings.data.shift * max(settings.data.size)) else 0,
    )
    return Trace(json.dumps(description), tuple(map(_joined, gradients)))


def probe(settings: Settings, dataset: Dataset, rows: Sequence[int], metrics: Sequence[Metric]) -> Probe:
    """A summary of the step, and of what the metrics give, that is small enough to be recorded with each run."""
    with seeded(0):
        gan, batch = _step(settings, dataset, rows)
        with torch.no_grad():
            results = [*map(_joined, _gradients(gan)), gan.generator.eval()(batch.source, batch.masks)[-1].flatten()]
        for metric in metrics:
            scorer = Scorer([metric])
            measured = scorer.measure((dataset.sketch(row), dataset.photo(row)) for row in rows[:PAIRS_READ])
            results.append(torch.tensor([summarise(measured, scorer.metrics)[metric.name]]).nan_to_num())
    layers = [(name, list(weight.shape)) for name, weight in gan.generator.state_dict().items()]
    return Probe(
        layers=hashlib.sha256(json.dumps(layers).encode()).hexdigest()[:12],
        projections=[_projections(result.numpy()) for result in results],
    )


def same_result(before: Probe, after: Probe, tolerance: float = PROBE_ROUNDING) -> bool:
    return len(before.projections) == len(after.projections) and all(
        np.linalg.norm(np.subtract(old, new)) <= tolerance * np.linalg.norm(old)
        for old, new in zip(before.projections, after.projections, strict=True)
    )


def _projections(values: np.ndarray) -> list[float]:
    signs = np.random.RandomState(0)  # unlike NumPy's newer generators, its stream never changes
    directions = (signs.randint(2, size=len(values), dtype=bool) for _ in range(PROJECTIONS))
    return [float(np.where(direction, values, -values).sum(dtype=float)) for direction in directions]


def _gradients(gan: Gan) -> list[list[Tensor]]:
    return [[w.grad for w in net.parameters() if w.grad is not None] for net in (gan.generator, gan.discriminator)]


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _step(settings: Settings, dataset: Dataset, rows: Sequence[int]) -> tuple[Gan, Batch]:
    """A built-in model is tried in miniature. The user's may take no other size or width."""
    # Without padding, which is cropped from every drawing: a setting that acts only there has no effect.
    batch = _first_batch(settings.changed("data", fit="resize", shift=0), dataset, rows)
    size, width = settings.data.size, settings.model.width
    if is_built_in(settings):
        size, width = (MINIATURE_SIDE, MINIATURE_SIDE), min(width, MINIATURE_WIDTH)
    down, across = (
        torch.linspace(0, side - 1, kept).round().long() for side, kept in zip(settings.data.size, size, strict=True)
    )

    def shrunk(images: Tensor) -> Tensor:
        return images[:PAIRS_STEPPED, :, down[:, None], across]

    masks = None if batch.masks is None else shrunk(batch.masks)
    small = replace(
        batch, source=shrunk(batch.source), target=shrunk(batch.target), masks=masks, draws=batch.draws[:PAIRS_STEPPED]
    )
    miniature = (
        settings.changed("model", width=width)
        .changed("data", size=size)
        .changed("train", precision="float32", ema=0)
        .changed("loss", perceptual=0)
    )
    gan = Gan(miniature, _CPU, batch.source.dtype)
    gan.begin_epoch(1)
    for optimiser in gan.optimisers.values():
        optimiser.param_groups[0]["lr"] = 0  # Adam would magnify rounding in the discriminator's step
    gan.step(small)
    return gan, small


def _first_batch(settings: Settings, dataset: Dataset, rows: Sequence[int]) -> Batch:
    size, fit, masked = settings.data.size, settings.data.fit, needs_masks(settings)
    rows = rows[:PAIRS_READ]
    images = Fitted(
        np.stack([place(dataset.photo(row), size, fit) for row in rows]),
        np.stack([place(dataset.sketch(row), size, fit) for row in rows]),
        np.stack([place_masks(dataset.masks(row), size, fit) for row in rows]) if masked else None,
    )
    # The user's code may hold constants in float32. There, only a setting that changes no bit is found out.
    dtype = torch.float32 if references(settings) else torch.float64
    whole = settings.changed("train", batch=len(rows))
    return next(Batches(images, range(len(rows)), whole, _CPU, masked, dtype).of_epoch(1))
