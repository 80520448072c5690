"""A generator, its discriminator, their optimisers, and one training step."""

import weakref
from collections.abc import Iterable
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from sketchlab.config.generators import build_generator, family, is_built_in
from sketchlab.config.settings import Settings, TrainSettings
from sketchlab.errors import UserError
from sketchlab.hardware import autocast, keep_freed_memory, place, seed_everything
from sketchlab.training import averaging
from sketchlab.training.batches import Batch
from sketchlab.training.cuda_graph import CudaGraphStep, Losses
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.losses import GeneratorLoss
from sketchnets.cagan import COMPONENTS
from sketchnets.discriminators import PatchDiscriminator, StageDiscriminators, diff_augment
from sketchnets.initialisation import build_subclass, build_with_own_init, initialise
from sketchnets.losses import adversarial
from sketchnets.stack import Stack
from sketchnets.torch_internals import ChannelsLastAdam

BETAS = (0.5, 0.999)  # Adam's, in both papers
LARGE_LAYER = 2**21  # weights


def learning_rates(train: TrainSettings, epoch: int) -> tuple[float, float]:
    """The generator's and the discriminator's, in an epoch counted from 1."""
    factor = train.decay if epoch > round(train.epochs * train.decay_after) else 1
    return train.lr * factor, (train.lr_d or train.lr) * factor


class Gan:
    def __init__(self, settings: Settings, group: ProcessGroup, dtype: torch.dtype = torch.float32) -> None:
        self.settings, self.group = settings, group
        self.steps = 0
        if group.device.type == "cpu":
            keep_freed_memory()
        # Built anew, since a copy fails for some layers, such as weight norm, and its hooks would act on the original.
        self.average = self._build_generator(dtype).requires_grad_(False) if settings.train.ema else None
        self.generator = self._build_generator(dtype)
        self.discriminator = self._build_discriminator()
        self._generator_loss = GeneratorLoss(settings, group.device, dtype)
        place(self.discriminator, group.device, dtype)
        use_graph = settings.train.cuda_graph and group.device.type == "cuda" and group.size == 1
        self._graph = CudaGraphStep(group.device) if use_graph else None
        self.optimisers = {
            "generator": _adam(self.generator, capturable=use_graph),
            "discriminator": _adam(self.discriminator, capturable=use_graph),
        }
        if group.device.type == "cpu" and group.size == 1 and is_built_in(settings):
            _update_large_layers_early(self.optimisers["generator"])
        # Each has its own DDP wrapper, since they are updated in turn.
        self._ddp_generator = group.share_gradients(self.generator, some_unused=not is_built_in(settings))
        self._ddp_discriminator = group.share_gradients(self.discriminator)
        self._autocast = partial(autocast, group.device, settings.train.precision)

    def _build_generator(self, dtype: torch.dtype) -> Stack:
        build, seed = partial(build_generator, self.settings), self.settings.train.seed
        seed_everything(seed)
        if self.settings.model.init == "own":
            generator = build_with_own_init(build, seed)
        elif not is_built_in(self.settings) and family(self.settings.model.name).has_presets:
            generator = build_subclass(build, seed, "generator")
        else:
            initialise(generator := build(), seed, "generator")
        place(generator, self.group.device, dtype, generator.memory_format)
        return generator

    def _build_discriminator(self) -> StageDiscriminators:
        model, (source, drawn) = self.settings.model, self.settings.data.channels
        image, masks = self.generator.reads_image, self.generator.reads_masks
        conditions = [(source + drawn * (stage > 0)) * image + COMPONENTS * masks for stage in range(model.stages)]
        discriminator = StageDiscriminators(
            PatchDiscriminator(channels + drawn, model.width, model.discriminator) for channels in conditions
        )
        initialise(discriminator, self.settings.train.seed, "discriminator")
        return discriminator

    def begin_epoch(self, epoch: int) -> None:
        train = self.settings.train
        self.generator.train()
        # Dropout is seeded by epoch, so a checkpoint needs no random state.
        seed_everything(int(np.random.SeedSequence([train.seed, epoch, self.group.rank]).generate_state(1)[0]))
        for optimiser, rate in zip(self.optimisers.values(), learning_rates(train, epoch), strict=True):
            optimiser.param_groups[0]["lr"] = rate

    def step(self, batch: Batch) -> Losses:
        """Updates the discriminators, the generators and their average. Returns the last stage's losses, by image."""
        rates = [optimiser.param_groups[0]["lr"] for optimiser in self.optimisers.values()]
        losses = self._graph.step(self.update, batch, rates) if self._graph else self.update(batch)
        self.steps += 1
        if self.average is not None and (decay := averaging.decay_after(self.steps, self.settings.train.ema)) < 1:
            averaging.update(self.average, self.generator, decay)
        return losses

    def kept(self, batches: Iterable[Batch]) -> Stack:
        """The generator that is scored and kept, the same on every worker. Some of the batches may pass through it."""
        if self.average is not None and self.settings.train.ema == "auto":
            averaging.copy_buffers(self.average, self.generator)
            averaging.fit_buffers(self.average, islice(batches, averaging.BATCHES_FOR_BUFFERS))
        kept = self.generator if self.average is None else self.average
        self.group.share_buffers(kept)
        return kept

    def update(self, batch: Batch) -> Losses:
        """The part of a step that a CUDA graph can replay: it always launches the same kernels, and never syncs."""
        for optimiser in self.optimisers.values():
            optimiser.zero_grad()
        with self._autocast():
            drawings = self._ddp_generator(batch.source, batch.masks)
        if drawings[-1].shape != batch.target.shape:
            raise UserError(
                f"{self.settings.model.name} turned {list(batch.source.shape)} into {list(drawings[-1].shape)}, "
                f"but the target is {list(batch.target.shape)}. It must keep the size, and draw the target's channels."
            )
        conditions = self.generator.conditions(batch.source, batch.masks, drawings)
        losses = self._update_discriminator(batch, conditions, drawings)
        losses |= self._update_generator(batch, conditions, drawings)
        return {name: values.detach() for name, values in losses.items()}

    def _update_discriminator(self, batch: Batch, conditions: list[Tensor], drawings: list[Tensor]) -> Losses:
        # Real and fake pass as one batch, which instance norm allows.
        inputs = [
            torch.cat([self._pair(condition, image, batch) for image in (batch.target, drawing.detach())])
            for condition, drawing in zip(conditions, drawings, strict=True)
        ]
        with self._autocast():
            logits = self._ddp_discriminator(inputs)
        kind = self.settings.loss.adversarial
        by_stage = [
            (adversarial(real, True, kind) + adversarial(fake, False, kind)) / 2
            for real, fake in (both.chunk(2) for both in logits)
        ]
        self._optimise("discriminator", by_stage, batch)
        return {"discriminator": by_stage[-1]}

    def _update_generator(self, batch: Batch, conditions: list[Tensor], drawings: list[Tensor]) -> Losses:
        inputs = [self._pair(*stage, batch) for stage in zip(conditions, drawings, strict=True)]
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        with self._autocast():
            logits = torch.func.functional_call(self.discriminator, frozen, (inputs,))
        by_stage = [self._generator_loss(fake, stage, batch) for fake, stage in zip(drawings, logits, strict=True)]
        self._optimise("generator", [terms["generator"] for terms in by_stage], batch)
        return by_stage[-1]

    def _pair(self, condition: Tensor, image: Tensor, batch: Batch) -> Tensor:
        """A discriminator's input."""
        if self.settings.train.diffaugment:
            pair = diff_augment(condition, image, batch.draws)
        else:
            pair = torch.cat([condition, image], 1)
        return pair.contiguous(memory_format=torch.channels_last)

    def _optimise(self, network: str, by_stage: list[Tensor], batch: Batch) -> None:
        (torch.stack(by_stage).sum() * batch.weight).backward()
        self.optimisers[network].step()


def _adam(network: nn.Module, capturable: bool) -> torch.optim.Adam:
    """Fused, because at batch 1 Adam moves as much memory as a U-Net's convolutions do."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    return ChannelsLastAdam(weights, betas=BETAS, fused=True, capturable=capturable)


def _update_large_layers_early(optimiser: torch.optim.Optimizer) -> None:
    """Applies and frees each large gradient during the backward pass. That saves 350 MB for a full-size CA-GAN."""
    proxy = weakref.proxy(optimiser)  # the garbage collector cannot see a cycle that passes through a hook

    def update(_: Tensor) -> None:
        proxy.step()
        proxy.zero_grad()

    for weight in optimiser.param_groups[0]["params"]:
        if weight.numel() >= LARGE_LAYER:
            weight.register_post_accumulate_grad_hook(update)
