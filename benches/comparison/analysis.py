"""Benchmarks of the analysis functions, the plots and the progress bar."""

import io
from contextlib import redirect_stderr

from sklearn import cluster, metrics

import kentroid

from . import data
from .harness import BENCHMARKS, KENTROID, Benchmark, register_benchmarks

SAMPLE_SIZE = 5000


def benchmark_choose_k():
    X, cluster_counts = data.make_gaussian_mixture(100_000, 16, 8), range(2, 21)

    def choose_with_sklearn(seed):
        scores = {}
        for k in cluster_counts:
            labels = cluster.KMeans(k, random_state=seed).fit_predict(X)
            metrics.silhouette_score(X, labels, sample_size=SAMPLE_SIZE, random_state=seed)
            metrics.davies_bouldin_score(X, labels)
            scores[k] = metrics.calinski_harabasz_score(X, labels)
        return max(scores, key=scores.get)

    def choose_with_kentroid(seed):
        return kentroid.choose_k(
            kentroid.KMeans(random_state=seed), X, cluster_counts, sample_size=SAMPLE_SIZE
        ).best_k

    return Benchmark({KENTROID: choose_with_kentroid, "scikit-learn": choose_with_sklearn}, float)


def benchmark_million_rows(function):
    frame = data.make_mixed_table(10**6)
    model = kentroid.KPrototypes(10, random_state=0).fit(frame)
    return Benchmark({KENTROID: lambda _: function(model, frame)})


def make_plot_call(name):
    def draw_plot(model, frame):
        import matplotlib.pyplot as plt

        getattr(kentroid.plot, name)(model, frame).figure.savefig(io.BytesIO())
        plt.close()

    return draw_plot


def benchmark_progress_bar():
    X = data.make_gaussian_mixture(200_000, 32, 100)

    def fit(seed, verbose):
        with redirect_stderr(io.StringIO()):
            return kentroid.KMeans(100, random_state=seed, verbose=verbose).fit(X).inertia_

    return Benchmark(
        {KENTROID: lambda seed: fit(seed, 1), "without a bar": lambda seed: fit(seed, 0)}, float
    )


BENCHMARKS.update(
    {"analysis/choose_k": benchmark_choose_k, "analysis/progress": benchmark_progress_bar}
)
register_benchmarks(
    "analysis",
    benchmark_million_rows,
    {
        name: (lambda *args, name=name: getattr(kentroid, name)(*args),)
        for name in ("describe", "outliers")
    }
    | {f"plot.{name}": (make_plot_call(name),) for name in ("clusters", "profiles", "silhouette")},
)
