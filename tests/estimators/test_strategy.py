"""Search strategy: inspecting and overriding choices, `effort`, and small distant clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from kentroid import KMeans, KMedoids, KModes, KPrototypes
from kentroid._job import inspect_strategy


def fit_with_choices(model, X, effort="normal", **overrides):
    """Fit `model`, and return it with the recorded strategy choices."""
    with inspect_strategy(**overrides) as inspection:
        return model.set_params(effort=effort).fit(X), inspection.choices()


def make_uniform_data(row_count, column_count=6):
    return np.random.default_rng(0).random((row_count, column_count))


def make_category_codes(row_count):
    return np.random.default_rng(0).integers(4, size=(row_count, 12))


def make_mixed_frame(row_count):
    frame = pd.DataFrame(make_uniform_data(row_count, 3), columns=list("xyz"))
    return frame.assign(kind=np.array(list("abcd"))[make_category_codes(row_count)[:, 0]])


def compute_mean_inertia(make_model, X, **overrides):
    return np.mean(
        [
            fit_with_choices(make_model(random_state=seed), X, **overrides)[0].inertia_
            for seed in range(5)
        ]
    )


def test_small_input_is_searched_without_sampling():
    search = fit_with_choices(KMeans(8), make_uniform_data(500))[1]["center_search"]
    assert search["first_round"]["row_count"] == 500
    assert search["first_round"]["exact_moves"]
    assert not search["later_rounds"]


def test_large_input_is_searched_on_growing_samples():
    choices = fit_with_choices(KMeans(8), make_uniform_data(40_000))[1]
    search = choices["center_search"]
    sizes = [
        search_round["row_count"]
        for search_round in [search["first_round"], *search["later_rounds"]]
    ]
    assert sizes == sorted(set(sizes))
    assert sizes[0] < 1000
    assert choices["center_sampling"]["pilot_seed_count"] == 8


def test_categorical_input_uses_uniform_sampling_and_mode_swaps():
    choices = fit_with_choices(KModes(5), make_category_codes(10_000))[1]
    assert choices["center_sampling"]["pilot_seed_count"] == 0
    assert all(
        search_round["exact_moves"] for search_round in choices["center_search"]["later_rounds"]
    )


def test_wide_sparse_input_uses_one_start():
    X = sparse.random(400, 5000, density=0.004, format="csr", random_state=0)
    assert fit_with_choices(KMeans(5), X)[1]["center_search"]["start_count"] == 1


def test_start_count_decreases_with_n_clusters():
    X = make_uniform_data(30_000, 3)
    start_counts = [
        fit_with_choices(KMeans(k, max_iter=1), X)[1]["center_search"]["start_count"]
        for k in (8, 40, 200)
    ]
    assert start_counts[0] > start_counts[1] > start_counts[2] == 1


@pytest.mark.parametrize("effort", ["quick", "normal", "thorough"])
def test_n_init_overrides_strategy(effort):
    X = make_uniform_data(200)
    assert (
        fit_with_choices(KMeans(4, n_init=3), X, effort=effort)[1]["center_search"]["start_count"]
        == 3
    )
    assert (
        fit_with_choices(KMedoids(4, n_init=3), X, effort=effort)[1]["medoid_search"]["start_count"]
        == 3
    )


def test_refine_false_disables_search():
    assert (
        "center_search" not in fit_with_choices(KMeans(4, refine=False), make_uniform_data(200))[1]
    )


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (KMeans(8), make_uniform_data(5000)),
        (KModes(5), make_category_codes(5000)),
        (KMedoids(8), make_uniform_data(3000)),
    ],
)
def test_replaying_recorded_choices_gives_same_labels(model, X):
    model, choices = fit_with_choices(model.set_params(random_state=0), X)
    labels = model.labels_
    assert np.array_equal(fit_with_choices(model, X, **choices)[0].labels_, labels)


@pytest.mark.parametrize(
    ("estimator_class", "X", "disabled_options"),
    [
        (KMeans, make_uniform_data(400, 20), {"exact_moves": False}),
        (KMeans, make_uniform_data(1000, 2), {"max_failed_steps": 0}),
        (KModes, make_category_codes(1000), {"exact_moves": False}),
    ],
    ids=["hartigan", "breathing", "mode swaps"],
)
def test_each_local_search_lowers_inertia(estimator_class, X, disabled_options):
    def make_model(random_state):
        return estimator_class(20, random_state=random_state)

    first = fit_with_choices(make_model(0), X)[1]["center_search"]["first_round"] | disabled_options
    assert compute_mean_inertia(make_model, X) < compute_mean_inertia(
        make_model, X, center_search={"first_round": first}
    )


@pytest.mark.parametrize("pilot_seed_count", [0, 4])
@pytest.mark.parametrize("sizes", [[600], [100], [100, 200], [50, 100, 600]])
def test_overridden_rounds_give_exact_labels(sizes, pilot_seed_count):
    X = make_uniform_data(600)
    default_round = fit_with_choices(KMeans(4), X)[1]["center_search"]["first_round"]
    first, *later = (default_round | {"row_count": row_count} for row_count in sizes)
    model, _ = fit_with_choices(
        KMeans(4, random_state=0),
        X,
        center_search={"first_round": first, "later_rounds": later},
        center_sampling={"pilot_seed_count": pilot_seed_count},
    )
    costs = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert np.array_equal(model.labels_, costs.argmin(1))
    assert model.inertia_ == pytest.approx(costs.min(1).sum())


def test_unknown_override_field_raises():
    with pytest.raises(ValueError, match="forced center_search"):
        fit_with_choices(KMeans(4), make_uniform_data(200), center_search={"strats": 1})


@pytest.mark.parametrize(
    ("row_count", "params", "choice", "is_iterated"),
    [
        (300, {}, "medoid_search", True),
        (300, {"init": "k-medoids++"}, "medoid_search", False),
        (300, {"method": "pam"}, "medoid_search", False),
        (2000, {}, "medoid_search", False),
        (3000, {"method": "fasterpam"}, "medoid_search", False),
        (3000, {}, "sampled_medoid_search", False),
    ],
)
def test_medoid_route_selection(row_count, params, choice, is_iterated):
    choices = fit_with_choices(KMedoids(5, **params), make_uniform_data(row_count))[1]
    assert [name for name in choices if name.endswith("_search")] == [choice]
    assert bool(choices[choice].get("max_rounds")) == is_iterated


def test_iterated_search_lowers_inertia():
    def make_model(random_state):
        return KMedoids(30, random_state=random_state)

    X = make_uniform_data(300)
    assert compute_mean_inertia(make_model, X) < compute_mean_inertia(
        make_model, X, medoid_search={"max_rounds": 0}
    )


def test_screened_swaps_are_close_to_full_search():
    X = np.random.default_rng(0).normal(size=(3500, 6))

    def make_factory(method):
        return lambda random_state: KMedoids(40, method=method, random_state=random_state)

    screened = compute_mean_inertia(make_factory("sampled"), X)
    assert screened < 1.002 * compute_mean_inertia(make_factory("fasterpam"), X)
    assert screened < compute_mean_inertia(
        make_factory("sampled"), X, sampled_medoid_search={"fine_swaps": None}
    )


def test_overridden_small_samples_give_exact_inertia():
    X, overrides = make_uniform_data(1000), {"small_sample_size": 50, "large_sample_size": 200}
    model, _ = fit_with_choices(
        KMedoids(5, method="sampled", random_state=0), X, sampled_medoid_search=overrides
    )
    assert model.inertia_ == pytest.approx(cdist(X, X[model.medoid_indices_]).min(1).sum())


@pytest.mark.parametrize(
    ("estimator_class", "X"),
    [
        (KMeans, make_uniform_data(400)),
        (KMeans, make_uniform_data(4000)),
        (KModes, make_category_codes(3000)),
        (KPrototypes, make_mixed_frame(3000)),
        (KMedoids, make_uniform_data(400)),
        (KMedoids, make_uniform_data(3000)),
    ],
)
def test_higher_effort_lowers_inertia(estimator_class, X):
    quick, normal, thorough = (
        np.array(
            [
                fit_with_choices(estimator_class(20, random_state=seed), X, effort=effort)[
                    0
                ].inertia_
                for seed in range(4)
            ]
        )
        for effort in ("quick", "normal", "thorough")
    )
    assert (thorough <= normal * (1 + 1e-6)).all()
    assert thorough.mean() < quick.mean()
    assert normal.mean() < quick.mean() < 1.05 * normal.mean()


@pytest.mark.parametrize(("effort", "rtol"), [("normal", 5e-3), ("thorough", 2e-5)])
def test_published_kmeans_optima(load_dataset, effort, rtol):
    for name, k, optimum, _ in load_dataset("kmeans_optima").itertuples(index=False):
        X = load_dataset(name).to_numpy()
        for seed in range(10):
            cost = fit_with_choices(KMeans(k, random_state=seed), X, effort=effort)[0].inertia_
            assert cost == pytest.approx(optimum, rel=rtol), (name, k, seed)


def test_published_p_median_optima(get_data_path):
    relative_gaps = []
    for case in pd.read_csv(get_data_path("optima")).itertuples():
        (node_count, _, k), *edges = np.loadtxt(get_data_path(f"{case.instance}.txt"), int)
        graph = np.zeros((node_count, node_count))
        for source, target, cost in edges:
            graph[source - 1, target - 1] = graph[target - 1, source - 1] = cost
        D = shortest_path(sparse.csr_matrix(graph))
        model = KMedoids(k, metric="precomputed", random_state=0)
        relative_gaps.append(model.fit(D).inertia_ / case.optimum - 1)
        assert fit_with_choices(model, D, effort="thorough")[0].inertia_ == case.optimum, (
            case.instance
        )
    assert np.mean(relative_gaps) <= 5e-4


def make_distant_clusters(large_sizes, small_sizes, column_count, distances):
    """Return large normal clusters 12 apart on axis 0, and small clusters on the other axes."""
    true_labels = np.repeat(range(len(large_sizes) + len(small_sizes)), large_sizes + small_sizes)
    centers = np.zeros((true_labels[-1] + 1, column_count))
    centers[: len(large_sizes), 0] = 12 * np.arange(len(large_sizes))
    for index, distance in enumerate(distances):
        centers[len(large_sizes) + index, 1 + index] = distance
    return centers[true_labels] + np.random.default_rng(0).normal(
        size=(len(true_labels), column_count)
    ), true_labels


def find_failing_seeds(make_model, X, true_labels, seeds=range(8), **overrides):
    """Return the seeds for which two true clusters have the same majority label."""

    def recovers_all_clusters(seed):
        labels = fit_with_choices(
            make_model(true_labels[-1] + 1, random_state=seed), X, **overrides
        )[0].labels_
        return len(set(pd.crosstab(true_labels, labels).idxmax(axis=1))) == true_labels[-1] + 1

    return [seed for seed in seeds if not recovers_all_clusters(seed)]


#: A center in a small cluster saves 1.5 to 3 times the cost of splitting a large cluster.
DISTANT_CLUSTER_CASES = [
    ([50_000], [5, 5], 4, [140, 140]),
    ([25_000] * 2, [5, 5], 3, [70, 70]),
    ([15_000] * 3, [1, 3, 20, 8], 10, [150, 85, 33, 52]),
    ([5000] * 4, [5, 5], 64, [44, 44]),
    ([2000], [3, 3], 4, [26, 26]),
]


def test_quick_sampled_fit_stops_early_unless_tol_is_zero():
    X = np.random.default_rng(0).random((20_000, 8))
    early, converged = (
        KMeans(20, effort="quick", tol=tol, random_state=0).fit(X) for tol in (1e-4, 0)
    )
    assert early.n_iter_ == 4 < converged.n_iter_
    assert converged.inertia_ < early.inertia_ < 1.02 * converged.inertia_


@pytest.mark.parametrize("effort", ["quick", "normal"])
@pytest.mark.parametrize("case", DISTANT_CLUSTER_CASES)
def test_kmeans_recovers_small_distant_clusters(case, effort):
    assert not find_failing_seeds(KMeans, *make_distant_clusters(*case), effort=effort)


def test_small_distant_clusters_are_missed_without_far_rows():
    assert find_failing_seeds(
        KMeans,
        *make_distant_clusters(*DISTANT_CLUSTER_CASES[3]),
        center_search={"relocation_row_count": 0},
    )


def test_sparse_kmeans_recovers_small_distant_clusters():
    X, true_labels = make_distant_clusters(*DISTANT_CLUSTER_CASES[1])
    assert not find_failing_seeds(KMeans, sparse.csr_matrix(X), true_labels)


def test_zero_weight_distant_cluster_gets_no_center():
    X, true_labels = make_distant_clusters(*DISTANT_CLUSTER_CASES[0])
    model = KMeans(3, random_state=0).fit(X, sample_weight=true_labels == 0)
    assert np.abs(model.cluster_centers_).max() < 5


@pytest.mark.parametrize("case", DISTANT_CLUSTER_CASES[1:4])
def test_kprototypes_recovers_small_distant_clusters(case):
    def make_model(k, random_state):
        return KPrototypes(k, scale=None, gamma=0.5, random_state=random_state)

    X, true_labels = make_distant_clusters(*case)
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=np.array(list("abcdefg"))[true_labels])
    assert not find_failing_seeds(make_model, frame, true_labels)


@pytest.mark.parametrize(
    ("sizes", "column_count", "noise"),
    [
        ([15_000, 15_000, 30], 20, 0.1),
        ([10_000] * 3 + [30, 30], 10, 0.02),
        ([30_000, 30], 12, 0),
        ([25_000] * 4 + [30, 50, 20], 30, 0.03),
        ([1500, 1500, 5, 5], 20, 0.05),
    ],
)
def test_kmodes_recovers_small_distant_clusters(sizes, column_count, noise):
    rng, true_labels = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    shape = (len(true_labels), column_count)
    X = np.where(rng.random(shape) < noise, rng.integers(12, size=shape), true_labels[:, None])
    assert not find_failing_seeds(KModes, X, true_labels, range(15))


@pytest.mark.parametrize(
    "case",
    [
        ([50_000], [5, 5], 4, [4000, 4000]),
        ([10_000] * 2, [5, 5], 3, [600, 600]),
        ([2000], [3, 3], 4, [190, 190]),
        ([1000], [2, 2], 4, [140, 140]),
    ],
)
def test_kmedoids_recovers_small_distant_clusters(case):
    assert not find_failing_seeds(KMedoids, *make_distant_clusters(*case))
