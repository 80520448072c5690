"""How SSIM, Scoot and FSIM each rate a blurred sketch and a sharp one: PANet's figure 6."""

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import ImageFilter

from sketchlab.images import Pixels, from_pillow, to_pillow
from sketchlab.metrics import fsim, scoot
from sketchlab.report.figures.sheet import footnote, panels, show
from sketchlab.report.figures.subject import DoesNotApply, Subject
from sketchnets.losses import ssim

DISTURBANCE = 2 / 250  # of the height: two pixels in the papers' crop


def blur(subject: Subject) -> Figure:
    if subject.direction != "photo-to-sketch" or (face := subject.faces[0]).reference is None:
        raise DoesNotApply("it needs a photo-to-sketch model and a face's own sketch")
    sketch, row = face.reference, subject.rows[0]
    step = max(1, round(len(sketch) * DISTURBANCE))
    pictures = [
        ("artist's sketch", sketch),
        (f"blurred, σ = {step} px", from_pillow(to_pillow(sketch).filter(ImageFilter.GaussianBlur(step)))),
        (f"sharp, moved {step} px", np.pad(sketch, ((step, 0), (step, 0), (0, 0)), "edge")[:-step, :-step]),
        (row.title, subject.predictor(row).draw(face.source, face.masks)),
    ]
    figure, [line] = panels([title for title, _ in pictures], [sketch])
    figure.set_figheight(figure.get_figheight() + 0.5)
    for panel, (_, picture) in zip(line, pictures, strict=True):
        show(panel, picture)
        scores = [f"{name:<5} {100 * value:5.1f}" for name, value in _scores(sketch, picture).items()]
        panel.set_xlabel("\n".join(scores), family="monospace")
    footnote(figure, f"{face.name}. Each is scored against the artist's sketch, in percent. Higher is better.")
    return figure


def _scores(reference: Pixels, candidate: Pixels) -> dict[str, float]:
    real, fake = (torch.tensor(image[None, None, ..., 0] / 127.5 - 1) for image in (reference, candidate))
    return {
        "SSIM": ssim(fake, real).item(),
        "Scoot": scoot.compare(scoot.features(reference), scoot.features(candidate)),
        "FSIM": fsim.compare(fsim.features(reference), fsim.features(candidate)),
    }
