"""Compares default fits with known solutions."""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

import kentroid

from . import data
from .harness import BENCHMARKS, register_benchmarks

TRUE_K = {"s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "unbalance": 8, "dim032": 16}


def compute_centroid_index(centers, true_centers):
    """Returns Fränti's centroid index: the number of clusters with no matching center."""
    distances = cdist(centers, true_centers)
    return max(len(true_centers) - len(set(distances.argmin(axis))) for axis in (0, 1))


def evaluate_true_clusters(name, fit_count=100):
    frame = pd.read_csv(data.find_dataset_path(name))
    true_centers, X = frame.groupby("class").mean().to_numpy(), data.load_matrix(name)
    models = (
        kentroid.KMeans(len(true_centers), random_state=seed).fit(X) for seed in range(fit_count)
    )
    success_count = sum(
        compute_centroid_index(model.cluster_centers_, true_centers) == 0 for model in models
    )
    return f"every true cluster found in {success_count} of {fit_count} fits"


def report_optimality_gaps(problems, seed_count, tolerance=0):
    """Reports the relative optimality gap of `(estimator, X, optimum)` problems, by effort."""
    lines = []
    for effort in ("quick", "normal", "thorough"):
        start = time.process_time()
        gaps = np.array(
            [
                model.set_params(effort=effort, random_state=seed, n_jobs=1).fit(X).inertia_
                / optimum
                - 1
                for model, X, optimum in problems
                for seed in range(seed_count)
            ]
        )
        lines.append(
            f"\n  {effort}: {sum(gaps <= tolerance)} of {len(gaps)} fits optimal, mean gap "
            f"{gaps.mean():.4%}, largest {gaps.max():.3%}, {time.process_time() - start:.1f} s"
        )
    return "".join(lines)


def evaluate_optima(seed_count=50):
    cases = pd.read_csv(data.find_dataset_path("kmeans_optima")).itertuples()
    problems = [
        (kentroid.KMeans(case.k), data.load_matrix(case.dataset), case.sse) for case in cases
    ]
    # The optima are published to six digits.
    return report_optimality_gaps(problems, seed_count, tolerance=2e-5)


def evaluate_soybean(seed_count=100):
    X = data.load_table("soybean_small")
    success_count = sum(
        kentroid.KModes(4, random_state=seed).fit(X).inertia_ == 199 for seed in range(seed_count)
    )
    return f"the best known cost, 199, in {success_count} of {seed_count} fits"


def load_p_median_distances(name):
    (vertex_count, _, _), *edges = np.loadtxt(data.find_dataset_path(f"{name}.txt"), int)
    costs = np.zeros((vertex_count, vertex_count))
    # Where an edge repeats, its last cost applies.
    for source, target, cost in edges:
        costs[source - 1, target - 1] = costs[target - 1, source - 1] = cost
    return shortest_path(costs)


def evaluate_p_median(seed_count=3):
    make_estimator = partial(kentroid.KMedoids, metric="precomputed")
    cases = pd.read_csv(data.find_dataset_path("optima")).itertuples()
    problems = [
        (make_estimator(case.p), load_p_median_distances(case.instance), case.optimum)
        for case in cases
    ]
    return report_optimality_gaps(problems, seed_count)


def evaluate_true_k(seed_count=3):
    cases = [(name, k, range(2, 26)) for name, k in TRUE_K.items()] + [("ruspini", 4, range(2, 11))]
    mismatches = [
        f"{name}: {best_k}"
        for name, k, cluster_counts in cases
        for seed in range(seed_count)
        if (
            best_k := kentroid.choose_k(
                kentroid.KMeans(random_state=seed), data.load_matrix(name), cluster_counts
            ).best_k
        )
        != k
    ]
    search_count = len(cases) * seed_count
    return (
        f"the true k in {search_count - len(mismatches)} of {search_count} searches "
        f"{mismatches or ''}"
    )


register_benchmarks(
    "quality",
    evaluate_true_clusters,
    {name: (name,) for name in [*TRUE_K, "a2", "a3", "birch1", "birch2"]},
)
BENCHMARKS.update(
    {
        f"quality/{check.__name__.removeprefix('evaluate_')}": check
        for check in (evaluate_optima, evaluate_soybean, evaluate_p_median, evaluate_true_k)
    }
)
