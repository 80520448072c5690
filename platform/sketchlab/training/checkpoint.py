"""Saves and restores all that a run needs to resume exactly as if it had never stopped."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from sketchlab.progress import say
from sketchlab.record.run_files import checkpoint_name, checkpoints, remove_checkpoints
from sketchlab.record.selection import Selection
from sketchlab.record.tensor_files import DamagedFileError, offloaded, read_tensors, under, write_tensors
from sketchlab.storage import Folder
from sketchlab.training.gan import Gan


@dataclass
class TrainState(Selection):
    """The epochs that a run has finished, and the generator that it keeps so far."""

    epoch: int = 0
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(folder: Folder, gan: Gan, state: TrainState) -> None:
    tensors = _networks(gan).state_dict() | {f"best.{name}": weight for name, weight in state.best_weights.items()}
    for name, optimiser in gan.optimisers.items():
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"adam.{name}.{index}.{kind}": moment for kind, moment in moments.items()}
    note = {name: value for name, value in vars(state).items() if name != "best_weights"}
    name = checkpoint_name(state.epoch)
    write_tensors(folder, name, tensors, {"standing": note, "steps": gan.steps}, keep_channels_last=True)
    remove_checkpoints(folder, keep=2)  # the previous one stays, in case this one is damaged


def restore_checkpoint(folder: Folder, gan: Gan) -> TrainState:
    """Loads the newest undamaged checkpoint into the GAN, if there is one."""
    for name in checkpoints(folder):
        try:
            return _restore(gan, *read_tensors(folder, name))
        except DamagedFileError:
            say(f"{folder}/{name} is damaged. Going back to the checkpoint before it.")
    return TrainState()


def _restore(gan: Gan, tensors: dict[str, Tensor], note: dict[str, Any]) -> TrainState:
    for name, network in _networks(gan).items():
        network.load_state_dict(under(f"{name}.", tensors))
    for name, optimiser in gan.optimisers.items():
        for index, weight in enumerate(optimiser.param_groups[0]["params"]):
            # Fused Adam ignores strides, so each moment must be laid out like its channels-last weight.
            optimiser.state[weight] = {
                kind: moment.to(weight.device) if kind == "step" else torch.empty_like(weight).copy_(moment)
                for kind, moment in under(f"adam.{name}.{index}.", tensors).items()
            }
    gan.steps = note["steps"]
    return TrainState(**note["standing"], best_weights=offloaded(under("best.", tensors)))


def _networks(gan: Gan) -> nn.ModuleDict:
    networks = {"generator": gan.generator, "discriminator": gan.discriminator, "average": gan.average}
    return nn.ModuleDict({name: network for name, network in networks.items() if network is not None})
