"""The drawing code of `kentroid.plot` and `Choice.plot`."""

try:
    import matplotlib.pyplot  # noqa: F401
except ImportError as error:
    raise ImportError(
        "kentroid.plot needs matplotlib. Install kentroid with its [plot] extra, or run "
        "`pip install matplotlib`."
    ) from error
