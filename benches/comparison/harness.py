"""Times implementations in one process, in interleaved repetitions, and records their costs."""

import ctypes
import gc
import math
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

KENTROID = "kentroid"
HEADER = (
    f"{'cell':30} {'ours ms':>9} {'MB':>5}  {'fastest peer':14} {'ms':>9} {'MB':>5} {'speed-up':>8}"
    f" {'our cost':>11} {'÷ fastest':>9} {'÷ best':>7}"
)
#: Factories by cell name. Each returns a :class:`Benchmark`, or a report that it has computed.
BENCHMARKS: dict[str, Callable[[], Any]] = {}
#: Idle OpenMP and BLAS threads busy-wait, which would slow the next implementation.
COOLDOWN_SECONDS = 0.15
MIN_REPETITION_SECONDS = 0.03
MAX_REPETITIONS = 7
#: Peers that accept no initial centers, so their cost is not comparable.
EXCLUDED_FROM_BEST_COST = ("SuperKMeans",)
HAS_GLIBC = platform.libc_ver()[0] == "glibc"


@dataclass
class Benchmark:
    #: Each takes a seed, and returns the argument of `cost`.
    implementations: dict[str, Callable[[int], Any]]
    cost: Callable[[Any], float] = lambda _: math.nan
    #: Implementations whose cost is compared, but whose time is not.
    cost_baselines: tuple[str, ...] = ()


def register_benchmarks(group, factory, cases):
    """Registers a benchmark for each ``name: arguments`` of `cases`."""
    BENCHMARKS.update({f"{group}/{name}": partial(factory, *case) for name, case in cases.items()})


def read_status_megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure_call(call):
    """Returns the result of `call`, its seconds and, with glibc, its peak extra memory in MB."""
    gc.collect()
    if HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    initial_megabytes, start = (
        read_status_megabytes("VmRSS") if HAS_GLIBC else 0,
        time.perf_counter(),
    )
    result = call()
    seconds = time.perf_counter() - start
    return (
        result,
        seconds,
        read_status_megabytes("VmHWM") - initial_megabytes if HAS_GLIBC else math.nan,
    )


def run_benchmark(benchmark, budget_seconds, skip=()):
    """Returns the median seconds, mean cost and peak memory of each implementation."""
    implementations = {
        name: call for name, call in benchmark.implementations.items() if name not in skip
    }
    times, costs = ({name: [] for name in implementations} for _ in range(2))
    memory, call_counts = {}, {}
    for name, call in implementations.items():
        # The first call is a warm-up, and is recorded only if it exceeds twice `budget_seconds`.
        result, seconds, memory[name] = measure_call(partial(call, 0))
        call_counts[name] = math.ceil(MIN_REPETITION_SECONDS / seconds)
        if seconds > 2 * budget_seconds and not getattr(call, "compiles", False):
            times[name].append(seconds)
            costs[name].append(benchmark.cost(result))
        del result
    for repetition in range(1, MAX_REPETITIONS + 1):
        for name, call in implementations.items():
            if sum(times[name]) > budget_seconds:
                continue
            time.sleep(COOLDOWN_SECONDS)
            start = time.perf_counter()
            for _ in range(call_counts[name]):
                result = call(repetition)
            times[name].append((time.perf_counter() - start) / call_counts[name])
            # A warm call can be far shorter than the first.
            call_counts[name] = math.ceil(MIN_REPETITION_SECONDS / times[name][-1])
            costs[name].append(benchmark.cost(result))
            del result
    return {
        name: [statistics.median(times[name]), statistics.fmean(costs[name]), memory[name]]
        for name in implementations
    }


def summarize_peers(results, cost_baselines):
    """Returns the fastest timed peer, or None, and the lowest cost of any peer."""
    peers = {name: measurements for name, measurements in results.items() if name != KENTROID}
    timed_peers = [name for name in peers if name not in cost_baselines]
    best_cost = min(
        (peers[name][1] for name in peers if name not in EXCLUDED_FROM_BEST_COST), default=math.nan
    )
    return min(timed_peers, key=lambda name: peers[name][0], default=None), best_cost or math.nan


def format_result(name, results, cost_baselines=()):
    seconds, cost, memory = results[KENTROID]
    text = f"{name:30} {1e3 * seconds:9.3f} {memory:5.0f}"
    fastest_peer, best_cost = summarize_peers(results, cost_baselines)
    if fastest_peer is None:
        return f"{text}  {'':39} {cost:11.6g}"
    peer_seconds, peer_cost, peer_memory = results[fastest_peer]
    return (
        f"{text}  {fastest_peer:14} {1e3 * peer_seconds:9.3f} {peer_memory:5.0f}"
        f" {peer_seconds / seconds:8.2f} {cost:11.6g} {cost / (peer_cost or math.nan):9.4f}"
        f" {cost / best_cost:7.4f}"
    )
