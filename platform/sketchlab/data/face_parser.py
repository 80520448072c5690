"""A pretrained face parser: photos in, soft component masks out."""

from collections.abc import Sequence

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from sketchlab.data.components import BACKGROUND, COMPONENTS
from sketchlab.data.pairing import words_of
from sketchlab.errors import UserError, some
from sketchlab.hardware import choose_device, exact_inference
from sketchlab.images import Pixels, Size, rgb, size_of, to_pillow
from sketchlab.weights import brief

# Class names in the order of COMPONENTS, without the words in SIDES. Any other class (ears, neck, hat, clothes)
# is background, as in the 11-class parser that CA-GAN was published with.
CLASS_NAMES = (
    (),
    ("skin", "face", "faceskin", "facialskin", "eyeg", "glass", "glasses", "eyeglass", "eyeglasses", "beard"),
    ("brow", "brows", "eyebrow", "eyebrows", "lbrow", "rbrow", "lb", "rb"),
    ("eye", "eyes", "leye", "reye", "le", "re"),
    ("nose",),
    ("lip", "lips", "ulip", "llip"),
    ("mouth", "innermouth", "imouth", "mouthinterior", "teeth", "tongue"),
    ("hair",),
)
SIDES = frozenset({"l", "r", "u", "left", "right", "upper", "lower"})


class FaceParser:
    """Any semantic segmentation model of `transformers` whose classes are the parts of a face."""

    def __init__(self, name: str) -> None:
        """`name` is a model on the Hugging Face hub, or a folder. Neither its code nor a pickle of it is ever run."""
        try:
            from transformers import AutoConfig, AutoImageProcessor, AutoModelForSemanticSegmentation
        except ImportError as error:
            raise UserError(
                f"Making masks needs the `masks` extra ({error}). In the checkout, run: pip install -e '.[masks]'"
            ) from error
        try:
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            # Checked first, so that the wrong kind of model is refused before its weights are downloaded.
            components = components_of([label for _, label in sorted(config.id2label.items())], name)
            self._processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model, loading = AutoModelForSemanticSegmentation.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        except (OSError, RuntimeError, SafetensorError, ValueError) as error:
            raise UserError(
                f"The face parser {name} cannot be loaded: {brief(error)}\n--parser takes a model's name on the "
                "Hugging Face hub, or a folder with its config.json, preprocessor_config.json and model.safetensors."
            ) from error
        if loading["missing_keys"]:  # transformers fills them at random
            raise UserError(
                f"The face parser {name} has no weights for {some(sorted(loading['missing_keys']))}. "
                "Choose a fully trained one with --parser."
            )
        self.device = choose_device()
        self._model = model.to(self.device).eval()
        self._merge = functional.one_hot(torch.tensor(components), len(COMPONENTS)).to(self.device, torch.float32)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Pixels]) -> list[Pixels]:
        """For each photo, its components' probabilities from 0 to 255, of shape (height, width, 8)."""
        # A centre crop would leave masks that cover only a part of the photo.
        inputs = self._processor([to_pillow(rgb(photo)) for photo in photos], do_center_crop=False, return_tensors="pt")
        batch = inputs["pixel_values"].to(self.device)  # (B, 3, h, w), the parser's own size
        try:
            with exact_inference(self.device):
                logits = self._model(pixel_values=batch).logits  # (B, classes, h / 4, w / 4) in a SegFormer
        except torch.OutOfMemoryError as error:
            raise UserError(f"The GPU has no room for {len(photos)} photos at once. Lower --batch.") from error
        classes = functional.interpolate(logits, batch.shape[2:], mode="bilinear").softmax(1)
        components = torch.einsum("bkhw,kc->bchw", classes, self._merge)  # (B, 8, h, w)
        return [_to_masks(soft, size_of(photo)) for soft, photo in zip(components, photos, strict=True)]


def _to_masks(components: Tensor, size: Size) -> Pixels:
    resized = functional.interpolate(components[None], size, mode="bilinear", antialias=True)[0]
    return resized.mul_(255).round_().byte().permute(1, 2, 0).cpu().numpy()


def components_of(labels: Sequence[str], parser: str) -> list[int]:
    """Maps each of a parser's classes to a component, by its name."""
    known = {name: component for component, names in enumerate(CLASS_NAMES) for name in names}
    bare = ("".join(word for word in words_of(label) if word not in SIDES) for label in labels)
    components = [known.get(name, BACKGROUND) for name in bare]
    missing = [name for component, name in enumerate(COMPONENTS) if component and component not in components]
    if missing:
        raise UserError(
            f"{parser} is not a face parser: it has no class for {', '.join(missing)}. "
            f"Its classes are {some(labels, 20)}. Choose another with --parser, "
            "or name the classes in the id2label of its config.json."
        )
    return components
