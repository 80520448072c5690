"""The default gain on published drawings of CUHK's test faces. benchmarks/objective.py tries many more artefacts."""

import sys

import numpy as np
import pytest

from machines import ROOT

sys.path.append(str(ROOT / "benchmarks"))
from objective import Faces, artefacts, as_pixels, blurred

pytestmark = pytest.mark.slow

METHODS = ("chen2018", "gao2020/cgan", "gao2020/cagan", "gao2020/scagan")


@pytest.fixture(scope="module")
def faces(shared):
    test = shared / "data/cufs/CUHK_student_test"
    return Faces(test / "sketches", test / "photos", count=3)


def test_blur_lowers_it_and_grain_does_not_win_that_back(faces, shared):
    sharp = faces.read(shared / "data/published/gao2020/scagan")
    soft = [as_pixels(blurred(each)) for each in sharp]
    assert faces.gain(soft) < faces.gain(sharp) - 0.05
    for drawings in (sharp, soft):
        unspoilt = faces.gain(drawings)
        for name in ("noise, 8", "checkerboard, 2", "checkerboard, 8", "hatching, 4"):
            assert faces.gain(map(artefacts()[name], drawings)) < unspoilt, name


def test_it_ranks_real_drawings(faces, shared):
    published = [faces.gain(faces.read(shared / "data/published" / method)) for method in METHODS]
    moved = faces.gain(np.roll(sketch, 3, 1) for sketch in faces.references)
    assert faces.gain(faces.references[1:] + faces.references[:1]) < 1 < min(published) < max(published) < moved
    patch, projected = (faces.gain(faces.read(shared / "data/drawings" / name)) for name in ("patch", "projected"))
    assert projected > patch + 0.05
