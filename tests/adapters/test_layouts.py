"""Arrays of any dtype, stride and alignment give the same result as contiguous copies."""

import numpy as np
import pytest
from containers import assert_same_fit
from numpy.testing import assert_allclose

from kentroid import (
    KMeans,
    KModes,
    KPrototypes,
)

FIELD_TYPES = ["?", "i1", ">i2", "u4", "i8", "f2", ">f4", "f8", "g", "S3", "U2", ">U3", "O"]
FIELD_TYPES += ["M8[s]", ">m8[ms]"]


def make_random_values(rng, dtype, row_count):
    indices = rng.integers(2 if dtype == "?" else 5, size=row_count)
    if dtype == "O":
        return np.array(["ab", None, "c", "de", "f"], object)[indices]
    return (
        np.array(list("vwxyz"), dtype)[indices]
        if dtype[-2:-1] in ("S", "U")
        else indices.astype(dtype)
    )


def make_random_view(rng, dtype, shape):
    """Return a writable array with random stride sizes and signs, possibly unaligned."""
    steps = rng.choice([-3, -1, 1, 2], len(shape))
    base_shape = np.abs(steps) * shape
    order = rng.choice(["C", "F"])
    if dtype.hasobject:
        base = np.zeros(base_shape, dtype, order)
    else:
        buffer = np.zeros(base_shape.prod() * dtype.itemsize + 8, np.uint8)
        base = np.ndarray(base_shape, dtype, buffer, rng.integers(8), order=order)
    return base[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("seed", range(60))
def test_structured_arrays_with_random_layout(seed):
    rng = np.random.default_rng(seed)
    row_count, types = rng.integers(5, 300), ["i2", *rng.choice(FIELD_TYPES, rng.integers(6))]
    rng.shuffle(types)
    columns = {
        f"f{index}": make_random_values(rng, str(field_type), row_count)
        for index, field_type in enumerate(types)
    }
    formats = [values.dtype for values in columns.values()]
    sizes = [field_type.itemsize + rng.choice([0, 0, 1, 3]) for field_type in formats]
    offsets = np.cumsum([0, *sizes]).tolist()
    layout = {"names": list(columns), "formats": formats, "offsets": offsets[:-1]}
    X = make_random_view(rng, np.dtype(layout | {"itemsize": offsets[-1]}), [row_count])
    for name, values in columns.items():
        X[name] = values
    records = [{name: values[row] for name, values in columns.items()} for row in range(row_count)]
    for estimator_class in KModes, KPrototypes:
        model = estimator_class(2, init=records[:2], max_iter=1).fit(records)
        assert_allclose(model.transform(X), model.transform(records), atol=1e-9)
        assert estimator_class(1).fit(X).inertia_ == pytest.approx(
            estimator_class(1).fit(records).inertia_
        )


@pytest.mark.parametrize("seed", range(60))
def test_matrices_with_random_layout(seed):
    rng = np.random.default_rng(seed)
    name = str(rng.choice(["O", "O", "O", "i1", ">i4", "f4", "f8", "U2"]))
    shape = [rng.integers(5, 300), rng.integers(1, 6)]
    types = rng.choice(["f8", "i8", "?", "U2"], shape[1]) if name == "O" else [name] * shape[1]
    # As a field of packed records, the matrix has strides that are not multiples of its item size.
    dtype = np.dtype([("pad", f"S{rng.integers(1, 8)}"), ("cell", name)] if seed % 2 else name)
    X = make_random_view(rng, dtype, shape)
    X = X["cell"] if seed % 2 else X
    for index, field_type in enumerate(types):
        X[:, index] = make_random_values(rng, str(field_type), shape[0])
    for estimator_class in KModes, KPrototypes, *[KMeans] * ("U2" not in types):
        model = assert_same_fit(estimator_class, X, X.tolist(), 1)
        assert_allclose(model.transform(X), model.transform(X.tolist()), atol=1e-5)
