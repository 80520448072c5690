"""Generators that misbehave on demand, and a metric that ranks them exactly. Workers have to be sent this file."""

import os
import signal

import torch
from torch import nn


class Ramp(nn.Module):
    """Draws the same ramp whatever it is given, as bright as `level`."""

    def __init__(self, level=0.5, trouble="none"):
        super().__init__()
        self.level, self.trouble, self.weight = level, trouble, nn.Parameter(torch.zeros(1))

    def forward(self, image):
        if "RAY_JOB_ID" in os.environ:  # on a worker, and not in the driver's checks
            if self.trouble == "memory":
                torch.empty(2**50)
            if self.trouble == "error":
                raise ValueError("a bug that shows only on workers")
            if self.trouble == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
        ramp = torch.linspace(-0.5, 0, image.shape[3]) + self.level + len(self.trouble) / 100
        return ramp.expand_as(image[:, :1]) + 0 * self.weight


def brightness(reference, candidate):
    return candidate.mean() / 255
