"""Runs awkward problems, compares their answers with each other, and tallies what happened."""

import signal
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

from threadpoolctl import threadpool_limits

import shtarkov

from . import oracle
from .checks import FITTED_EVERY, Case
from .identities import equal
from .problems import awkward_labels, column_problem

_LONGEST_SECONDS = 5.0  # of processor time; a call that lasts longer is cut off
_ORACLE_ROWS = 5  # the oracle then takes about 50 ms
NOT_CONVERGED = "a fit did not converge"
# Words of a message, and the kind of refusal that they mark. Any other error is a fault.
_REFUSALS = {
    "rounding": "rounding exceeds `tol`",
    "did not converge": NOT_CONVERGED,
    "double precision": "scales too far apart",
    "could not reach": "`tol` out of reach",
    "cannot serve": "outside the method's scope",
    "certificate": "no certificate",
    "no coefficient": "no column varies",
    "only one class": "one class",
    "no column that varies": "no column varies",
    "classes are separated": "separated at `epsilon=0`",
}


@dataclass
class Tally:
    """The outcomes of each kind of call, the comparisons made, and whatever went wrong."""

    outcomes: defaultdict = field(default_factory=lambda: defaultdict(Counter))
    faults: list = field(
        default_factory=list
    )  # the call, the problem's kind and seed, and the error
    slow: list = field(default_factory=list)
    # Each of these counts by kind of problem.
    problems: Counter = field(default_factory=Counter)
    unconverged: Counter = field(
        default_factory=Counter
    )  # problems on which some regret was refused
    comparisons: Counter = field(default_factory=Counter)
    intervals: Counter = field(default_factory=Counter)
    misses: Counter = field(default_factory=Counter)

    def add(self, other):
        for name, counts in other.outcomes.items():
            self.outcomes[name] += counts
        for name in vars(self).keys() - {"outcomes"}:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def attempt(self, name, kind, seed, call):
        """The call's result, or the kind of its failure as text."""
        outcome = "answered"
        signal.setitimer(signal.ITIMER_PROF, _LONGEST_SECONDS)
        try:
            result = call()
        except TimeoutError:
            result = outcome = f"cut off after {_LONGEST_SECONDS:g} s"
            self.slow.append((name, kind, seed))
        except Exception as error:
            refusals = (refusal for words, refusal in _REFUSALS.items() if words in str(error))
            result = outcome = next(refusals, "fault") if isinstance(error, ValueError) else "fault"
            if outcome == "fault":
                self.faults.append((name, kind, seed, repr(error)))
        signal.setitimer(signal.ITIMER_PROF, 0)
        self.outcomes[name][outcome] += 1
        return result


def sweep(kind, seeds, oracle_seeds=(), sampled_every=5):
    """Run the problems of these seeds. A warning counts as a fault."""
    tally = Tally()
    previous = signal.signal(signal.SIGPROF, _cut_off)
    with warnings.catch_warnings(action="error"), threadpool_limits(1):
        for seed in seeds:
            _run_case(tally, Case(kind, seed), sampled=seed % sampled_every == 0)
        for seed in oracle_seeds:
            tally.attempt("against the oracle", kind, seed, partial(check_by_oracle, kind, seed))
    signal.signal(signal.SIGPROF, previous)
    return tally


def check_by_oracle(kind, seed):
    X, options = column_problem(kind, seed, _ORACLE_ROWS)
    truth = shtarkov.Estimate(oracle.regret(X, **options), oracle.ERROR, "oracle")
    for method in "enumerate", "count":
        equal(shtarkov.regret(X, method=method, **options), truth)
    y = awkward_labels(X, seed)
    length = shtarkov.code_length(X, y, **options)
    loss = oracle.least_loss(X, y, **options)
    equal(length, shtarkov.Estimate(truth.value + loss, 2 * oracle.ERROR, "oracle"))


def _run_case(tally, case, sampled):
    kind, seed = case.kind, case.seed
    results = {
        name: tally.attempt(name, kind, seed, call)
        for name, call in case.regret_calls(sampled).items()
    }
    answers = {name: result for name, result in results.items() if not isinstance(result, str)}
    certain = {name: result for name, result in answers.items() if result.method != "sample"}
    for (name, first), (other, second) in combinations(certain.items(), 2):
        tally.comparisons[kind] += 1
        if not abs(first.value - second.value) <= first.error + second.error:
            tally.faults.append((name, kind, seed, f"{first}, but {other} gave {second}"))
    tally.problems[kind] += 1
    tally.unconverged[kind] += NOT_CONVERGED in results.values()
    if certain:
        truth = min(certain.values(), key=lambda result: result.error)
        if len(case.X) <= 12:
            tally.attempt("an identity", kind, seed, partial(case.identity, truth))
        if drawn := answers.get('`regret`, `"sample"`'):
            tally.intervals[kind] += 1
            tally.misses[kind] += not abs(drawn.value - truth.value) <= drawn.error + truth.error
    if seed % FITTED_EVERY == 0:
        for name, check in case.other_calls().items():
            tally.attempt(name, kind, seed, check)


def _cut_off(*_):
    raise TimeoutError
