import numpy as np

from sketchlab.metrics.scorer import FeatureMemo


def misses(memo, images, kind="kind"):
    """How many of the images had their 100 bytes of features computed, going through them one by one."""
    computed = []

    def compute(unknown):
        computed.extend(unknown)
        return [np.full(100, image.max()) for image in unknown]

    for image in images:
        [features] = memo.features(kind, [image], compute)
        assert features[0] == image.max()
    return len(computed)


def images(values, shape=(2, 3, 1)):
    return [np.full(shape, value, np.uint8) for value in values]


def test_features_are_found_by_content_shape_and_kind():
    memo = FeatureMemo(10_000)
    assert misses(memo, images([1, 2, 1])) == 2
    assert misses(memo, images([1], (3, 2, 1))) == 1
    assert misses(memo, images([1]), "other") == 1


def test_going_round_too_large_a_set_still_hits_and_stays_bounded():
    memo = FeatureMemo(80 * 100)
    rounds = [misses(memo, images(range(100))) for _ in range(4)]
    assert all(20 <= count <= 60 for count in rounds[1:])


def test_a_new_set_displaces_an_old_one():
    memo = FeatureMemo(80 * 100)
    misses(memo, images(range(100)))
    assert [misses(memo, images(range(100, 120))) for _ in range(5)][-1] == 0
