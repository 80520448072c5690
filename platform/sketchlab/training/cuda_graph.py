"""Replays a training step as one CUDA graph. At batch 1, launching kernels can take longer than running them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sketchlab.training.batches import Batch

Losses = dict[str, Tensor]

WARM_UP_STEPS = 3  # ordinary steps, in which Adam, cuDNN and CAPM allocate their state and caches


@dataclass(frozen=True)
class Capture:
    graph: torch.cuda.CUDAGraph
    batch: Batch  # the graph's input buffers
    losses: Losses  # its output buffers
    rates: list[float]


class CudaGraphStep:
    """Nothing is compiled. A capture costs about one step, so the step is captured again for each learning rate."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._capture: Capture | None = None
        self._batch_size = self._warm_steps = 0

    def step(self, update: Callable[[Batch], Losses], batch: Batch, rates: list[float]) -> Losses:
        """The next step overwrites the tensors that this one returns."""
        # A graph cannot be captured on the default stream, and must be warmed up on the one that captures it.
        outer = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(outer)
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            losses = self._step(update, batch, rates)
        outer.wait_stream(self._stream)
        return losses

    def _step(self, update: Callable[[Batch], Losses], batch: Batch, rates: list[float]) -> Losses:
        self._batch_size = self._batch_size or len(batch.source)
        if len(batch.source) != self._batch_size:  # an epoch's last batch may be smaller
            return update(batch)
        if self._warm_steps < WARM_UP_STEPS:
            self._warm_steps += 1
            return update(batch)
        if self._capture is None or self._capture.rates != rates:
            self._capture = None  # frees the old graph's memory first
            self._capture = self._capture_step(update, batch, rates)
        for name, tensor in _tensors(batch).items():
            getattr(self._capture.batch, name).copy_(tensor)
        self._capture.graph.replay()
        return self._capture.losses

    def _capture_step(self, update: Callable[[Batch], Losses], batch: Batch, rates: list[float]) -> Capture:
        graph, copies = torch.cuda.CUDAGraph(), {name: tensor.clone() for name, tensor in _tensors(batch).items()}
        fixed = replace(batch, weight=batch.weight, **copies)
        with torch.cuda.graph(graph, stream=self._stream):
            losses = update(fixed)
        return Capture(graph, fixed, losses, rates)


def _tensors(batch: Batch) -> dict[str, Tensor]:
    return {name: part for name, part in vars(batch).items() if isinstance(part, Tensor)}
