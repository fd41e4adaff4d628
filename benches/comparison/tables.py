"""k-modes and k-prototypes, on the peers' own encoding and from raw frames."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import kentroid

from . import data
from .harness import KENTROID, Benchmark, register_benchmarks

GAMMA = 0.5
#: The kmodes package takes minutes above this many rows × columns × clusters.
MAX_KMODES_WORK = 6e7


def factorize_frame(frame):
    """Returns integer codes, with missing values as a category."""
    columns = [pd.factorize(frame[name], use_na_sentinel=False)[0] for name in frame]
    return np.stack(columns, 1).astype(np.uint8)


def make_huang_cost_function(numbers, codes, gamma):
    def compute_cost(centers):
        means, modes = np.split(np.asarray(centers, float), [numbers.shape[1]], axis=1)
        center_costs = (
            np.square(numbers - mean).sum(1) + gamma * (codes != mode).sum(1)
            for mean, mode in zip(means, modes, strict=True)
        )
        return np.minimum.reduce(list(center_costs)).sum()

    return compute_cost


def mark_compiling(call):
    call.compiles = True
    return call


def benchmark_kmodes(load_data, k, max_kmodes_work=MAX_KMODES_WORK):
    from FasterKModes import FasterKModes
    from kluster_fudge import KModes as FudgeModes
    from kmodes.kmodes import KModes

    X = load_data()

    def fit_faster_kmodes(start_count, seed):
        model = FasterKModes(
            k, n_init=start_count, random_state=seed, print_log=False, use_simd=True
        )
        model.fit(X)
        return model.C

    def fit_kluster_fudge(start_count, seed):
        model = FudgeModes(k, n_init=start_count, random_state=seed)
        model.fit(X)
        return model.decoded_centroids

    implementations = {
        KENTROID: lambda seed: kentroid.KModes(k, random_state=seed).fit(X).cluster_centers_,
        "kluster-fudge": mark_compiling(partial(fit_kluster_fudge, 1)),
        "FasterKModes": mark_compiling(partial(fit_faster_kmodes, 1)),
        "Faster, ten": partial(fit_faster_kmodes, 10),
    }
    if X.size * k < max_kmodes_work:
        implementations["kmodes"] = lambda seed: (
            KModes(k, n_init=1, random_state=seed).fit(X).cluster_centroids_
        )
    return Benchmark(implementations, make_huang_cost_function(X[:, :0], X, 1), ("Faster, ten",))


def benchmark_kprototypes(name, k):
    from FasterKModes import FasterKPrototypes
    from kmodes.kprototypes import KPrototypes

    frame = data.make_mixed_table(name) if isinstance(name, int) else data.load_table(name)
    numbers = frame.select_dtypes("number")
    numbers = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0).to_numpy()
    codes = factorize_frame(frame.select_dtypes(exclude="number"))
    X = np.hstack([numbers, codes])
    categorical, X32 = (
        list(range(numbers.shape[1], X.shape[1])),
        np.ascontiguousarray(X, np.float32),
    )

    def fit_kentroid(seed):
        model = kentroid.KPrototypes(
            k, categorical=categorical, gamma=GAMMA, scale=None, random_state=seed
        )
        return model.fit(X).cluster_centers_

    def fit_faster_kmodes(start_count, seed):
        model = FasterKPrototypes(
            k, n_init=start_count, gamma=GAMMA, random_state=seed, print_log=False, use_simd=True
        )
        model.fit(X32, categorical)
        return np.hstack([model.Cnum, model.Ccat])

    def fit_kmodes(seed):
        model = KPrototypes(k, n_init=1, gamma=GAMMA, random_state=seed)
        return model.fit(X, categorical=categorical).cluster_centroids_

    implementations = {
        KENTROID: fit_kentroid,
        "FasterKModes": mark_compiling(partial(fit_faster_kmodes, 1)),
        "Faster, ten": partial(fit_faster_kmodes, 10),
    }
    if X.size * k < MAX_KMODES_WORK:
        implementations["kmodes"] = fit_kmodes
    return Benchmark(
        implementations, make_huang_cost_function(numbers, codes, GAMMA), ("Faster, ten",)
    )


def _factorize_frame_columns(frame):
    return [frame[name].factorize() for name in frame]


def _factorize_array_columns(array):
    return [pd.factorize(column) for column in array.T]


#: For each container: its conversion from an object array, and its library's factorization.
CONTAINERS = {
    "pandas-object": (lambda X: pd.DataFrame(X, dtype=object), _factorize_frame_columns),
    "pandas-string": (lambda X: pd.DataFrame(X, dtype="str"), _factorize_frame_columns),
    "pandas-category": (lambda X: pd.DataFrame(X, dtype="category"), _factorize_frame_columns),
    "polars": (
        lambda X: pl.from_pandas(pd.DataFrame(X, dtype="str").rename(columns=str)),
        lambda frame: frame.cast(pl.Categorical),
    ),
    "numpy-object": (lambda X: X, _factorize_array_columns),
    "numpy-string": (lambda X: X.astype(str), _factorize_array_columns),
}


def benchmark_string_fit(container, factorize, row_count=10**6):
    """Compares a fit of strings with the library's factorization plus a fit of integer codes."""
    codes = data.make_codes(row_count, 20)
    X = container(data.convert_to_strings(codes))

    def factorize_and_fit(seed):
        factorize(X)
        return kentroid.KModes(10, random_state=seed).fit(codes).inertia_

    implementations = {
        KENTROID: lambda seed: kentroid.KModes(10, random_state=seed).fit(X).inertia_
    }
    return Benchmark(implementations | {"two steps": factorize_and_fit}, float)


def benchmark_string_predict(row_count, container, _):
    strings = data.convert_to_strings(data.make_codes(max(row_count, 10_000), 20))
    model, batch = (
        kentroid.KModes(10).fit(container(strings[:10_000])),
        container(strings[:row_count]),
    )
    return Benchmark({KENTROID: lambda _: model.predict(batch)})


register_benchmarks(
    "kmodes",
    benchmark_kmodes,
    {
        name + f",k{k}": (lambda name=name: factorize_frame(data.load_table(name)), k)
        for name, k in [
            ("soybean_large", 15),
            ("splice", 3),
            ("mushroom", 2),
            ("mushroom", 16),
            ("nursery", 5),
            ("connect4", 3),
            ("connect4", 20),
        ]
    }
    | {
        "diamonds,k8": (
            lambda: factorize_frame(data.load_table("diamonds")[["cut", "color", "clarity"]]),
            8,
        ),
        "200kx30,k10": (partial(data.make_codes, 200_000, 30), 10),
        "50kx100,k50": (partial(data.make_codes, 50_000, 100, 4, 50), 50),
    },
)
register_benchmarks(
    "kprototypes",
    benchmark_kprototypes,
    {
        f"{name},k{k}": (name, k)
        for name, k in [
            ("german_credit", 4),
            ("telco_churn", 5),
            ("adult", 8),
            ("bank_marketing", 12),
            ("diamonds", 6),
            (20_000, 10),
            (200_000, 10),
        ]
    },
)
register_benchmarks("strings", benchmark_string_fit, CONTAINERS)
register_benchmarks("strings-predict-1", partial(benchmark_string_predict, 1), CONTAINERS)
register_benchmarks("strings-predict-1M", partial(benchmark_string_predict, 10**6), CONTAINERS)
