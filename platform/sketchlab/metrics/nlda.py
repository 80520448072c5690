"""NLDA: how often null-space LDA finds a person's candidate from their reference (Nannan Wang's protocol)."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sketchlab.images import Pixels, grey, resize, size_of

Matrix = NDArray[np.float64]
Indices = NDArray[np.int64]

SPLITS = 20
SEED = 0
NEGLIGIBLE = 1e-10  # of the largest variance
PIXELS_AT_ONCE = 4096


def features(image: Pixels) -> Pixels:
    return grey(image).copy()


def compare(references: Sequence[Pixels], candidates: Sequence[Pixels], seed: int = SEED) -> float:
    """The rate at the best number of dimensions, after averaging over splits. Each pair is one person."""
    people = len(references)
    training = training_count(people)
    if min(training, people - training) < 2:
        return math.nan
    gram = inner_products(references, candidates)
    random = np.random.default_rng(seed)
    orders = [random.permutation(people) for _ in range(SPLITS)]
    return float(np.mean([rates(gram, order[:training], order[training:]) for order in orders], axis=0).max())


def training_count(people: int) -> int:
    """The papers train on 300 of CUFSF's 944 people, and on 150 of CUFS's 338. Other sets follow CUFS."""
    return 300 if people == 944 else round(people * 150 / 338)


def inner_products(references: Sequence[Pixels], candidates: Sequence[Pixels]) -> Matrix:
    """Between all images, references first, at the references' commonest size. No split needs the pixels again."""
    [(size, _)] = Counter(map(size_of, references)).most_common(1)
    rows = np.stack([resize(grey(image), size).ravel() for image in (*references, *candidates)])
    gram = np.zeros((len(rows), len(rows)))
    for start in range(0, rows.shape[1], PIXELS_AT_ONCE):
        part = rows[:, start : start + PIXELS_AT_ONCE].astype(np.float64)
        gram += part @ part.T
    return gram


def rates(gram: Matrix, training: Indices, evaluated: Indices) -> Matrix:
    """The share of evaluated people who are recognised in 1, 2, ... len(training) - 1 dimensions."""
    people = len(gram) // 2
    points = _discriminant_coordinates(gram, np.concatenate([training, training + people]))
    queries, gallery = points[evaluated].T, points[evaluated + people].T
    distances = np.zeros((len(evaluated), len(evaluated)))
    recognised = np.empty(len(training) - 1)
    for dimension in range(len(recognised)):
        if dimension < len(queries):  # duplicate images leave fewer dimensions than usual
            distances += np.square(queries[dimension, :, None] - gallery[dimension])
        recognised[dimension] = np.mean(distances.argmin(1) == np.arange(len(evaluated)))
    return recognised


def _discriminant_coordinates(gram: Matrix, training_images: Indices) -> Matrix:
    """Every image along the axes on which no training person's two images differ, the most telling axis first."""
    centred = gram[:, training_images] - gram[training_images][:, training_images].mean(0)
    centred -= centred.mean(1, keepdims=True)
    variances, vectors = np.linalg.eigh(centred[training_images])
    negligible = NEGLIGIBLE * max(variances[-1], 1)
    kept = variances > negligible
    components = centred @ (vectors[:, kept] / np.sqrt(variances[kept]))

    references, candidates = np.split(components[training_images], 2)
    differences = references - candidates
    # Judged against the images' variance, since the differences are all round-off if candidates equal references.
    within, axes = np.linalg.eigh(differences.T @ differences)
    null_space = axes[:, within <= negligible]

    means = (references + candidates) / 2 @ null_space
    coordinates: Matrix = components @ null_space @ np.linalg.eigh(means.T @ means).eigenvectors[:, ::-1]
    return coordinates
