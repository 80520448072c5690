"""The files that a run needs beside its code: prepared data and pretrained weights. Each reaches a machine once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sketchlab.cache import cached_file
from sketchlab.data.dataset import Dataset
from sketchlab.storage import Folder
from sketchlab.weights import SUPPLIED, Weights


@dataclass(frozen=True)
class SharedFiles:
    """Files that lie side by side. With a `depot`, other machines copy them from there into their caches."""

    files: tuple[Path, ...]
    copies: Folder | None = None

    def sent_to(self, shared_folder: Folder, key: str) -> "SharedFiles":
        """`key` must change whenever the files do."""
        copies = shared_folder / key
        for path in self.files:
            if not copies.has(path.name):
                Folder.at(path.parent).copy(path.name, copies)
        return SharedFiles(self.files, copies)

    def unpack(self) -> Path:
        """The first file, on this machine."""
        if (copies := self.copies) is None:
            return self.files[0]

        def fetch(name: str) -> Path:
            return cached_file(f"received/{Path(copies.path).name}/{name}", lambda path: copies.download(name, path))

        first, *_ = [fetch(path.name) for path in self.files]
        return first


@dataclass(frozen=True)
class Assets:
    data: SharedFiles
    weights: dict[str, tuple[str, SharedFiles]] = field(default_factory=dict)  # by the setting's value: label and files

    @staticmethod
    def of(
        dataset: Dataset, weights: Mapping[str, Weights] | None = None, shared_folder: Folder | None = None
    ) -> "Assets":
        """Without `depots`, they serve this machine alone."""
        data, networks = SharedFiles((dataset.path,)), {}
        for source, found in (weights or {}).items():
            files = SharedFiles(found.files)
            networks[source] = (
                found.label,
                files.sent_to(shared_folder, f"weights-{found.digest()}") if shared_folder else files,
            )
        return Assets(data.sent_to(shared_folder, dataset.path.stem) if shared_folder else data, networks)

    def unpack(self) -> Dataset:
        for source, (label, files) in self.weights.items():
            SUPPLIED[source] = Weights(label, files.unpack())
        return Dataset(self.data.unpack())
