import csv
from pathlib import Path

import numpy as np
import pytest

from sketchlab.errors import UserError
from sketchlab.images import from_pillow, open_image, read_picture
from sketchlab.metrics import fsim, scoot

METRICS = {"scoot": scoot, "fsim": fsim}


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def as_the_authors_read(path):
    """Their code drops alpha, which one FS2K sketch here has."""
    image = open_image(path)
    return from_pillow(image.convert("RGB")) if image.has_transparency_data else read_picture(path)


def assert_matches(row, folder):
    images = [as_the_authors_read(folder / row[side]) for side in ("reference", "candidate")]
    for name, options, tolerance in (("scoot", (), 1e-9), ("fsim", (np.float64,), 1e-9), ("fsim", (), 1e-6)):
        found = METRICS[name].compare(*(METRICS[name].features(image, *options) for image in images))
        assert found == pytest.approx(float(row[name]), abs=tolerance, nan_ok=True), row


@pytest.mark.parametrize(
    "row", read_rows(Path(__file__).parent / "golden/values.csv"), ids=lambda row: row["candidate"]
)
def test_synthetic_images_score_as_in_the_authors_code(row, golden):
    assert_matches(row, golden)


def test_faces_score_as_in_the_authors_code(shared):
    rows = [row for row in read_rows(shared / "golden/values.csv") if row["reference"].startswith("data/")]
    assert len(rows) == 13
    for row in rows:
        assert_matches(row, shared)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_a_flat_image_is_nan_even_where_downsampling_darkens_its_edge(metric, texture):
    flat = np.full((385, 391, 1), 200, np.uint8)
    assert np.isnan(metric.compare(metric.features(flat), metric.features(texture(0, (385, 391)))))


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_sides_start_at_16_pixels(metric, texture):
    smallest = metric.features(texture(0, (16, 16)))
    assert metric.compare(smallest, smallest) == pytest.approx(1)
    with pytest.raises(UserError, match=r"40x15.*16 pixels"):
        metric.features(texture(0, (40, 15)))
