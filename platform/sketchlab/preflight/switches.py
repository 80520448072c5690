"""Refuses a variant that would train exactly like its base, and a searched key that changes nothing.

No list of rules could know that a loss is L1 in disguise, so each setting is tried: one real step of a miniature
model, in float64, whose gradients are compared. What acts only later, such as a schedule, is compared as a whole.
"""

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sketchlab.config.check import alternatives, place_of, within
from sketchlab.config.generators import is_built_in, needs_masks
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE
from sketchlab.config.terms import references
from sketchlab.data.canvas import place, place_masks
from sketchlab.data.fitted import Fitted
from sketchlab.errors import UserError
from sketchlab.preflight.setup import Setup
from sketchlab.training.batches import Batch, Batches
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan, learning_rates

# The miniature hides these, or one step does not show them. They always act.
ALWAYS_ACT = ("model.width", "data.size", "data.flip", "train.batch", "train.ema", "train.precision")
PERCEPTUAL = ("loss.perceptual", "loss.perceptual_network", "loss.perceptual_layers")  # too heavy to try
MINIATURE_WIDTH, MINIATURE_SIDE = 4, 32
PAIRS_READ, PAIRS_STEPPED = 4, 2
ROUNDING = 1e-10


@dataclass(frozen=True)
class Trace:
    """What a run does, in short."""

    outline: str
    gradients: tuple[Tensor, ...]  # of the generator and the discriminator

    def matches(self, other: "Trace") -> bool:
        return self.outline == other.outline and all(
            (ours - theirs).norm() <= ROUNDING * ours.norm()
            for ours, theirs in zip(self.gradients, other.gradients, strict=True)
        )


class SwitchChecker:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._traces: dict[tuple[str, str], Trace] = {}

    def refuse_those_without_effect(self) -> None:
        for name, base in self._setup.study.bases.items():
            with within(place_of(self._setup.study, name)):
                self._check_search(name)
                for row, changes in base.rows.items():
                    # A variant that equals the base as declared may still differ from a search's winner.
                    if row != BASE and all(self.alike(name, (BASE, keys), (row, keys)) for keys in alternatives(base)):
                        raise UserError(
                            f"The variant {row!r} trains exactly like the base: {_no_effect(changes)}. "
                            "Remove it, or give the base the part that it acts on."
                        )

    def alike(self, base: str, one: tuple[str, Keys], other: tuple[str, Keys]) -> bool:
        """Whether two rows, each with its searched values, would train exactly alike."""
        return self._trace(base, *one).matches(self._trace(base, *other))

    def _check_search(self, name: str) -> None:
        base = self._setup.study.bases[name]
        for key, dimension in (base.search.space if base.search else {}).items():
            first, *others = (dimension.when | {key: value} for value in dimension.extremes)
            if all(
                self.alike(name, (BASE, rest | first), (BASE, rest | other))
                for rest in alternatives(base)
                for other in others
            ):
                raise UserError(
                    f"The searched key {key} has no effect: all its values train exactly alike. "
                    "Remove it from search.space, or give the base the part that it acts on."
                )

    def _trace(self, base: str, row: str, searched: Keys) -> Trace:
        settings = self._setup.settings(base, row, searched)
        key = base, settings.model_dump_json()
        if key not in self._traces:
            with torch.random.fork_rng(devices=[]):
                # Stretched and still: padding is cropped from every drawing, so a switch that acts only there is dead.
                plain = self._first_batch(base, settings.changed("data", fit="resize", shift=0))
                fitted = self._first_batch(base, settings.changed("data", shift=0)).source
                self._traces[key] = _trace(settings, plain, fitted)
        return self._traces[key]

    def _first_batch(self, base: str, settings: Settings) -> Batch:
        dataset, size, fit = self._setup.inputs[base].dataset, settings.data.size, settings.data.fit
        rows, masked = self._setup.inputs[base].splits.train[:PAIRS_READ], needs_masks(settings)
        images = Fitted(
            np.stack([place(dataset.photo(row), size, fit) for row in rows]),
            np.stack([place(dataset.sketch(row), size, fit) for row in rows]),
            np.stack([place_masks(dataset.masks(row), size, fit) for row in rows]) if masked else None,
        )
        whole = settings.changed("train", batch=len(rows))
        # The user's code may hold constants in float32. There, only a switch that changes no bit is found.
        dtype = torch.float32 if references(settings) else torch.float64
        return next(
            Batches(images, range(len(rows)), whole, ProcessGroup(torch.device("cpu")), masked, dtype).of_epoch(1)
        )


def _trace(settings: Settings, batch: Batch, fitted: Tensor) -> Trace:
    # The user's model may take no other size or width.
    size, width = settings.data.size, settings.model.width
    if is_built_in(settings):
        size, width = (MINIATURE_SIDE, MINIATURE_SIDE), min(width, MINIATURE_WIDTH)
    rows, columns = (
        torch.linspace(0, side - 1, kept).round().long() for side, kept in zip(settings.data.size, size, strict=True)
    )

    def shrunk(images: Tensor) -> Tensor:
        return images[:PAIRS_STEPPED, :, rows[:, None], columns]

    masks = None if batch.masks is None else shrunk(batch.masks)
    small = replace(
        batch, source=shrunk(batch.source), target=shrunk(batch.target), masks=masks, draws=batch.draws[:PAIRS_STEPPED]
    )
    miniature = (
        settings.changed("model", width=width)
        .changed("data", size=size)
        .changed("train", precision="float32")
        .changed("loss", perceptual=0)
    )
    gan = Gan(miniature, ProcessGroup(torch.device("cpu")), batch.source.dtype)
    gan.begin_epoch(1)
    for optimiser in gan.optimisers.values():
        optimiser.param_groups[0]["lr"] = 0  # Adam would magnify rounding in the discriminator's step
    gan.step(small)
    gradients = [[w.grad for w in net.parameters() if w.grad is not None] for net in (gan.generator, gan.discriminator)]
    dotted = settings.dotted()
    outline = (
        [dotted[key] for key in ALWAYS_ACT + (PERCEPTUAL if settings.loss.perceptual else ())],
        [learning_rates(settings.train, epoch) for epoch in range(1, settings.train.epochs + 1)],
        [[list(gradient.shape) for gradient in network] for network in gradients],
        hashlib.sha256(fitted.numpy().tobytes()).hexdigest(),
        settings.data.shift if round(settings.data.shift * max(settings.data.size)) else 0,
    )
    return Trace(json.dumps(outline), tuple(torch.cat([g.flatten() for g in network]) for network in gradients))


def _no_effect(changes: Keys) -> str:
    if not changes:
        return "it changes no setting"
    return f"{' and '.join(f'{key}={value}' for key, value in changes.items())} has no effect there"
