"""What must hold of the answers of each public function on one awkward problem."""

import math
from functools import cached_property, partial

import numpy as np

import shtarkov
from shtarkov import Estimate
from shtarkov._regret.choice import predicted_seconds
from shtarkov._regret.problem import Problem

from .identities import IDENTITIES, at_most
from .problems import MIXED, awkward_labels, awkward_problem, column_problem

# One problem in this many is long, integrated, or given to the other functions.
LONG_EVERY, FOURIER_EVERY, FITTED_EVERY = 101, 7, 64
AFFORDABLE_SECONDS = 0.02  # a call predicted to last longer is skipped
SAMPLED_TOL = 0.05


class Case:
    """One problem. Each check is a method that asserts what must hold of its answer."""

    def __init__(self, kind, seed):
        self.kind, self.seed, long = kind, seed, seed % LONG_EVERY == 0
        if kind == MIXED:
            self.X, self.options = awkward_problem(seed, *(200, 3) if long else (12, 6))
        else:
            self.X, self.options = column_problem(kind, seed, 16 if long else 10)
        self.y = awkward_labels(self.X, seed)
        self.intercept, self.epsilon = self.options["intercept"], self.options.get("epsilon")

    @cached_property
    def problem(self):
        return Problem.checked(self.X, self.epsilon, self.options.get("radius"), self.intercept)

    def regret(self, method, shuffled=False):
        X, rng = self.X, np.random.default_rng(self.seed)
        if shuffled:  # the same sum, rounded differently
            X = rng.permutation(rng.permutation(X), axis=1) * rng.choice([-1, 1], X.shape[1])
        tol = SAMPLED_TOL if method == "sample" else None
        result = shtarkov.regret(X, method=method, tol=tol, rng=rng, **self.options)
        assert 0 <= result.value <= len(X) * math.log(2) + result.error, result
        assert 0 <= result.error <= (tol or 0.02), result
        return result

    def code_length(self):
        length = shtarkov.code_length(self.X, self.y, rng=self.seed, **self.options)
        assert -length.error <= length.fit <= len(self.X) * math.log(2) + length.error, length
        assert length.error < 0.03, length
        return Estimate(length.complexity, length.error, length.method)

    def identity(self, whole):
        """Check the first identity that applies, from one that the seed picks."""
        first = self.seed % len(IDENTITIES)
        for identity in IDENTITIES[first:] + IDENTITIES[:first]:
            if identity(self.X, self.options, whole, _enumerated) is not False:
                return

    def predictor(self):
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

    def mdl(self):
        epsilon = "auto" if self.epsilon is None else self.epsilon
        model = shtarkov.MDLLogisticRegression(epsilon, self.intercept, self.seed % 3 > 0)
        self._check_fit(model)
        _check_probabilities(model.predict_proba_nml(self.X))
        regrets = model.predict_regret(self.X)
        assert ((regrets >= -1e-9) & (regrets <= math.log(2) + 1e-9)).all(), regrets

    def constrained(self):
        radius = self.options.get("radius")
        model = shtarkov.ConstrainedLogisticRegression(radius or "auto", self.intercept)
        self._check_fit(model)
        assert model.norm_ <= (radius or math.inf) * (1 + 1e-9), model.norm_
        loss = -model.predict_log_proba(self.X)[np.arange(len(self.y)), self.y * 1].sum()
        # Huge coefficients that cancel carry a score only to their own rounding: a stated limit.
        rounding = 1e-14 * (np.abs(self.X) @ np.abs(model.coef_[0])).sum()
        assert loss <= len(self.y) * math.log(2) + 1e-6 + rounding, loss

    def select(self):
        selection = shtarkov.select(self.X, self.y, rng=self.seed)
        lengths = [candidate.code_length for candidate in selection.ranking]
        assert np.isfinite(lengths).all() and lengths == sorted(lengths), selection

    def separation(self):
        found = shtarkov.separation(self.X, self.y, self.intercept)
        assert (found.kind == "none") == (not found.infinite), found
        if found.direction is not None:
            X = np.column_stack([np.ones(len(self.X))] * self.intercept + [self.X])
            terms = np.where(self.y, 1, -1)[:, None] * X * found.direction
            margins, slack = terms.sum(axis=1), 1e-9 * np.abs(terms).max()
            assert (margins >= -slack).all() and margins.max() > 0, margins

    def diagnose(self):
        report = shtarkov.diagnose(self.X, self.y, self.intercept, rng=self.seed)
        assert not np.isnan(report.margins).any() and "nan" not in repr(report), report
        assert np.isfinite(report.margins).all() or report.separation.kind != "none", report

    def infer(self):
        result = shtarkov.infer(self.X, self.y, intercept=self.intercept)
        kept = ~np.isnan(result.coef)
        low, coef, high = result.low[kept], result.coef[kept], result.high[kept]
        assert np.isfinite([low, high]).all() and (low <= coef).all() and (coef <= high).all(), (
            result
        )
        assert ((result.p_value[kept] >= 0) & (result.p_value[kept] <= 1)).all(), result

    def compare(self):
        models = {"first": [0], "all": list(range(self.X.shape[1]))}
        lengths = shtarkov.compare(self.X, self.y, models, rng=self.seed).code_length
        assert np.isfinite(lengths).all() and lengths[0] <= lengths[1], lengths

    def separable_labelings(self):
        if len(self.X) <= 12:
            separable = shtarkov.theory.separable_labelings(self.X, self.intercept)
            at_most(separable, shtarkov.regret(self.X, 0, intercept=self.intercept))

    def polarizer(self):
        angles = self.X[:12, 0]
        exact = shtarkov.polarizer.regret(angles)
        assert math.log(2) <= exact.value + exact.error, exact
        assert exact.value - exact.error <= len(angles) * math.log(2), exact

    def theory(self):
        (size, d), theory = self.X.shape, shtarkov.theory
        epsilon = self.epsilon or self.options.get("radius", 1)
        law = ("ball", "sphere", "gaussian")[self.seed % 3]
        assert math.isfinite(theory.asymptotic_regret(size, d, epsilon, law))
        mean = theory.log_expected_sum(size, d, epsilon, law, tol=0.02)
        assert -mean.error <= mean.value <= size * math.log(2) + mean.error, mean

    def _check_fit(self, model):
        model.fit(self.X, self.y)
        assert np.isfinite(model.coef_).all() and np.isfinite(model.intercept_).all(), model.coef_
        _check_probabilities(model.predict_proba(self.X))

    def regret_calls(self, sampled):
        """The calls for the regret that the sweep can afford; a refusal costs nothing."""
        doubtful = len(self.X) > 12 or self.seed % FOURIER_EVERY == 0
        try:
            rank = self.problem.rank
        except shtarkov.LimitError:
            rank = 0
        seconds = predicted_seconds(self.problem, 1e-6) if doubtful and rank else {}
        slow = {name for name, time in seconds.items() if AFFORDABLE_SECONDS < time < math.inf}
        if len(self.X) > 12 and slow >= {name for name in seconds if seconds[name] < math.inf}:
            slow.add("auto")
        slow = slow - {"sample"} if sampled else slow | {"sample"}
        if self.seed % FOURIER_EVERY:
            slow.add("fourier")
        calls = {
            f'`regret`, `"{method}"`': partial(self.regret, method)
            for method in ("enumerate", "count", "fourier", "sample")
            if method not in slow
        }
        if "auto" not in slow:
            calls["`regret`, shuffled"] = partial(self.regret, "auto", shuffled=True)
            calls["`code_length`"] = self.code_length
        return calls

    def other_calls(self):
        return {
            "`NMLPredictor`": self.predictor,
            "`MDLLogisticRegression`": self.mdl,
            "`select`": self.select,
            "`ConstrainedLogisticRegression`": self.constrained,
            "`separation`": self.separation,
            "`diagnose`": self.diagnose,
            "`infer`": self.infer,
            "`compare`": self.compare,
            "`theory.separable_labelings`": self.separable_labelings,
            "`polarizer.regret`": self.polarizer,
            "`theory`": self.theory,
        }


def _enumerated(X, options):
    return shtarkov.regret(X, method="enumerate", **options)


def _check_probabilities(table):
    assert (table >= 0).all() and np.allclose(table.sum(axis=1), 1), table
