import subprocess
import sys
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kentroid import KMeans, KMedoids, KModes, KPrototypes, choose_k, plot

plt.switch_backend("agg")
X_BLOBS, TRUE_LABELS = make_blobs(150, centers=[[9, 1, 1], [1, 9, 1], [1, 1, 9]], random_state=0)
X_NUMERIC = pd.DataFrame(X_BLOBS, columns=["a", "b", "c"])
BANDS = np.array(["$10-$20", r"$\oops$", "$5"])[TRUE_LABELS]
X_MIXED = X_NUMERIC.assign(
    band=BANDS, day=pd.Timestamp("2024") + pd.to_timedelta(TRUE_LABELS * 90, "D")
)
PLOT_FUNCTIONS = [plot.clusters, plot.profiles, plot.silhouette]


def render_axes(ax):
    ax.figure.draw_without_rendering()
    return ax


def get_texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (KMeans(3), X_BLOBS),
        (KMeans(3), X_NUMERIC["a"]),
        (KMeans(3, metric="cosine"), sparse.csr_array(X_BLOBS)),
        (KMedoids(3), sparse.csr_array(X_BLOBS[:, :2])),
        (KMedoids(3, metric="gower"), pl.from_pandas(X_MIXED)),
        (KModes(3), X_MIXED[["band", "day"]]),
        (KPrototypes(3), pa.Table.from_pandas(X_MIXED)),
        (KPrototypes(3), X_MIXED[["day", "band"]].mask(np.eye(150, 2, dtype=bool))),
        (make_pipeline(StandardScaler(), KMeans(3)), X_NUMERIC),
    ],
)
def test_all_plots_accept_all_inputs(model, X):
    (model[-1] if hasattr(model, "steps") else model).set_params(random_state=0)
    model.fit(X)
    for plot_function, ax in zip(PLOT_FUNCTIONS, plt.subplots(1, 3)[1], strict=True):
        assert plot_function(model, X, ax=ax) is ax
        assert ax.has_data()
    assert len(plt.get_fignums()) == 1
    render_axes(ax)


def test_two_columns_are_plotted_without_projection():
    X = X_NUMERIC[["a", "b"]]
    model = KMeans(3, random_state=0).fit(X)
    ax = plot.clusters(model, X)
    assert (ax.get_xlabel(), ax.get_ylabel(), get_texts(ax.texts)) == ("a", "b", ["0", "1", "2"])
    np.testing.assert_allclose(np.sort(ax.collections[0].get_offsets(), 0), np.sort(X, 0))
    np.testing.assert_allclose(ax.collections[1].get_offsets(), model.cluster_centers_)


@pytest.mark.parametrize("input_format", ["rows", "square", "condensed"])
def test_projection_of_planar_data_preserves_distances(input_format):
    rows = X_BLOBS[:, :2] @ [[1, 2, 0], [0, 1, 3]]
    X = {"rows": rows, "square": squareform(pdist(rows)), "condensed": pdist(rows)}[input_format]
    model = KMedoids(
        3, metric="euclidean" if input_format == "rows" else "precomputed", random_state=0
    )
    centers = plot.clusters(model.fit(X), X).collections[1].get_offsets()
    np.testing.assert_allclose(pdist(centers), pdist(rows[model.medoid_indices_]))
    assert f"{silhouette_score(rows, model.labels_):.2f}" in plot.silhouette(model, X).get_title()


def test_dollar_signs_are_not_parsed_as_math():
    X = pd.DataFrame({r"$\bad$": BANDS, "b": X_BLOBS[:, 0]})
    model = KPrototypes(3, random_state=0).fit(X)
    labels = render_axes(plot.clusters(model, X)).get_xticklabels()
    annotations = render_axes(plot.profiles(model, X)).texts
    assert "$10-$20" in get_texts(labels)
    assert "$10-$20\n100%" in get_texts(annotations)
    assert not any(text.get_parse_math() for text in [*labels, *annotations])


def test_ordered_categories_preserve_order():
    order = ["low", "middle", "high"]
    X = pd.DataFrame({"grade": pd.Categorical(["high", "low", "middle"], order, ordered=True)})
    model = KModes(3, init=X).fit(X)
    ax = plot.clusters(model, X)
    assert get_texts(ax.get_xticklabels()) == order
    assert ax.collections[1].get_offsets()[:, 0].tolist() == [2, 0, 1]


def test_large_input_is_sampled_and_clipped_points_counted():
    X = np.random.default_rng(0).normal(size=(10**6, 2))
    X[::4000, 0] = 1000
    model = KMeans(2, init=[[-1, 0], [1, 0]], max_iter=1).fit(X[1:999])
    ax = plot.clusters(model, X)
    assert len(ax.collections[0].get_offsets()) < 31_000
    assert "of 1,000,000 rows" in ax.get_title()
    assert "beyond the frame" in ax.get_title()
    assert ax.get_xlim()[1] < 10


def test_adjacent_clusters_differ_in_color_beyond_palette_size():
    centers = np.c_[[0, 10, 20, 30, 40, 50, 60, 70, 1], np.zeros(9)]
    scatter = plot.clusters(KMeans(9, init=centers).fit(centers), centers).collections[0]
    first, second = scatter.get_facecolors()[scatter.get_offsets()[:, 0] < 5]
    assert tuple(first) != tuple(second)


def test_all_missing_rows_are_excluded():
    model, X = KPrototypes(3, random_state=0).fit(X_MIXED), X_MIXED.reindex(range(151))
    with pytest.warns(UserWarning, match="label -1"):
        scatter, grid, bars = (plot_function(model, X) for plot_function in PLOT_FUNCTIONS)
    assert "150 of 151 rows" in scatter.get_title()
    assert "150 of 151 rows" in bars.get_title()
    assert get_texts(grid.get_xticklabels())[-1].startswith("-1")


def count_label_overlaps(ax):
    labels = [*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels()]
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    return sum(first_box.overlaps(second_box) for first_box, second_box in combinations(boxes, 2))


@pytest.mark.parametrize(("k", "figure_size"), [(3, None), (14, None), (40, None), (9, (5, 3))])
def test_profile_labels_do_not_overlap(k, figure_size):
    rng = np.random.default_rng(0)
    categories = [
        f"Married, living with spouse in {location}" for location in ("town", "country", "exile")
    ]
    X = pd.DataFrame({f"household status {n}": rng.choice(categories, 400) for n in range(6)})
    X = X.assign(
        wealth=rng.normal(5e8, 1e8, 400),
        day=X_MIXED["day"].sample(400, replace=True, random_state=0).array,
    )
    ax = figure_size and plt.subplots(figsize=figure_size, layout="constrained")[1]
    assert (
        count_label_overlaps(
            render_axes(plot.profiles(KPrototypes(k, random_state=0).fit(X), X, ax=ax))
        )
        == 0
    )


@pytest.mark.parametrize("k", [3, 16])
def test_categories_with_common_prefix_have_distinct_labels(k):
    categories = np.array([f"Professional and technical services, grade {n}" for n in range(k)])
    X = pd.DataFrame({"job": categories.repeat(5)})
    ax = plot.profiles(KModes(k, random_state=0).fit(X), X)
    assert len(set(get_texts(ax.texts or ax.get_yticklabels()))) == k


@pytest.mark.parametrize(
    "names", [range(24), [f"{hour:02}:00" for hour in range(24)], "ZYXWVUTSRQPONMLKJIHGFEDC"]
)
def test_series_are_plotted_as_lines_in_column_order(names):
    shapes = np.sin(np.arange(24) / 4 + TRUE_LABELS[:, None])
    X = pd.DataFrame(
        shapes + np.random.default_rng(0).normal(0, 0.1, shapes.shape), None, list(names)
    )
    model = KMeans(3, random_state=0).fit(X)
    ax = render_axes(plot.profiles(model, X))
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], model.cluster_centers_)
    assert count_label_overlaps(ax) == 0
    assert plot.profiles(model, X, kind="grid").images


def test_heterogeneous_columns_are_not_plotted_as_series():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 8)) * 10.0 ** np.arange(8))
    model = KPrototypes(3, random_state=0).fit(X)
    assert plot.profiles(model, X).images
    assert len(plot.profiles(model, X, kind="lines").lines) == 3


def test_variable_length_series_are_plotted_as_medoids():
    series = [np.full(5 + row % 3, row // 4 * 10.0 + row % 4) for row in range(8)]
    model = KMedoids(2, metric=lambda a, b: abs(a.mean() - b.mean()), random_state=0).fit(series)
    lines = plot.profiles(model, series).lines
    assert [list(line.get_ydata()) for line in lines] == list(map(list, model.cluster_centers_))


def test_choose_k_plot_shows_score_curves():
    result = choose_k(KMeans(random_state=0), X_NUMERIC, range(2, 6))
    ax = render_axes(result.plot())
    assert ax.get_title() == "best k: 3 (separated groups)"
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.scores["silhouette"])
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), result.scores["baseline"])


def test_invalid_arguments_raise_without_creating_figure():
    model = KMeans(3, random_state=0).fit(X_BLOBS)
    for plot_function in PLOT_FUNCTIONS:
        with pytest.raises(TypeError, match="'ax'"):
            plot_function(model, X_BLOBS, ax="left")
        with pytest.raises(TypeError, match="model"):
            plot_function(None, X_BLOBS)
    with pytest.raises(ValueError, match="max_columns"):
        plot.profiles(model, X_BLOBS, max_columns=0)
    with pytest.raises(ValueError, match="two clusters"):
        plot.silhouette(KMeans(1).fit(X_BLOBS), X_BLOBS)
    assert not plt.get_fignums()


def test_only_plots_fail_without_optional_dependencies():
    code = (
        "import sys; sys.modules.update(matplotlib=None, pandas=None, polars=None, pyarrow=None)\n"
        "import kentroid\n"
        "model = kentroid.KMeans(1).fit([[1], [3]])\n"
        "print(kentroid.describe(model, [[2]])['0'], kentroid.outliers(model, [[5]]).distance)\n"
        "kentroid.plot"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout == "[2.] [3.]\n"
    assert "ImportError: kentroid.plot needs matplotlib" in process.stderr


def test_skewed_column_uses_symlog_axis():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.lognormal(10, 1.5, 300), "age": rng.normal(40, 9, 300)})
    ax = render_axes(plot.clusters(KPrototypes(3, random_state=0).fit(X), X))
    assert (ax.get_xscale(), ax.get_yscale()) == ("symlog", "linear")
