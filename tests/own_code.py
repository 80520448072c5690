"""A user's folder, with their own model, loss term and metrics in it."""

import importlib
import sys
from contextlib import contextmanager

import pytest

from sketchlab.config import imports
from studies import TINY

FILES = {
    "my_parts.py": """
from torch import nn

def block(channels):
    return nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.LeakyReLU(0.2))
""",
    "my_nets.py": """
import torch
from torch import nn
from my_parts import block

class Net(nn.Module):
    def __init__(self, in_channels, out_channels, width=4, extra=True, slope=1.0, unused=False, act=nn.ReLU):
        super().__init__()
        self.stem = nn.Conv2d(in_channels, width, 3, padding=1)
        self.extra = block(width) if extra else nn.Identity()
        self.head = nn.Conv2d(width, out_channels, 1)
        nn.init.constant_(self.head.bias, 0.25)
        self.slope, self.act = slope, act()

    def forward(self, image):
        return torch.tanh(self.slope * self.head(self.extra(self.act(self.stem(image)))))

class Deep(Net):
    def __init__(self, depth: int):
        super().__init__(3, 1)

class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm, self.head = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1)
        self.one, self.two, self.spare = (nn.Conv2d(4, 4, 1) for _ in range(3))
        self.two.weight = self.one.weight

    def forward(self, image):
        features = self.two(self.one(self.norm(self.stem(image))))
        return torch.tanh(self.head(features.view(len(image), -1).relu().view(features.shape)))

class Masked(nn.Conv2d):
    def __init__(self):
        super().__init__(3 + 8, 1, 3, padding=1)

    def forward(self, image, masks):
        return super().forward(torch.cat([image, masks], 1)).tanh()

class Halving(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 1, 2, stride=2)

class Colourful(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 1)

class Lazy(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyConv2d(1, 1))

class Fixed(Net):
    def forward(self, image):
        return super().forward(image).view(-1, 1, 256, 256)
""",
    "my_terms.py": """
import numpy as np

def edges(fake, real, power=1.0):
    return (fake.diff() - real.diff()).abs().pow(power).mean()

def Closeness(reference, candidate):
    assert reference.dtype == candidate.dtype == np.uint8 and reference.shape == candidate.shape
    return -np.abs(reference / 255 - candidate / 255).mean()

def seed(reference, candidate):
    return 0.25

def forgetful(reference, candidate):
    np.abs(reference / 255 - candidate / 255).mean()
""",
    "my_broken.py": "import a_library_that_is_missing\n",
}
OWN = TINY | {"model.name": "my_nets:Net", "train.epochs": 1}


def forget_modules():
    """As if a new process had begun."""
    for name in (*FILES, "nets", "terms"):
        sys.modules.pop(name.removesuffix(".py"), None)
    imports._checked.clear()
    importlib.invalidate_caches()


@contextmanager
def working_in(folder, files=FILES):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(imports, "_folders", [])
        patch.setattr(sys, "dont_write_bytecode", True)  # an edit within the second would go unnoticed
        forget_modules()
        try:
            yield folder
        finally:
            forget_modules()
