"""The products and the exponential that are written out for speed, against NumPy's."""

import numpy as np
import pytest

from misspec_bandits.models._coordinates import (
    UNFITTED,
    _fallen,
    basis_for,
    coordinates_for,
    standardising,
)
from misspec_bandits.models._wide import few_times


@pytest.mark.parametrize("rows", [1, 16, 17])
@pytest.mark.parametrize("shape", [(255, 257), (256, 256), (263, 300), (7, 10_000)])
def test_a_product_with_few_rows(rows, shape):
    rng = np.random.default_rng(0)
    left, table = rng.normal(size=(rows, shape[0] + 1))[:, 1:], rng.normal(size=shape)
    assert np.allclose(few_times(left, table), left @ table)


def test_the_kernel_falls_exponentially():
    x = np.append(np.linspace(0, 200, 801), [1e9, np.inf])
    found = np.array([_fallen(each) for each in x])
    assert np.allclose(found, np.exp(-x), rtol=0, atol=1e-13)
    assert np.all(np.diff(found) <= 0) and found[-1] > 0


@pytest.mark.parametrize("count", [256, 257, 900])
@pytest.mark.parametrize("repeats", [1, 2, 5])
def test_a_visitor_has_the_same_coordinates_alone_and_among_others(count, repeats):
    rng, none = np.random.default_rng(0), np.zeros(0, np.int64)
    sample = rng.normal(size=(600, 3))
    linear = standardising(sample, none, 32, UNFITTED.linear)
    coordinates = coordinates_for(sample, linear, basis_for(sample, linear, none, 24), None)
    rows = rng.normal(size=(count, 3)).repeat(rng.integers(1, repeats + 1, count), axis=0)[:count]
    assert np.allclose(coordinates.place(rows), [coordinates.place(x[None])[0] for x in rows])
