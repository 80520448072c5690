import numpy as np
import pytest

from sketchlab.images import list_files, read_picture, resize
from sketchlab.metrics import nlda


def test_one_split_matches_the_protocols_code(shared):
    references, candidates = (
        [read_picture(path) for path in list_files(shared / "data" / folder)]
        for folder in ("cufs/CUHK_student_test/sketches", "published/chen2018")
    )
    rates = nlda.rates(nlda.inner_products(references, candidates), np.arange(44), np.arange(44, 100))
    assert 56 * rates[[0, 1, 4, 9, 19, 42]] == pytest.approx([5, 10, 41, 48, 50, 54])


def test_training_counts_are_the_papers():
    assert [nlda.training_count(people) for people in (100, 338, 944)] == [44, 150, 300]


def test_perfect_candidates_are_all_recognised(texture):
    people = [texture(seed) for seed in range(20)]
    assert nlda.compare(people, people) == 1


def test_a_collapsed_model_scores_chance(texture):
    assert nlda.compare([texture(seed) for seed in range(20)], [texture(99)] * 20) == pytest.approx(1 / 11)


def test_unrelated_candidates_score_near_chance_and_follow_the_seed(texture):
    references, candidates = ([texture(start + seed) for seed in range(40)] for start in (0, 100))
    first, again, other = (nlda.compare(references, candidates, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert first < 0.15


def test_mixed_sizes_are_brought_to_the_commonest(texture):
    references = [texture(0, (64, 64), 3)] + [texture(seed) for seed in range(1, 6)]
    alike = [resize(image, (40, 32)) for image in references[1:]]
    gram = nlda.inner_products(references, references)
    assert np.array_equal(gram[1:6, 1:6], nlda.inner_products(alike, alike)[:5, :5])
    assert nlda.compare(references, references) == 1


def test_it_takes_four_people(texture):
    people = [texture(seed) for seed in range(4)]
    assert nlda.compare(people, people) == 1
    assert np.isnan(nlda.compare(people[:3], people[:3]))
