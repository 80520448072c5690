"""Devices, precision and random seeds."""

import ctypes
import platform
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import nn

from sketchlab.errors import UserError
from sketchnets.torch_internals import cpu_has_bfloat16

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else a GPU if there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise UserError(f"There is no device {name!r}. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise UserError(f"A GPU was asked for ({name}), and this machine has {torch.cuda.device_count()}. Use the CPU.")
    return torch.device(name)


@cache
def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return f"cpu ({names[0].partition(':')[2].strip() if names else platform.machine()})"


def fastest_precision(device: torch.device) -> Literal["float32", "bfloat16"]:
    """bfloat16 only where the hardware supports it. Emulated, it is several times slower than float32."""
    native = torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else cpu_has_bfloat16()
    return "bfloat16" if native else "float32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    # The cache of cast weights is off: CUDA graphs do not support it, and no weight is cast twice in one block.
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False)


@cache
def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks. By default it maps each anew, and page faults take a fifth of a CPU step.

    The process then stays at its peak size, which is 200 to 300 MB higher for a full-size model.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def place(
    network: nn.Module,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
    memory_format: torch.memory_format = torch.channels_last,
) -> None:
    network.to(device, dtype)
    if memory_format == torch.channels_last:
        network.to(memory_format=memory_format)


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python, NumPy and torch's CPU generator, and restores their state afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
