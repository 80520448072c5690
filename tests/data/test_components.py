from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

from sketchlab.data import cartoons
from sketchlab.data.mask_files import read_masks
from sketchlab.errors import UserError

# The component of each class in turn; a dash is none.
COMPONENT_OF_CLASS = {
    None: "01234567",
    "helen11": "01223345657",
    "cagan19": "014-3322--6557-----",
    "bisenet19": "012233----4655---7-",
}


def one_hot(components):
    return [[[255 * (str(channel) == component) for channel in range(8)] for component in components]]


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
@pytest.mark.parametrize(("layout", "components"), COMPONENT_OF_CLASS.items())
def test_label_maps_merge_by_layout(tmp_path, layout, components, mode):
    image = Image.fromarray(np.arange(len(components), dtype=np.uint8)[None])
    if mode == "P":
        image.putpalette(range(255, 0, -1))
    image.convert(mode).save(tmp_path / "m.png")
    assert read_masks(tmp_path / "m.png", layout).tolist() == one_hot(components)


def test_soft_masks_are_summed_and_clipped_and_empty_pixels_stay_empty(tmp_path):
    scores = np.zeros((1, 3, 11))
    scores[0, 0, [1, 2, 3]] = 0.6, 0.3, 0.1
    scores[0, 1, [7, 9]] = 0.7
    savemat(tmp_path / "m.mat", {"res_label": scores})
    masks = read_masks(tmp_path / "m.mat", "helen11")
    assert masks.tolist() == [[[0, 153, 102, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 255, 0, 0], [0] * 8]]


def test_logits_get_a_softmax(tmp_path):
    logits = np.full((1, 2, 19), -50.0)
    logits[0, 0, [1, 17]] = 200, 200 + np.log(4)
    logits[0, 1] = 0
    savemat(tmp_path / "m.mat", {"res_label": logits})
    assert read_masks(tmp_path / "m.mat", "bisenet19").tolist() == [[[0, 51, 0, 0, 0, 0, 0, 204], [0] * 8]]


@pytest.mark.parametrize(
    ("variables", "layout", "message"),
    [
        ({"res_label": np.zeros((2, 2, 11))}, None, "data.mask_layout"),
        ({"res_label": np.zeros((2, 2, 11))}, "cagan19", "11 classes, but cagan19 has 19"),
        ({"res_label": np.zeros((2, 2, 11))}, "helen", "Did you mean helen11"),
        ({"res_label": np.full((2, 2, 11), np.nan)}, "helen11", "finite numbers"),
        ({"other": np.zeros((2, 2, 11))}, "helen11", "must hold res_label"),
    ],
)
def test_unusable_mat_files_are_refused(tmp_path, variables, layout, message):
    savemat(tmp_path / "m.mat", variables)
    with pytest.raises(UserError, match=message):
        read_masks(tmp_path / "m.mat", layout)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("length", [0, 10, 100, 140, 300])
def test_a_truncated_mat_file_is_named(tmp_path, length, compressed):
    path = tmp_path / "m.mat"
    savemat(path, {"res_label": np.random.default_rng(0).random((4, 4, 11))}, do_compression=compressed)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UserError, match=r"m\.mat"):
        read_masks(path, "helen11")


@pytest.mark.parametrize(
    ("name", "colour", "message"),
    [("m.png", (8, 8, 8), "data.mask_layout"), ("m.png", (1, 2, 3), "colours"), ("m.jpg", (1, 1, 1), "JPEG")],
)
def test_unusable_label_maps_are_refused(tmp_path, name, colour, message):
    Image.new("RGB", (4, 4), colour).save(tmp_path / name)
    with pytest.raises(UserError, match=message):
        read_masks(tmp_path / name, None)


# A parser's classes for the eight components, then for a lower lip, glasses and clothes.
CLASSES = {
    None: [0, 1, 2, 3, 4, 5, 6, 7, 5, 1, 0],
    "helen11": [0, 1, 2, 4, 6, 7, 8, 10, 9, 1, 0],
    "cagan19": [0, 1, 6, 4, 2, 11, 10, 13, 12, 3, 18],
    "bisenet19": [0, 1, 2, 4, 10, 12, 11, 17, 13, 6, 16],
}
LOWER_LIP, GLASSES, CLOTHES = 8, 9, 10
COLOURS = np.uint8([[128 * (label >> bit & 1) for bit in range(3)] for label in range(8)])  # PASCAL VOC's first eight
GREYS = np.arange(8, dtype=np.uint8).repeat(3).reshape(8, 3)


@pytest.fixture(scope="module")
def face():
    return cartoons.sample(0).masks.argmax(2).astype(np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.png"


def parsed(face, layout):
    parts, rows = face.copy(), np.indices(face.shape)[0]
    parts[(face == 5) & (rows > rows[face == 5].mean())] = LOWER_LIP
    parts[(face == 0) & (rows > 235)] = CLOTHES
    return np.uint8(CLASSES[layout])[parts]


def with_palette(labels, palette, order=range(8)):
    """Looks the same in any order of the palette."""
    image = Image.fromarray(np.uint8(order)[labels])
    image.putpalette(palette[np.argsort(order)].tobytes())
    return image


def save_as(path, labels, layout, soft):
    if soft:
        classes = len(COMPONENT_OF_CLASS[layout])
        savemat(path := path.with_suffix(".mat"), {"res_label": np.eye(classes, dtype=np.float32)[labels]})
    else:
        Image.fromarray(labels).save(path)
    return path


SAME_LABELS = {
    "reordered greys.png": lambda face: with_palette(face, GREYS, [0, 2, 3, 4, 5, 6, 7, 1]),  # ImageMagick's PNG8
    "reordered greys.tif": lambda face: with_palette(face, GREYS, [7, 6, 5, 4, 3, 2, 1, 0]),
    "display colours.png": lambda face: with_palette(face, COLOURS),
    "display greys.png": lambda face: with_palette(face, GREYS * 36),
    "16 bits.png": lambda face: Image.fromarray(face.astype(np.uint16)),
    "widened to 16 bits.png": lambda face: Image.fromarray(face.astype(np.uint16) * 257),
    "floats.tif": lambda face: Image.fromarray(face.astype(np.float32)),
    "widened to floats.tif": lambda face: Image.fromarray(face / np.float32(255)),
    "clear background.png": lambda face: Image.fromarray(np.dstack([face, np.uint8(255) * (face > 0)])),
    "lossless.webp": Image.fromarray,
}


@pytest.mark.parametrize("name", SAME_LABELS)
def test_labels_are_the_same_however_they_were_saved(tmp_path, face, name):
    SAME_LABELS[name](face).save(tmp_path / name, lossless=True)
    assert_array_equal(read_masks(tmp_path / name, None).argmax(2), face)


def test_colours_in_a_palette_of_another_order_are_refused(path, face):
    swaps = [[{a: b, b: a}.get(label, label) for label in range(8)] for a, b in combinations(range(8), 2)]
    for order in [*swaps, *np.random.default_rng(0).permuted(np.tile(range(8), (30, 1)), axis=1)]:
        with_palette(face, COLOURS, order).save(path)
        with pytest.raises(UserError, match=r"m\.png holds a palette of colours.*grey PNG"):
            read_masks(path, None)


def test_a_parsers_palette_is_trusted_where_the_shapes_leave_doubt(path, face):
    odd = np.where(face == 5, 6, face)  # a mouth without lips, whose colour is then spare
    with_palette(odd, COLOURS).save(path)
    assert_array_equal(read_masks(path, None).argmax(2), odd)


NO_LABELS = {
    "quantised.png": (lambda face: Image.fromarray(COLOURS[face]).quantize(8), "palette of colours"),
    "one bit.png": (lambda face: Image.fromarray(face > 0), "one bit"),
    "silhouette.png": (lambda face: Image.fromarray(np.uint8(face > 0)), "no brows, eyes, nose or mouth"),
    "empty.png": (lambda face: Image.fromarray(face * 0), "is empty"),
    "all hair.png": (lambda face: Image.fromarray(face * 0 + 7), "no skin"),
    "hair as eyes.png": (lambda face: Image.fromarray(np.uint8([0, 1, 1, 1, 1, 1, 1, 3])[face]), "its eyes would be"),
    "scaled.png": (lambda face: Image.fromarray(face * 36), "scaled for display"),
    "shrunk.png": (lambda face: Image.fromarray(face).resize((100, 125), Image.Resampling.BILINEAR), "nearest"),
    "enlarged.png": (lambda face: Image.fromarray(face).resize((256, 256), Image.Resampling.BILINEAR), "nearest"),
    "fractions.tif": (lambda face: Image.fromarray(face / np.float32(7)), "fractions"),
    "lossy.webp": (Image.fromarray, "lossy WebP"),
    "erased.png": (lambda face: Image.fromarray(np.dstack([face, np.uint8(255) * (face < 7)])), "transparent"),
}


@pytest.mark.parametrize("name", NO_LABELS)
def test_pictures_that_are_no_label_map_of_a_face_are_refused(tmp_path, face, name):
    make, cause = NO_LABELS[name]
    make(face).save(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_masks(tmp_path / name, None)


def test_a_jpeg_inside_a_tiff_is_refused(tmp_path, face):
    Image.fromarray(face).save(tmp_path / "m.tif", compression="jpeg")
    with pytest.raises(UserError, match="JPEG"):
        read_masks(tmp_path / "m.tif", "bisenet19")


@pytest.mark.parametrize(("made", "read"), list(permutations(CLASSES, 2)))
def test_no_layout_is_read_as_another(path, face, made, read):
    with pytest.raises(UserError, match=r"m\.png.*data\.mask_layout"):
        read_masks(save_as(path, parsed(face, made), made, soft=False), read)


@pytest.mark.parametrize(("made", "read"), [("cagan19", "bisenet19"), ("bisenet19", "cagan19")])
def test_soft_masks_in_the_other_layout_of_19_are_refused(path, face, made, read):
    with pytest.raises(UserError, match=rf"m\.mat does not fit {read}.*It fits {made}"):
        read_masks(save_as(path, parsed(face, made), made, soft=True), read)


@pytest.mark.parametrize(
    ("shape", "cause"), [((40, 30, 11), "is empty"), ((11, 40, 30), "Save it as height x width x classes")]
)
def test_soft_masks_that_are_empty_or_have_their_classes_first_are_refused(tmp_path, shape, cause):
    savemat(tmp_path / "m.mat", {"res_label": np.zeros(shape)})
    with pytest.raises(UserError, match=cause):
        read_masks(tmp_path / "m.mat", "helen11")


@pytest.mark.parametrize("whole", [100, 255])
def test_scaled_probabilities_are_not_taken_for_logits(tmp_path, whole):
    scores = np.zeros((1, 2, 11), np.uint8)
    scores[0, 0, [1, 6]] = whole * 3 // 5, whole * 2 // 5
    savemat(tmp_path / "m.mat", {"res_label": scores})
    assert read_masks(tmp_path / "m.mat", "helen11").tolist() == [[[0, 153, 0, 0, 102, 0, 0, 0], [0] * 8]]


def with_specks(face):
    rng = np.random.default_rng(0)
    specks = rng.integers(0, 8, (125, 100)).repeat(2, 0).repeat(2, 1)
    return np.where((rng.random((125, 100)) < 0.005).repeat(2, 0).repeat(2, 1), specks, face)


IMPERFECT = {
    "bald": lambda face: np.where(face == 7, 1, face),
    "sunglasses": lambda face: np.where(ndimage.binary_dilation(face == 3, iterations=12), GLASSES, face),
    "closed mouth": lambda face: np.where(face == 6, 5, face),
    "bald with a closed mouth": lambda face: np.uint8([0, 1, 2, 3, 4, 5, 5, 0])[face],
    "fringe": lambda face: np.where(face == 2, 7, face),
    "profile": lambda face: face * (np.arange(200) < 105),
    "rim of skin": lambda face: np.where(ndimage.binary_dilation(face == 7) & (face == 0), 1, face),
    "specks": with_specks,
    "upside down": lambda face: face[::-1, ::-1],
    "tight crop": lambda face: face[85:215, 45:155],
    "two faces": lambda face: np.hstack([face, np.roll(face, 15, axis=0)]),
    "small": lambda face: face[::6, ::6],
}


@pytest.mark.parametrize("kind", IMPERFECT)
def test_a_parsers_imperfect_output_is_read(path, face, kind):
    for layout, components in COMPONENT_OF_CLASS.items():
        labels = parsed(IMPERFECT[kind](face), layout)
        masks = read_masks(save_as(path, labels, layout, soft=False), layout)
        assert_array_equal(masks, np.array(one_hot(components)[0])[labels])


@pytest.mark.slow
def test_real_masks_are_read_in_their_layout_and_no_other(shared):
    paths = [*shared.glob("data/cuhk/*/masks/*.png"), *shared.glob("data/cuhk-png-moved-masks/*.png")]
    assert len(paths) == 190
    for path in paths:
        assert_array_equal(read_masks(path, None).argmax(2), Image.open(path))
        for layout in ("helen11", "cagan19", "bisenet19"):
            with pytest.raises(UserError, match="It fits the default layout"):
                read_masks(path, layout)
