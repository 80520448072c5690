"""Replays a training step as one CUDA graph. At batch 1, launching kernels can take longer than running them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sketchlab.training.batches import Batch

Losses = dict[str, Tensor]

WARM_UP_STEPS = 3  # real steps, in which Adam, cuDNN and CAPM make what they keep


@dataclass(frozen=True)
class Recording:
    graph: torch.cuda.CUDAGraph
    batch: Batch  # where it reads
    losses: Losses  # where it writes
    rates: list[float]


class Replay:
    """Nothing is compiled. Recording costs about one step, so a new learning rate is simply recorded again."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._recording: Recording | None = None
        self._usual_size = self._warm_steps = 0

    def step(self, play: Callable[[Batch], Losses], batch: Batch, rates: list[float]) -> Losses:
        """The losses hold until the next step."""
        # A graph cannot be recorded on the default stream, and must be warmed up on the one that records it.
        outer = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(outer)
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            losses = self._step(play, batch, rates)
        outer.wait_stream(self._stream)
        return losses

    def _step(self, play: Callable[[Batch], Losses], batch: Batch, rates: list[float]) -> Losses:
        self._usual_size = self._usual_size or len(batch.source)
        if len(batch.source) != self._usual_size:  # an epoch's last
            return play(batch)
        if self._warm_steps < WARM_UP_STEPS:
            self._warm_steps += 1
            return play(batch)
        if self._recording is None or self._recording.rates != rates:
            self._recording = None  # frees its memory for the next
            self._recording = self._record(play, batch, rates)
        for name, tensor in _tensors(batch).items():
            getattr(self._recording.batch, name).copy_(tensor)
        self._recording.graph.replay()
        return self._recording.losses

    def _record(self, play: Callable[[Batch], Losses], batch: Batch, rates: list[float]) -> Recording:
        graph, copies = torch.cuda.CUDAGraph(), {name: tensor.clone() for name, tensor in _tensors(batch).items()}
        fixed = replace(batch, weight=batch.weight, **copies)
        with torch.cuda.graph(graph, stream=self._stream):
            losses = play(fixed)
        return Recording(graph, fixed, losses, rates)


def _tensors(batch: Batch) -> dict[str, Tensor]:
    return {name: part for name, part in vars(batch).items() if isinstance(part, Tensor)}
