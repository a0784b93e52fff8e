"""Awkward problems through every public function, each answer checked against the others."""

import math
import signal
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import binom
from threadpoolctl import threadpool_limits

import shtarkov
from bench.awkward import awkward_labels, awkward_problem
from bench.harness import write_table
from shtarkov import Estimate
from shtarkov._regret.problem import Problem
from shtarkov._regret.regret import predicted_seconds

PROBLEMS = 10_000
LONG_EVERY, SAMPLED_EVERY, FOURIER_EVERY, FITTED_EVERY = 101, 5, 7, 16
# Processor seconds: a call that lasts longer is cut off; one predicted to last longer is skipped.
_PATIENCE, _AFFORDABLE = 2.0, 0.02
_SAMPLED_TOL = 0.05

# Words of a message, and the kind of refusal that they mark. Any other error is a fault.
_REFUSALS = {
    "rounding": "rounding exceeds `tol`",
    "did not converge": "a fit did not converge",
    "outweigh": "weights too uneven to sample",
    "could not reach": "`tol` out of reach",
    "cannot serve": "outside the method's scope",
    "certificate": "no certificate",
    "only one class": "one class",
    "no column that varies": "no column varies",
    "classes are separated": "separated at `epsilon=0`",
}


@dataclass
class Tally:
    """The outcomes of each kind of call, the comparisons made, and whatever went wrong."""

    outcomes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    faults: list[tuple[str, int, str]] = field(default_factory=list)
    slow: list[tuple[str, int]] = field(default_factory=list)
    pairs: int = 0
    intervals: int = 0
    misses: list[int] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        for name, counts in other.outcomes.items():
            self.outcomes[name] += counts
        for name in ("faults", "slow", "pairs", "intervals", "misses"):
            setattr(self, name, getattr(self, name) + getattr(other, name))

    @property
    def covers(self) -> bool:
        """Could 99% intervals miss this often, with a chance of at least one in a hundred?"""
        return bool(len(self.misses) <= binom.ppf(0.99, self.intervals, 0.01))


class Case:
    """One problem. Each check is a method that asserts what must hold of its answer."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.X, self.options = awkward_problem(seed, *(12, 6) if seed % LONG_EVERY else (200, 3))
        self.y = awkward_labels(self.X, seed)
        self.intercept, self.epsilon = self.options["intercept"], self.options.get("epsilon")

    @cached_property
    def problem(self) -> Problem:
        return Problem.checked(self.X, self.epsilon, self.options.get("radius"), self.intercept)

    def regret(self, method: str, shuffled: bool = False) -> Estimate:
        X, rng = self.X, np.random.default_rng(self.seed)
        if shuffled:  # the same sum, rounded differently
            X = rng.permutation(rng.permutation(X), axis=1) * rng.choice([-1, 1], X.shape[1])
        tol = _SAMPLED_TOL if method == "sample" else None
        result = shtarkov.regret(X, method=method, tol=tol, rng=rng, **self.options)
        assert 0 <= result.value <= len(X) * math.log(2) + result.error, result
        assert 0 <= result.error <= (tol or 0.02), result
        return result

    def code_length(self) -> Estimate:
        length = shtarkov.code_length(self.X, self.y, rng=self.seed, **self.options)
        assert -length.error <= length.fit <= len(self.X) * math.log(2) + length.error, length
        assert length.error < 0.03, length
        return Estimate(length.complexity, length.error, length.method)

    def predictor(self) -> None:
        predictor = shtarkov.NMLPredictor(self.X, self.epsilon or 0, self.intercept, self.seed)
        loss = 0.0
        for label in self.y:
            one = predictor.predict()
            assert 0 < one < 1, one
            loss -= math.log(one if label else 1 - one)
            predictor.update(label)
        if len(self.X) <= 12:
            length = shtarkov.code_length(
                self.X, self.y, self.epsilon or 0, intercept=self.intercept
            )
            assert abs(loss - length.value) <= 1e-7 + 2 * length.error, (loss, length)

    def mdl(self) -> None:
        epsilon = "auto" if self.epsilon is None else self.epsilon
        model = shtarkov.MDLLogisticRegression(epsilon, self.intercept, self.seed % 3 > 0)
        self._check_fit(model)
        _check_probabilities(model.predict_proba_nml(self.X))
        regrets = model.predict_regret(self.X)
        assert ((regrets >= -1e-9) & (regrets <= math.log(2) + 1e-9)).all(), regrets

    def constrained(self) -> None:
        radius = self.options.get("radius")
        model = shtarkov.ConstrainedLogisticRegression(radius or "auto", self.intercept)
        self._check_fit(model)
        assert model.norm_ <= (radius or math.inf) * (1 + 1e-9), model.norm_
        loss = -model.predict_log_proba(self.X)[np.arange(len(self.y)), self.y * 1].sum()
        # Huge coefficients that cancel carry a score only to their own rounding: a stated limit.
        rounding = 1e-14 * (np.abs(self.X) @ np.abs(model.coef_[0])).sum()
        assert loss <= len(self.y) * math.log(2) + 1e-6 + rounding, loss

    def select(self) -> None:
        selection = shtarkov.select(self.X, self.y, rng=self.seed)
        lengths = [candidate.code_length for candidate in selection.ranking]
        assert np.isfinite(lengths).all() and lengths == sorted(lengths), selection

    def separation(self) -> None:
        found = shtarkov.separation(self.X, self.y, self.intercept)
        assert (found.kind == "none") == (not found.infinite), found
        if found.direction is not None:
            X = np.column_stack([np.ones(len(self.X))] * self.intercept + [self.X])
            terms = np.where(self.y, 1, -1)[:, None] * X * found.direction
            margins, slack = terms.sum(axis=1), 1e-9 * np.abs(terms).max()
            assert (margins >= -slack).all() and margins.max() > 0, margins

    def diagnose(self) -> None:
        report = shtarkov.diagnose(self.X, self.y, self.intercept, rng=self.seed)
        assert np.isfinite(report.margins).all() and "nan" not in repr(report), report

    def polarizer(self) -> None:
        angles = self.X[:12, 0]
        exact = shtarkov.polarizer.regret(angles)
        assert math.log(2) <= exact.value + exact.error, exact
        assert exact.value - exact.error <= len(angles) * math.log(2), exact

    def theory(self) -> None:
        (size, d), theory = self.X.shape, shtarkov.theory
        epsilon = self.epsilon or self.options.get("radius", 1)
        law = ("ball", "sphere", "gaussian")[self.seed % 3]
        assert math.isfinite(theory.asymptotic_regret(size, d, epsilon, law))
        mean = theory.log_expected_sum(size, d, epsilon, law, tol=0.02)
        assert -mean.error <= mean.value <= size * math.log(2) + mean.error, mean

    def _check_fit(self, model: Any) -> None:
        model.fit(self.X, self.y)
        assert np.isfinite(model.coef_).all() and np.isfinite(model.intercept_).all(), model.coef_
        _check_probabilities(model.predict_proba(self.X))

    def regret_calls(self) -> dict[str, Callable[[], Estimate]]:
        """The calls for the regret that the sweep can afford; a refusal costs nothing."""
        doubtful = len(self.X) > 12 or self.seed % FOURIER_EVERY == 0
        seconds = predicted_seconds(self.problem, 1e-6) if doubtful and self.problem.rank else {}
        slow = {name for name, time in seconds.items() if _AFFORDABLE < time < math.inf}
        if len(self.X) > 12 and slow >= {name for name in seconds if seconds[name] < math.inf}:
            slow.add("auto")
        slow = slow | {"sample"} if self.seed % SAMPLED_EVERY else slow - {"sample"}
        if self.seed % FOURIER_EVERY:
            slow.add("fourier")
        calls: dict[str, Callable[[], Estimate]] = {
            f'`regret`, `"{method}"`': partial(self.regret, method)
            for method in ("auto", "enumerate", "count", "fourier", "sample")
            if method not in slow
        }
        if "auto" not in slow:
            calls["`regret`, shuffled"] = partial(self.regret, "auto", shuffled=True)
            calls["`code_length`"] = self.code_length
        return calls

    def other_calls(self) -> dict[str, Callable[[], None]]:
        return {
            "`NMLPredictor`": self.predictor,
            "`MDLLogisticRegression`": self.mdl,
            "`select`": self.select,
            "`ConstrainedLogisticRegression`": self.constrained,
            "`separation`": self.separation,
            "`diagnose`": self.diagnose,
            "`polarizer.regret`": self.polarizer,
            "`theory`": self.theory,
        }


def _check_probabilities(table: Any) -> None:
    assert (table >= 0).all() and np.allclose(table.sum(axis=1), 1), table


def _hung(*_: object) -> None:
    raise TimeoutError(f"no answer in {_PATIENCE:g} s")


def _attempt(tally: Tally, name: str, seed: int, call: Callable[[], Any]) -> Any:
    result, outcome = None, "answered"
    signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
    try:
        result = call()
    except Exception as error:
        kinds = (kind for words, kind in _REFUSALS.items() if words in str(error))
        outcome = next(kinds, "fault") if isinstance(error, ValueError) else "fault"
        if isinstance(error, TimeoutError):
            outcome = f"cut off after {_PATIENCE:g} s"
            tally.slow.append((name, seed))
        elif outcome == "fault":
            tally.faults.append((name, seed, repr(error)))
    signal.setitimer(signal.ITIMER_PROF, 0)
    tally.outcomes[name][outcome] += 1
    return result


def _compare(tally: Tally, seed: int, answers: dict[str, Estimate]) -> None:
    certain = {name: result for name, result in answers.items() if result.method != "sample"}
    for (name, first), (other, second) in combinations(certain.items(), 2):
        tally.pairs += 1
        if not abs(first.value - second.value) <= first.error + second.error:
            tally.faults.append((name, seed, f"{first}, but {other} gave {second}"))
    sampled = answers.get('`regret`, `"sample"`')
    if sampled and sampled.method == "sample" and certain:
        truth = min(certain.values(), key=lambda result: result.error)
        tally.intervals += 1
        if not abs(sampled.value - truth.value) <= sampled.error + truth.error:
            tally.misses.append(seed)


def sweep(seeds: Iterable[int]) -> Tally:
    """Run the problems of these seeds. A warning counts as a fault."""
    tally = Tally()
    previous = signal.signal(signal.SIGPROF, _hung)
    with warnings.catch_warnings(action="error"), threadpool_limits(1):
        for case in map(Case, seeds):
            calls = case.regret_calls().items()
            answers = {name: _attempt(tally, name, case.seed, call) for name, call in calls}
            _compare(tally, case.seed, {name: got for name, got in answers.items() if got})
            if case.seed % FITTED_EVERY == 0:
                for name, check in case.other_calls().items():
                    _attempt(tally, name, case.seed, check)
    signal.signal(signal.SIGPROF, previous)
    return tally


def main() -> None:
    tally = Tally()
    with ProcessPoolExecutor() as pool:
        for part in pool.map(sweep, np.arange(PROBLEMS).reshape(-1, 250).tolist()):
            tally.add(part)
            for fault in part.faults:
                print(*fault, flush=True)
    rows = []
    for name, counts in tally.outcomes.items():
        others = (f"{kind}: {count}" for kind, count in counts.most_common() if kind != "answered")
        rows.append([name, counts.total(), counts["answered"], "; ".join(others)])
    note = (
        f"{PROBLEMS:,} problems of up to 12 rows; one in {LONG_EVERY} has up to 200. `sample` sees "
        f"one in {SAMPLED_EVERY}, at `tol={_SAMPLED_TOL}`, `fourier` one in {FOURIER_EVERY}, and "
        f"the functions from `NMLPredictor` down one in {FITTED_EVERY}. A method predicted to take "
        f"over {_AFFORDABLE} s is skipped. {tally.pairs:,} pairs of deterministic answers were "
        f"compared. Faults (a NaN, a warning, an impossible value, or a pair that differs by more "
        f"than its errors): {len(tally.faults)}. Of {tally.intervals:,} sampled 99% intervals, "
        f"{len(tally.misses)} missed."
    )
    write_table("stress", ["call", "problems", "answered", "not answered"], rows, note)
    print(f"cut off: {tally.slow}", f"missed: {tally.misses}", sep="\n")
    if tally.faults or not tally.covers:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
