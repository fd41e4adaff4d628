"""Times `segment` from a raw table to the HTML report. It has no peer."""

import kentroid

from . import data
from .harness import KENTROID, Benchmark, register_benchmarks


def benchmark_report(row_count):
    frame = data.make_mixed_table(row_count)
    return Benchmark({KENTROID: lambda seed: kentroid.segment(frame, random_state=seed).to_html()})


register_benchmarks(
    "segment", benchmark_report, {"1k": (1000,), "100k": (100_000,), "1M": (10**6,)}
)
