"""Features before and after CAPM: PANet's figure 10."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from sketchlab.data.canvas import restore
from sketchlab.images import Pixels, size_of
from sketchlab.inference.predictor import Predictor
from sketchlab.report.figures.sheet import footnote, panels, show, wrapped
from sketchlab.report.figures.subject import DoesNotApply, Subject
from sketchnets.panet import PANet

SCALE_PERCENTILES = (1, 99)


def capm(subject: Subject) -> Figure:
    row = next((row for row in subject.rows if row.settings.get("model.regions")), None)
    if row is None:
        raise DoesNotApply("it needs a PANet with CAPM")
    faces, predictor = subject.faces, subject.predictor(row)
    grids = [f"after, {n}×{n} regions" for n in row.settings["model.regions"]]
    figure, lines = panels([subject.input_title, "before CAPM", *grids, "drawing"], [face.source for face in faces])
    for face, line in zip(faces, lines, strict=True):
        drawing, features = features_around_capm(predictor, face.source)
        maps = [_heat_map(each, predictor, face.source) for each in features]
        line[0].set_ylabel(wrapped(face.name))
        for panel, picture in zip(line, [face.source, *maps, drawing], strict=True):
            show(panel, picture)
    footnote(figure, f"{row.title}. The mean over channels, from dark (weak) to bright. Each map has its own scale.")
    return figure


def features_around_capm(predictor: Predictor, image: Pixels) -> tuple[Pixels, list[Tensor]]:
    """The drawing, and (C, H, W) features: CAPM's input, then each of its branches as the head sees it."""
    network = predictor.generator[-1]
    assert isinstance(network, PANet)
    assert network.capm is not None
    seen: list[Tensor] = []

    def keep(_part: object, _inputs: object, output: Tensor) -> None:
        seen.append(output[0].float().cpu().clone())

    with network.decoder.register_forward_hook(keep), network.merge.register_forward_hook(keep):
        drawing = predictor.draw(image)
    before, merged = seen
    return drawing, [before, *merged[len(before) * network.capm_skip :].chunk(len(network.capm.regions))]


def _heat_map(features: Tensor, predictor: Predictor, image: Pixels) -> Pixels:
    data = predictor.settings.data
    strength = features.mean(0)[: data.size[0], : data.size[1]].nan_to_num().numpy()
    low, high = np.percentile(strength, SCALE_PERCENTILES)
    colours: Pixels = colormaps["inferno"]((strength - low) / ((high - low) or 1), bytes=True)[..., :3]
    return restore(colours, size_of(image), data.fit, proportions=predictor.proportions)
