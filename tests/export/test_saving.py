"""``save``, ``load`` and ``to_sklearn``.

Never rewrite a released file in ``fixtures/files``. Run this module to add those of a new format.
"""

import json
import math
import os
import pickle
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from hashlib import blake2b
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from test_pickles import CASES, NUMBERS, STREAMS, TABLE

from kentroid import KMeans, KMedoids, KModes, KPrototypes, _kentroid, load
from kentroid._export.migrations import FORMAT_VERSION

FILE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "files"
STORED_NAMES = ["kmeans", "kmedoids-gower", "kmodes", "kprototypes-learned"]
#: Set the environment variable for a longer run.
MUTATION_COUNT = int(os.environ.get("KENTROID_MUTATIONS", 300))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def save_and_load(model, path, **options):
    model.save(path, **options)
    json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
    return load(path)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"kmedoids-callable"}))
def test_loaded_model_is_bit_identical(name, path):
    unfitted, X, method = CASES[name]
    model = getattr(clone(unfitted), method)(X)
    loaded = save_and_load(model, path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert not hasattr(loaded, "labels_")
    assert loaded.inertia_ == model.inertia_
    assert_array_equal(loaded.transform(X), model.transform(X), strict=True)
    assert_array_equal(loaded.cluster_centers_, model.cluster_centers_, strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict(X), model.labels_)


@pytest.mark.parametrize("name", STORED_NAMES)
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_released_file_loads_and_predicts(name, version):
    labels = load(FILE_DIRECTORY / f"{name}.{version}.json").predict(CASES[name][1]).tolist()
    assert labels == [labels[0]] * 3 + [1 - labels[0]] * 3


@pytest.mark.parametrize(
    ("metric", "X"),
    [("levenshtein", ["cat", "cot", "horse", "hose"]), ("dtw", [[1, 2], [1, 2, 2], [9], [8, 9]])],
)
def test_sequence_medoids_are_saved(metric, X, path):
    model = KMedoids(2, metric=metric).fit(X)
    assert_array_equal(save_and_load(model, path).transform(X), model.transform(X))


CATEGORY_PAIRS = [
    [2**70, -3],
    [0.1, 1e-320],
    [True, False],
    ["$array", "\ud800é\0"],
    [b"\xff", b""],
    [date(1, 1, 1), date(2024, 2, 29)],
    [datetime(2024, 1, 1, 1), datetime(2024, 1, 1, 1, 0, 0, 1)],
    [datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 6, 1, tzinfo=ZoneInfo("Asia/Tokyo"))],
    [time(1), time(2, 3)],
    [timedelta(-1), timedelta(0, 0, 1)],
    [np.datetime64(1, "ns"), np.datetime64(2, "ns")],
    [Decimal("0.10"), Decimal("1e400")],
    [Fraction(1, 3), Fraction(2)],
    [UUID(int=1), UUID(int=2)],
    [(1, "a"), (2, ("b",))],
    [frozenset({1}), frozenset()],
    [pd.Interval(0, 1), pd.Interval(1, 2.5, "left")],
    [pd.Period("2024-01"), pd.Period("2024-02")],
    [pd.Timestamp(1, tz="Europe/Paris"), pd.Timestamp(2, tz="Europe/Paris")],
]


@pytest.mark.parametrize(
    "categories", CATEGORY_PAIRS, ids=lambda categories: type(categories[0]).__name__
)
def test_categories_keep_their_type(categories, path):
    values = pd.Series(np.fromiter(categories * 2, object), dtype=object)
    X = pd.DataFrame({("a", 1): values, ("b", 2): values})
    model = KModes(2).fit(X)
    loaded = save_and_load(model, path)
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert loaded.cluster_centers_.tolist() == model.cluster_centers_.tolist()
    assert list(map(type, loaded.cluster_centers_.flat)) == list(
        map(type, model.cluster_centers_.flat)
    )


@pytest.mark.parametrize("random", [np.random.RandomState(3), np.random.default_rng(3)])
def test_loaded_parameters_give_same_fit(random, path):
    X = pd.DataFrame(TABLE, columns=["age", "home", "joined"])
    weights = pd.Series({"home": 2.0})
    options = {"categorical": X.columns[1:2], "feature_weights": weights, "random_state": random}
    model = KPrototypes(2, init=X.iloc[[0, 3]], **options).fit(X)
    assert save_and_load(model, path).fit(X).inertia_ == model.fit(X).inertia_


def test_stream_sample_is_saved_only_on_request(path):
    unfitted, batches, _ = STREAMS["stream-sampling"]
    model = clone(unfitted).partial_fit(batches[0])
    with_sample, size = save_and_load(model, path, keep_sample=True), path.stat().st_size
    without_sample = save_and_load(model, path)
    assert path.stat().st_size < size / 10
    for each in (model, with_sample, without_sample):
        each.partial_fit(batches[1])
    assert_array_equal(with_sample.transform(batches[2]), model.transform(batches[2]))
    assert without_sample.score(batches[2]) == pytest.approx(model.score(batches[2]))


def test_unsupported_value_is_rejected_and_file_is_unchanged(path):
    path.write_text("earlier")
    with pytest.raises(TypeError, match="metric holds <built-in function dist>"):
        KMedoids(2, metric=math.dist).fit(NUMBERS).save(path)
    color = Enum("Color", "red blue")
    with pytest.raises(TypeError, match=r"Color\.red"):
        KModes(1).fit([[color.red], [color.red]]).save(path)
    with pytest.raises(NotFittedError):
        KMeans().save(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["earlier"]


def test_failed_write_leaves_file_unchanged(path, monkeypatch):
    path.write_text("earlier")

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"model\.json"):
        KMeans(2).fit(NUMBERS).save(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: text.replace("8.5", "8.6"), "edited"),
        (lambda text: text.replace(f'version":{FORMAT_VERSION}', 'version":99'), "later release"),
        (lambda text: "[1]", "not a file that kentroid saved"),
        (lambda text: "[" * 10**6, "not JSON"),
    ],
)
def test_corrupt_file_is_rejected(corrupt, message, path):
    KMeans(2).fit(NUMBERS).save(path)
    path.write_text(corrupt(path.read_text()))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_corrupt_file_of_format_2_is_rejected(path):
    text = (FILE_DIRECTORY / "kmeans.2.json").read_text()
    path.write_text(text.replace("8.5", "8.6"))
    with pytest.raises(ValueError, match="edited"):
        load(path)
    path.write_text(text[:-40])
    with pytest.raises(ValueError, match="cut short"):
        load(path)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"kmedoids-callable"}))
def test_python_member_repeats_nothing_and_is_optional(name, path):
    unfitted, X, method = CASES[name]
    model = getattr(clone(unfitted), method)(X)
    model.save(path)
    assert '"_' not in path.read_text()
    document = _kentroid.parse_document(path.read_text())
    assert document.pop("python")["attributes"] == {}
    path.write_text(_kentroid.format_document(document))
    assert_array_equal(load(path).transform(X), model.transform(X))


def test_checksum_follows_specification(path):
    def encode_value(value):
        if isinstance(value, dict):
            members = [each for pair in sorted(value.items()) for each in pair]
            return struct.pack("<cQ", b"o", len(value)) + b"".join(map(encode_value, members))
        if isinstance(value, list):
            return struct.pack("<cQ", b"a", len(value)) + b"".join(map(encode_value, value))
        if isinstance(value, str):
            return struct.pack("<cQ", b"s", len(value.encode())) + value.encode()
        if value is None or isinstance(value, bool):
            return struct.pack("<cQ", b"n" if value is None else b"b", bool(value))
        return struct.pack("<cd", b"d", value + 0.0)

    KPrototypes(1).fit([{"größe": -0.0, "😀": "é"}, {"größe": 1e22, "😀": "é"}]).save(path)
    document = json.loads(path.read_text("ascii"))
    assert document.pop("checksum") == blake2b(encode_value(document), digest_size=16).hexdigest()


def test_parameters_keep_large_integers_and_key_order(path):
    X = pd.DataFrame(TABLE, columns=["age", "home", "joined"])
    model = KPrototypes(2, feature_weights={"joined": 2, "age": 1}, max_iter=10**30).fit(X)
    loaded = save_and_load(model, path)
    assert (loaded.max_iter, list(loaded.feature_weights)) == (10**30, ["joined", "age"])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_wide_centers_are_bit_identical(dtype, path):
    model = KMeans(3).fit(np.random.default_rng(0).normal(size=(20, 100)).astype(dtype))
    actual = save_and_load(model, path).cluster_centers_
    assert_array_equal(actual, model.cluster_centers_, strict=True)


def test_assigned_centers_are_saved(path):
    model = KMeans(2)
    model.cluster_centers_ = np.array([[9.0, 9.0], [1.0, 2.0]])
    assert save_and_load(model, path).predict(NUMBERS).tolist() == [1, 1, 1, 0, 0, 0]


def test_reformatted_file_loads(path):
    model = KPrototypes(2).fit(TABLE)
    model.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_array_equal(load(path).predict(TABLE), model.labels_)


def iterate_members(value):
    """Yields each container in a document with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from iterate_members(value[key])


@pytest.mark.filterwarnings("ignore")
def test_mutated_file_never_crashes(path):
    """Each file has a valid checksum, so that it is decoded. A panic is not an ``Exception``."""
    random = np.random.default_rng(0)
    replacements = [
        None,
        -1,
        0,
        2**31,
        10**12,
        2**64 - 1,
        1e300,
        0.5,
        "",
        "O",
        [],
        {},
        [[]],
        {"$float": "nan"},
    ]
    rejected_count = 0
    for _ in range(MUTATION_COUNT):
        name = random.choice(STORED_NAMES)
        document = json.loads((FILE_DIRECTORY / f"{name}.{FORMAT_VERSION}.json").read_text())
        del document["checksum"]
        members = list(iterate_members(document))
        container, key = members[random.integers(len(members))]
        if random.random() < 0.2:
            del container[key]
        else:
            container[key] = replacements[random.integers(len(replacements))]
        path.write_text(_kentroid.format_document(document))
        try:
            model = load(path)
        except ValueError:
            rejected_count += 1
            continue
        try:
            assert len(model.predict(CASES[name][1])) == 6
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            rejected_count += 1
    assert rejected_count > MUTATION_COUNT / 3


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scikit_learn_and_onnx_give_the_same_labels(metric):
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 5)), dtype="f4").add_prefix("x")
    model = KMeans(6, metric=metric, random_state=0).fit(X)
    sklearn_model = model.to_sklearn()
    assert_array_equal(sklearn_model.predict(X), model.labels_)
    assert_array_equal(sklearn_model.cluster_centers_, model.cluster_centers_, strict=True)
    graph = to_onnx(sklearn_model, X.to_numpy()[:1], target_opset=15).SerializeToString()
    assert_array_equal(InferenceSession(graph).run(None, {"X": X.to_numpy()})[0], model.labels_)


def test_to_sklearn_rejects_offsets():
    model = KMeans(2).fit(NUMBERS)
    model.offsets_ = np.array([0.0, 1.0])
    with pytest.raises(ValueError, match="offsets_"):
        model.to_sklearn()


if __name__ == "__main__":
    FILE_DIRECTORY.mkdir(exist_ok=True)
    for name in STORED_NAMES:
        if not (target := FILE_DIRECTORY / f"{name}.{FORMAT_VERSION}.json").exists():
            CASES[name][0].fit(CASES[name][1]).save(target)
