"""Labels of a DuckDB relation follow its row order, and other statements cause no row loss."""

from contextlib import closing
from tempfile import SpooledTemporaryFile

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kentroid import KMeans, KMedoids, KPrototypes
from kentroid._sources import queries, scan

ROW_COUNT = 3000
#: Exceeds DuckDB's streaming buffer, so that the result is still open after the first batch.
LARGE_ROW_COUNT = 400_000
REORDERING_QUERIES = {
    "window": "SELECT *, rank() OVER (ORDER BY margin) AS extra FROM sales",
    "partitioned_window": "SELECT *, sum(margin) OVER (PARTITION BY id % 7) AS extra FROM sales",
    "window_in_view": "SELECT * FROM ranked_sales",
    "correlated_subquery": (
        "SELECT *, (SELECT max(id) FROM sales b WHERE b.margin = a.margin) AS extra FROM sales a"
    ),
    "join": (
        "SELECT a.id, a.amount, b.* EXCLUDE (id, amount) FROM sales a JOIN "
        "(SELECT *, repeat('x', id % 50) AS extra FROM sales ORDER BY margin) b USING (id)"
    ),
    "aggregate": "SELECT margin, avg(amount) AS amount, median(id) AS id FROM sales GROUP BY 1",
    "sort_with_ties": "SELECT * FROM sales ORDER BY id % 3",
    "top_n": "SELECT * FROM sales ORDER BY id % 3 LIMIT 40",
}


def create_sales(connection, row_count):
    connection.execute(
        "CREATE OR REPLACE TABLE sales AS SELECT i AS id, (hash(i) % 1000)::DOUBLE AS amount, "
        f"(hash(i + 7) % 1000)::DOUBLE AS margin FROM range({row_count}) AS numbers(i)"
    )


@pytest.fixture
def connection():
    with closing(duckdb.connect(config={"threads": 1})) as connection:
        create_sales(connection, ROW_COUNT)
        connection.execute(f"CREATE VIEW ranked_sales AS {REORDERING_QUERIES['window']}")
        yield connection


@pytest.fixture
def model(connection):
    return KMeans(3, random_state=0).fit(connection.sql("SELECT amount FROM sales").df())


@pytest.fixture
def spool_files(monkeypatch):
    """Records the spool files, and moves each to disk at its first write."""
    files = []

    def create_file(max_size):
        files.append(SpooledTemporaryFile(1))  # noqa: SIM115
        return files[-1]

    monkeypatch.setattr(queries, "SpooledTemporaryFile", create_file)
    return files


@pytest.mark.parametrize("query_name", REORDERING_QUERIES)
def test_predict_and_transform_follow_query_row_order(connection, model, query_name):
    relation = connection.sql(REORDERING_QUERIES[query_name])
    frame = relation.df()
    assert_array_equal(model.predict(relation), model.predict(frame))
    assert_allclose(model.transform(relation), model.transform(frame))


@pytest.mark.parametrize(
    "query_name", ["window", "window_in_view", "correlated_subquery", "join", "aggregate"]
)
@pytest.mark.filterwarnings("ignore:Check how")
def test_parallel_query_without_sort_is_rejected(connection, model, query_name):
    connection.execute("SET threads = 4")
    relation = connection.sql(REORDERING_QUERIES[query_name])
    with pytest.raises(ValueError, match="another order"):
        model.predict(relation)
    assert not hasattr(KPrototypes(3).fit(relation), "labels_")
    sorted_relation = relation.order("id, margin")
    assert_array_equal(model.predict(sorted_relation), model.predict(sorted_relation.df()))


def test_parallel_scan_without_insertion_order_is_rejected(connection, model):
    connection.execute("SET threads = 4; SET preserve_insertion_order = false")
    with pytest.raises(ValueError, match="another order"):
        model.predict(connection.table("sales"))


@pytest.mark.parametrize(
    "query",
    [
        "FROM sales WHERE id % 20 IN (1, 3, 4, 7, 11, 12, 15, 19)",
        "FROM sales LIMIT 100 OFFSET 7",
        "SELECT *, row_number() OVER () AS extra FROM sales",
        "FROM sales UNION ALL FROM sales",
    ],
)
def test_parallel_order_preserving_query_is_accepted(connection, model, query):
    connection.execute("SET threads = 4")
    relation = connection.sql(query)
    assert_array_equal(model.predict(relation), model.predict(relation.df()))


def test_weight_array_follows_query_row_order(connection, model):
    relation = connection.table("ranked_sales")
    weights = np.arange(ROW_COUNT) ** 2
    expected = model.score(relation.df(), sample_weight=weights)
    assert model.score(relation, sample_weight=weights) == pytest.approx(expected)


def test_fit_labels_follow_query_row_order_with_excluded_column(connection):
    create_sales(connection, 100_000)
    relation = connection.sql(
        "SELECT amount, row_number() OVER (ORDER BY margin, id) AS customer_id FROM sales"
    )
    with pytest.warns(UserWarning, match="customer_id"):
        model = KPrototypes(3, random_state=0).fit(relation)
    assert_array_equal(model.labels_, model.predict(relation.df()))


def test_filtered_scan_does_not_evaluate_unused_columns(connection, model):
    relation = connection.sql(
        "SELECT amount, ('x' || id)::INTEGER AS invalid FROM sales WHERE margin > 100"
    )
    assert_array_equal(model.predict(relation), model.predict(relation.project("amount").df()))


@pytest.mark.parametrize("source_type", ["table", "temporary_table", "view", "registered_frame"])
def test_label_batches_allows_inserts_on_same_connection(connection, model, source_type):
    create_sales(connection, LARGE_ROW_COUNT)
    frame = connection.table("sales").df()
    if source_type == "registered_frame":
        connection.register("source", frame)
    else:
        connection.execute(f"CREATE {source_type.replace('_', ' ')} source AS FROM sales")
    connection.execute("CREATE TABLE scored AS SELECT *, 0 AS cluster FROM sales LIMIT 0")
    for batch in model.label_batches(connection.sql("FROM source")):
        connection.from_arrow(batch).insert_into("scored")
    actual = connection.table("scored").df()
    assert_array_equal(actual["id"], frame["id"])
    assert_array_equal(actual["cluster"], model.predict(frame))


def test_label_batches_reads_snapshot_of_open_transaction(connection, model):
    connection.execute("BEGIN")
    create_sales(connection, LARGE_ROW_COUNT)
    row_count = 0
    for batch in model.label_batches(connection.table("sales")):
        connection.execute("DELETE FROM sales")
        row_count += len(batch)
    assert row_count == LARGE_ROW_COUNT


def test_label_batches_iterators_can_be_interleaved(connection, model):
    create_sales(connection, LARGE_ROW_COUNT)
    relation = connection.table("sales")
    pairs = list(zip(model.label_batches(relation), model.label_batches(relation), strict=True))
    assert all(first.equals(second) for first, second in pairs)
    assert sum(len(first) for first, _ in pairs) == LARGE_ROW_COUNT


def test_label_batches_preserves_column_types(connection, model, spool_files, monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 700)
    relation = connection.sql(
        "SELECT amount, (['a', 'b'])[1 + id % 2]::ENUM('a', 'b') AS tier, [id, NULL] AS items, "
        "{'key': id} AS record, margin::DECIMAL(9, 2) AS price, to_days(id::INT) AS delay "
        "FROM sales"
    )
    actual = pa.concat_tables(model.label_batches(relation))
    assert actual.drop_columns("cluster").equals(relation.to_arrow_table())
    assert [file.closed for file in spool_files] == [True]


def test_label_batches_of_empty_relation_yields_nothing(connection, model):
    assert list(model.label_batches(connection.sql("FROM sales WHERE id < 0"))) == []


def test_label_batches_bounds_memory_and_closes_file_early(connection, model, spool_files):
    create_sales(connection, 1_000_000)
    initial_bytes = pa.total_allocated_bytes()
    with closing(model.label_batches(connection.table("sales"))) as batches:
        next(batches)
        assert pa.total_allocated_bytes() - initial_bytes < 8_000_000
        assert spool_files[0].tell() < 8_000_000
    assert spool_files[0].closed


def test_callable_metric_can_use_same_connection(connection, monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 2048)
    call_count = 0

    def compute_distance(first, second):
        nonlocal call_count
        call_count += 1
        if call_count % 2000 == 0:
            connection.execute("SELECT 1").fetchall()
        return abs(first[0] - second[0])

    create_sales(connection, 30_000)
    connection.execute("SET streaming_buffer_size = '16KB'")
    relation = connection.sql("SELECT amount FROM sales")
    frame = relation.df()
    model = KMedoids(2, metric=compute_distance, random_state=0).fit(frame[:20])
    assert_array_equal(model.predict(relation), model.predict(frame))
