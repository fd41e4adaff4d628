"""The values that are exchanged with the Rust core. Each mirrors a struct in ``src/python``."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ._kentroid import ArrowColumn

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int32]
#: The column names of a table, or None if it has none.
Names: TypeAlias = Sequence[Hashable] | None
#: Receives the completed fraction of a call.
Progress: TypeAlias = Callable[[float], None] | None


class RawColumn(NamedTuple):
    """One column before it is parsed or encoded. The core borrows its buffers."""

    #: An Arrow column, or a 1-D NumPy array of any stride. The array has native byte order, and
    #: holds objects, booleans, integers, floats of up to 8 bytes, fixed-width text or bytes, or
    #: times in a unit from weeks to nanoseconds.
    values: "Array | ArrowColumn"
    #: For an array that does not hold objects, a contiguous array that is True for missing values.
    mask: Array | None = None
    #: If given, `values` are signed indices into it, and a negative index is a missing value.
    dictionary: "RawColumn | None" = None
    #: Whether the column has a categorical type. An Arrow dictionary has one anyway.
    is_categorical: bool = False
    #: Whether `dictionary` lists the categories from low to high.
    is_ordered: bool = False
    #: Whether ``datetime64`` values are instants in UTC, as opposed to times without a zone.
    is_utc: bool = False


class Rows(Protocol):
    """Encoded rows.

    They are a contiguous matrix of floats, narrow numbers or booleans, a canonical CSR matrix, or
    one of the classes in ``_adapters/rows.py``.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, row_indices: Array, /) -> Self: ...


class Job(NamedTuple):
    """How to run one call."""

    threads: int = 1
    instruction_set: int = 0
    progress: Progress = None
    inspector: object = None


class SizeLimits(NamedTuple):
    """The minimum and the maximum weight of each cluster."""

    min: Sequence[float]
    max: Sequence[float]
    #: Whether the rows are a sample, in which each represents many and so may be split.
    is_approximate: bool


class Params(NamedTuple):
    """The parameters of one fit."""

    cluster_count: int
    #: The name of a seeding method. `initial_centers` or `initial_indices` override it.
    init: str
    start_count: int | None
    max_iterations: int
    effort: str
    seed: int
    #: A matrix for each start.
    initial_centers: Sequence[Array] = ()
    initial_indices: Sequence[int] = ()
    tolerance: float = 0.0
    refine: bool = True
    learns_weights: bool = False
    method: str = "auto"
    max_memory_bytes: int = 0
    size_limits: SizeLimits | None = None
    #: Each is a matrix of rows, or for medoids a list of indices.
    fixed: Array | list[int] | None = None
    candidates: Array | list[int] | None = None


class Feature(NamedTuple):
    """What a schema holds about one column."""

    #: The name from ``FeatureType::describe``, such as "numeric", "time" or "categorical".
    type: str
    #: The fields of that type's struct in ``src/schema/types`` that are not listed below.
    details: dict[str, Any]
    #: The ``role`` and the ``note`` in ``columns_``.
    role: str
    note: str
    #: The stated weight. The objective has the learned one.
    weight: float
    #: The name of the NumPy type that holds the training values.
    type_name: str
    is_categorical: bool
    has_values: bool
    #: Whether the column has values and a positive weight.
    is_used: bool
    #: The total weight of the values that were not missing.
    present_weight: float
    #: The statistics of the encoded numbers: the values, seconds or ranks.
    mean: float
    variance: float
    low: float
    high: float
    #: The category of each code from 1. None is the missing category, or a redacted one.
    categories: list[Any]
    #: For each category, whether a stored model omitted it, its weight and its row count.
    is_redacted: list[bool]
    category_weights: list[float]
    row_counts: list[float]
    #: The categories from low to high, or an empty list. Ordinal columns have only this.
    order: list[Any]


class TrainingSummary(NamedTuple):
    """The result of a fit on its training rows, or on the latest batch of a stream."""

    cost: float
    iteration_count: int
    #: For k-medoids, the method that ran.
    method: str | None
    mean_row_weight: float
    #: The cost per unit of weight.
    mean_cost: float
    #: With size limits, the unweighted cost of ``labels_``, which identifies the training rows.
    unweighted_label_cost: float | None = None


class ClusterStatistics(NamedTuple):
    """The statistics of each cluster's rows. Matrices have a column for each input column."""

    #: The weight of each cluster's rows.
    sizes: Floats
    #: The weight of the numbers in each mean. It is empty if no value can be missing.
    present_weights: Floats
    means: Floats
    #: A row ``[cluster, column, code]`` for each category that occurs, in ascending order.
    category_keys: Array
    #: The weight of each of `category_keys`.
    category_weights: Floats
