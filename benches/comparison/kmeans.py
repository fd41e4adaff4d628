"""k-means benchmarks: a fixed number of Lloyd iterations, default fits, and other methods."""

import os
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn import cluster
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

import kentroid

from . import data
from .harness import KENTROID, Benchmark, register_benchmarks

F32 = np.float32
ITERATION_COUNT = 20
INPUTS = {
    "1Mx3,k64": (partial(data.make_gaussian_mixture, 10**6, 3, 64, F32), 64),
    "1Mx16,k8": (partial(data.make_gaussian_mixture, 10**6, 16, 8), 8),
    "200kx32,k100": (partial(data.make_gaussian_mixture, 200_000, 32, 100), 100),
    "200kx128,k256": (partial(data.make_gaussian_mixture, 200_000, 128, 256, F32), 256),
    "50kx768,k1000": (partial(data.make_gaussian_mixture, 50_000, 768, 1000, F32), 1000),
    "pixels,k64": (data.load_pixels, 64),
    "patches,k128": (partial(data.load_patches, 100_000), 128),
    "diamonds,k12": (partial(data.load_standardized, "diamonds"), 12),
    "shuttle,k20": (partial(data.load_standardized, "shuttle"), 20),
    "mnist,k50": (data.load_mnist, 50),
    "uniform,k100": (partial(data.make_uniform, 200_000, 32), 100),
    "embeddings,k256": (partial(data.make_embeddings, 100_000, 384), 256),
}
SMALL_INPUTS = {
    "birch1,k100": (partial(data.load_matrix, "birch1"), 100),
    "letter,k26": (partial(data.load_matrix, "letter"), 26),
    "pendigits,k10": (partial(data.load_matrix, "pendigits"), 10),
    "pendigits,k50": (partial(data.load_matrix, "pendigits"), 50),
    "glove,k100": (partial(data.load_matrix, "glove_twitter25"), 100),
    "mnist,k10": (data.load_mnist, 10),
    "10kx8,k5": (partial(data.make_gaussian_mixture, 10_000, 8, 5), 5),
    "150x4,k3": (partial(data.make_gaussian_mixture, 150, 4, 3), 3),
}


def make_inertia_function(X):
    """Returns a function that computes the float64 cost of centers on all rows of `X`."""
    X = X.astype(np.float64)
    return lambda centers: np.square(
        pairwise_distances_argmin_min(X, np.asarray(centers, float))[1]
    ).sum()


def get_estimators():
    """Returns the installed estimators that have the interface of scikit-learn's KMeans."""
    estimators = {KENTROID: kentroid.KMeans, "scikit-learn": cluster.KMeans}
    if find_spec("sklearnex"):
        from sklearnex.cluster import KMeans

        estimators["intelex"] = KMeans
    return estimators


def make_fit_call(estimator, X, k, **options):
    return lambda seed: estimator(k, random_state=seed, **options).fit(X).cluster_centers_


def benchmark_lloyd(load_data, k):
    import faiss
    from superkmeans import SuperKMeans

    X = load_data()
    initial_centers, X32 = (
        X[np.random.default_rng(1).choice(len(X), k, replace=False)],
        X.astype(F32),
    )

    def fit_faiss(_):
        model = faiss.Kmeans(X.shape[1], k, niter=ITERATION_COUNT, max_points_per_centroid=len(X))
        model.train(X32, init_centroids=initial_centers.astype(F32))
        model.assign(X32)
        return model.centroids

    def fit_superkmeans(seed):
        model = SuperKMeans(
            k,
            X.shape[1],
            hierarchical=False,
            iters=ITERATION_COUNT,
            sampling_fraction=1.0,
            max_points_per_cluster=len(X),
            early_termination=False,
            seed=seed,
        )
        return model.train(X32)

    options = {"init": initial_centers, "n_init": 1, "max_iter": ITERATION_COUNT, "tol": 0}
    implementations = {
        implementation: make_fit_call(estimator, X, k, **options)
        for implementation, estimator in get_estimators().items()
    }
    return Benchmark(
        implementations | {"faiss": fit_faiss, "SuperKMeans": fit_superkmeans},
        make_inertia_function(X),
    )


def benchmark_default_fit(load_data, k, *, ten_starts=True):
    X = load_data()
    implementations = {
        implementation: make_fit_call(estimator, X, k)
        for implementation, estimator in get_estimators().items()
    }
    if ten_starts:
        # Only its cost is compared, and its seeding is several times faster in float64.
        implementations["ten starts"] = make_fit_call(
            cluster.KMeans, X.astype(np.float64), k, n_init=10
        )
    return Benchmark(implementations, make_inertia_function(X), ("ten starts",))


def benchmark_method(method, load_data, k, row_count=None):
    X = load_data()
    initial_centers, batch = X[:k], X[:row_count]
    models = {
        implementation: estimator(k, init=initial_centers, max_iter=2).fit(X)
        for implementation, estimator in get_estimators().items()
    }
    methods = {implementation: getattr(model, method) for implementation, model in models.items()}
    return Benchmark(
        {
            implementation: lambda _, call=call: call(batch)
            for implementation, call in methods.items()
        }
    )


def fit_sparsekmeans(X, k, seed):
    """sparsekmeans accepts no initial centers, so it is compared only in default fits."""
    from sparsekmeans import LloydKmeans

    model = LloydKmeans(n_clusters=k, n_threads=os.cpu_count(), random_state=seed)
    with redirect_stdout(None):
        model.fit(X)
    return model.centroids.to_dense(fill_value=0)


def benchmark_sparse(k, has_initial_centers, metric="euclidean"):
    X = data.make_documents(100_000, 50_000)
    options = (
        {"init": X[:k].toarray(), "max_iter": ITERATION_COUNT, "tol": 0}
        if has_initial_centers
        else {}
    )
    implementations = {
        KENTROID: make_fit_call(kentroid.KMeans, X, k, metric=metric, **options),
        "scikit-learn": make_fit_call(cluster.KMeans, X, k, **options),
    }
    compute_cost = make_inertia_function(X)
    if not has_initial_centers:
        implementations["sparsekmeans"] = partial(fit_sparsekmeans, X, k)
    if metric == "cosine":
        return Benchmark(implementations, lambda centers: compute_cost(normalize(centers)))
    # One start of the peer takes 100 s at k = 100.
    if not has_initial_centers and k < 100:
        implementations["ten starts"] = make_fit_call(cluster.KMeans, X, k, n_init=10)
    return Benchmark(implementations, compute_cost, ("ten starts",))


def benchmark_one_column(row_count, k):
    import ckmeans

    values = np.random.default_rng(0).lognormal(size=row_count)
    implementations = {
        KENTROID: make_fit_call(kentroid.KMeans, values[:, None], k),
        "ckmeans": lambda _: [[group.mean()] for group in ckmeans.ckmeans(values, k)],
    }
    return Benchmark(implementations, make_inertia_function(values[:, None]))


def benchmark_stream(load_data, k, batch_size, *, sort_by_cluster=False):
    X = load_data()
    X = X[np.random.default_rng(0).permutation(len(X))]
    if sort_by_cluster:
        X = X[np.argsort(kentroid.KMeans(k, random_state=0).fit_predict(X), kind="stable")]

    def fit_batches(estimator, seed):
        model = estimator(k, random_state=seed)
        for start_index in range(0, len(X), batch_size):
            model.partial_fit(X[start_index : start_index + batch_size])
        return model.cluster_centers_

    implementations = {
        KENTROID: partial(fit_batches, kentroid.KMeans),
        "MiniBatch": partial(fit_batches, cluster.MiniBatchKMeans),
    }
    return Benchmark(
        implementations | {"full fit": make_fit_call(kentroid.KMeans, X, k)},
        make_inertia_function(X),
        ("full fit",),
    )


register_benchmarks("lloyd", benchmark_lloyd, INPUTS)
register_benchmarks("kmeans", benchmark_default_fit, INPUTS | SMALL_INPUTS)
for method in ("predict", "transform", "score"):
    register_benchmarks(method, partial(benchmark_method, method), dict(list(INPUTS.items())[:5]))
register_benchmarks(
    "predict", partial(benchmark_method, "predict"), {"one-row": (*SMALL_INPUTS["10kx8,k5"], 1)}
)
register_benchmarks(
    "sparse",
    benchmark_sparse,
    {
        "lloyd,k20": (20, True),
        "lloyd,k100": (100, True),
        "default,k20": (20, False),
        "default,k100": (100, False),
        "cosine,k20": (20, False, "cosine"),
        "cosine,k50": (50, False, "cosine"),
    },
)
register_benchmarks(
    "column",
    benchmark_one_column,
    {"1k,k5": (1000, 5), "100k,k3": (10**5, 3), "1M,k10": (10**6, 10), "100k,k200": (10**5, 200)},
)
STREAMS = {
    "1Mx16,k8": (*INPUTS["1Mx16,k8"], 1024),
    "200kx32,k100": (*INPUTS["200kx32,k100"], 1024),
    "pixels,k64": (*INPUTS["pixels,k64"], 4096),
    "patches,k128": (*INPUTS["patches,k128"], 10_000),
}
register_benchmarks("stream", benchmark_stream, STREAMS)
register_benchmarks("sorted", partial(benchmark_stream, sort_by_cluster=True), STREAMS)
