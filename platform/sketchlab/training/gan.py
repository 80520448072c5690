"""A generator, its discriminator, and one step of their game."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from sketchlab.config.generators import build_generator, family, is_built_in
from sketchlab.config.settings import Settings, TrainSettings
from sketchlab.config.terms import build_own_loss
from sketchlab.errors import UserError
from sketchlab.hardware import keep_freed_memory, place, seed_everything
from sketchlab.training.batches import Batch
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.first_weights import built_as_its_parent
from sketchlab.training.optimizer import Adam, update_large_layers_early
from sketchlab.training.perceptual import perceptual_loss
from sketchlab.training.replay import Replay
from sketchnets import augment, losses
from sketchnets.cagan import COMPONENTS
from sketchnets.discriminators import Panel, PatchDiscriminator
from sketchnets.layers import initialise
from sketchnets.seeding import built_with_named_streams
from sketchnets.stack import Stack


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
        seed_everything(settings.train.seed)
        self.generator = self._build_generator()
        self.discriminator = self._build_discriminator()
        self._perceptual = perceptual_loss(settings.loss) if settings.loss.perceptual else None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.train.seed)  # the user's term may hold random weights
            self._own_loss = build_own_loss(settings.loss)
        place(self.generator, group.device, dtype, self.generator.memory_format)
        place(self.discriminator, group.device, dtype)
        if self._perceptual is not None:
            place(self._perceptual, group.device, dtype)
        if isinstance(self._own_loss, nn.Module):
            place(self._own_loss.eval().requires_grad_(False), group.device, dtype, torch.contiguous_format)
        self.average = copy.deepcopy(self.generator).requires_grad_(False) if settings.train.ema else None
        replays = settings.train.cuda_graph and group.device.type == "cuda" and group.size == 1
        self._replay = Replay(group.device) if replays else None
        self.optimisers = {
            name: Adam(network, capturable=replays)
            for name, network in (("generator", self.generator), ("discriminator", self.discriminator))
        }
        if group.device.type == "cpu" and group.size == 1 and is_built_in(settings):
            update_large_layers_early(self.optimisers["generator"])
        # Each has its own DDP wrapper, since they are updated in turn.
        self._draw = group.share_gradients(self.generator, some_unused=not is_built_in(settings))
        self._judge = group.share_gradients(self.discriminator)

    def _build_generator(self) -> Stack:
        if self.settings.model.init == "own":
            return built_with_named_streams(lambda: build_generator(self.settings), self.settings.train.seed)
        if not is_built_in(self.settings) and family(self.settings.model.name).has_presets:
            return built_as_its_parent(lambda: build_generator(self.settings), self.settings.train.seed)
        generator = build_generator(self.settings)
        initialise(nn.ModuleDict({"generator": generator}), self.settings.train.seed)
        return generator

    def _build_discriminator(self) -> Panel:
        model, (source, drawn) = self.settings.model, self.settings.data.channels
        image, masks = self.generator.reads_image, self.generator.reads_masks
        conditions = [(source + drawn * (stage > 0)) * image + COMPONENTS * masks for stage in range(model.stages)]
        panel = Panel(PatchDiscriminator(given + drawn, model.width, model.discriminator) for given in conditions)
        initialise(nn.ModuleDict({"discriminator": panel}), self.settings.train.seed)
        return panel

    def begin_epoch(self, epoch: int) -> None:
        train = self.settings.train
        self.generator.train()
        # Dropout is seeded by epoch, so a checkpoint needs no random state.
        seed_everything(int(np.random.SeedSequence([train.seed, epoch, self.group.rank]).generate_state(1)[0]))
        for optimiser, rate in zip(self.optimisers.values(), learning_rates(train, epoch), strict=True):
            optimiser.param_groups[0]["lr"] = rate

    def step(self, batch: Batch) -> dict[str, Tensor]:
        """Updates the discriminators, then the generators. Gives each image's losses at the last stage."""
        rates = [optimiser.param_groups[0]["lr"] for optimiser in self.optimisers.values()]
        found = self._replay.step(self.play, batch, rates) if self._replay else self.play(batch)
        self.steps += 1
        if self.average is not None:
            # A short memory at first, or a short run's average would be mostly its random start.
            decay = min(self.settings.train.ema, self.steps / (self.steps + 9))
            with torch.no_grad():
                torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), 1 - decay)
                for averaged, current in zip(self.average.buffers(), self.generator.buffers(), strict=True):
                    averaged.copy_(current)
        return found

    def play(self, batch: Batch) -> dict[str, Tensor]:
        """The part of a step that launches the same kernels every time, and reads nothing back from the device."""
        for optimiser in self.optimisers.values():
            optimiser.zero_grad()
        with self._autocast():
            drawings = self._draw(batch.source, batch.masks)
        if drawings[-1].shape != batch.target.shape:
            raise UserError(
                f"{self.settings.model.name} turned {list(batch.source.shape)} into {list(drawings[-1].shape)}, "
                f"but the target is {list(batch.target.shape)}. It must keep the size, and draw the target's channels."
            )
        conditions = self.generator.conditions(batch.source, batch.masks, drawings)
        found = self._update_discriminator(batch, conditions, drawings) | self._update_generator(
            batch, conditions, drawings
        )
        return {name: values.detach() for name, values in found.items()}

    def _update_discriminator(
        self, batch: Batch, conditions: list[Tensor], drawings: list[Tensor]
    ) -> dict[str, Tensor]:
        # Real and fake pass as one batch, which instance norm allows.
        shown = [
            torch.cat([self._shown(condition, image, batch) for image in (batch.target, drawing.detach())])
            for condition, drawing in zip(conditions, drawings, strict=True)
        ]
        with self._autocast():
            verdicts = self._judge(shown)
        kind = self.settings.loss.adversarial
        by_stage = [
            (losses.adversarial(real, True, kind) + losses.adversarial(fake, False, kind)) / 2
            for real, fake in (logits.chunk(2) for logits in verdicts)
        ]
        self._descend("discriminator", by_stage, batch)
        return {"discriminator": by_stage[-1]}

    def _update_generator(self, batch: Batch, conditions: list[Tensor], drawings: list[Tensor]) -> dict[str, Tensor]:
        shown = [
            self._shown(condition, drawing, batch) for condition, drawing in zip(conditions, drawings, strict=True)
        ]
        fixed = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        with self._autocast():
            verdicts = torch.func.functional_call(self.discriminator, fixed, (shown,))
        by_stage = [self._generator_losses(*stage, batch) for stage in zip(drawings, verdicts, strict=True)]
        self._descend("generator", [terms["generator"] for terms in by_stage], batch)
        return by_stage[-1]

    def _generator_losses(self, fake: Tensor, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        loss, real = self.settings.loss, batch.target
        terms = {"adversarial": losses.adversarial(logits, True, loss.adversarial), "l1": losses.l1(fake, real)}
        if loss.pixel == "compositional":
            assert batch.masks is not None
            terms["compositional"] = losses.compositional(fake, real, batch.masks, loss.alpha, loss.balanced)
        if loss.pixel == "l2":
            terms["l2"] = losses.l2(fake, real)
        if loss.ssim:
            terms["ssim"] = 1 - losses.ssim(fake, real)
        if self._perceptual is not None:
            with self._autocast():
                terms["perceptual"] = self._perceptual(fake, real)
        if self._own_loss is not None:
            # Image by image, so that it may reduce in any way and still be shared among workers.
            pairs = zip(fake.contiguous().split(1), real.contiguous().split(1), strict=True)
            terms["own"] = torch.stack([self._own_loss(*pair).mean() for pair in pairs])
        weights = {"adversarial": 1, loss.pixel: loss.lambda_}
        weights |= {"ssim": loss.ssim, "perceptual": loss.perceptual, "own": loss.own_weight}
        total = torch.stack([weight * terms[name] for name, weight in weights.items() if name in terms]).sum(0)
        return terms | {"generator": total}

    def _shown(self, condition: Tensor, image: Tensor, batch: Batch) -> Tensor:
        if self.settings.train.diffaugment:
            pair = augment.disturb(condition, image, batch.draws)
        else:
            pair = torch.cat([condition, image], 1)
        return pair.contiguous(memory_format=torch.channels_last)

    def _descend(self, network: str, by_stage: list[Tensor], batch: Batch) -> None:
        (torch.stack(by_stage).sum() * batch.weight).backward()
        self.optimisers[network].step()

    def _autocast(self) -> torch.autocast:
        mixed = self.settings.train.precision == "bfloat16"
        # A CUDA graph cannot hold the cache, and no weight is cast twice.
        return torch.autocast(self.group.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)
