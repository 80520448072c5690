"""Initial weights. Each layer has a random stream of its own, seeded by its name.

Two variants of a model then start equal in every layer that they share, whatever else was added or removed.
"""

import zlib
from collections.abc import Callable
from itertools import chain
from typing import TypeVar

import torch
from torch import nn

from sketchnets.torch_internals import OperatorLog

Model = TypeVar("Model", bound=nn.Module)

INIT_STD = 0.02
DEFAULT_INIT = [torch.ops.aten.uniform_.default]  # all that torch writes to a new convolution or linear layer


def initialise(network: nn.Module, seed: int, prefix: str = "") -> None:
    """Draws weights from N(0, 0.02) and zeroes biases, as both papers do. `prefix` starts each layer's name."""
    for name, layer in network.named_modules(prefix=prefix):
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            stream = torch.Generator().manual_seed(_stream_seed(seed, name))
            nn.init.normal_(layer.weight, std=INIT_STD, generator=stream)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def build_subclass(build: Callable[[], Model], seed: int, prefix: str) -> Model:
    """Initialises like a built-in model, but keeps weights that the constructor set, such as a zeroed gate."""
    with OperatorLog() as log:
        model = build()
    kept = {
        name: weight.detach().clone()
        for name, weight in model.named_parameters()
        if log.writes[weight.untyped_storage()] != DEFAULT_INIT
    }
    initialise(model, seed, prefix)
    model.load_state_dict(kept, strict=False)
    return model


def build_with_own_init(build: Callable[[], Model], seed: int) -> Model:
    """Keeps the model's own way of initialising, and any pretrained weights.

    It builds twice: once to learn which weight each random draw ends up in, then with each draw seeded by that name.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        with OperatorLog() as log:
            model = build()
        tensors = chain(model.named_parameters(), model.named_buffers())
        owners = {tensor.untyped_storage().data_ptr(): name for name, tensor in tensors}
        # A draw that is not itself a weight, as in randn(...) * 0.02, is named by its shape.
        names = [owners.get(drawn.untyped_storage().data_ptr(), str(list(drawn.shape))) for drawn in log.draws]
        seeds = [_stream_seed(seed, f"{name} {names[:index].count(name)}") for index, name in enumerate(names)]
        torch.default_generator.manual_seed(seed)
        with OperatorLog(seeds):
            return build()


def _stream_seed(seed: int, name: str) -> int:
    return zlib.crc32(f"{seed} {name}".encode())
