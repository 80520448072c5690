"""Named tensors with a note in JSON, as one safetensors file. Reading one runs no code from it."""

import json
import tempfile
import zlib
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from sketchlab.errors import UserError
from sketchlab.storage import Folder

FORMAT = 2  # adds the note `channels_last`, which names the tensors that are stored as (N, H, W, C)


class DamagedFileError(UserError):
    pass


def write_tensors(
    folder: Folder, name: str, tensors: dict[str, Tensor], note: dict[str, Any], keep_channels_last: bool = False
) -> None:
    """`keep_channels_last` avoids a copy of each tensor, but only `read_tensors` can then read the file."""
    permuted = [key for key, tensor in tensors.items() if keep_channels_last and tensor.dim() == 4]
    plain, storages = {}, set()
    for key, tensor in tensors.items():
        plain[key] = (tensor.permute(0, 2, 3, 1) if key in permuted else tensor).detach().contiguous().cpu()
        if (storage := plain[key].untyped_storage().data_ptr()) in storages:
            plain[key] = plain[key].clone()  # safetensors refuses tied weights
        storages.add(storage)
    header = {"format": FORMAT, "checksum": _checksum(plain), "channels_last": permuted}
    with folder.staged(name) as path:
        save_file(plain, path, {"sketchlab": json.dumps(note | header)})


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    damaged = DamagedFileError(f"{folder}/{name} is damaged, or is not sketchlab's. Restore or remove it.")
    try:
        with folder.fetched(name) as path, safe_open(path, "pt") as file:
            note = json.loads((file.metadata() or {})["sketchlab"])
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, KeyError, ValueError):
        raise damaged from None
    if note["format"] > FORMAT:
        raise UserError(f"{folder}/{name} was written by a newer sketchlab. Upgrade to read it.")
    if "checksum" in note and note["checksum"] != _checksum(tensors):
        raise damaged
    return tensors | {key: tensors[key].permute(0, 3, 1, 2) for key in note.get("channels_last", [])}, note


def offloaded(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies that take none of the device's memory. A GPU's go to the host, and a CPU's to a temporary file."""
    if not all(tensor.is_cpu for tensor in tensors.values()):
        return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
    with tempfile.NamedTemporaryFile() as file:
        torch.save(tensors, file)  # given a path, torch would not say that a disk is full
        file.flush()
        return dict(torch.load(file.name, "cpu", weights_only=True, mmap=True))


def _checksum(tensors: dict[str, Tensor]) -> int:
    """safetensors checks only a file's length, which a partly written file can still have."""
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names begin with the prefix, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
