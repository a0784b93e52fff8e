import math
import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from designs import REFERENCE, agree

import shtarkov
from shtarkov import _cpu, reference
from shtarkov._base import native as _native


def enumerated(X, epsilon=None, **options):
    return shtarkov.regret(X, epsilon, method="enumerate", **options)


@pytest.mark.parametrize("case", REFERENCE["enumerated"], ids=lambda case: case["name"])
def test_independent_values(case):
    result = enumerated(case["X"], **case["options"])
    assert abs(result.value - case["value"]) <= case["within"]
    assert result.error <= 1e-9
    assert result.method == "enumerate"


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("epsilon", [0, 1e-8, 1e-5, 1e-2, 1, 1e3, 1e6])
@pytest.mark.parametrize("d", [1, 2, 4, 7, 11])
def test_the_error_covers_the_numpy_reference(d, epsilon, intercept):
    X = np.random.default_rng(d).normal(size=(9, d))
    result = enumerated(X, epsilon, intercept=intercept)
    truth = reference.enumerate_regret(X, epsilon, intercept=intercept)
    assert abs(result.value - truth) <= result.error + 1e-13 <= 1e-9


@pytest.mark.parametrize("epsilon", [0, 1e-3])
@pytest.mark.parametrize(("d", "dummies"), [(7, 0), (10, 0), (8, 4)])
def test_barely_held_weights_from_cold_starts(d, dummies, epsilon):
    X = np.random.default_rng(d).normal(size=(12, d))
    X[:, :dummies] = X[:, :dummies] > 0.5
    result = enumerated(X, epsilon, intercept=True)
    truth = reference.enumerate_regret(X, epsilon, intercept=True)
    assert abs(result.value - truth) <= result.error + 1e-12 <= 1e-9


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("radius", [0.01, 1, 8, 200])
def test_a_ball_matches_the_numpy_reference(radius, intercept):
    X = np.random.default_rng(0).normal(size=(7, 3)) * [3, 1, 0.05]
    result = enumerated(X, radius=radius, intercept=intercept)
    truth = reference.enumerate_regret(X, radius=radius, intercept=intercept)
    assert abs(result.value - truth) <= result.error + 1e-12


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-8, 1e-11, 1e-12])
def test_each_tolerance_is_met(tol):
    X = np.random.default_rng(3).normal(size=(11, 3))
    result = enumerated(X, 0.05, tol=tol)
    assert abs(result.value - reference.enumerate_regret(X, 0.05)) <= result.error + 1e-14
    assert result.error <= tol


def high_precision_regret(X, epsilon):
    """Damped Newton on the raw columns, with enough digits that their scales do not matter."""
    with mpmath.workdps(120):
        rows, total = mpmath.matrix(X.tolist()), 0
        for bits in range(2 ** (len(X) - 1)):
            Z = mpmath.diag([1 if bits >> t & 1 else -1 for t in range(len(X))]) * rows
            w = mpmath.zeros(X.shape[1], 1)

            def objective(w, Z=Z):
                return sum(mpmath.log1p(mpmath.exp(-m)) for m in Z * w) + epsilon * (w.T * w)[0]

            while True:
                miss = mpmath.matrix([1 / (1 + mpmath.exp(m)) for m in Z * w])
                curvature = Z.T * mpmath.diag([p - p * p for p in miss]) * Z
                ascent = Z.T * miss - 2 * epsilon * w
                step = mpmath.lu_solve(curvature + 2 * epsilon * mpmath.eye(len(w)), ascent)
                if (ascent.T * step)[0] < 1e-18:
                    break
                while objective(w + step) > objective(w):
                    step /= 2
                w += step
            total += 2 * mpmath.exp(-objective(w))
        return float(mpmath.log(total))


@pytest.mark.parametrize(
    ("scales", "epsilon"),
    [([1e12, 1, 1e-12], 0.3), ([1e20, 1e20, 1e-5], 1e-11), ([1e-15, 1e-15, 1e-15], 1e-36)],
)
def test_graded_columns_against_mpmath(scales, epsilon):
    X = np.random.default_rng(5).normal(size=(4, 3)) * scales
    X[:, 1] = X[:, 0] if scales[0] == 1e20 else X[:, 1]
    result = enumerated(X, epsilon)
    assert abs(result.value - high_precision_regret(X, mpmath.mpf(epsilon))) <= result.error


@pytest.mark.parametrize(("size", "total"), [(2, 5 / 2), (4, 103 / 32), (8, 556403 / 131072)])
def test_a_column_of_ones_is_a_coin(size, total):
    for result in (enumerated(np.ones(size), 0), enumerated(np.zeros(size), 3.0, intercept=True)):
        assert abs(result.value - math.log(total)) <= result.error


def test_unbounded_weights_fit_every_labeling_at_full_rank():
    result = enumerated(np.random.default_rng(0).normal(size=(12, 500)), 0)
    assert abs(result.value - 12 * math.log(2)) <= result.error


def test_unbounded_weights_on_saturated_cells_are_coins():
    cells = np.repeat(np.eye(3), [2, 4, 8], axis=0)
    mixing = np.random.default_rng(0).normal(size=(3, 3))
    result = enumerated(cells @ mixing, 0)
    assert abs(result.value - math.log(5 / 2 * 103 / 32 * 556403 / 131072)) <= result.error


def test_a_thin_margin_beside_tied_rows_is_followed_to_infinity():
    X = np.array([[1, 0], [1, 0], [0, 1], [0, 1e-4], [0, 1e-4]]) @ [[0.6, 0.8], [-0.8, 0.6]]
    expected = math.log(5 / 2) + reference.enumerate_regret([1, 1e-4, 1e-4], 0)
    result = enumerated(X, 0)
    assert abs(result.value - expected) <= result.error


def test_pinned_weights_have_no_regret():
    X = np.arange(6.0).reshape(3, 2)
    for result in (enumerated(X, math.inf), enumerated(X, radius=0), enumerated(0 * X, 0)):
        assert result.value == 0
    assert agree(enumerated(X, radius=math.inf), enumerated(X, 0))


def test_zero_rows_cost_nothing():
    X = np.vstack([np.random.default_rng(0).normal(size=(8, 2)), np.zeros((500, 2))])
    assert agree(enumerated(X, 0.1), enumerated(X[:8], 0.1))


@pytest.mark.parametrize("options", [{"epsilon": 0.05}, {"epsilon": 0}, {"radius": 2}])
def test_the_bits_do_not_depend_on_the_threads(options):
    X = np.random.default_rng(0).normal(size=(19, 4))
    assert len({enumerated(X, threads=threads, **options) for threads in (1, 2, 3, 7)}) == 1


@pytest.mark.parametrize("level", [level for level in _native.LEVELS if _cpu.supports(level)])
def test_every_instruction_set(level):
    script = (
        "import shtarkov; from designs import REFERENCE\n"
        f"assert shtarkov.instruction_set() == {level!r}\n"
        "for case in REFERENCE['enumerated'] + REFERENCE['long'] + REFERENCE['grouped']:\n"
        "    result = shtarkov.regret(case['X'], **case['options'])\n"
        "    assert abs(result.value - case['value']) <= case['within'], case['name']\n"
        # Separable labelings drive the weights out of the range of the fast exponential.
        "import numpy as np; X = np.random.default_rng(4).normal(size=(9, 4))\n"
        "result = shtarkov.regret(X, 0, intercept=True, method='enumerate')\n"
        "truth = shtarkov.reference.enumerate_regret(X, 0, intercept=True)\n"
        "assert abs(result.value - truth) <= result.error + 1e-13\n"
    )
    environment = os.environ | {"SHTARKOV_ISA": level}
    subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=os.path.dirname(__file__), check=True
    )


def test_an_unknown_instruction_set_is_refused():
    environment = os.environ | {"SHTARKOV_ISA": "avx9"}
    script = "import shtarkov; shtarkov.regret([1], 1)"
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"SHTARKOV_ISA must be one of" in run.stderr


def test_one_huge_row_does_not_hide_the_others():
    X = np.array([[0.3], [-1.2], [0.8], [0.5], [1e9]])
    result = enumerated(X, 0.5)
    assert abs(result.value - high_precision_regret(X, mpmath.mpf(0.5))) <= result.error


@pytest.mark.parametrize(
    ("X", "epsilon"),
    [
        ([[0.3, 1], [-1.2, 2], [0.8, 1], [1e20, 3]], 0.5),
        ([[0.3, 1], [-1.2, 2], [0.8, 1], [1e-20, 3e-20]], 0),
    ],
)
def test_entries_that_rounding_would_hide_are_refused(X, epsilon):
    with pytest.raises(shtarkov.LimitError, match=r"row 3.*too far apart"):
        shtarkov.regret(X, epsilon)


def test_rounding_residues_count_as_zeros():
    X = np.array([[1, 1e-17], [1, 0], [-3e-17, 1], [0, 1], [1, 1]])
    assert agree(enumerated(X, 0), enumerated(X.round(), 0))


def test_nearly_collinear_columns_keep_their_ties():
    x, only_last = np.random.default_rng(0).integers(-9, 10, 7) / 8, np.arange(7) == 6
    result = shtarkov.regret(np.column_stack([x, x + only_last / 2**30]), 0, intercept=True)
    assert agree(result, enumerated(np.column_stack([x, only_last]), 0, intercept=True))
