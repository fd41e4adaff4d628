import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kentroid import KMeans, KMedoids, KModes, KPrototypes
from kentroid._sources import memmap

ROW_COUNT = 1_700_000
# Bytes that the script may allocate after it has imported its libraries.
MEMORY_HEADROOM_BYTES = 160 << 20
MEMORY_LIMITED_SCRIPT = f"""
import resource, sys
import numpy as np, psutil, kentroid

X = np.load(sys.argv[1], mmap_mode="r")
limit = psutil.Process().memory_info().data + {MEMORY_HEADROOM_BYTES}
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
try:
    np.empty(X.nbytes // 4, np.uint8)
    sys.exit("the limit does not hold")
except MemoryError:
    pass
options = dict(categorical=[0]) if sys.argv[2] == "KPrototypes" else dict()
model = getattr(kentroid, sys.argv[2])(2, n_init=1, random_state=0, n_jobs=2, **options).fit(X)
assert np.array_equal(model.predict(X), model.labels_)
print(*sorted(np.bincount(model.labels_)))
"""


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    """Yield the path of a large sparse file, which is fast to write."""
    path = tmp_path_factory.mktemp("maps") / "large.npy"
    X = np.lib.format.open_memmap(path, "w+", np.float64, (ROW_COUNT, 64))
    X[-50_000:] = 9 + (np.random.default_rng(0).random((50_000, 64)) < 0.1)
    X.flush()
    assert X.nbytes > 5 * MEMORY_HEADROOM_BYTES
    del X
    yield path
    path.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits allocations this way")
@pytest.mark.parametrize("name", ["KMeans", "KMedoids", "KModes", "KPrototypes"])
def test_file_larger_than_memory_limit(large_file, name):
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, str(large_file), name]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == ["50000", str(ROW_COUNT - 50_000)]


@pytest.fixture
def to_memmap(tmp_path, monkeypatch):
    """Return a function that memory-maps an array read-only, with a small block size."""
    monkeypatch.setattr(memmap, "STREAMED_BYTES", 0)
    monkeypatch.setattr(memmap, "BLOCK_ROWS", 257)

    def save_and_map(X):
        np.save(tmp_path / "rows.npy", X)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return save_and_map


def make_data():
    rng = np.random.default_rng(0)
    return np.round(3 * rng.normal(size=(1500, 4)) + 5 * rng.integers(3, size=(1500, 1)))


@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, np.int16, lambda X: X.astype(">f8")]
)
@pytest.mark.parametrize(
    ("estimator_class", "options"),
    [(KMeans, {}), (KMedoids, {}), (KModes, {}), (KPrototypes, {"categorical": [0]})],
)
def test_blockwise_fit_matches_in_memory_fit(to_memmap, layout, estimator_class, options):
    X, weights = layout(make_data()), np.random.default_rng(1).integers(1, 4, 1500)
    X_memmap, options = to_memmap(X), options | {"init": X[:4], "random_state": 0}
    expected = estimator_class(4, **options).fit(X, sample_weight=weights)
    model = estimator_class(4, **options).fit(X_memmap, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels_)
    assert (model.n_iter_, model.inertia_) == (expected.n_iter_, pytest.approx(expected.inertia_))
    assert_allclose(model.transform(X_memmap), expected.transform(X), atol=1e-9)
    assert model.score(X_memmap) == pytest.approx(expected.score(X))


def test_structured_records(to_memmap):
    X = np.rec.fromarrays([make_data()[:, 0], ["a", "b", "c"] * 500], names="x,c").view(np.ndarray)
    init = [[0.0, "a"], [9.0, "b"]]
    model = KPrototypes(2, init=init).fit(to_memmap(X))
    assert_array_equal(model.labels_, KPrototypes(2, init=init).fit(X).labels_)


def test_invalid_value_in_last_block_error_names_column(to_memmap):
    X = make_data()
    X[-1, 2] = np.nan
    with pytest.raises(ValueError, match="Column 2"):
        KMeans(3).fit(to_memmap(X))


def test_unassigned_rows_of_all_blocks_give_one_warning(to_memmap):
    X = make_data()
    model = KModes(3, random_state=0).fit(X)
    X[[600, 1400]] = np.nan
    with pytest.warns(UserWarning, match=r"2 row.*label -1.* 600") as records:
        model.predict(to_memmap(X))
    assert len(records) == 1
