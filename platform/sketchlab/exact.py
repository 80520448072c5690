"""Inference that gives the same values every time, whatever precision its caller trains in."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield
