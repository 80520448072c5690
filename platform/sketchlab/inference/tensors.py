"""From 8-bit images to the tensors that networks take."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sketchlab.config.settings import DataSettings

Bytes = NDArray[np.uint8]  # (B, H, W, C)


def upload(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copies to a GPU from pinned memory, since any other copy makes the host wait for the GPU."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def image_tensor(pixels: Bytes, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, C, H, W) in [-1, 1], channels-last"""
    return upload(pixels, device).permute(0, 3, 1, 2).to(dtype) / 127.5 - 1


def mask_tensor(weights: Bytes, data: DataSettings, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, 8, H, W) in [0, 1], channels-last"""
    masks = upload(weights, device).to(dtype)
    total = masks.sum(3, keepdim=True)
    if data.masks == "hard":
        masks = F.one_hot(masks.argmax(3), masks.shape[3]).to(dtype) * (total > 0)
    else:
        # Rounding to bytes can leave a pixel's sum a little off 255. Such pixels are scaled to sum to exactly 1.
        masks = masks / torch.where(total >= 255 - masks.shape[3], total, 255)
    return masks.permute(0, 3, 1, 2)
