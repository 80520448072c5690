"""What each score makes of a good model's validation drawings, once they are spoilt in known ways.

python benchmarks/objective.py ~/sketchlab-runs/cuhk-cpu/best/base --data cufs
"""

import argparse
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

import sketchlab
from sketchlab.config.plugins import metrics_of
from sketchlab.data.dataset import prepare
from sketchlab.data.splits import split
from sketchlab.images import Pixels, grey
from sketchlab.metrics import gain
from sketchlab.metrics.scorer import Scorer, summarise

GRAIN = 8  # grey levels


def spoilt(drawings: Sequence[Pixels], photos: Sequence[Pixels]) -> dict[str, list[Pixels]]:
    random = np.random.default_rng(0)
    ways: dict[str, list[Pixels]] = {}
    for drawing, photo in zip(drawings, photos, strict=True):
        inked = drawing < 200  # a network's grain lies on its strokes, not on the white paper
        checks = 2 * (np.indices(drawing.shape).sum(0) % 2) - 1
        images = {
            "as drawn": drawing,
            "a quarter photo": 0.75 * drawing + 0.25 * grey(photo),
            "half photo": 0.5 * drawing + 0.5 * grey(photo),
            "blurred": gaussian_filter(drawing.astype(float), (1, 1, 0)),
            "checkerboard": drawing + inked * GRAIN * checks,
            "noise": drawing + inked * random.normal(0, GRAIN, drawing.shape),
        }
        for way, image in images.items():
            ways.setdefault(way, []).append(np.rint(image).clip(0, 255).astype(np.uint8))
    return ways | {"the next person's": [*drawings[1:], drawings[0]], "untouched photo": list(photos)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a photo-to-sketch generator that reads no masks, and was scored with FID")
    parser.add_argument("--data")
    arguments = parser.parse_args()

    predictor = sketchlab.load(arguments.model).as_in_training()
    dataset = prepare(arguments.data, masks=False, sets=predictor.settings.data.sets)
    rows = split(dataset, predictor.settings.data.val).val
    scorer = Scorer(metrics_of(predictor.settings).values(), predictor.settings.eval.fid_network)
    photos, references = [dataset.photo(row) for row in rows], [dataset.sketch(row) for row in rows]
    scores = {
        way: summarise(scorer.measure(zip(references, images, strict=True)))
        for way, images in spoilt([predictor.draw(photo) for photo in photos], photos).items()
    }
    print("| drawings | Scoot | FSIM | FID | gain |\n|---|---|---|---|---|")
    for way, found in scores.items():
        cells = f"{100 * found['scoot']:.1f} | {100 * found['fsim']:.1f} | {found['fid']:.0f}"
        print(f"| {way} | {cells} | {gain(found, scores['untouched photo']):.3f} |")


if __name__ == "__main__":
    main()
