import pytest

from sketchlab.data.face_parser import components_of
from sketchlab.errors import UserError

CELEBAMASK = {
    "background": 0,
    "skin": 1,
    "nose": 4,
    "eye_g": 1,
    "l_eye": 3,
    "r_eye": 3,
    "l_brow": 2,
    "r_brow": 2,
    "l_ear": 0,
    "r_ear": 0,
    "mouth": 6,
    "u_lip": 5,
    "l_lip": 5,
    "hair": 7,
    "hat": 0,
    "ear_r": 0,
    "neck_l": 0,
    "neck": 0,
    "cloth": 0,
}
LAPA = {"face": 1, "rb": 2, "lb": 2, "re": 3, "le": 3, "nose": 4, "ulip": 5, "imouth": 6, "llip": 5, "hair": 7}
SPELLED_OUT = {"Hair": 7, "Left eyebrow": 2, "rightEye": 3, "Face-skin": 1, "NOSE": 4, "Upper lip": 5, "inner mouth": 6}


@pytest.mark.parametrize("classes", [CELEBAMASK, LAPA, SPELLED_OUT])
def test_classes_are_mapped_by_name(classes):
    assert components_of(list(classes), "parser") == list(classes.values())


def test_a_parser_of_clothes_is_refused():
    with pytest.raises(UserError, match="clothes is not a face parser: it has no class for brows, eyes, nose, lips"):
        components_of(["Background", "Hair", "Sunglasses", "Face", "Left-arm"], "clothes")
