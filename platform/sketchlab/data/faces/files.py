"""Writes pictures and masks without loss, each file whole or not at all."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from scipy.io import savemat

from sketchlab.data.components import MAT_KEY, check_labels, find_layout
from sketchlab.errors import UserError
from sketchlab.images import Pixels, encode_png
from sketchlab.storage import Folder


def make_writable_folder(folder: Path) -> None:
    """Fails now, rather than after a parser has been downloaded and run."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


def write_file(path: Path, content: bytes) -> None:
    with _writing(path):
        Folder.at(path.parent).write(path.name, content)


def encode_labels(masks: Pixels, layout: str | None) -> bytes:
    """A PNG of each pixel's likeliest component, as its first class in the layout."""
    classes = np.array([classes[0] for classes in find_layout(layout).sources], np.uint8)
    weights = masks.astype(np.int16)
    weights[..., 0] = 255 - weights[..., 1:].sum(2)  # what belongs to no component must not swell its neighbours
    labels = classes[weights.argmax(2)]
    check_labels(labels, layout, "the new mask")  # never write a mask that training would refuse
    return encode_png(labels[..., None])


def encode_soft(masks: Pixels, layout: str | None) -> bytes:
    """A MATLAB file like those of CA-GAN's authors, with each component's weight in its first class of the layout."""
    numbering = find_layout(layout)
    probabilities = np.zeros((*masks.shape[:2], numbering.classes), np.float32)
    probabilities[..., [classes[0] for classes in numbering.sources]] = masks / np.float32(255)
    check_labels(probabilities.argmax(2), layout, "the new mask")
    buffer = io.BytesIO()
    savemat(buffer, {MAT_KEY: probabilities}, do_compression=True)
    return buffer.getvalue()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} cannot be written ({error.strerror}). Choose another folder with --out.") from error
