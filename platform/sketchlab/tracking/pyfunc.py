"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it must stay where it is."""

from dataclasses import dataclass

import numpy as np

from sketchlab.errors import UserError
from sketchlab.images import Pixels
from sketchlab.inference.predictor import Predictor


@dataclass(frozen=True)
class Drawings:
    predictor: Predictor

    def predict(self, model_input: Pixels | dict[str, Pixels], params: object = None) -> Pixels:
        """Images of shape (count, height, width, 1 or 3), alone or as `images` beside their `masks`."""
        named = model_input if isinstance(model_input, dict) else {"images": model_input}
        images = named["images"]
        masks = named.get("masks", [None] * len(images))
        if not len(images) or images.shape[3] not in (1, 3):
            raise UserError(f"The images have shape {images.shape}. Pass (count, height, width, 1 or 3).")
        if len(masks) != len(images):
            raise UserError(f"There are {len(images)} images and {len(masks)} masks. Pass masks for each image.")
        return np.stack([self.predictor.draw(*inputs) for inputs in zip(images, masks, strict=True)])


def _load_pyfunc(path: str) -> Drawings:
    return Drawings(Predictor.load(path))
