import argparse
import fnmatch
import json
import warnings
from pathlib import Path

from . import (  # noqa: F401 (importing them registers their benchmarks)
    ablation,
    analysis,
    bound_ablation,
    class_recovery,
    constraints,
    kmeans,
    large_k,
    medoids,
    outliers,
    quality,
    scaling,
    scans,
    segment_report,
    sequences,
    shape_sweep,
    tables,
    untuned,
    validation,
)
from .data import DatasetNotFoundError
from .harness import BENCHMARKS, HEADER, KENTROID, format_result, run_benchmark
from .results_csv import write_result

parser = argparse.ArgumentParser(prog="make bench", description="Compare kentroid with its peers.")
parser.add_argument("patterns", nargs="*", default=["*"], help="cells to run, such as 'lloyd/*'")
parser.add_argument("--list", action="store_true", help="list the cell names and exit")
parser.add_argument("--seconds", type=float, default=2, help="time budget per implementation")
parser.add_argument("--save", type=Path, help="append the results to this file, as JSON lines")
parser.add_argument("--table", type=Path, help="write each cell's row to this CSV file")
parser.add_argument("--reuse", type=Path, help="reuse the peer results in this --save file")
options = parser.parse_args()

warnings.simplefilter("ignore")
saved_entries = map(json.loads, options.reuse.read_text().splitlines()) if options.reuse else []
cached_results = {}
for entry in saved_entries:
    cached_results.setdefault(entry["cell"], {}).update(entry["results"])
names = [
    name
    for name in BENCHMARKS
    if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)
]
print("\n".join(names) if options.list else HEADER)
for name in [] if options.list else names:
    try:
        benchmark = BENCHMARKS[name]()
    except (DatasetNotFoundError, ModuleNotFoundError) as error:
        print(f"{name:30} skipped: {error}")
        continue
    if isinstance(benchmark, str):
        print(f"{name:30} {benchmark}", flush=True)
        continue
    peer_results = {
        implementation: measurements
        for implementation, measurements in cached_results.get(name, {}).items()
        if implementation != KENTROID
    }
    results = run_benchmark(benchmark, options.seconds, skip=peer_results) | peer_results
    print(format_result(name, results, benchmark.cost_baselines), flush=True)
    if options.table:
        write_result(options.table, name, results, benchmark.cost_baselines)
    if options.save:
        with options.save.open("a") as file:
            entry = {"cell": name, "results": results, "yardsticks": benchmark.cost_baselines}
            print(json.dumps(entry), file=file)
