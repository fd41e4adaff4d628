"""Measures the recovery of known classes, and the robustness of clusters to corrupted data.

Every result is a mean adjusted Rand index (ARI) over the tables of a panel.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn import cluster
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

import kentroid

from . import data, labeled_data
from .harness import BENCHMARKS, Benchmark, register_benchmarks, run_benchmark


def fit_kentroid(estimator, X, k, **options):
    return estimator(k, random_state=0, **options).fit_predict(X)


def encode_one_hot(scaler, X):
    """Encodes `X` as numbers, with median imputation, `scaler` and one-hot categories."""
    numeric_names = list(X.select_dtypes("number"))
    categorical_names = [name for name in X if name not in numeric_names]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), scaler()), numeric_names),
        (OneHotEncoder(sparse_output=False), categorical_names),
    )
    return encoder.fit_transform(X.astype(dict.fromkeys(categorical_names, str)))


def fit_sklearn_pipeline(scaler, X, k):
    return cluster.KMeans(k, n_init=10, random_state=0).fit_predict(encode_one_hot(scaler, X))


def _factorize_columns(X):
    codes = {name: pd.factorize(column)[0] for name, column in X.items()}
    return pd.DataFrame(codes, X.index).replace(-1, np.nan)


def _fit_stepmix(features, k, measurement, start_count):
    from stepmix import StepMix

    options = {"n_init": start_count, "random_state": 0, "verbose": 0, "progress_bar": 0}
    return StepMix(k, measurement=measurement, **options).fit(features).predict(features)


def fit_latent_classes(X, k):
    measurement = "categorical_nan" if X.isna().any(axis=None) else "categorical"
    return _fit_stepmix(_factorize_columns(X), k, measurement, start_count=5)


def fit_mixture(X, k):
    """Fits latent classes with a Gaussian for each standardized numeric column, in one start."""
    from stepmix.utils import get_mixed_descriptor

    X = X.loc[:, X.nunique() > 1]
    numbers = X.select_dtypes("number")
    codes = _factorize_columns(X.drop(columns=list(numbers)))
    column_groups = {"continuous_nan": list(numbers), "categorical_nan": list(codes)}
    features, measurement = get_mixed_descriptor(
        ((numbers - numbers.mean()) / numbers.std()).join(codes),
        **{measurement_type: names for measurement_type, names in column_groups.items() if names},
    )
    return _fit_stepmix(features, k, measurement, start_count=1)


#: Each implementation takes a table and k, and returns labels.
MIXED_IMPLEMENTATIONS = {
    "KPrototypes": partial(fit_kentroid, kentroid.KPrototypes),
    "KPrototypes, standard": partial(fit_kentroid, kentroid.KPrototypes, scale="standard"),
    "KPrototypes, range": partial(fit_kentroid, kentroid.KPrototypes, scale="range"),
    "with frequencies": partial(fit_kentroid, kentroid.KPrototypes, prototype="frequencies"),
    "and learned weights": partial(
        fit_kentroid, kentroid.KPrototypes, prototype="frequencies", feature_weights="auto"
    ),
    "KMedoids, gower": partial(fit_kentroid, kentroid.KMedoids, metric="gower"),
    "scikit-learn, standard": partial(fit_sklearn_pipeline, StandardScaler),
    "scikit-learn, power": partial(fit_sklearn_pipeline, PowerTransformer),
    "StepMix": fit_mixture,
}
CATEGORICAL_IMPLEMENTATIONS = {
    "KModes": partial(fit_kentroid, kentroid.KModes),
    "KModes, frequencies": partial(fit_kentroid, kentroid.KModes, prototype="frequencies"),
    "StepMix": fit_latent_classes,
}


def compute_min_relative_size(labels, k):
    """Returns the size of the smallest cluster ÷ the mean cluster size."""
    return np.bincount(labels[labels >= 0], minlength=k).min() * k / len(labels)


def evaluate_implementation(fit_predict, table, corrupted_tables):
    """Returns the measurements of `fit_predict` on `table` and on its `corrupted_tables`."""
    start = time.process_time()
    clean_labels = fit_predict(table.X, table.k)
    seconds = time.process_time() - start
    corrupted_labels = {
        corruption: fit_predict(X, table.k) for corruption, X in corrupted_tables.items()
    }
    return {
        "labels": adjusted_rand_score(table.classes, clean_labels),
        **{
            corruption: adjusted_rand_score(clean_labels, labels)
            for corruption, labels in corrupted_labels.items()
        },
        "smallest": min(
            compute_min_relative_size(labels, table.k)
            for labels in [clean_labels, *corrupted_labels.values()]
        ),
        "CPU ms": 1e3 * seconds,
    }


def compare_implementations(implementations, tables, with_corruptions):
    """Returns one line per implementation. "smallest" is a minimum, and the others are means."""
    corrupted_tables = [
        labeled_data.corrupt_table(table) if with_corruptions else {} for table in tables
    ]
    lines = {}
    for name, fit_predict in implementations.items():
        measurements = pd.DataFrame(
            map(partial(evaluate_implementation, fit_predict), tables, corrupted_tables)
        )
        lines[name] = {**measurements.mean(), "smallest": measurements["smallest"].min()}
    text = pd.DataFrame(lines).T.to_string(float_format="{:.3f}".format)
    return f"{len(tables)} tables\n{text}"


def evaluate_panel(entries):
    return compare_implementations(
        MIXED_IMPLEMENTATIONS,
        list(map(labeled_data.load_labeled_table, entries)),
        with_corruptions=True,
    )


def evaluate_categorical_tables():
    return compare_implementations(
        CATEGORICAL_IMPLEMENTATIONS, labeled_data.load_categorical_tables(), with_corruptions=False
    )


def time_configurations():
    """Times three configurations of KPrototypes on a million mixed rows."""
    X = data.make_mixed_table(10**6)
    names = ("KPrototypes, standard", "KPrototypes", "and learned weights")
    implementations = {name: partial(MIXED_IMPLEMENTATIONS[name], X, 10) for name in names}
    results = run_benchmark(
        Benchmark({name: lambda _, call=call: call() for name, call in implementations.items()}), 2
    )
    return "; ".join(f"{name}: {measurements[0]:.2f} s" for name, measurements in results.items())


BENCHMARKS["segments/1M"] = time_configurations
register_benchmarks(
    "segments",
    evaluate_panel,
    {"panel": (labeled_data.TUNING_PANEL,), "held-out": (labeled_data.HELD_OUT_PANEL,)},
)
BENCHMARKS["segments/categories"] = evaluate_categorical_tables
