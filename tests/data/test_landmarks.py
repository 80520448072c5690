import numpy as np
import pytest
from numpy.testing import assert_allclose

from sketchlab.data.landmarks import read_landmarks
from sketchlab.errors import UserError

EXPECTED = [[30, 40], [70, 40], [50, 85.5]]


@pytest.mark.parametrize(
    "content",
    [
        b"30 40\n70 40\n50 85.5\n",
        b"70\t40\r\n30\t40\r\n50\t85.5\r\n\r\n",
        b"\xef\xbb\xbf30,40\n70,40\n50,85.5",
        b"x;y\n30;40\n70;40\n50;8.55e1\n",
        b"x1,y1,x2,y2,x3,y3\n30,40,70,40,50,85.5\n",
        b"3\n30 40 # an eye\n70 40\n50 85.5\n",
        b"30\n40\n70\n40\n50\n85.5\n",
        b"version: 1\nn_points: 5\n{\n30 40\n70 40\n50 60\n35 85\n65 86\n}\n",
        "30 40\r\n70 40\r\n50 85.5\r\n".encode("utf-16"),
    ],
)
def test_every_spelling_gives_the_same_points(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    assert_allclose(read_landmarks(tmp_path / "a.txt"), EXPECTED)


def test_68_points_give_the_centres_of_their_outlines(tmp_path):
    def ring(centre, count):
        angles = np.arange(count) * 2 * np.pi / count
        return np.add(centre, 6 * np.column_stack([np.cos(angles), np.sin(angles)]))

    outlines = [ring((5, 5), 36), ring(EXPECTED[0], 6), ring(EXPECTED[1], 6), ring(EXPECTED[2], 20)]
    np.savetxt(tmp_path / "a.pts", np.concatenate(outlines))
    assert_allclose(read_landmarks(tmp_path / "a.pts"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds 0 coordinates"),
        (b"\x89PNG\xff\x00", "holds 0 coordinates"),
        (b"30 40\n70 40\n", "holds 4 coordinates"),
        (b"30 40\n70 40\nnan nan\n", "holds 4 coordinates"),
        (b"30 40\n70 40\n50 41\n", "not a face"),
        (b"0 0\n0 0\n0 0\n", "not a face"),
        (b"30 40\n70 40\n50 1e999\n", "holds 4 coordinates"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(UserError, match=rf"bad\.txt.*{cause}"):
        read_landmarks(tmp_path / "bad.txt")


FIVE = {
    "a row of x and a row of y": "30 70 50 35 65\n40 40 60 85 86",
    "named rows": "y,40,40,60,85,86\nx,30,70,50,35,65",
    "numbered rows and columns": ",0,1,2,3,4\n0,30,70,50,35,65\n1,40,40,60,85,86",
    "y first": "y,x\n40,30\n40,70\n60,50\n85,35\n86,65",
    "y first in a comment": "# Y X\n40 30\n40 70\n60 50\n85 35\n86 65",
    "rows and columns": "row,col\n40,30\n40,70\n60,50\n85,35\n86,65",
    "labels": "name,x,y\nleft eye,30,40\nright eye,70,40\nnose,50,60\nleft mouth,35,85\nright mouth,65,86",
    "labels without a header": "a 30 40\nb 70 40\nc 50 60\nd 35 85\ne 65 86",
    "sorted labels": "left_eye: 30 40\nmouth_left: 35 85\nmouth_right: 65 86\nnose: 50 60\nright_eye: 70 40",
    "a title with numbers": "Photo 12 of 88\nname,x,y\na,30,40\nb,70,40\nc,50,60\nd,35,85\ne,65,86",
    "an index": "1 30 40\n2 70 40\n3 50 60\n4 35 85\n5 65 86",
    "pandas": ",0,1\n0,30,40\n1,70,40\n2,50,60\n3,35,85\n4,65,86",
    "R": '"x" "y"\n"1" 30 40\n"2" 70 40\n"3" 50 60\n"4" 35 85\n"5" 65 86',
    "other columns": "id,y,x,score\n7,40,30,1\n8,40,70,1\n9,60,50,.5\n10,85,35,1\n11,86,65,1",
    "decimal commas": "x;y\n30;40\n70;40\n50;60\n34,5;85,5\n65,5;85,5",
    "quoted decimal commas": '"30,0","40,0"\n"70,0","40,0"\n"50,0","60,0"\n"35,0","85,5"\n"65,0","85,5"',
    "pairs in one line": "30,40;70,40;50,60;35,85;65,86",
    "all x, then all y": "30 70 50 35 65 40 40 60 85 86",
    "the same with a header": "file,x1,x2,x3,x4,x5,y1,y2,y3,y4,y5\na.png,30,70,50,35,65,40,40,60,85,86",
    "a file's name first": "a.png 30 40 70 40 50 60 35 85 65 86",
    "keys": "y=40 x=30\ny=40 x=70\ny=60 x=50\ny=85 x=35\ny=86 x=65",
}


@pytest.mark.parametrize("form", FIVE)
def test_every_table_of_five_gives_the_same_points(tmp_path, form):
    (tmp_path / "a.csv").write_text(FIVE[form])
    assert_allclose(read_landmarks(tmp_path / "a.csv"), EXPECTED)


def test_five_points_of_any_pose_are_read_in_every_order_or_refused(tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "a.txt", 0
    for _ in range(100):
        face = np.array([30 + 40j, 70 + 40j, 50 + 60j, 35 + 85j, 65 + 86j]) + rng.normal(0, 2, (5, 2)) @ [1, 1j]
        face = (face - 50 - 60j) * np.exp(1j * rng.uniform(-0.5, 0.5)) + rng.uniform(60, 300, 2) @ [1, 1j]
        points = np.column_stack([face.real, face.imag])
        expected = [*points[:2], points[3:].mean(0)]
        for table in (points, points.T, points.reshape(1, -1)):
            np.savetxt(path, table)
            assert_allclose(read_landmarks(path), expected)
        np.savetxt(path, points.T.reshape(1, -1))
        try:
            assert_allclose(read_landmarks(path), expected)
        except UserError:
            refused += 1
    assert refused < 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("40 30\n40 70\n60 50\n85 35\n86 65", "y comes first"),
        ("30 60\n70 60\n50 14.5", "counts upwards"),
        ("30 40\n70 40\n35 85\n65 86\n50 60", "five points are not a face"),
        ("30 40 9\n70 40 9\n50 85 8", "head its columns x and y"),
        ("y,x\n40,30,40,70,85,50", "one point a line"),
        ("30 40\n70 40\n50 65\nnan nan\nnan nan", "without coordinates on line 4"),
        ("eye,30,40\neye,70,40\nnose,50,65\nmouth,,\nmouth,,", "not named as two eyes and a mouth"),
        ('x,y\n"1,030.5",40\n"1,070.5",40\n"1,050.5",85', "one point a line"),
        (".3 .4\n.7 .4\n.5 1.02", "fractions"),
    ],
)
def test_points_with_no_sure_meaning_are_refused(tmp_path, content, cause):
    (tmp_path / "bad.txt").write_text(content)
    with pytest.raises(UserError, match=rf"bad\.txt.*{cause}"):
        read_landmarks(tmp_path / "bad.txt")
