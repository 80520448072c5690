"""Maps a face parser's classes to the eight components, by their names."""

import re
from collections.abc import Sequence

from sketchlab.data.components import BACKGROUND, COMPONENTS
from sketchlab.errors import UserError, some

# Class names in the order of COMPONENTS, without their words for a side. Any other class (ears, neck, hat, clothes)
# is background, as in the 11-class parser that CA-GAN was published with.
NAMES = (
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


def components_of(labels: Sequence[str], parser: str) -> list[int]:
    """The component of each class."""
    known = {name: component for component, names in enumerate(NAMES) for name in names}
    components = [known.get(_bare(label), BACKGROUND) for label in labels]
    missing = [name for component, name in enumerate(COMPONENTS) if component and component not in components]
    if missing:
        raise UserError(
            f"{parser} is not a face parser: it has no class for {', '.join(missing)}. "
            f"Its classes are {some(labels, 20)}. Choose another with --parser, "
            "or name the classes in the id2label of its config.json."
        )
    return components


def _bare(label: str) -> str:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", label).lower())
    return "".join(word for word in words if word not in SIDES)
