"""Unusual shapes and containers, compared with the most widely used peer."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import cluster, metrics

import kentroid

from . import data, medoids, tables
from .harness import KENTROID, Benchmark, register_benchmarks
from .kmeans import make_fit_call, make_inertia_function


def make_skewed(row_count, column_count):
    """Returns groups of unequal size and scale, with heavy tails."""
    rng = np.random.default_rng(7)
    labels = np.minimum(rng.geometric(0.15, row_count), 30) - 1
    means, scales = 3 * rng.normal(size=(30, column_count)), rng.uniform(0.3, 2, (30, 1))
    return means[labels] + scales[labels] * rng.standard_t(5, (row_count, column_count))


ESTIMATORS = {KENTROID: kentroid.KMeans, "scikit-learn": cluster.KMeans}
CONTAINERS = {
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "int16": lambda X: (10 * X).astype(np.int16),
    "strided": lambda X: np.repeat(X, 2, 1)[:, ::2],
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


def benchmark_kmeans(row_count, column_count, k, convert=np.asarray, is_weighted=False):
    X = convert(make_skewed(row_count, column_count))
    weights = np.random.default_rng(0).exponential(size=row_count) if is_weighted else None

    def fit(estimator, seed):
        return estimator(k, random_state=seed).fit(X, sample_weight=weights)

    compute_cost = make_inertia_function(np.asarray(X))
    implementations = {
        implementation: partial(fit, estimator) for implementation, estimator in ESTIMATORS.items()
    }
    return Benchmark(
        implementations,
        lambda model: model.inertia_ if is_weighted else compute_cost(model.cluster_centers_),
    )


def benchmark_sparse(row_count, word_count, k):
    X = data.make_documents(row_count, word_count, 40)
    return Benchmark(
        {
            implementation: make_fit_call(estimator, X, k)
            for implementation, estimator in ESTIMATORS.items()
        },
        make_inertia_function(X),
    )


def benchmark_method(method, load_data, k, row_count):
    """Times one call of `method` on the first `row_count` rows."""
    X = load_data()
    initial_centers = X[:k].toarray() if sparse.issparse(X) else np.asarray(X)[:k]
    models = {
        implementation: estimator(k, init=initial_centers, max_iter=1).fit(X)
        for implementation, estimator in ESTIMATORS.items()
    }
    methods, X = (
        {implementation: getattr(model, method) for implementation, model in models.items()},
        X if row_count is None else X[:row_count],
    )
    return Benchmark(
        {implementation: lambda _, call=call: call(X) for implementation, call in methods.items()}
    )


def benchmark_pairwise(load_data, metric, row_count=None):
    X = load_data()
    arguments = (X,) if row_count is None else (X[:row_count], X)
    functions = {KENTROID: kentroid.pairwise_distances, "scikit-learn": metrics.pairwise_distances}
    implementations = {
        implementation: lambda _, function=function: function(*arguments, metric=metric)
        for implementation, function in functions.items()
    }
    return Benchmark(implementations, np.mean)


def benchmark_missing_kmodes(row_count, k):
    """Fits floats of which 10% are missing. The peers get integer codes, with 0 for missing."""
    codes = data.make_codes(row_count, 20) + 1
    codes[np.random.default_rng(0).random(codes.shape) < 0.1] = 0
    X, benchmark = np.where(codes, codes, np.nan), tables.benchmark_kmodes(lambda: codes, k, 0)
    benchmark.implementations[KENTROID] = lambda seed: np.nan_to_num(
        kentroid.KModes(k, missing="category", random_state=seed).fit(X).cluster_centers_
    )
    return benchmark


def benchmark_weighted_kmodes(row_count, k):
    """Of the peers, only the kmodes package takes weights."""
    from kmodes.kmodes import KModes

    X, weights = (
        data.make_codes(row_count, 20),
        np.random.default_rng(0).integers(1, 9, row_count).tolist(),
    )
    models = {KENTROID: kentroid.KModes, "kmodes": partial(KModes, n_init=1)}
    implementations = {
        implementation: lambda seed, estimator=estimator: (
            estimator(k, random_state=seed).fit(X, sample_weight=weights).cost_
        )
        for implementation, estimator in models.items()
    }
    return Benchmark(implementations, float)


def benchmark_large_kmodes(row_count, column_count, k):
    """Omits the ten-start baseline, which is too slow on these inputs."""
    benchmark = tables.benchmark_kmodes(partial(data.make_codes, row_count, column_count), k, 0)
    del benchmark.implementations["Faster, ten"]
    return benchmark


SHAPES = [
    (10, 2, 2),
    (50, 10, 8),
    (150, 4, 8),
    (500, 10, 20),
    (1000, 10, 8),
    (1000, 2000, 10),
    (2000, 60, 50),
    (3000, 50, 3),
    (3000, 5, 1000),
    (20_000, 1, 20),
    (20_000, 2, 2),
    (20_000, 300, 2),
    (20_000, 20, 500),
    (100_000, 10, 1),
    (30_000, 8, 5000),
    (30_000, 2000, 20),
    (300_000, 40, 6),
    (10**7, 4, 10),
]
register_benchmarks(
    "sweep-kmeans", benchmark_kmeans, {f"{n}x{d},k{k}": (n, d, k) for n, d, k in SHAPES}
)
register_benchmarks(
    "sweep-kmeans", benchmark_kmeans, {"weighted": (100_000, 24, 12, np.asarray, True)}
)
CONTAINER_CASES = {name: (100_000, 24, convert) for name, convert in CONTAINERS.items()}
CONTAINER_CASES["wide-fortran"] = (20_000, 500, np.asfortranarray)
register_benchmarks(
    "sweep-kmeans",
    benchmark_kmeans,
    {name: (n, d, 12, convert) for name, (n, d, convert) in CONTAINER_CASES.items()},
)
SPARSE_SHAPES = [(300, 500, 5), (3000, 2000, 10), (2000, 100_000, 20), (20_000, 300, 50)]
register_benchmarks(
    "sweep-kmeans",
    benchmark_sparse,
    {f"sparse,{n}x{d},k{k}": (n, d, k) for n, d, k in SPARSE_SHAPES},
)
for method in ("predict", "transform"):
    cases = {
        name: (lambda n=n, d=d, convert=convert: convert(make_skewed(n, d)), 12, None)
        for name, (n, d, convert) in CONTAINER_CASES.items()
    }
    for n, d, k in [(1, 64, 5000), (30, 64, 5000), (30, 2000, 3), (1000, 768, 100)]:
        cases[f"{n}x{d},k{k}"] = (partial(make_skewed, max(n, k), d), k, n)
    for n, d, k in [(1, 2000, 10), *SPARSE_SHAPES[1:]]:
        cases[f"sparse,{n}x{d},k{k}"] = (partial(data.make_documents, max(n, 100), d, 40), k, n)
    register_benchmarks(f"sweep-{method}", partial(benchmark_method, method), cases)
register_benchmarks(
    "sweep-distances",
    benchmark_pairwise,
    {
        f"{metric},{n}x{d}": (lambda n=n, d=d: make_skewed(n, d).round(), metric)
        for metric in ("euclidean", "manhattan", "hamming")
        for n, d in [(300, 10), (500, 1500)]
    }
    | {"1 against 100000x30": (partial(make_skewed, 100_000, 30), "euclidean", 1)},
)
register_benchmarks(
    "sweep-medoids",
    medoids.benchmark_fit,
    {
        f"{n}x{d},k{k}": (partial(make_skewed, n, d), k, "euclidean")
        for n, d, k in [
            (30, 2, 3),
            (150, 4, 5),
            (300, 10, 30),
            (800, 10, 10),
            (800, 10, 100),
            (1000, 1000, 5),
            (2200, 6, 5),
            (2400, 6, 5),
            (4000, 20, 1),
            (5000, 3, 500),
            (10_000, 8, 5000),
        ]
    },
)
register_benchmarks(
    "sweep-modes",
    tables.benchmark_kmodes,
    {
        f"{n}x{d},k{k}": (partial(data.make_codes, n, d, category_count, 7, seed=3), k, 0)
        for n, d, category_count, k in [
            (100, 5, 3, 3),
            (100, 20, 30, 8),
            (2000, 500, 2, 4),
            (20_000, 6, 100, 200),
        ]
    },
)
register_benchmarks(
    "sweep-modes",
    benchmark_large_kmodes,
    {"10000x20,k5000": (10_000, 20, 5000), "10Mx10,k10": (10**7, 10, 10)},
)
register_benchmarks(
    "sweep-modes", benchmark_missing_kmodes, {"missing,100000x20,k10": (100_000, 10)}
)
register_benchmarks("sweep-modes", benchmark_weighted_kmodes, {"weighted,5000x20,k10": (5000, 10)})
