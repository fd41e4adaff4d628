"""Scaling of time and memory with the row count, the thread count and Dask."""

from functools import partial

import numpy as np

import kentroid

from . import data
from .harness import BENCHMARKS, KENTROID, Benchmark, measure_call, register_benchmarks
from .kmeans import INPUTS, ITERATION_COUNT, make_fit_call


def benchmark_without_peers(estimator, load_data):
    X = load_data()
    return Benchmark(
        {KENTROID: lambda seed: estimator.set_params(random_state=seed).fit(X).inertia_}, float
    )


def benchmark_threads(load_data, k):
    X = load_data()
    options = {"init": X[:k], "max_iter": ITERATION_COUNT, "tol": 0}
    return Benchmark(
        {
            implementation: make_fit_call(kentroid.KMeans, X, k, n_jobs=thread_count, **options)
            for implementation, thread_count in ((KENTROID, 2), ("one thread", 1))
        }
    )


def measure_dask_fit(row_count, k, with_peer):
    import dask.array as da
    from distributed import Client

    def make_block(seed):
        # All blocks have the same group means.
        rng = np.random.default_rng(seed)
        means = 1.5 * np.random.default_rng(0).standard_normal((k, 8))
        return means[rng.integers(k, size=500_000)] + rng.standard_normal((500_000, 8))

    def compute_cost(centers):
        model = kentroid.KMeans(k)
        model.cluster_centers_ = np.asarray(centers)
        return -model.score(X)

    estimators = {KENTROID: kentroid.KMeans}
    if with_peer:
        from dask_ml.cluster import KMeans

        estimators["dask-ml"] = KMeans
    with Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, memory_limit=0
    ) as client:
        seeds = da.arange(1, row_count // 500_000 + 1, chunks=1)
        X = seeds.map_blocks(
            lambda seed: make_block(seed[0]), new_axis=1, chunks=(500_000, 8), dtype=float
        ).persist()
        X.sum().compute()
        messages = []
        for implementation, estimator in estimators.items():
            model, seconds, memory = measure_call(partial(estimator(k, random_state=0).fit, X))
            cost = compute_cost(model.cluster_centers_)
            messages.append(
                f"{implementation}: {seconds:.2f} s, cost {cost:.7g}, client +{memory:.0f} MB"
            )
        return "; ".join(messages) + f" ({len(client.nthreads())} workers)"


register_benchmarks(
    "scale",
    benchmark_without_peers,
    {
        "kmeans,250kx2,k6000": (kentroid.KMeans(6000), partial(data.make_uniform, 250_000, 2)),
        "kmeans,10Mx16,k8": (
            kentroid.KMeans(8),
            partial(data.make_gaussian_mixture, 10**7, 16, 8, np.float32),
        ),
        "kprototypes,1M": (kentroid.KPrototypes(10), partial(data.make_mixed_table, 10**6)),
        "kprototypes,10M": (kentroid.KPrototypes(10), partial(data.make_mixed_table, 10**7)),
        "kprototypes,1M+id": (
            kentroid.KPrototypes(10),
            lambda: data.make_mixed_table(10**6).assign(
                id=lambda frame: "id" + frame.index.astype(str)
            ),
        ),
        "kmedoids,1Mx16,k50": (
            kentroid.KMedoids(50),
            partial(data.make_gaussian_mixture, 10**6, 16, 50),
        ),
        "kmedoids,10Mx16,k50": (
            kentroid.KMedoids(50),
            partial(data.make_gaussian_mixture, 10**7, 16, 50),
        ),
    },
)
register_benchmarks(
    "threads",
    benchmark_threads,
    {
        name: INPUTS[name]
        for name in ("200kx128,k256", "50kx768,k1000", "uniform,k100", "embeddings,k256")
    },
)
BENCHMARKS["dask/5Mx8,k10"] = partial(measure_dask_fit, 5 * 10**6, 10, with_peer=True)
BENCHMARKS["dask/50Mx8,k10"] = partial(measure_dask_fit, 5 * 10**7, 10, with_peer=False)
