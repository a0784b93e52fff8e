"""Each stated limit refuses quickly and in little memory, and `auto` chooses by predicted cost."""

import subprocess
import sys

import numpy as np
import pytest

import shtarkov

# A call past each limit, and words of its refusal.
PAST_LIMITS = {
    "regret(rows(63, 2), 1, method='enumerate')": "limit of 62 rows",
    "regret(rows(55, 3), 1, method='enumerate')": "would take about",
    "regret(rows(2001, 2), 1, method='count')": "2000 distinct rows",
    "regret(rows(100, 31) > 0, 1, method='count')": "limit of 30",
    "regret(rows(5000, 8) > 0, 1, method='count')": "table of",
    "regret(rows(100, 5), 1, method='fourier')": "at most 4 weights",
    "regret(rows(100, 2), radius=1, method='fourier')": "not a radius",
    "regret(rows(1_000_001, 1), 1, method='sample')": "1,000,000",
    "regret(rows(2002, 2001), 1, method='sample')": "2,000",
    "regret(rows(500, 20), 1, tol=1e-7)": "no method reaches",
    "code_length(rows(2002, 2001), np.arange(2002) % 2, 1)": "2,000",
    "NMLPredictor(rows(300, 201), 1)": "200",
    "select(rows(1_000_001, 1), np.arange(1_000_001) % 2)": "1,000,000",
    "select(rows(10, 200), np.arange(10) % 2, groups=[0] * 200)": "199",
    "polarizer.regret(rows(37, 1), method='enumerate')": "36",
    "polarizer.regret(rows(1_000_001, 1))": "1,000,000",
    "theory.log_expected_sum(1e13, 2, 1)": "T must be at most",
    "theory.asymptotic_regret(100, 10_001, 1)": "d must be at most",
    "theory.random_design(1e9, 10)": "",
}

UNDER_A_CAP = """
import resource, sys, numpy as np, shtarkov
from shtarkov import NMLPredictor
from shtarkov import code_length
from shtarkov import polarizer
from shtarkov import regret
from shtarkov import select
from shtarkov import theory

def rows(size, d):
    return np.random.default_rng(0).normal(size=(size, d))

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, resource.RLIM_INFINITY))
resource.setrlimit(resource.RLIMIT_CPU, (60, resource.RLIM_INFINITY))
for call in sys.argv[1:]:
    try:
        print("answered", eval(call))
    except (shtarkov.LimitError, shtarkov.ToleranceError) as error:
        print("refused", repr(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_each_limit_refuses_under_a_cap_on_memory_and_time(monkeypatch):
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(variable, "1")  # each thread reserves address space
    output = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP, *PAST_LIMITS], text=True)
    for (call, words), line in zip(PAST_LIMITS.items(), output.splitlines(), strict=True):
        assert line.startswith("refused") and words in line, (call, line)


def rows(size, d):
    return np.random.default_rng(0).normal(size=(size, d))


def test_a_run_of_days_is_refused_with_its_time_and_a_method_that_serves():
    with pytest.raises(
        shtarkov.LimitError, match=r"about \S+ days.*checkpoint=.*method='\w+' serv"
    ):
        shtarkov.regret(rows(48, 3), 0.5, method="enumerate")


@pytest.mark.parametrize(
    ("X", "options", "method"),
    [
        (rows(16, 4), {"epsilon": 0.5}, "enumerate"),
        (rows(300, 2) > 0, {"epsilon": 0.5}, "count"),
        (rows(1000, 1), {"epsilon": 0.5}, "fourier"),
        (rows(1000, 1), {"radius": 2}, "sample"),
        (rows(45, 6), {"epsilon": 0.5}, "sample"),
    ],
)
def test_auto_takes_the_most_accurate_quick_method(X, options, method):
    assert shtarkov.regret(X, rng=0, **options).method == method


def test_auto_never_starts_a_run_of_hours():
    with pytest.raises(
        shtarkov.ToleranceError, match=r"enumerate' would take about \S+ (hours|days)"
    ):
        shtarkov.regret(rows(44, 6), 0.5, tol=1e-9)
