"""The compiled algebra against NumPy's, at sizes on both sides of each change of method."""

import numba
import numpy as np
import pytest
from scipy import sparse

from druthers.data import read_answers
from druthers.ep import Shard
from druthers.ep.compiled import inverse, links, ridge
from druthers.model.curvature import Stars


@numba.njit
def invert(matrix, size):  # the routine itself cannot be called from Python
    return inverse.invert(matrix, size)


def padded_covariance(size):
    root = np.random.default_rng(size).normal(size=(size, size + 5))
    return np.pad(root @ root.T, (0, -size % 4))


@pytest.mark.parametrize(
    "size", [1, 3, 4, 7, 12, 13, 16, 17, 20, 21, 24, 25, 61, 256, 257, 290, 512, 513, 1024, 1025]
)
def test_the_inverse_and_determinant_match_numpys(size):
    matrix = padded_covariance(size)
    plain = matrix[:size, :size].copy()
    assert invert(matrix, size) == pytest.approx(np.linalg.slogdet(plain)[1])
    np.testing.assert_allclose(matrix, np.pad(np.linalg.inv(plain), (0, -size % 4)), atol=1e-10)


@pytest.mark.parametrize("size", [5, 30, 290, 513, 1025])
def test_a_matrix_that_is_not_positive_definite_gives_nan(size):
    matrix = padded_covariance(size)
    matrix[size - 2, size - 2] = -1.0
    assert np.isnan(invert(matrix, size))


def test_the_stars_noise_has_the_covariance_of_their_precision():
    random = np.random.default_rng(0)
    start, item = np.array([0, 2, 5, 9]), np.array([0, 1, 1, 2, 4, 0, 2, 3, 4])
    some = Stars(sparse.csr_array((random.uniform(0.2, 2.0, 9), item, start)))
    arms = some.conductance.toarray()
    precision = np.diag(arms.sum(axis=0)) - (arms.T / arms.sum(axis=1)) @ arms

    columns = random.normal(size=(5, 21))
    np.testing.assert_allclose(some.times(columns), precision @ columns)

    draws = np.array([some.noise(random.integers(2**40, size=9), 40) for _ in range(1000)])
    np.testing.assert_allclose(np.cov(np.hstack(draws)), precision, atol=0.04)
    assert np.abs(np.corrcoef(draws[:, 0].T) - np.eye(40)).max() < 0.2


def test_each_line_is_a_ridge_regression_with_an_offset():
    random = np.random.default_rng(0)
    weight = random.random((3, 150)) * (random.random((3, 150)) < [[0.0], [0.1], [1.0]])
    value, (offset, *factors) = random.normal(size=weight.shape), random.normal(size=(9, 150))
    root, precision, growth = sparse.csr_array(weight**0.5), random.random(9), random.random(8)
    said = np.column_stack([root.data * value[weight > 0], root.data]).astype(np.float32)
    cells = ridge.Cells(root.indptr.astype(np.int64), root.indices.astype(np.int32), said)
    columns = ridge.Side(offset, np.transpose(factors), np.empty((0, 8)))
    found = ridge.regress(cells, columns, precision, growth)

    design = np.array([*factors, np.ones(150)])
    for line, own in enumerate(weight):
        ridges = precision + np.append(growth, 0.0) * own.sum()
        covariance = np.linalg.inv(design * own @ design.T + np.diag(ridges))
        expected = covariance @ design @ (own * (value[line] - offset))
        np.testing.assert_allclose([*found.factors[line], found.offset[line]], expected, atol=1e-6)
        np.testing.assert_allclose(found.variance[line], covariance.diagonal()[:8], rtol=1e-5)


def test_links_count_rivals_and_tell_apart_what_never_met():
    sets = [("ann", "abc"), ("ann", "cd"), ("ann", "ef"), ("bob", "ab"), ("bob", "ab")]
    rows = [
        {"user": user, "question": question, "item": item, "chosen": int(item == shown[0])}
        for question, (user, shown) in enumerate(sets)
        for item in shown
    ]
    neighbours, group = links.links_of(Shard.of(read_answers(rows).answers).rows)
    assert neighbours.tolist() == [2, 2, 3, 1, 1, 1, 1, 1]
    assert group.tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
