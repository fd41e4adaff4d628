"""In format 2, the Dask graph of `Segmentation.labels` names this module."""


def _reopened(pickled: bytes) -> type:
    """Returns a placeholder callable for the `pickled` task, which names deleted code.

    It never runs, because `Segmentation.__setstate__` discards the graph.
    """
    return object
