"""Pretrained networks, from the Hugging Face hub or the user's disk. Slow libraries are imported only when needed."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sketchlab.errors import UserError

WEIGHTS, CONFIG = "model.safetensors", "config.json"

# A missing "weights/inception.pth" is a mistyped path, so the hub is not asked for it.
HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.pth)(?<!\.pt)(?<!\.safetensors)")


@dataclass(frozen=True)
class Weights:
    label: str  # shown to people, and tells apart scores that came from different networks
    path: Path

    @property
    def is_timm(self) -> bool:
        return self.path.suffix == ".safetensors"

    @property
    def files(self) -> tuple[Path, ...]:
        """The weights, and for a timm model its config, which decides how images are prepared."""
        config = self.path.with_name(CONFIG)
        return (self.path, config) if self.is_timm and config.is_file() else (self.path,)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.files:
            digest.update(path.read_bytes())
        return digest.hexdigest()[:8]

    @staticmethod
    def local(source: str, path: Path) -> "Weights":
        """The user may change the file and keep its name, so the label includes a digest of its content."""
        return Weights(f"{Path(source).absolute().name}@{Weights(source, path).digest()}", path)


# The driver's weights for each name in the settings. Workers load these, so they need neither the hub nor the path.
SUPPLIED: dict[str, Weights] = {}


def load_timm(name_or_path: str, setting: str) -> Any:
    """A new, frozen timm model in eval mode, on the CPU. Errors tell the user to change `setting`."""
    import timm
    import torch

    weights = find_weights(name_or_path, setting).path
    try:
        with torch.random.fork_rng(devices=[]):  # layers draw initial weights, which would change a seeded run
            model = timm.create_model(
                f"local-dir:{weights.parent}",
                pretrained=True,
                pretrained_cfg_overlay={"source": "file", "file": str(weights)},
            )
    except Exception as error:  # a wrong file may fail anywhere in json, safetensors, timm or torch
        raise UserError(
            f"{name_or_path} cannot be loaded as a timm model ({brief(error)}). "
            f"Set {setting} to a model that timm saved: safetensors weights, with their {CONFIG} beside them."
        ) from error
    return model.eval().requires_grad_(False)


def find_weights(name_or_path: str, setting: str, example: str = "timm/inception_v3.tv_in1k") -> Weights:
    if name_or_path in SUPPLIED:
        return SUPPLIED[name_or_path]
    if path := _local_weights(name_or_path, setting, example):
        return Weights.local(name_or_path, path)
    return Weights(name_or_path, _download(name_or_path, setting))


def _local_weights(name_or_path: str, setting: str, example: str) -> Path | None:
    """The weights file, given its own path or its folder's. None for a hub name."""
    path = Path(name_or_path).expanduser()
    weights = path / WEIGHTS if path.is_dir() else path
    if weights.is_file():
        return weights.absolute()
    if HUB_NAME.fullmatch(name_or_path) and not path.exists():
        return None
    raise UserError(
        f"There is no file {weights}. Set {setting} to a weights file, a folder with {WEIGHTS} and {CONFIG}, "
        f"or a hub name such as {example}."
    )


def brief(error: Exception) -> str:
    """The start of a library's error, which may go on to list every tensor of a model."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def _download(name: str, setting: str) -> Path:
    try:
        _fetch(name, CONFIG)
        return _fetch(name, WEIGHTS)
    except Exception as error:  # the hub's client passes on its HTTP library's errors, which share no base
        raise UserError(
            f"{name} is no local path, and cannot be downloaded from the Hugging Face hub ({brief(error)}). "
            f"Check the name and the connection, or set {setting} to a folder with the model's {WEIGHTS} and {CONFIG}."
        ) from error


def _fetch(name: str, filename: str) -> Path:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    # The cache comes first, as `hf_hub_download` would ask the hub for a newer revision on every call.
    cached = try_to_load_from_cache(name, filename)
    if isinstance(cached, str):
        return Path(cached)
    # Fails at once if the hub is out of reach, where the download would retry for half a minute or more.
    get_hf_file_metadata(hf_hub_url(name, filename), timeout=constants.HF_HUB_ETAG_TIMEOUT)
    return Path(hf_hub_download(name, filename))
