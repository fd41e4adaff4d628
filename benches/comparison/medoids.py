"""k-medoids, Gower's distance and silhouettes."""

from functools import partial

import numpy as np
from sklearn import metrics

import kentroid

from . import data
from .harness import KENTROID, Benchmark, register_benchmarks

MEDIUM_INPUTS = {
    "pendigits,k10": (partial(data.load_matrix, "pendigits"), 10, "euclidean"),
    "pendigits,k100,l1": (partial(data.load_matrix, "pendigits"), 100, "manhattan"),
    "mnist,k10": (partial(data.load_matrix, "mnist_test10k", np.float32), 10, "euclidean"),
    "letter,k26": (partial(data.load_matrix, "letter"), 26, "euclidean"),
    "glove,k50,cosine": (partial(data.load_matrix, "glove_twitter25"), 50, "cosine"),
    "diamonds,k5": (lambda: data.load_standardized("diamonds")[::4], 5, "euclidean"),
    "10kx64,k200": (partial(data.make_gaussian_mixture, 10_000, 64, 100), 200, "euclidean"),
}
#: Inputs on which the default, sampled search is most likely to exceed FasterPAM's cost.
LARGE_K_INPUTS = {
    "pendigits10k,k80": (lambda: data.load_matrix("pendigits")[:10_000], 80, "euclidean"),
    "letter10k,k80": (lambda: data.load_matrix("letter")[:10_000], 80, "euclidean"),
    "glove10k,k80,cosine": (lambda: data.load_matrix("glove_twitter25")[:10_000], 80, "cosine"),
    "mnist,k80": (partial(data.load_matrix, "mnist_test10k", np.float32), 80, "euclidean"),
    "flower10k,k80": (partial(data.load_patches, 10_000, "flower.jpg", 4), 80, "euclidean"),
}
SMALL_INPUTS = {
    "500x4,k5": (partial(data.make_gaussian_mixture, 500, 4, 5), 5, "euclidean"),
    "2000x16,k20": (partial(data.make_gaussian_mixture, 2000, 16, 20), 20, "euclidean"),
}
LARGE_INPUTS = {
    "birch1,k100": (partial(data.load_matrix, "birch1"), 100, "euclidean"),
    "pixels,k16": (data.load_pixels, 16, "euclidean"),
    "patches,k20,l1": (partial(data.load_patches, 100_000), 20, "manhattan"),
    "patches48,k100": (partial(data.load_patches, 100_000, patch_size=4), 100, "euclidean"),
    "flower48,k50": (partial(data.load_patches, 100_000, "flower.jpg", 4), 50, "euclidean"),
    "flower48,k300": (partial(data.load_patches, 100_000, "flower.jpg", 4), 300, "euclidean"),
    "flower27,k100,l1": (partial(data.load_patches, 100_000, "flower.jpg", 3), 100, "manhattan"),
    "100kx32,k10": (partial(data.make_gaussian_mixture, 100_000, 32, 10), 10, "euclidean"),
    "1Mx16,k50": (partial(data.make_gaussian_mixture, 10**6, 16, 50), 50, "euclidean"),
}


def make_cost_function(X, metric):
    X = X.astype(np.float64)
    return lambda medoids: metrics.pairwise_distances_argmin_min(X, X[medoids], metric=metric)[
        1
    ].sum()


def make_fit_call(X, k, metric):
    return lambda seed: (
        kentroid.KMedoids(k, metric=metric, random_state=seed).fit(X).medoid_indices_
    )


def fit_fasterpam(D, k, seed):
    import kmedoids

    # FasterPAM is several times faster on a column-major matrix.
    return kmedoids.fasterpam(D.T, k, random_state=seed).medoids


def benchmark_fit(load_data, k, metric):
    X = load_data()
    fit_peer = lambda seed: fit_fasterpam(metrics.pairwise_distances(X, metric=metric), k, seed)  # noqa: E731
    return Benchmark(
        {KENTROID: make_fit_call(X, k, metric), "FasterPAM": fit_peer},
        make_cost_function(X, metric),
    )


def benchmark_precomputed(load_data, k, metric):
    X = load_data()
    D = metrics.pairwise_distances(X, metric=metric)
    implementations = {
        KENTROID: make_fit_call(D, k, "precomputed"),
        "FasterPAM": partial(fit_fasterpam, D, k),
    }
    return Benchmark(implementations, make_cost_function(X, metric))


def benchmark_large_fit(load_data, k, metric):
    from onebatch import OneBatchPAM

    X = load_data()
    X32 = X.astype(np.float32)

    def fit_peer(seed):
        return OneBatchPAM(k, distance=metric, random_state=seed).fit(X32).medoid_indices_

    return Benchmark(
        {KENTROID: make_fit_call(X, k, metric), "OneBatchPAM": fit_peer},
        make_cost_function(X, metric),
    )


def benchmark_gower_fit(name, k):
    frame = data.load_table(name)
    fit = lambda seed: kentroid.KMedoids(k, metric="gower", random_state=seed).fit(frame).inertia_  # noqa: E731
    return Benchmark({KENTROID: fit}, float)


def benchmark_gower_matrix(name, row_count):
    import gower

    frame = data.load_table(name).dropna()[:row_count]
    # The peer needs floats and Python strings.
    frame = frame.astype(
        {name: float if column.dtype.kind in "if" else object for name, column in frame.items()}
    )
    implementations = {
        KENTROID: lambda _: kentroid.pairwise_distances(frame, metric="gower"),
        "gower": lambda _: gower.gower_matrix(frame),
    }
    return Benchmark(implementations, lambda D: D.mean(dtype=float))


def benchmark_silhouette(load_data, k, metric):
    X = load_data()
    labels = kentroid.KMeans(k, random_state=0).fit_predict(X)
    scorers = {KENTROID: kentroid.silhouette_score, "scikit-learn": metrics.silhouette_score}
    return Benchmark(
        {
            implementation: lambda _, score=score: score(X, labels, metric=metric)
            for implementation, score in scorers.items()
        },
        float,
    )


def benchmark_pairwise(load_data, _, metric):
    X = load_data()[:5000]
    functions = {KENTROID: kentroid.pairwise_distances, "scikit-learn": metrics.pairwise_distances}
    implementations = {
        implementation: lambda _, function=function: function(X, metric=metric)
        for implementation, function in functions.items()
    }
    return Benchmark(implementations, lambda D: D.mean(dtype=float))


register_benchmarks("medoids", benchmark_fit, MEDIUM_INPUTS | LARGE_K_INPUTS | SMALL_INPUTS)
register_benchmarks("precomputed", benchmark_precomputed, MEDIUM_INPUTS | SMALL_INPUTS)
register_benchmarks("medoids-large", benchmark_large_fit, LARGE_INPUTS)
register_benchmarks(
    "gower", benchmark_gower_fit, {"adult,k8": ("adult", 8), "diamonds,k8": ("diamonds", 8)}
)
register_benchmarks("gower", benchmark_gower_matrix, {"matrix,adult": ("adult", 4000)})
register_benchmarks("silhouette", benchmark_silhouette, MEDIUM_INPUTS)
register_benchmarks("pairwise", benchmark_pairwise, MEDIUM_INPUTS)
