"""Size-constrained k-means, compared with k-means-constrained.

That package pins its own protobuf, so it is in no dependency group. Install it separately with
``pip install --target``, and add the directory to ``PYTHONPATH``.
"""

import math

import numpy as np

from kentroid import KMeans

from . import data
from .harness import KENTROID, Benchmark, register_benchmarks

PEER, TEN_STARTS = "k-means-constr", "ten starts"


def sample_pixels(row_count):
    pixels = data.load_pixels().astype(float)
    return pixels[np.random.default_rng(0).choice(len(pixels), row_count, replace=False)]


def benchmark_size_limits(load_data, cluster_count, slack=0.0, *, with_peer=True):
    """Limits each size to within the fraction `slack` of the mean size, rounded outward."""
    X = load_data()
    mean_size = len(X) / cluster_count
    limits = {
        "size_min": int(mean_size * (1 - slack)),
        "size_max": math.ceil(mean_size * (1 + slack)),
    }

    def compute_cost(model):
        sizes = np.bincount(model.labels_, minlength=cluster_count)
        assert limits["size_min"] <= sizes.min() <= sizes.max() <= limits["size_max"]
        return float(np.square(X - model.cluster_centers_[model.labels_], dtype=float).sum())

    implementations = {
        KENTROID: lambda seed: KMeans(cluster_count, random_state=seed, **limits).fit(X)
    }
    if with_peer:
        from k_means_constrained import KMeansConstrained

        def fit_peer(seed):
            return KMeansConstrained(cluster_count, n_init=1, random_state=seed, **limits).fit(X)

        implementations |= {
            PEER: fit_peer,
            TEN_STARTS: lambda _: min(map(fit_peer, range(10)), key=compute_cost),
        }
    return Benchmark(implementations, compute_cost, (TEN_STARTS,))


register_benchmarks(
    "limits",
    benchmark_size_limits,
    {
        "pendigits,k10": (lambda: data.load_matrix("pendigits"), 10),
        "letter,k26": (lambda: data.load_matrix("letter"), 26),
        "pixels-10000,k12": (lambda: sample_pixels(10_000), 12),
        "pixels-40000,k5": (lambda: sample_pixels(40_000), 5),
        "10000x8,k16,slack": (lambda: data.make_gaussian_mixture(10_000, 8, 6), 16, 0.2),
    },
)
register_benchmarks(
    "limits-large",
    lambda load_data, cluster_count: benchmark_size_limits(
        load_data, cluster_count, with_peer=False
    ),
    {
        "1000000x16,k100": (lambda: data.make_gaussian_mixture(1_000_000, 16, 30), 100),
        "uniform-1000000x16,k100": (lambda: data.make_uniform(1_000_000, 16, np.float64), 100),
        "200000x16,k100": (lambda: data.make_gaussian_mixture(200_000, 16, 30), 100),
        "200000x16,k400": (lambda: data.make_gaussian_mixture(200_000, 16, 30), 400),
    },
)
