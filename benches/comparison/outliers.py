"""Detection of injected and real errors. The cost is the false negative rate."""

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

import kentroid

from . import data
from .harness import BENCHMARKS, KENTROID, Benchmark, register_benchmarks

CORRUPTED_FRACTION = 0.02
CORRUPTIONS = {
    "sentinel": lambda values: 999_999_999,
    "minus_one": lambda values: -1,
    "tenfold": lambda values: 10 * values,
}
TABLES = [
    "adult",
    "bank_marketing",
    "credit_approval",
    "diamonds",
    "german_credit",
    "heart_cleveland",
    "penguins",
    "telco_churn",
]
#: Each estimator, and whether it takes only the complete numeric columns.
MODELS = {
    "kprototypes": (kentroid.KPrototypes(4), False),
    "recipe": (kentroid.KPrototypes(4, prototype="frequencies", feature_weights="auto"), False),
    "gower": (kentroid.KMedoids(4, metric="gower"), False),
    "kmodes": (kentroid.KModes(4), False),
    "kmeans": (kentroid.KMeans(4), True),
    "cosine": (kentroid.KMeans(4, metric="cosine"), True),
    "manhattan": (kentroid.KMedoids(4, metric="manhattan"), True),
}


def corrupt_column(frame, column, corruption):
    """Returns a copy of `frame` with 2% of `column` corrupted, and the indices of those rows."""
    non_missing_indices = np.flatnonzero(frame[column].notna())
    row_indices = np.random.default_rng(0).choice(
        non_missing_indices, round(CORRUPTED_FRACTION * len(frame)), replace=False
    )
    values = frame[column].to_numpy(float, copy=True)
    values[row_indices] = CORRUPTIONS[corruption](values[row_indices])
    return frame.assign(**{column: values}), row_indices


def score_outliers(frame, model=MODELS["kprototypes"][0], seed=0):
    return kentroid.outliers(model.set_params(random_state=seed).fit(frame), frame)


def score_isolation_forest(frame, seed=0):
    numbers = pd.get_dummies(frame.fillna(frame.median(numeric_only=True))).to_numpy(np.float32)
    return -IsolationForest(n_jobs=-1, random_state=seed).fit(numbers).score_samples(numbers)


def find_top_indices(scores, top_count):
    return np.argsort(-np.asarray(scores), kind="stable")[:top_count]


def benchmark_detection(frame, error_indices, top_count):
    return Benchmark(
        {
            KENTROID: lambda seed: score_outliers(frame, seed=seed)["score"],
            "IsolationForest": lambda seed: score_isolation_forest(frame, seed),
        },
        lambda scores: 1 - np.isin(error_indices, find_top_indices(scores, top_count)).mean(),
    )


def benchmark_injected_errors(name, column, corruption):
    frame, row_indices = corrupt_column(data.load_table(name), column, corruption)
    return benchmark_detection(frame, row_indices, len(row_indices))


def benchmark_real_errors():
    """Searches the top 100 scores for the 23 diamonds with a dimension of 0 mm or over 20 mm."""
    frame = data.load_table("diamonds")
    dimensions = frame[["x", "y", "z"]]
    return benchmark_detection(
        frame, np.flatnonzero(((dimensions == 0) | (dimensions > 20)).any(axis=1)), 100
    )


def evaluate_panel(corruption):
    """Corrupts each amount column in turn. A detection must also identify that column."""
    detections = {implementation: [] for implementation in [*MODELS, "IsolationForest"]}
    for name in TABLES:
        table = (
            data.load_table(name).dropna(axis=1, thresh=0.9 * len(data.load_table(name))).dropna()
        )
        table = table.sample(min(len(table), 5000), random_state=0, ignore_index=True)
        numbers = table.select_dtypes("number")
        # Multiplying 0 by 10 changes nothing, and −1 is no outlier among negative values.
        is_amount = (numbers.nunique() > 10) & (numbers.min() >= 0) & ((numbers == 0).mean() < 0.05)
        for column in numbers.columns[is_amount]:
            frame, row_indices = corrupt_column(table, column, corruption)
            for implementation, (model, is_numeric_only) in MODELS.items():
                result = score_outliers(frame[numbers.columns] if is_numeric_only else frame, model)
                top_indices = find_top_indices(result["score"], len(row_indices))
                detections[implementation].append(
                    np.isin(top_indices, row_indices) & (result["column"][top_indices] == column)
                )
            detections["IsolationForest"].append(
                np.isin(
                    find_top_indices(score_isolation_forest(frame), len(row_indices)), row_indices
                )
            )
    recalls = {
        implementation: np.array([values.mean() for values in hits])
        for implementation, hits in detections.items()
    }
    return "; ".join(
        f"{implementation} {values.mean():.0%} "
        f"({(values >= 0.9).sum()} of {len(values)} columns at 90%)"
        for implementation, values in recalls.items()
    )


BENCHMARKS["outliers/diamonds"] = benchmark_real_errors
register_benchmarks(
    "outliers/price",
    benchmark_injected_errors,
    {corruption: ("diamonds", "price", corruption) for corruption in CORRUPTIONS},
)
register_benchmarks(
    "outliers/age",
    benchmark_injected_errors,
    {corruption: ("adult", "age", corruption) for corruption in CORRUPTIONS},
)
register_benchmarks(
    "outliers/panel", evaluate_panel, {corruption: (corruption,) for corruption in CORRUPTIONS}
)
