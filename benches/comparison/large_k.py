"""Thousands of clusters, the quick effort, and narrow types."""

from functools import partial

import numpy as np
from sklearn import cluster

import kentroid

from . import data, embeddings
from .harness import KENTROID, Benchmark, register_benchmarks
from .kmeans import (
    INPUTS,
    benchmark_default_fit,
    benchmark_lloyd,
    make_fit_call,
    make_inertia_function,
)
from .scaling import benchmark_without_peers


def load_patches_of_both_images():
    return np.vstack(
        [data.load_patches(200_000, image, 6) for image in ("china.jpg", "flower.jpg")]
    )


LARGE_K_INPUTS = {
    "titles,k1024": (embeddings.load_titles, 1024),
    "patches,k1024": (partial(data.load_patches, 100_000), 1024),
    "patches,k4096": (load_patches_of_both_images, 4096),
    "1Mx96,k8192": (partial(data.make_gaussian_mixture, 10**6, 96, 2000, np.float32), 8192),
}


def benchmark_hierarchical(load_data, k):
    """Both implementations label every row."""
    from superkmeans import SuperKMeans

    X = load_data()

    def fit_superkmeans(seed):
        model = SuperKMeans(k, X.shape[1], hierarchical=True, seed=seed)
        centers = model.train(X)
        model.assign(X, centers)
        return centers

    fit_kentroid = make_fit_call(kentroid.KMeans, X, k, effort="quick")
    return Benchmark(
        {KENTROID: fit_kentroid, "hierarchical": fit_superkmeans}, make_inertia_function(X)
    )


def benchmark_mini_batch(load_data, k):
    X = load_data()
    fit_kentroid = make_fit_call(kentroid.KMeans, X, k, effort="quick")
    return Benchmark(
        {KENTROID: fit_kentroid, "MiniBatch": make_fit_call(cluster.MiniBatchKMeans, X, k)},
        make_inertia_function(X),
    )


def make_narrow_matrix(dtype, row_count, column_count):
    return (
        (128 + 24 * data.make_gaussian_mixture(row_count, column_count, 50, np.float32))
        .clip(0, 255)
        .astype(dtype)
    )


register_benchmarks("many", benchmark_hierarchical, LARGE_K_INPUTS)
register_benchmarks(
    "quick", benchmark_mini_batch, INPUTS | {"titles,k1024": LARGE_K_INPUTS["titles,k1024"]}
)
EMBEDDINGS = {f"titles,k{k}": (embeddings.load_titles, k) for k in (20, 100, 1000)}
register_benchmarks("lloyd", benchmark_lloyd, EMBEDDINGS)
register_benchmarks("kmeans", benchmark_default_fit, {"titles,k20": EMBEDDINGS["titles,k20"]})
register_benchmarks(
    "scale",
    benchmark_without_peers,
    {
        "kmeans,uint8,1Mx128,k50": (
            kentroid.KMeans(50),
            partial(make_narrow_matrix, "u1", 10**6, 128),
        ),
        "kmeans,float16,1Mx128,k50": (
            kentroid.KMeans(50),
            partial(make_narrow_matrix, "f2", 10**6, 128),
        ),
        "kmeans,2Mx128,k65536": (
            kentroid.KMeans(65_536, effort="quick"),
            partial(data.make_gaussian_mixture, 2 * 10**6, 128, 2000, np.float32),
        ),
    },
)
