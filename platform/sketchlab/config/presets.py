"""The built-in models. A preset is only a bundle of ordinary settings, and the user's own keys override it."""

from dataclasses import dataclass

from sketchlab.config.settings import Keys


@dataclass(frozen=True)
class Family:
    generator: str  # module:Class
    default_preset: str
    presets: dict[str, Keys]
    has_presets: bool = True  # false for a user's own model, whose two presets are the same defaults


# The generator's own defaults are the released network.
PANET_RELEASED: Keys = {
    "loss.adversarial": "bce",
    "loss.pixel": "l1",
    "loss.lambda": 100,
    "loss.ssim": 100,
    "train.epochs": 400,
    "train.decay": 0.1,
    "data.flip": True,
}
PANET_PAPER = PANET_RELEASED | {
    "model.norm": "none",
    "model.leak": 0,
    "model.dropout": 0,
    "model.capm_pools": "features",
    "model.capm_rim": False,
    "model.capm_shared": False,
    "model.capm_grouped": "all",
    "model.capm_signed": True,
    "model.capm_bias": False,
    "model.capm_skip": False,
    "model.stand_in": False,
    "loss.adversarial": "least_squares",
    "loss.pixel": "l2",
    "loss.lambda": 10,
    "loss.ssim": 0,
}

CAGAN_PAPER: Keys = {
    "loss.adversarial": "bce",
    "loss.pixel": "compositional",
    "loss.lambda": 10,
    "loss.alpha": 0.7,
    "train.epochs": 700,
    "data.fit": "pad",
}
CAGAN_RELEASED = CAGAN_PAPER | {
    "model.norm": "affine",
    "model.discriminator": "shallow",
    "loss.adversarial": "least_squares",
    "loss.alpha": 0.3,
    "loss.balanced": False,
    "loss.perceptual": 5,
    "data.shift": 15 / 256,  # a 256-pixel crop of 286
}


def _unet(changes: Keys) -> Family:
    return Family(
        "sketchnets.cagan:CAGAN", "paper", {"paper": CAGAN_PAPER | changes, "released": CAGAN_RELEASED | changes}
    )


FAMILIES = {
    "panet": Family("sketchnets.panet:PANet", "released", {"paper": PANET_PAPER, "released": PANET_RELEASED}),
    "cagan": _unet({}),
    "scagan": _unet({"model.stages": 2}),
    "cgan": _unet({"model.inputs": "image", "loss.pixel": "l1"}),
}


def own_family(generator: str, width: int | None) -> Family:
    """The user's model trains as pix2pix does, and keeps its own width and way of initialising."""
    keys: Keys = {"model.init": "own", "loss.lambda": 100, "train.epochs": 200, "data.flip": True}
    keys |= {"model.width": width} if width else {}
    return Family(generator, "paper", {"paper": keys, "released": keys}, has_presets=False)


def subclass_family(generator: str, parent: Family, chosen: Keys) -> Family:
    """A subclass has its parent's presets, without the arguments whose values its own constructor chooses."""
    width = {"model.width": chosen["width"]} if isinstance(chosen.get("width"), int) else {}
    presets = {
        preset: {key: value for key, value in keys.items() if key.removeprefix("model.") not in chosen} | width
        for preset, keys in parent.presets.items()
    }
    return Family(generator, parent.default_preset, presets)
