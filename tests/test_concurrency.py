"""Threads, workers, forks, Ctrl-C and the progress bar."""

import importlib.util
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import shtarkov
from shtarkov._base.native import LEVELS, core

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork and a pty")

PREAMBLE = """
import os, signal, threading, time, numpy as np, shtarkov
def rows(size, d):
    return np.random.default_rng(0).normal(size=(size, d))
"""
LONG = "shtarkov.regret(rows(38, 3), 0.5, method='enumerate')"


def rows(size, d):
    return np.random.default_rng(0).normal(size=(size, d))


def run(script, **streams):
    command = [sys.executable, "-c", PREAMBLE + script]
    return subprocess.run(command, check=True, timeout=100, **streams)


def answers(seed):
    X, y = shtarkov.probit.sample(200, 4, sigma=1, rng=seed)
    return (
        shtarkov.regret(X[:18], 0.5, method="enumerate"),
        shtarkov.regret(X[:, :2] > 0, 0.5, method="count"),
        shtarkov.regret(X[:, 0], 0.5, method="fourier"),
        shtarkov.code_length(X, y, 0.5, method="sample", rng=seed),
        shtarkov.select(X, y, rng=seed),
        shtarkov.diagnose(X, y, rng=seed).sigma_interval,
        shtarkov.NMLPredictor(X[:14], 0.5).predict(),
        shtarkov.MDLLogisticRegression().fit(X, y).predict_proba_nml(X).tolist(),
        shtarkov.ConstrainedLogisticRegression().fit(X, y).coef_.tolist(),
    )


def test_python_threads_get_the_serial_answers():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, range(8))) == [answers(seed) for seed in range(8)]


def test_joblib_workers_get_the_serial_answer_and_keep_to_their_limit():
    def work():
        import shtarkov._base.native

        return shtarkov._base.native.threads_for(1), shtarkov.regret(np.sin(np.arange(18)), 0.5)

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        results = joblib.Parallel(2)(joblib.delayed(work)() for _ in range(2))
    assert results == [(1, work()[1])] * 2


@pytest.mark.parametrize("limit", [1, 3])
def test_a_threadpoolctl_limit_holds_while_python_keeps_running(limit):
    def work():
        with threadpool_limits(limit, "openmp"):
            shtarkov.regret(rows(25, 3), 0.5, method="enumerate")
            return core.available_threads()

    counts, before = [], set(os.listdir("/proc/self/task"))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while not future.done():
            counts.append(len(set(os.listdir("/proc/self/task")) - before) - 1)
            time.sleep(0.001)
    # The core's threads live only during a call, so to see them at all the GIL must be free.
    assert np.median([count for count in counts if count > 0]) == future.result() <= limit


def test_a_threadpoolctl_limit_holds_round_the_first_call():
    script = """
from threadpoolctl import threadpool_limits
with threadpool_limits(1):
    shtarkov.regret([1, 2], 0.5)
    assert shtarkov._base.native.threads_for(1) == 1
"""
    run(script, env=os.environ | {"OMP_NUM_THREADS": "3"})


@pytest.mark.parametrize("call", [LONG, "shtarkov.regret(rows(14, 3), 0.5, method='enumerate')"])
def test_the_interpreter_exits_cleanly_while_a_daemon_thread_is_in_the_core(call):
    # The slow destructor keeps the process alive until the thread has asked for the GIL.
    script = f"""
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.4)
def work():
    while True:
        {call}
shtarkov.regret([1], 1)
import sys; sys.modules["slow"] = Slow()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.3)
"""
    assert run(script, stderr=subprocess.PIPE).stderr == b""


def test_the_choice_of_method_is_the_same_at_each_instruction_set():
    script = """
from shtarkov._regret.problem import Problem
from shtarkov._regret.choice import predicted_seconds
for size, d, intercept, tol in (3000, 3, False, 0.02), (301, 2, False, 1e-6), (500, 1, True, 1e-4):
    problem = Problem.checked(rows(size, d), 0.5, None, intercept)
    print(*predicted_seconds(problem, tol).values())
"""
    built = [level for level in LEVELS if importlib.util.find_spec(f"shtarkov._core_{level}")]
    forecasts = [
        run(script, env=os.environ | {"SHTARKOV_ISA": level}, stdout=subprocess.PIPE).stdout.split()
        for level in built
    ]
    for other in forecasts[1:]:
        np.testing.assert_allclose(np.array(other, float), np.array(forecasts[0], float), rtol=1e-6)


def test_a_forked_child_works_after_the_parent_used_threads():
    run("""
X = rows(20, 3)
expected = shtarkov.regret(X, 0.5, method="enumerate", threads=2)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(shtarkov.regret(X, 0.5, method="enumerate", threads=2) != expected)
assert os.wait()[1] == 0
""")


@pytest.mark.parametrize(
    "call",
    [
        lambda: shtarkov.regret(rows(38, 3), 0.5, method="enumerate", threads=1),
        lambda: shtarkov.regret(rows(1000, 3) > 0, 0.5, method="count", threads=1),
        lambda: shtarkov.regret(rows(300, 3), 0.5, method="fourier", threads=1),
        lambda: shtarkov.regret(rows(5000, 100), 0.5, tol=0.005, threads=1),
        lambda: shtarkov.select(X := rows(50_000, 150), X.sum(axis=1) > 0, threads=1),
        lambda: shtarkov.MDLLogisticRegression().fit(X := rows(8000, 600), X[:, :100].argmax(1)),
        lambda: shtarkov.diagnose(rows(20_000, 100), np.arange(20_000) % 2),
        lambda: shtarkov.NMLPredictor(rows(3000, 150), 0.5).play(np.arange(3000) % 2),
        lambda: shtarkov.polarizer.regret(rows(34, 1), method="enumerate", threads=1),
        lambda: shtarkov.theory.average_regret(200, 10, 0.1, tol=1e-3),
    ],
    ids=[
        "enumerate",
        "count",
        "fourier",
        "sample",
        "select",
        "classifier",
        "diagnose",
        "predictor",
        "polarizer",
        "theory",
    ],
)
def test_ctrl_c_stops_a_long_call_within_a_second_of_work(call):
    # Both clocks count processor time, so a busy machine changes nothing.
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    started = time.process_time()
    try:
        with threadpool_limits(1), pytest.raises(KeyboardInterrupt):
            started = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, 0.15)
            call()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert time.process_time() - started < 1.15


@pytest.mark.parametrize(("columns", "after"), [(3000, 0.05), (1900, 1.0)])
def test_ctrl_c_stops_a_large_table_in_its_refusal_or_its_reduction(columns, after):
    # In a process of its own, since the abandoned eigenproblem runs on for a while.
    run(f"""
X = rows(3000, {columns})
signal.signal(signal.SIGPROF, signal.default_int_handler)
started = time.process_time()
try:
    signal.setitimer(signal.ITIMER_PROF, {after})
    shtarkov.regret(X, 0.5, threads=1)
except KeyboardInterrupt:
    assert time.process_time() - started < {after} + 1
else:
    raise AssertionError("it was not interrupted")
""")


def shown(reader, writer, seconds):
    """What a long call has written to stderr after so many seconds."""
    stop = f"threading.Timer({seconds}, os._exit, [0]).start()"
    run(f"shtarkov.regret([1], 1)\n{stop}\n{LONG}", stderr=writer)
    os.close(writer)
    with open(reader, "rb", buffering=0) as stream, suppress(OSError):  # an empty pty raises
        return stream.read(2**16)
    return b""


def terminal():
    import termios

    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (24, 80))
    return reader, writer


def test_the_bar_shows_in_a_terminal_after_two_seconds_and_never_in_a_log():
    with ThreadPoolExecutor(3) as pool:
        early = pool.submit(shown, *terminal(), 1.5)
        late = pool.submit(shown, *terminal(), 5)
        log = pool.submit(shown, *os.pipe(), 3.5)
    assert early.result() == log.result() == b""
    assert b"%|" in late.result()


def test_a_cap_on_memory_gives_an_answer_or_an_error_and_never_ends_the_process():
    """The caps leave room for no thread's stack, for one, and for some of the eight."""
    script = """
import resource
X = rows(2000, 40)
y = X[:, 0] > rows(2000, 1)[::-1, 0]
expected = shtarkov.infer(X, y, threads=1).low
for megabytes in 1, 12, 30:
    if os.fork() == 0:
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20,) * 2)
        try:
            os._exit(not (shtarkov.infer(X, y, threads=8).low == expected).all())
        except MemoryError as error:
            os._exit("bad_alloc" in str(error))
    assert os.wait()[1] == 0, megabytes
"""
    run(script)
