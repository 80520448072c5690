import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sketchlab.data import canvas
from sketchlab.data.canvas import place, place_masks, restore
from sketchlab.data.components import from_labels
from sketchlab.data.dataset import fitted, prepare


@pytest.mark.parametrize("seed", range(20))
def test_restore_undoes_padding_exactly(seed):
    rng = np.random.default_rng(seed)
    height, width, more_rows, more_columns = rng.integers([1, 1, 0, 0], 12).tolist()
    pixels = rng.integers(0, 256, (height, width, rng.choice([1, 3])), np.uint8)
    placed = place(pixels, (height + more_rows, width + more_columns), "pad")
    assert_array_equal(restore(placed, (height, width), "pad"), pixels)


@pytest.mark.parametrize(
    ("size", "fit", "window"),
    [
        ((256, 256), "pad", np.s_[3:253, 28:228]),
        ((100, 100), "pad", np.s_[:, 10:90]),
        ((300, 100), "pad", np.s_[87:212, :]),
        ((64, 300), "resize", np.s_[:, :]),
    ],
)
def test_image_and_masks_cover_the_same_window(size, fit, window):
    inside = np.zeros(size, bool)
    inside[window] = True
    black = np.zeros((250, 200, 1), np.uint8)
    placed = place(black, size, fit)
    assert_array_equal(placed[..., 0], np.where(inside, 0, 128))
    assert_array_equal(restore(placed, (250, 200), fit), black)
    masks = place_masks(from_labels(np.random.default_rng(0).integers(0, 8, (250, 200))), size, fit)
    assert np.abs(masks.sum(2, dtype=int) - 255 * inside).max() <= 5


@pytest.mark.parametrize("seed", range(20))
def test_an_image_is_never_stretched_beyond_the_proportions_given(seed):
    rng = np.random.default_rng(seed)
    original, size, (least, most) = (
        rng.integers(100, 400, 2),
        rng.integers(200, 300, 2),
        sorted(rng.uniform(0.6, 1.5, 2)),
    )
    original, size = tuple(original.tolist()), tuple(size.tolist())
    rows, columns = canvas.window(original, size, "resize", (least, most))
    height, width = rows.stop - rows.start, columns.stop - columns.start
    assert height == size[0] or width == size[1]
    assert least / 1.03 < original[1] / original[0] * (size[1] / width) / (size[0] / height) < most * 1.03

    labels = np.arange(original[0] * original[1]).reshape(original) * 8 // (original[0] * original[1])
    image = (labels * 30).astype(np.uint8)[..., None]
    placed, masks = (
        place(image, size, "resize", (least, most)),
        place_masks(from_labels(labels), size, "resize", (least, most)),
    )
    assert np.abs(masks @ np.arange(8) * 30 / 255 - placed[..., 0]).mean() < 1
    assert np.abs(restore(placed, original, "resize", proportions=(least, most)).astype(int) - image).mean() < 1


def test_fitted_rows_are_the_placed_images_for_each_size_and_fit(faces):
    dataset = prepare(faces)
    for size, fit in [((16, 8), "pad"), ((16, 8), "resize"), ((8, 16), "resize")]:
        arrays = fitted(dataset, size, fit)
        assert_array_equal(arrays.photos, [place(dataset.photo(row), size, fit) for row in range(5)])
        assert_array_equal(arrays.sketches, [place(dataset.sketch(row), size, fit) for row in range(5)])
        assert_array_equal(arrays.masks, [place_masks(dataset.masks(row), size, fit) for row in range(5)])


def test_fitted_images_are_made_once_with_or_without_masks(faces, monkeypatch):
    with_masks = fitted(prepare(faces), (8, 8), "pad")
    monkeypatch.delattr("sketchlab.data.dataset.place")
    without = fitted(prepare(faces, masks=False), (8, 8), "pad")
    assert (without.photos.filename, without.masks) == (with_masks.photos.filename, None)
