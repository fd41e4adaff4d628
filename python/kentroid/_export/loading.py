"""Loads a model file."""

import os
from pathlib import Path
from typing import Any

from .. import _kentroid
from .._estimators.kmeans import KMeans
from .._estimators.kmedoids import KMedoids
from .._estimators.kmodes import KModes, KPrototypes
from .files import FilePath
from .migrations import migrate_file
from .state import restore_estimator
from .values import from_json

_CLASSES: dict[str, type[KMeans | KMedoids | KModes | KPrototypes]] = {
    "k_means": KMeans,
    "k_medoids": KMedoids,
    "k_modes": KModes,
    "k_prototypes": KPrototypes,
}


def load(path: FilePath) -> KMeans | KMedoids | KModes | KPrototypes:
    """Load a model from the JSON file that its ``save`` wrote. Loading runs no code.

    The model predicts exactly as the saved one did. It has no ``labels_``.

    Raises
    ------
    ValueError
        If the file is cut short, was edited, or has the format of a later release.
    """
    content = Path(path).read_bytes()
    try:
        document = _parse_file(content)
        estimator = _CLASSES[document["objective"]["type"]](len(document["clusters"]))
        restore_estimator(estimator, document)
        estimator.model_  # noqa: B018 (it raises if an attribute contradicts the model)
        return estimator
    except ImportError:
        raise
    except ValueError as error:
        cause = str(error).removesuffix(".")
    except Exception as error:
        cause = f"its members are inconsistent ({type(error).__name__}: {error})"
    raise ValueError(f"{os.fspath(path)!r} cannot be loaded as a model: {cause:.300}.")


def _parse_file(content: bytes) -> dict[str, Any]:
    """Returns the verified document in the current format, with its Python values decoded."""
    try:
        document = _kentroid.parse_document(content.decode(errors="replace"))
    except ValueError:
        if (migrated := migrate_file(content)) is None:
            raise
        return migrated
    return document | {"python": from_json(document.get("python", {}))}
