"""docs/format.md is sufficient: a scorer written from it alone agrees with kentroid."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import reference_scorer

import kentroid
from kentroid import KMeans, KMedoids, KModes, KPrototypes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GRADES = ["low", "medium", "high", "unused", "top"]
CITIES = ["Paris", "paris ", "Isle of Man", "Straße", "No", "Aa", "aa"]
RARE_VALUES = ["O'Hara", "Zürich\t東京", 77, 2.5, 1.5e-7, b"raw", date(2022, 2, 2), timedelta(1)]


@pytest.fixture
def load_models(tmp_path):
    def save_and_load(estimator, data):
        path = tmp_path / "model.json"
        estimator.set_params(n_clusters=3, random_state=0, n_jobs=1, effort="quick")
        estimator.fit(data).save(path)
        return kentroid.load(path), reference_scorer.load_model(path)

    return save_and_load


def assert_same_scores(loaded, document, records):
    """Compare costs, and labels except where rounding decides a tie. Return the labels."""
    labels = np.array(reference_scorer.predict_labels(document, records))
    expected_labels, expected_costs = loaded.predict(records), loaded.transform(records)
    np.testing.assert_array_equal(labels == -1, expected_labels == -1)
    if isinstance(loaded, KMeans) and loaded.metric == "euclidean":
        expected_costs = expected_costs**2
    tolerance = 1e-5 if document["objective"].get("is_float32") else 1e-9
    offsets = [cluster.get("offset") or 0 for cluster in document["clusters"]]
    for index, costs in enumerate(reference_scorer.compute_costs(document, records)):
        if labels[index] != -1:
            assert costs == pytest.approx(expected_costs[index], tolerance, tolerance), records[
                index
            ]
            if labels[index] != expected_labels[index]:
                pair = [labels[index], expected_labels[index]]
                gaps = [
                    np.ptp(np.add(row, offsets)[pair]) for row in (costs, expected_costs[index])
                ]
                assert 0 < max(gaps) < 1e-12, records[index]
    return labels.tolist()


def make_table(seed, row_count=80, has_missing=True):
    rng = np.random.default_rng(seed)
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 900, row_count)]
    table = pd.DataFrame(
        {
            "income": rng.lognormal(8, 2, row_count),
            "age": rng.normal(40, 9, row_count),
            "constant": 1.0,
            "mass": [f"{mass:.1f} kg" for mass in rng.normal(70, 9, row_count)],
            "joined": pd.to_datetime(days),
            "visited": pd.to_datetime(days[::-1], utc=True),
            "renewed": [f"{day:%d/%m/%Y}" for day in sorted(days)],
            "delay": pd.to_timedelta(rng.integers(0, 9, row_count), unit="h"),
            "grade": pd.Categorical(rng.choice([*GRADES[:3], "top"], row_count), GRADES, True),
            "city": rng.choice(CITIES, row_count),
            "member": rng.random(row_count) < 0.5,
            "code": pd.Categorical(rng.integers(1, 4, row_count)),
            "tag": RARE_VALUES + rng.choice(["a", "b"], row_count - len(RARE_VALUES)).tolist(),
        }
    )
    if has_missing:
        table = table.mask(rng.random(table.shape) < 0.15).assign(empty=np.nan)
    return table.assign(customer_id=np.arange(row_count) + 5000)


def make_records(table):
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    variants = {
        "income": [1e12, -5, "1200.5", True, Decimal("1.10")],
        "city": ["PARIS.", " ISLE OF MAN", "STRASSE", "NO.", "AA", "Oslo", b"Paris", b"PARIS", 3],
        "grade": ["unused", "LOW", "other", b"high"],
        "member": ["true", " FALSE", 1, "0", "maybe"],
        "code": ["2", 2.0, " 3.0", True, 9],
        "tag": [*RARE_VALUES, "o'HARA", 77.0, "77", datetime(2022, 2, 2), "new"],
        "joined": ["2021-03-04", date(2021, 3, 4)],
        "visited": ["2021-03-04T10:00+02:00", datetime(2021, 3, 4, tzinfo=UTC)],
    }
    records += [records[0] | {name: value} for name in variants for value in variants[name]]
    return records


@pytest.mark.parametrize(("column_count", "dtype"), [(4, "f8"), (70, "f8"), (70, "f4")])
@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(),
        KMeans(metric="cosine"),
        KMeans(size_min=20),
        KMeans(metric="cosine", size_max=20),
        KMedoids(size_max=20),
    ],
    ids=repr,
)
def test_matrix_models(load_models, estimator, column_count, dtype):
    data = np.random.default_rng(0).normal(size=(100, column_count)).astype(dtype)
    records = [*data[60:].tolist(), [0] * column_count, [True] * column_count]
    assert_same_scores(*load_models(estimator, data[:60]), records)


@pytest.mark.parametrize("weights", [None, [2, 0, 1, 0.5, 1]])
@pytest.mark.parametrize(
    "metric",
    [
        *("euclidean", "sqeuclidean", "manhattan", "minkowski", "chebyshev"),
        *("cosine", "correlation", "jaccard", "hamming"),
    ],
)
def test_numeric_metrics(load_models, metric, weights):
    rng = np.random.default_rng(1)
    data = rng.normal(size=(100, 5)) * (rng.random((100, 5)) < 0.6)
    data = data > 0 if metric == "hamming" else data
    parameters = {"p": 3} if metric == "minkowski" else None
    estimator = KMedoids(metric=metric, metric_params=parameters, feature_weights=weights)
    table = pd.DataFrame(data, columns=list("abcde"))
    models = load_models(estimator, table[:60])
    assert_same_scores(*models, table[list("edcba")].assign(extra="x").to_dict("records"))
    assert_same_scores(*models, [*data.tolist(), [0] * 5, [1] * 5])


@pytest.mark.parametrize(
    ("metric", "limit", "names"),
    [
        ("haversine", 1.5, ["lat", "lon"]),
        ("great_circle", 90, ["lat", "lon"]),
        ("great_circle", 90, ["lon", "lat"]),
    ],
)
def test_spherical_metrics(load_models, metric, limit, names):
    table = pd.DataFrame(np.random.default_rng(2).uniform(-limit, limit, (60, 2)), columns=names)
    assert_same_scores(*load_models(KMedoids(metric=metric), table[:30]), table.to_dict("records"))


def test_precomputed_distances(load_models):
    points = np.random.default_rng(3).normal(size=40)
    distances = abs(points[:, None] - points[:20])
    models = load_models(KMedoids(metric="precomputed"), distances[:20])
    assert assert_same_scores(*models, [*distances.tolist(), [np.inf] * 20])[-1] == -1


def test_levenshtein(load_models):
    rng = np.random.default_rng(4)
    texts = ["".join(rng.choice(list("abé😀\ud800"), rng.integers(9))) for _ in range(60)]
    assert_same_scores(*load_models(KMedoids(metric="levenshtein"), texts[:30]), texts)


@pytest.mark.parametrize(("window", "shape"), [(None, ()), (0, ()), (2, (2,)), (1, (20,))])
def test_dtw(load_models, window, shape):
    rng = np.random.default_rng(5)
    series = [rng.normal(size=(rng.integers(4, 10), *shape)).tolist() for _ in range(40)]
    series[-1].append(np.full(shape, np.nan).tolist())
    estimator = KMedoids(metric="dtw", metric_params={"window": window})
    assert_same_scores(*load_models(estimator, series[:20]), series)


@pytest.mark.parametrize(
    "estimator",
    [
        *(KPrototypes(scale=scale) for scale in ("robust", "standard", "range", None)),
        KPrototypes(prototype="frequencies"),
        KPrototypes(prototype="frequencies", missing="category", feature_weights="auto"),
        KPrototypes(feature_weights={"age": 0, "city": 3}, gamma=0.7, size_min=25),
        KModes(),
        KModes(prototype="frequencies"),
        KModes(missing="category", feature_weights="auto"),
        KMedoids(metric="gower"),
        KMedoids(metric="gower", feature_weights={"age": 0, "city": 3}, size_max=28),
        KMedoids(metric="hamming"),
    ],
    ids=repr,
)
def test_table_models(load_models, estimator):
    has_missing = getattr(estimator, "metric", None) != "hamming"
    table = make_table(6, has_missing=has_missing)
    models = load_models(estimator, table)
    records = make_records(table) + make_records(make_table(7, 20, has_missing))
    assert_same_scores(*models, records)
    assert_same_scores(*models, [list(record.values()) for record in records[:20]])
    if has_missing:
        empty = dict.fromkeys(table)
        labels = assert_same_scores(*models, [empty, empty | {"city": "Oslo"}, records[0]])
        assert labels[:2] == [-1, -1] or getattr(estimator, "missing", None) == "category"


NUMBER_TEXTS = (
    "12|-1.5e2|.5|5.|1,200|1.200|1,200.50|1.200,50|12,5|1 200|1'200|1,20,000|0,200|$1,200|-$1,200"
    "|$-5|(12)|($1,200)|$(12)|12-|(-12)|(12|−12|12%|US$ 5|5 EUR|5 eur|12,50 €|'12|١٢٫٥|１２|10²"  # noqa: RUF001
    "|7 kg|7KGS|7,5 kg|7. kg|7 lb|7 m2|7 M2|7 m²|7 m2s|kg|N/A|Not  Known|\\N||-"
    "|inf|1e200|1_000|0x10"
)
DATE_TEXTS = (
    "2021-03-04|2021/3/4|2021.03.04|20210304|4 Mar 2021|04MAR2021|4-march-2021|March 4, 2021"
    "|4 Sept 2021|2021-Mar-04|4-Mar-21|4-Mar-50|4 Mar 70|4-Mar-5|Fri, 4 Mar 2021"
    "|Thursday, 4 March 2021|Mar42021|+2021-03-04|2021-03-04 10:30+26:00"
    "|2021-03|03/2021|Mar 2021|Mar-2021|March-2021|Mar 1700|0999-01-01|2021-02-30"
    "|03/04/2021|13.04.21"
    "|04-13-2021|3/4/5|2021-03-04T10:30|2021-03-04t10:30|2021-03-04 1:2:3.25|2021-03-04, 10:30"
    "|2021-03-0410:30|2021-03-04 12:30 am|2021-03-04 2:30:05PM|2021-03-04 13:30 PM|2021-03-04 24:00"
    "|2021-03-04 23:59:60|2021-03-04 10|2021-03 10:30|2021-03-04 10:30Z|2021-03-04 10:30z"
    "|2021-03-04 10:30 Z|2021-03-04 10:30 UTC|2021-03-04 10:30 utc|2021-03-04 10:30-0530"
    "|2021-03-04 10:30:00 +02|2021-03-04 10:30+25:00|2021-03-04Z|2021-03-04 10:30:00.1234567891"
    "|2021- 03- 04|2021-03-04T 10:30|Mar 21|Mar 2021 10:30|unknown|--|soon|"
)


@pytest.mark.parametrize(
    ("template", "texts"),
    [
        *((template, NUMBER_TEXTS) for template in ("{}", "1,2{}.5", "{},5", "{} kg", "{} m2")),
        *(
            (template, DATE_TEXTS)
            for template in ("2020-01-{}", "{}/01/2020", "01/{}/2020", "2020-01-{} 10:00Z")
        ),
    ],
    ids=lambda text: text[:18],
)
def test_text_parsing(load_models, template, texts):
    table = pd.DataFrame({"x": [template.format(day) for day in range(10, 29)], "y": range(19)})
    categorical = [] if texts is NUMBER_TEXTS and " " not in template else None
    models = load_models(KPrototypes(scale="standard", categorical=categorical), table)
    assert models[1]["features"][0]["type"] in ("numeric", "datetime")
    for text in texts.split("|"):
        records = [{"x": text, "y": 1}]
        try:
            models[0].predict(records)
        except ValueError:
            with pytest.raises(ValueError, match=r"parses|ambiguous|expected"):
                reference_scorer.predict_labels(models[1], records)
        else:
            assert_same_scores(*models, records)


@pytest.mark.parametrize(
    ("categories", "values"),
    [
        (np.float32([0.1, 0.2, 0.3]), [0.2, "0.3", 0.4]),
        (["1", "02", "2", "true"], [1, 2, b"02", "1.0"]),
        ([2**60, 2**60 + 1, 5], [2**60 + 1, float(2**60), str(2**60 + 1)]),
        ([Decimal("1.10"), Decimal("1E+3"), Decimal("2.5")], [1.1, 1000, "2.50"]),
        ([b"a", b"1", b"\xff"], ["a", 1, b"\xff", "\xff"]),
        (["2020-01-01", "2020-01-02", "2020-01-03"], [date(2020, 1, 2), "2020/01/02"]),
        ([date(2020, 1, day) for day in (1, 2, 3)], ["2 Jan 2020", "N/A"]),
        ([date(2020, 1, day) for day in (1, 2, 3)], ["2 Jan 2020", "2020-01-02T00:00Z"]),
        ([date(2020, 1, day) for day in (1, 2, 3)], ["2 Jan 2020", 1577923200, "soon"]),
    ],
)
def test_type_conversion(load_models, categories, values):
    models = load_models(KModes(), pd.DataFrame({"x": pd.Series(categories).repeat(2)}))
    for batch in (values, *([value] for value in values)):
        assert_same_scores(*models, [{"x": value} for value in batch])


def test_checksum(load_models, tmp_path):
    _, document = load_models(KPrototypes(), make_table(8))
    path = tmp_path / "edited.json"
    for cluster, offset in zip(document["clusters"], [1e9, 0, 0], strict=True):
        cluster["offset"] = offset
    document["extension"] = {"é": [-0.0, None, True], "z": "😀"}
    path.write_text(json.dumps(document))
    for load in (kentroid.load, reference_scorer.load_model):
        with pytest.raises(ValueError, match="checksum"):
            load(path)
    document["checksum"] = reference_scorer.compute_checksum(document)
    path.write_text(json.dumps(document, indent=2, sort_keys=True))
    models = kentroid.load(path), reference_scorer.load_model(path)
    assert 0 not in assert_same_scores(*models, make_records(make_table(9)))
