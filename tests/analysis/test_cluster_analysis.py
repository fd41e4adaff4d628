"""`segment` encodes X once, and only a few analysis modules depend on the package's internals."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.io.plugins import register_io_source
from sklearn.base import clone

import kentroid
from kentroid import KPrototypes, choose_k, describe, outliers, representatives, segment, stability
from kentroid._sources import samples

RNG, GROUPS = np.random.default_rng(0), np.arange(300) % 3
TABLE = pd.DataFrame(
    {
        "spend": RNG.normal(2 * GROUPS),
        "visits": RNG.normal(-GROUPS),
        "plan": RNG.choice(["basic", "plus"], 300),
        "is_member": RNG.integers(2, size=300),
        "outcome": RNG.normal(size=300),
    }
)


class CountingRow(dict):
    """A row that counts the reads of each of its values."""

    def __init__(self, values):
        super().__init__(values)
        self.read_counts = Counter()

    def get(self, name, default=None):
        self.read_counts[name] += 1
        return super().get(name, default)

    def __getitem__(self, name):
        self.read_counts[name] += 1
        return super().__getitem__(name)


def count_reads(function):
    """For each column, how often `function` reads a value of the median row."""
    rows = list(map(CountingRow, TABLE.to_dict("records")))
    function(rows)
    return {name: np.median([row.read_counts[name] for row in rows]) for name in TABLE}


@pytest.mark.parametrize("exclude", [[], ["outcome"]])
def test_segment_encodes_each_column_once(exclude):
    expected = count_reads(KPrototypes(2).encode)
    assert min(expected.values()) >= 1
    assert count_reads(lambda rows: segment(rows, [2, 3], exclude=exclude)) == expected


def make_counting_query(table=TABLE):
    """A scan of `table`, and the list of the columns that each of its runs has read."""
    frame, runs = pl.from_pandas(table), []

    def read_batches(columns, predicate, row_limit, batch_size):
        if row_limit != 0:
            runs.append(columns)
        yield frame.select(columns or frame.columns).head(row_limit or len(frame))

    return register_io_source(read_batches, schema=frame.schema), runs


@pytest.mark.parametrize("sample_size", [100, 1000])
@pytest.mark.parametrize("exclude", [[], ["outcome"]])
def test_segment_runs_query_twice(monkeypatch, sample_size, exclude):
    monkeypatch.setattr(samples, "SAMPLE_ROWS", sample_size)
    query, runs = make_counting_query()
    result = segment(query, [2, 3], exclude=exclude)
    assert len(runs) == 2
    assert len(result.sample) == min(sample_size, len(TABLE))
    assert "outcome" in result.summary.columns
    expected = clone(result.model).fit(query.drop(exclude))
    assert result.model.inertia_ == expected.inertia_
    assert_array_equal(result.labels, expected.labels_)


def test_segment_runs_query_larger_than_sample_twice():
    groups, rng = np.arange(120_000) % 3, np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(8 * groups), "kind": np.array(list("abc"))[groups]})
    query, runs = make_counting_query(table.assign(outcome=groups > 0))
    result = segment(query, 3, exclude=["outcome"])
    assert (len(runs), len(result.sample), len(result.labels)) == (2, 100_000, 120_000)
    assert_array_equal(result.summary["size"], [40_000] * 3)


@pytest.mark.filterwarnings("ignore:The best k")
def test_choose_k_runs_query_twice(monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_ROWS", 100)
    query, runs = make_counting_query()
    model = choose_k(KPrototypes(random_state=0), query, [2, 3, 4]).best_estimator
    assert len(runs) == 2
    assert_array_equal(model.labels_, clone(model).fit(query).labels_)


@pytest.mark.parametrize(
    "analyze",
    [
        lambda model, X: describe(model, X.assign(invalid=np.inf)),
        lambda model, X: choose_k(model, X.assign(id=np.arange(len(X))), [2, 3]),
    ],
)
def test_call_warns_once(analyze):
    with pytest.warns(UserWarning, match="(?s)left out.*label -1|label -1.*left out") as records:
        analyze(KPrototypes(2, random_state=0).fit(TABLE), TABLE.reindex(range(301)))
    assert len(records) == 1


def test_reused_rows_give_results_of_public_functions():
    grades = pd.Categorical.from_codes((GROUPS + 1) % 3, ["low", "mid", "high"], ordered=True)
    X = TABLE.assign(grade=pd.Series(grades).mask(np.arange(300) % 17 == 0), empty=np.nan)
    result = segment(X, 3, exclude=["outcome"])
    described = describe(result.model, X).drop(columns="set_apart")
    pd.testing.assert_frame_equal(result.summary[described.columns], described)
    pd.testing.assert_frame_equal(result.outliers, outliers(result.model, X))
    pd.testing.assert_frame_equal(result.representatives, representatives(result.model, X))
    expected = stability(result.model, X, random_state=0).clusters["stability"]
    assert_array_equal(result.summary["stability"], expected)


def test_excluded_column_does_not_change_stability():
    actual = segment(TABLE, 3, exclude=["outcome"]).summary["stability"]
    assert_array_equal(actual, segment(TABLE.drop(columns="outcome"), 3).summary["stability"])


def test_only_adapter_modules_import_internals():
    root = Path(kentroid.__file__).parent
    packages = ("_analysis", "_plotting", "_report")
    paths = [root / "plot.py", *(path for name in packages for path in (root / name).glob("*.py"))]
    allowed_modules = {*packages, "_core", "_diagnostics", "_frames", "_job", "_params"}
    allowed_names = {*kentroid.__all__, "__version__", "migrate_choice"}
    actual = {
        path.stem
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(root).parts)
        if (node.module or "").partition(".")[0] not in allowed_modules
        if not {alias.name for alias in node.names} <= allowed_names
    }
    assert actual == {"cluster_analysis", "columns", "encoded_rows", "inputs", "pairwise"}
