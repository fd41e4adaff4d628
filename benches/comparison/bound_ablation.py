"""Measures the time that the PCA and 8-bit bounds save. Neither changes a result.

Each cell alternates the default plan with plans that disable a bound, and reports their minimum CPU
time on one thread ÷ the default plan's.
"""

import time
from functools import partial

import numpy as np

from kentroid import KMeans
from kentroid._job import inspect_strategy

from . import data, embeddings
from .harness import register_benchmarks

RUN_COUNT = 3
PLANS = {
    "default": {},
    "no PCA": {"pca_bound": False},
    "no 8-bit": {"byte_bound": False},
    "neither": {"pca_bound": False, "byte_bound": False},
}
LOADERS = {
    "titles": lambda: embeddings.load_titles()[:20_000],
    "mnist": data.load_mnist,
    "patches": partial(data.load_patches, 30_000),
}


def compare_plans(compute_labels):
    """Returns the default plan's time, and the time ratio of each other plan."""
    seconds, labels = dict.fromkeys(PLANS, np.inf), {}
    for _ in range(RUN_COUNT):
        for name, fields in PLANS.items():
            with inspect_strategy(assignment=fields):
                start = time.process_time()
                labels[name] = compute_labels()
                seconds[name] = min(seconds[name], time.process_time() - start)
            assert np.array_equal(labels[name], labels["default"]), f"{name} changed the labels"
    default_seconds = seconds.pop("default")
    ratios = (f"{name} {value / default_seconds:.2f}" for name, value in seconds.items())
    return f"{default_seconds:.3f} s, {', '.join(ratios)}"


def measure_bounds(load_data, cluster_count):
    X = load_data()
    model = KMeans(cluster_count, random_state=0, n_jobs=1)
    fit_text = compare_plans(lambda: model.fit(X).labels_)
    return f"fit {fit_text}; predict {compare_plans(lambda: model.predict(X))}"


register_benchmarks(
    "ablation",
    measure_bounds,
    {
        f"bounds,{name},k{cluster_count}": (load_data, cluster_count)
        for cluster_count in (256, 1024, 100)
        for name, load_data in LOADERS.items()
    },
)
