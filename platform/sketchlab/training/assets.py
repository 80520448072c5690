"""The prepared data and pretrained weights that a run needs. Each file is copied to a machine only once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sketchlab.data.dataset import Dataset
from sketchlab.storage import Folder, cached_file
from sketchlab.weights import SUPPLIED, Weights


@dataclass(frozen=True)
class SharedFiles:
    """Files of one folder on the driver. Other machines download them from `copies` into their caches."""

    files: tuple[Path, ...]
    copies: Folder | None = None

    def uploaded_to(self, shared_folder: Folder, key: str) -> "SharedFiles":
        """Uploads the files that are not there yet. `key` must change whenever the files do."""
        copies = shared_folder / key
        for path in self.files:
            if not copies.has(path.name):
                Folder.at(path.parent).copy(path.name, copies)
        return SharedFiles(self.files, copies)

    def unpack(self) -> Path:
        """Downloads the files if this machine lacks them, and returns the path of the first."""
        if (copies := self.copies) is None:
            return self.files[0]
        home = f"received/{Path(copies.path).name}"
        first, *_ = [cached_file(f"{home}/{path.name}", partial(copies.download, path.name)) for path in self.files]
        return first


@dataclass(frozen=True)
class Assets:
    data: SharedFiles
    weights: dict[str, tuple[str, SharedFiles]] = field(default_factory=dict)  # by the setting's value: label and files

    @staticmethod
    def of(
        dataset: Dataset, weights: Mapping[str, Weights] | None = None, shared_folder: Folder | None = None
    ) -> "Assets":
        """Without a `shared_folder`, only this machine can use them."""
        data, networks = SharedFiles((dataset.path,)), {}
        for source, found in (weights or {}).items():
            files = SharedFiles(found.files)
            files = files.uploaded_to(shared_folder, f"weights-{found.digest()}") if shared_folder else files
            networks[source] = found.label, files
        return Assets(data.uploaded_to(shared_folder, dataset.path.stem) if shared_folder else data, networks)

    def unpack(self) -> Dataset:
        """Makes the weights available in this process, and opens the data."""
        for source, (label, files) in self.weights.items():
            SUPPLIED[source] = Weights(label, files.unpack())
        return Dataset(self.data.unpack())
