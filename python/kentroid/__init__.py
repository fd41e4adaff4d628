"""Fast k-means, k-medoids, k-modes and k-prototypes that take tables as they come."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._analysis.choose_k import Choice, choose_k
from ._analysis.describe import describe
from ._analysis.outliers import outliers
from ._analysis.pairwise import pairwise_distances, silhouette_samples, silhouette_score
from ._analysis.representatives import representatives
from ._analysis.stability import Stability, stability
from ._estimators.kmeans import KMeans
from ._estimators.kmedoids import KMedoids
from ._estimators.kmodes import KModes, KPrototypes
from ._export.loading import load
from ._kentroid import __version__ as __version__
from ._report.segment import Segmentation, segment

__all__ = [
    "Choice",
    "KMeans",
    "KMedoids",
    "KModes",
    "KPrototypes",
    "Segmentation",
    "Stability",
    "choose_k",
    "describe",
    "load",
    "outliers",
    "pairwise_distances",
    "representatives",
    "segment",
    "silhouette_samples",
    "silhouette_score",
    "stability",
]

# Pickles name a class by its module, and only this one is sure to stay.
for _class in (Choice, KMeans, KMedoids, KModes, KPrototypes, Segmentation, Stability):
    _class.__module__ = __name__

if TYPE_CHECKING:
    from . import plot as plot
else:

    def __getattr__(name: str) -> object:
        # matplotlib is optional, and slow to import.
        if name == "plot":
            return import_module(".plot", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
