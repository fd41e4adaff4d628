"""Threads, signals, forks and memory. Tests that alter process state use a subprocess."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import joblib
import numpy as np
import pytest
import threadpoolctl

from kentroid import (
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    _kentroid,
    pairwise_distances,
    silhouette_score,
)
from kentroid._job import create_job

X = np.round(3 * np.random.default_rng(0).normal(size=(6000, 20)))
CALLS = {
    estimator_class.__name__: lambda rows, estimator_class=estimator_class: (
        estimator_class(4, n_init=1, random_state=0).fit(rows).inertia_
    )
    for estimator_class in (KMeans, KMedoids, KModes, KPrototypes)
} | {
    "distances": lambda rows: pairwise_distances(rows, rows[:200]).sum(),
    "silhouette": lambda rows: silhouette_score(rows[:1500], np.arange(len(rows[:1500])) % 3),
}
PRELUDE = f"""
import os, signal, sys, threading, time
import numpy as np, psutil
from kentroid import *
sys.path.insert(0, {os.path.dirname(__file__)!r})
from test_runtime import CALLS, X
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and rlimits")


def run_script(script, launcher=(), **variables):
    """Run `script` in a subprocess and return its stdout tokens. The timeout catches hangs."""
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    process = subprocess.run(
        [*launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.split()


@linux_only
def test_sigint_interrupts_any_call_and_next_call_succeeds():
    # Each call would exceed the timeout. The timer thread runs only if the GIL is released.
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = np.tile(X, (100, 1)) + np.random.default_rng(0).integers(9, size=(600_000, 1))
        for n_jobs in (1, 2):
            calls = [
                lambda cls=cls: cls(50, n_init=10**6, n_jobs=n_jobs).fit(X)
                for cls in (KMeans, KMedoids, KModes, KPrototypes)
            ] + [
                lambda: KMedoids(50, method="pam", n_jobs=n_jobs).fit(rows),
                lambda: KMedoids(50, metric=lambda a, b: abs(a - b).sum(), n_jobs=n_jobs).fit(rows),
                lambda: silhouette_score(rows, np.arange(len(rows)) % 3, n_jobs=n_jobs),
            ]
            for call in calls:
                threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
                try:
                    call()
                except KeyboardInterrupt:
                    print(CALLS["KMeans"](X))
    """
    assert run_script(script) == [str(CALLS["KMeans"](X))] * 14


@linux_only
def test_fork_after_parallel_fit():
    script = """
        expected = [call(X) for call in CALLS.values()]
        if (child := os.fork()) == 0:
            signal.alarm(100)
            os._exit([call(X) for call in CALLS.values()] != expected)
        print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == ["0"]


@pytest.mark.parametrize("name", CALLS)
def test_concurrent_calls_from_python_threads(name):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(CALLS[name], [X] * 3)) == [CALLS[name](X)] * 3


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KModes, KPrototypes])
def test_concurrent_predict_on_shared_model(estimator_class):
    model = estimator_class(4, n_init=1, random_state=0).fit(X)
    with ThreadPoolExecutor(4) as pool:
        assert (np.array(list(pool.map(model.predict, [X] * 8))) == model.labels_).all()


def test_joblib_workers():
    tasks = (joblib.delayed(call)(X) for call in CALLS.values())
    assert joblib.Parallel(2)(tasks) == [call(X) for call in CALLS.values()]


@pytest.fixture
def core_count(monkeypatch):
    for variable in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    return _kentroid.get_available_threads()


def get_thread_count(n_jobs=None):
    return create_job(n_jobs, np.inf).threads


def test_n_jobs_follows_joblib_convention(core_count):
    assert core_count <= joblib.cpu_count()
    assert list(map(get_thread_count, (None, -1, -2, -999, 3))) == [
        core_count,
        core_count,
        max(1, core_count - 1),
        1,
        3,
    ]


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"])
def test_environment_variables_limit_only_default_thread_count(core_count, monkeypatch, variable):
    for text, expected in [
        ("1", 1),
        ("1,4", 1),
        ("0", core_count),
        ("", core_count),
        ("many", core_count),
    ]:
        monkeypatch.setenv(variable, text)
        assert (get_thread_count(), get_thread_count(2), get_thread_count(-1)) == (
            expected,
            2,
            core_count,
        )


def test_threadpoolctl_limit_applies_only_within_context(core_count, monkeypatch):
    with threadpoolctl.threadpool_limits(1):
        assert (get_thread_count(), get_thread_count(2)) == (1, 2)
    assert get_thread_count() == core_count
    with monkeypatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        threadpoolctl.threadpool_limits(2).restore_original_limits()
    assert get_thread_count() == core_count


def test_overlapping_threadpoolctl_contexts_restore_thread_count(core_count):
    with ThreadPoolExecutor(1) as executor:
        openmp_limit = threadpoolctl.threadpool_limits(1, "openmp")
        # This limit does not apply to kentroid, but on exit it restores the count it reads now.
        blas_limit = executor.submit(threadpoolctl.threadpool_limits, 1, "blas").result()
        assert (get_thread_count(), executor.submit(get_thread_count).result()) == (1, core_count)
        openmp_limit.restore_original_limits()
        executor.submit(blas_limit.restore_original_limits).result()
        assert (get_thread_count(), executor.submit(get_thread_count).result()) == (
            core_count,
            core_count,
        )


@linux_only
def test_thread_limit_of_one_starts_no_threads():
    script = """
        before = psutil.Process().num_threads()
        for call in CALLS.values():
            call(X)
        print(psutil.Process().num_threads() - before)
    """
    assert run_script(script, OMP_NUM_THREADS="1") == ["0"]


ESTIMATOR_NAMES = ("KMeans", "KMedoids", "KModes", "KPrototypes")
OVERSIZED_CALLS = [
    "pairwise_distances(rows)",
    "pairwise_distances(rows, metric='gower')",
    "silhouette_score(huge, [0, 1])",
    "KMeans(900).fit(wide)",
    "KMedoids(900).fit(wide)",
    "KMeans(5000, n_init=1).fit(wide[np.arange(5000) % 900, :10**6])",
    *(f"{estimator_class}().fit(huge)" for estimator_class in ESTIMATOR_NAMES),
    *(
        f"make_large_model({estimator_class}).transform(rows)"
        for estimator_class in ESTIMATOR_NAMES
    ),
]


@pytest.fixture(scope="module")
def oversized_call_exit_codes():
    """Return each call's exit code under a memory limit. Each runs in a fork, in case it aborts."""
    script = f"""
        import re, resource
        from scipy import sparse
        rows = np.random.default_rng(0).normal(size=(200_000, 2))
        wide = sparse.csr_array((np.ones(900), np.arange(900), np.arange(901)), (900, 10**8))
        huge = np.broadcast_to(1.0, (10**9, 2))
        def make_large_model(cls):
            model = cls(2, random_state=0).fit(rows[:50])
            model.cluster_centers_ = rows[:5000]
            return model
        for request in {OVERSIZED_CALLS}:
            if (child := os.fork()) == 0:
                signal.alarm(60)
                expected = CALLS["KMeans"](X)
                cap = psutil.Process().memory_info().vms + 2**29
                resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
                try:
                    eval(request)
                except MemoryError as error:
                    has_size = re.search(r"[0-9.] ?([MGT]i?B|bytes)", str(error))
                    os._exit(0 if has_size and CALLS["KMeans"](X) == expected else 2)
                os._exit(3)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    """
    return dict(zip(OVERSIZED_CALLS, run_script(script), strict=True))


@linux_only
@pytest.mark.parametrize("call", OVERSIZED_CALLS)
def test_oversized_allocation_raises_memory_error_with_size(oversized_call_exit_codes, call):
    assert oversized_call_exit_codes[call] == "0"


@linux_only
def test_allocation_beyond_cgroup_limit_raises_memory_error():
    # The script mounts mock cgroup files inside a private mount namespace.
    launcher = ["unshare", "--map-root-user", "--mount"]
    mount = ["mount", "-t", "tmpfs", "mock", "/sys/fs/cgroup"]
    if not shutil.which("unshare") or subprocess.run(launcher + mount, check=False).returncode:
        pytest.skip("needs a private mount namespace")
    script = f"""
        import pathlib, subprocess
        def read_fields(name, separator):
            return [line.split(separator) for line in open(name).read().splitlines()]
        mounts = [pathlib.Path(mount[4]) for mount in read_fields("/proc/self/mountinfo", " ")]
        mounts = [path for path in mounts if path.is_relative_to("/sys/fs/cgroup")]
        groups = [group[2].lstrip("/") for group in read_fields("/proc/self/cgroup", ":")]
        subprocess.run({mount}, check=True)

        def write_mock_cgroup(limit, resident):
            # Cached files fill the rest of the limit, and must not count.
            files = dict.fromkeys(["max", "current", "limit_in_bytes", "usage_in_bytes"], limit)
            files["stat"] = f"anon {{resident}}\\ntotal_rss {{resident}}"
            for mount in mounts:
                for group in map(pathlib.Path, groups):
                    for directory in (group, *group.parents):
                        (mount / directory).mkdir(parents=True, exist_ok=True)
                        for name, value in files.items():
                            (mount / directory / f"memory.{{name}}").write_text(f"{{value}}\\n")

        rows = np.random.default_rng(0).normal(size=(1_000_000, 2))
        model = KMeans(8, n_init=1, max_iter=1, refine=False)
        for resident in (2**20, 2**30 - 2**20):
            write_mock_cgroup(2**30, resident)
            for call in (
                lambda: model.fit(rows),
                lambda: model.transform(rows),
                lambda: pairwise_distances(rows[:3000]),
                lambda: CALLS["KMeans"](X),
            ):
                try:
                    call()
                    print("ran")
                except MemoryError:
                    print("refused")
    """
    assert run_script(script, launcher) == ["ran"] * 4 + ["refused"] * 3 + ["ran"]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("value", [1e3, np.nan, np.inf, 1e300])
def test_concurrently_mutated_input_returns_or_raises_value_error(name, value):
    rows, stop_event = X[:3000].copy(), threading.Event()

    def mutate_rows():
        while not stop_event.wait(0.0005):
            rows[::7] = X[:3000:7] if rows[0, 0] != X[0, 0] else value

    writer = threading.Thread(target=mutate_rows)
    writer.start()
    try:
        for _ in range(2):
            with suppress(ValueError, Warning):
                CALLS[name](rows)
    finally:
        stop_event.set()
        writer.join()
    assert np.isfinite(CALLS[name](X[:100]))


@linux_only
def test_repeated_fits_do_not_leak_memory_or_threads():
    script = """
        import gc
        def measure_usage(rounds):
            for _ in range(rounds):
                for cls in (KMeans, KMedoids, KModes, KPrototypes):
                    rows = X[: 200 if cls is KMedoids else 700].copy()
                    cls(2, n_init=1, max_iter=2, init=rows[:2], n_jobs=2).fit(rows)
                silhouette_score(pairwise_distances(rows[:300]), np.arange(300) % 2)
            gc.collect()
            return np.array([psutil.Process().memory_info().rss, psutil.Process().num_threads()])
        print(*-(measure_usage(20) - measure_usage(250)))
    """
    rss_growth, thread_growth = map(int, run_script(script))
    assert rss_growth < 8 * 2**20
    assert thread_growth <= 0
