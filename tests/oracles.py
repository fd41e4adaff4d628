"""Reference solver for size-constrained assignment, using SciPy's `milp`."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from kentroid import KMeans


def compute_costs(model, X):
    """Return the cost of assigning each row of `X` to each center."""
    is_euclidean = isinstance(model, KMeans) and model.metric == "euclidean"
    return model.transform(X).astype(float) ** (2 if is_euclidean else 1)


def solve_min_cost(costs, size_min=None, size_max=None, weights=None):
    """Return the minimum cost of an integral assignment, or infinity if none is feasible."""
    row_count, cluster_count = costs.shape
    row_weights = np.ones(row_count) if weights is None else np.asarray(weights, float)
    is_allowed = np.isfinite(costs)
    constraints = [
        LinearConstraint(sparse.kron(sparse.eye(row_count), np.ones((1, cluster_count))), 1, 1),
        LinearConstraint(
            sparse.kron(row_weights[None], sparse.eye(cluster_count)),
            np.broadcast_to(0 if size_min is None else size_min, cluster_count),
            np.broadcast_to(np.inf if size_max is None else size_max, cluster_count),
        ),
    ]
    # With unit weights and integer bounds, the linear program has an integral optimum.
    solution = milp(
        (np.where(is_allowed, costs, 0) * row_weights[:, None]).ravel(),
        constraints=constraints,
        bounds=Bounds(0, is_allowed.ravel()),
        integrality=int(weights is not None),
    )
    return solution.fun if solution.success else np.inf


def assert_size_constraints(model, weights=None):
    """Assert that the cluster sizes satisfy `size_min` and `size_max`."""
    sizes = np.bincount(model.labels_ + 1, weights, model.n_clusters + 1)[1:]
    assert (sizes >= np.asarray(model.size_min if model.size_min is not None else 0) - 1e-9).all()
    assert model.size_max is None or (sizes <= np.asarray(model.size_max) + 1e-9).all()
    np.testing.assert_allclose(model.census_.sizes, sizes)
