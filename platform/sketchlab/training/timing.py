"""Times the real training step, on random images."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from sketchlab.config.generators import needs_masks
from sketchlab.config.settings import Settings
from sketchlab.data.components import COMPONENTS
from sketchlab.data.dataset import Fitted
from sketchlab.training.batches import Batch, Batches
from sketchlab.training.cuda_graph import WARM_UP_STEPS
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan

LONG_RUN = 2**16  # steps


class StepTimer:
    def __init__(self, settings: Settings, device: torch.device) -> None:
        count, group = settings.train.batch, ProcessGroup(device)
        noise = np.random.default_rng(0)
        shapes = [(count, *settings.data.size, channels) for channels in (3, 1, len(COMPONENTS))]
        images = Fitted(*(noise.integers(0, 256, shape, np.uint8) for shape in shapes))
        self._batches = Batches(images, range(count), settings, group, needs_masks(settings))
        self._device = device
        self.gan = Gan(settings, group)
        self.gan.begin_epoch(1)
        self.gan.steps = LONG_RUN  # only a run's first steps each update the average of the weights

    def batch(self) -> Batch:
        return next(self._batches.of_epoch(1))

    def take_step(self) -> None:
        self.gan.step(self.batch())

    def step(self, repeats: int) -> float:
        """Median seconds to load a batch and update both networks."""
        for _ in range(WARM_UP_STEPS if self.gan.settings.train.cuda_graph else 0):
            self.take_step()
        return self.median(self.take_step, repeats)

    def forward(self, repeats: int) -> float:
        """Median seconds for the generator to draw a batch, in float32 as it does outside training."""
        batch = self.batch()
        with torch.inference_mode():
            return self.median(lambda: self.gan.generator.eval()(batch.source, batch.masks), repeats)

    def median(self, work: Callable[[], object], repeats: int) -> float:
        times = []
        for _ in range(1 + repeats):  # the first is a warm-up
            began = time.perf_counter()
            work()
            if self._device.type == "cuda":
                torch.cuda.synchronize(self._device)
            times.append(time.perf_counter() - began)
        return statistics.median(times[1:])
