"""Validates the multimodality test, the selection of k and the stability analysis."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

import kentroid
from kentroid import KMeans, KMedoids, KModes, KPrototypes

from . import data, labeled_data, modality_data
from .class_recovery import encode_one_hot
from .harness import KENTROID, Benchmark, register_benchmarks

ESTIMATORS = {
    "KMeans": KMeans(random_state=0),
    "KMedoids": KMedoids(random_state=0),
    "gower": KMedoids(metric="gower", random_state=0),
    "KModes": KModes(random_state=0),
    "KPrototypes": KPrototypes(random_state=0),
    "learned": KPrototypes(prototype="frequencies", feature_weights="auto", random_state=0),
}
#: The published number of groups in each table.
TRUE_K = dict.fromkeys(["s1", "s2", "s3", "s4"], 15) | {
    "a1": 20,
    "a2": 35,
    "a3": 50,
    "unbalance": 8,
    "dim032": 16,
    "ruspini": 4,
    "faithful": 2,
}


def _detect_multimodality(estimator_name, tables):
    """Returns `natural` for each (name, table) pair. It does not depend on the range of k."""
    return {
        name: kentroid.choose_k(ESTIMATORS[estimator_name], X, [2]).natural for name, X in tables
    }


def count_false_positives(estimator_name, table_type):
    results = _detect_multimodality(
        estimator_name, modality_data.generate_unimodal_tables(table_type, seed=1)
    )
    false_positives = [name for name, natural in results.items() if natural]
    return (
        f"natural in {len(false_positives)} of {len(results)} unimodal tables "
        f"{false_positives or ''}"
    )


def count_true_positives(estimator_name):
    tables = modality_data.load_multimodal_tables()
    if estimator_name in ("gower", "KPrototypes", "learned"):
        tables["penguins, all columns"] = modality_data.load_penguins()
    false_negatives = [
        name
        for name, natural in _detect_multimodality(estimator_name, tables.items()).items()
        if not natural
    ]
    return (
        f"natural in {len(tables) - len(false_negatives)} of {len(tables)} tables "
        f"{false_negatives or ''}"
    )


def evaluate_true_k(estimator_name):
    tables, mismatches = modality_data.load_multimodal_tables(), []
    for name, k in TRUE_K.items():
        cluster_counts = [*range(2, 26)] if k < 25 else [2, *range(k - 5, k + 6)]
        best_k = kentroid.choose_k(ESTIMATORS[estimator_name], tables[name], cluster_counts).best_k
        mismatches += [f"{name}: {best_k}"] * (best_k != k)
    return (
        f"the true k in {len(TRUE_K) - len(mismatches)} of {len(TRUE_K)} tables {mismatches or ''}"
    )


def _evaluate_k_rules(estimator_name, table):
    """Returns the k that each rule selects from 2 to 10, and the ARI of a fit with that k."""
    estimator = ESTIMATORS[estimator_name]
    X = encode_one_hot(StandardScaler, table.X) if estimator_name == "KMeans" else table.X
    choice = kentroid.choose_k(estimator, X, range(1, 11))
    k, costs = np.arange(2, 11), choice.scores["cost"].to_numpy()
    # The index extends to any cost that is a sum of squares, and the cost at k = 1 is the total.
    indices = (costs[0] / costs[1:] - 1) * (len(X) - k) / (k - 1)
    selected_k = {
        "auto": choice.best_k,
        "silhouette": k[np.nanargmax(choice.scores["silhouette"][1:])],
        "Calinski-Harabasz": k[np.nanargmax(indices)],
    }
    aris = {
        cluster_count: adjusted_rand_score(
            table.classes, clone(estimator).set_params(n_clusters=cluster_count).fit_predict(X)
        )
        for cluster_count in set(selected_k.values())
    }
    return {
        rule: (cluster_count, aris[cluster_count]) for rule, cluster_count in selected_k.items()
    }


def compare_k_rules(estimator_name, entries):
    tables = (
        labeled_data.load_categorical_tables()
        if estimator_name == "KModes"
        else map(labeled_data.load_labeled_table, entries)
    )
    results = pd.DataFrame([_evaluate_k_rules(estimator_name, table) for table in tables])
    return f"{len(results)} tables; " + "; ".join(
        f"{rule}: ARI {np.mean([ari for _, ari in pairs]):.3f}, "
        f"k = 2 in {sum(cluster_count == 2 for cluster_count, _ in pairs)}"
        for rule, pairs in results.items()
    )


def benchmark_choose_k(estimator_name, row_count):
    X = data.make_mixed_table(row_count)
    return Benchmark(
        {KENTROID: lambda _: kentroid.choose_k(ESTIMATORS[estimator_name], X).best_k}, float
    )


def benchmark_stability(estimator_name):
    X = data.make_mixed_table(100_000)
    X = {"KMeans": X.select_dtypes("number"), "KModes": X.select_dtypes(exclude="number")}.get(
        estimator_name, X
    )
    model = clone(ESTIMATORS[estimator_name]).set_params(n_clusters=10).fit(X)
    return Benchmark(
        {KENTROID: lambda seed: kentroid.stability(model, X, random_state=seed)},
        lambda result: result.clusters["stability"].mean(),
    )


def _make_cases(*names, extra_arguments=()):
    return {name: (name, *extra_arguments) for name in names}


_TABLE_MODELS = ("KMeans", "gower", "KModes", "KPrototypes", "learned")
register_benchmarks(
    "evidence/clouds",
    count_false_positives,
    {
        f"{estimator_name},{table_type}": (estimator_name, table_type)
        for table_type, names in {
            "numbers": ("KMeans", "KMedoids", "KPrototypes"),
            "categories": ("KModes",),
            "mixed": ("KPrototypes", "gower"),
        }.items()
        for estimator_name in names
    },
)
register_benchmarks(
    "evidence/groups",
    count_true_positives,
    _make_cases("KMeans", "KMedoids", "gower", "KPrototypes"),
)
register_benchmarks(
    "evidence/true-k", evaluate_true_k, _make_cases("KMeans", "KMedoids", "KPrototypes")
)
register_benchmarks(
    "evidence/panel",
    compare_k_rules,
    _make_cases(*_TABLE_MODELS, extra_arguments=[labeled_data.TUNING_PANEL]),
)
register_benchmarks(
    "evidence/held-out",
    compare_k_rules,
    _make_cases(
        "KMeans", "gower", "KPrototypes", "learned", extra_arguments=[labeled_data.HELD_OUT_PANEL]
    ),
)
register_benchmarks("evidence/stability", benchmark_stability, _make_cases(*_TABLE_MODELS))
register_benchmarks(
    "evidence/choose_k",
    benchmark_choose_k,
    {"100000": ("learned", 10**5), "1000000": ("learned", 10**6)},
)
