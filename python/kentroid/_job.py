"""Threads, the instruction set and progress bars."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import threadpoolctl

from . import _kentroid
from ._core import Job
from ._params import check_integer

#: Arithmetic operations below which waking other threads takes longer than the work.
PARALLEL_WORK = 600_000
#: Threads far beyond the cores gain nothing, and the system may refuse them.
_THREADS_PER_CORE = 8


def _select_instruction_set() -> int:
    names = _kentroid.list_instruction_sets()
    requested = os.environ.get("KENTROID_SIMD", names[0])
    if requested not in names:
        raise ValueError(f"KENTROID_SIMD is {requested!r}, but this machine runs only {names}.")
    return names.index(requested)


INLINE_JOB = Job(1, _select_instruction_set())
_CHOICES = {
    "source",
    "stream",
    "weighting",
    "assignment",
    "pca_bound_is_tight",
    "center_sampling",
    "center_search",
    "many_clusters",
    "medoid_search",
    "sampled_medoid_search",
    "constrained_search",
    "site_search",
}
_INSPECTOR: ContextVar[_kentroid.Inspector | None] = ContextVar("inspector", default=None)


class _ThreadLimit(threading.local):
    """The cap that threadpoolctl has set for the calling thread, or 0 for none.

    OpenMP keeps its cap for each thread too. Every threadpoolctl block ends by restoring all the
    numbers that it read at its start, so with one cap for the process, blocks that overlap in two
    threads could leave it set permanently.
    """

    cap = 0


_LIMIT = _ThreadLimit()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl cap the pool, as it caps scikit-learn's OpenMP threads."""

    user_api = "openmp"
    internal_api = "kentroid"
    filename_prefixes = ("_kentroid",)
    check_symbols = ("PyInit__kentroid",)

    def get_num_threads(self) -> int:
        return _get_default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl ends a limit by setting the number that it read before. That is no new cap.
        _LIMIT.cap = num_threads if num_threads < _get_allowed_threads() else 0

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


@lru_cache(1)
def _count_cores_cached(process_id: int, second: int) -> int:
    return _kentroid.get_available_threads()


def _count_cores() -> int:
    """Counting reads the control group's files, so the result is cached for a second."""
    return _count_cores_cached(os.getpid(), int(time.monotonic()))


def _get_default_threads() -> int:
    return min(cap for cap in (_get_allowed_threads(), _LIMIT.cap) if cap > 0)


def _get_allowed_threads() -> int:
    # OpenMP takes a list, one number for each level of nesting.
    texts = [os.environ.get(f"{api}_NUM_THREADS", "").split(",")[0] for api in ("OMP", "RAYON")]
    caps = [int(text) for text in texts if text.strip().isdecimal()]
    return min(cap for cap in (_count_cores(), *caps) if cap > 0)


def check_n_jobs(owner: str, n_jobs: int | None) -> None:
    if n_jobs is not None:
        check_integer(owner, "n_jobs", n_jobs, "None or an int other than 0", lambda n: n != 0)


def _resolve_thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        return _get_default_threads()
    cores = _count_cores()
    return int(min(n_jobs, _THREADS_PER_CORE * cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs))


def create_job(n_jobs: int | None, work: float) -> Job:
    """The job for about this many arithmetic operations."""
    threads = 1 if work < PARALLEL_WORK else _resolve_thread_count(n_jobs)
    return Job(threads, INLINE_JOB.instruction_set, None, _INSPECTOR.get())


@contextmanager
def inspect_strategy(**forced: object) -> Iterator[_kentroid.Inspector]:
    """Records the choices of the core's strategy, and forces those that are named.

    It serves tests and benchmarks. ``src/strategy`` names the choices and their fields.
    """
    if unknown := set(forced) - _CHOICES:
        raise ValueError(f"The strategy makes no choice named {sorted(unknown)}.")
    inspector = _kentroid.Inspector(forced)
    token = _INSPECTOR.set(inspector)
    try:
        yield inspector
    finally:
        _INSPECTOR.reset(token)


@contextmanager
def show_progress(verbose: int, title: str) -> Iterator[Callable[[float], None] | None]:
    """A function that takes the fraction done, or None unless `verbose`."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm

    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1000, desc=title, bar_format=bar_format, miniters=0) as bar:

        def update_bar(fraction: float) -> None:
            bar.update(max(0, int(1000 * fraction) - bar.n))

        yield update_bar
        update_bar(1.0)
