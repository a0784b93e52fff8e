"""A sum of sampled parts: its interval, and how many more draws each part gets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import LONGEST_UNASKED, ToleranceError, duration, long_run_advice
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._regret.problem import Problem
from shtarkov._regret.sample.draws import Ledger
from shtarkov._regret.sample.interval import QUANTILE, Mean, log_hypot
from shtarkov._run.shards import Runner

DEFAULT_TOL = 0.02
# With no tol, a call stops short of the default once it has spent this much work, if its error is
# then under this share of its value. Large problems get more work, in proportion to T d^2.
_STOPS = ((2.0, 0.0045), (13.0, 0.019), (75.0, math.inf))
_USUAL_SIZE = 1e7
# An error that is small enough at the first stop, however small the value.
_SMALL_ERROR = 0.045
# No interval is trusted on fewer equally weighted draws than this, until the first stop.
FEWEST_EFFECTIVE = 256
_FEWEST_RECORDS, _USUAL_RECORDS = 64, 20_000
_SURPLUS = 1.1  # aiming past the need usually saves a further stage
_MOST_GROWTH = 3  # a variance from few draws is too rough to plan further ahead
_LARGEST_FIXED_SHARE = 0.9  # of an error; past it, more draws are of no use
_WITHIN_REACH = 600.0  # seconds, for advice


class Goal(NamedTuple):
    """When to stop drawing."""

    tol: float
    is_strict: bool  # was it asked for, so that no budget ends the run?
    work_scale: float

    @staticmethod
    def of(tol: float | None, size: int, rank: int, share: float = 1) -> "Goal":
        """For a sum that gets this share of the call's budget."""
        return Goal(tol or DEFAULT_TOL, tol is not None, max(size * rank**2 / _USUAL_SIZE, share))

    def budget(self, stop: int = 0) -> float:
        return _STOPS[stop][0] * self.work_scale

    def next_stop(self, estimate: Estimate) -> float:
        """The work at which a call with this result so far would end."""
        if self.is_strict:
            return math.inf
        wanted = (max(share * estimate.value, _SMALL_ERROR) for _, share in _STOPS)
        return self.budget(next(i for i, error in enumerate(wanted) if not estimate.error > error))


def sum_blocks(
    blocks: list[Problem],
    tol: float | None,
    runner: Runner,
    reach: Callable[[Problem, Goal, Runner], Estimate],
) -> Estimate:
    """The sum of what ``reach`` gives for each block. Independent errors add in squares."""
    results = []
    for block in blocks:
        goal = Goal.of(tol, block.data.size, block.rank, 1 / len(blocks))
        results.append(reach(block, goal._replace(tol=goal.tol / math.sqrt(len(blocks))), runner))
    error = math.hypot(*(result.error for result in results))
    return Estimate(math.fsum(result.value for result in results), error, "sample")


def draws_needed(variance: float, error: float) -> float:
    return max(variance * (QUANTILE / max(error, 1e-100)) ** 2, FEWEST_EFFECTIVE * (1 + variance))


@dataclass
class Part:
    """A sampled part of the sum. Each record is the mean of ``group`` draws.

    ``draw(count, group)`` gives records that start with the log weight and its relative error.
    """

    draw: Callable[[int, int], Floats]
    work: float  # of one draw
    log_guess: float  # the pilot's mean weight
    variance: float  # and the relative variance of one
    # If the records go on with an allowance for the other part, over this one: the pilot's.
    allowance: float | None = None
    group: int = 1
    records: Floats = field(default_factory=lambda: np.empty((0, 0)))
    mean: Mean = field(init=False)

    @property
    def spent(self) -> float:
        return len(self.records) * self.group * self.work

    def extend(self, work: float) -> None:
        more = self.draw(max(math.ceil(work / self.work / self.group), _FEWEST_RECORDS), self.group)
        self.keep(np.concatenate([self.records, more]) if len(self.records) else more)

    def keep(self, records: Floats) -> None:
        self.records, self.mean = records, Mean.of(records[:, 0])

    def log_average(self, column: int) -> float:
        """Of the mean of the weight times this column."""
        logs = self.records[:, 0]
        average = np.average(self.records[:, column], weights=np.exp(logs - logs.max()))
        return self.mean.log + math.log(average + 1e-300)


@dataclass
class Total:
    """The log of a known part plus the sampled parts."""

    parts: list[Part]
    log_known: float
    rounding: float
    bounds: tuple[float, float]  # that the log cannot leave
    ledger: Ledger

    def run(self, goal: Goal) -> Estimate:
        self._begin(goal)
        while True:
            estimate, fixed, errors = self.interval()
            spent, stop = self.ledger.work, goal.next_stop(estimate)
            lacking = [self._lack(part) if spent < goal.budget() else 1 for part in self.parts]
            if (estimate.error <= goal.tol and max(lacking) <= 1) or spent >= stop:
                return estimate
            if goal.is_strict and not fixed < _LARGEST_FIXED_SHARE * goal.tol:
                raise _refusal(goal, f"rounding and the fits alone allow an error of {fixed:.2g}")
            if not goal.is_strict and fixed > max(goal.tol, _LARGEST_FIXED_SHARE * estimate.error):
                return estimate
            allowed = max(goal.tol - fixed, goal.tol / 10 if goal.is_strict else fixed / 10)
            wanted = self._allot(errors, allowed, estimate.error - fixed)
            if goal.is_strict and spent >= goal.budget():
                self._permit(goal, sum(wanted), estimate.error)
            self.ledger.runner.expect(min(sum(wanted), stop) - spent)
            growths = [
                min(_SURPLUS * max(want / part.spent, lack), _MOST_GROWTH) - 1
                for part, want, lack in zip(self.parts, wanted, lacking, strict=True)
            ]
            more = [
                part.spent * max(growth, 0)
                for part, growth in zip(self.parts, growths, strict=True)
            ]
            if not any(more):
                return estimate
            # The next stop may come sooner once the error has fallen.
            nearest = min(
                (goal.budget(i) for i in range(len(_STOPS)) if goal.budget(i) > spent),
                default=math.inf,
            )
            share = 1 if goal.is_strict else min(1.01 * (nearest - spent) / sum(more), 1)
            for part, work in zip(self.parts, more, strict=True):
                if work > 0:
                    part.extend(share * work)

    def _begin(self, goal: Goal) -> None:
        """The pilot's variance is rough, so the first stage stops short of what it calls for."""
        log_total = float(np.logaddexp.reduce([self.log_known, *(p.log_guess for p in self.parts)]))
        draws = [
            draws_needed(part.variance * math.exp(2 * (part.log_guess - log_total)), goal.tol)
            for part in self.parts
        ]
        work = sum(count * part.work for count, part in zip(draws, self.parts, strict=True))
        self.ledger.runner.expect(work if goal.is_strict else min(work, goal.budget()))
        if goal.is_strict:
            self._permit(goal, work, goal.tol * math.sqrt(work / max(self.ledger.work, 1e-9)))
        for part, count in zip(self.parts, draws, strict=True):
            affordable = goal.budget() / 4 / part.work
            part.group = max(
                int((count if goal.is_strict else min(count, 4 * affordable)) / _USUAL_RECORDS), 1
            )
            fewest = _SURPLUS * FEWEST_EFFECTIVE
            part.extend(part.work * min(max(count / 2, fewest), affordable))

    @property
    def _log_total(self) -> float:
        return float(np.logaddexp.reduce([self.log_known, *(part.mean.log for part in self.parts)]))

    def _lack(self, part: Part) -> float:
        """How many times its effective draws a part should have. A small part needs fewer."""
        share = math.exp(min(np.logaddexp(part.mean.log, part.mean.above) - self._log_total, 0))
        wanted = FEWEST_EFFECTIVE * min(5 * share, 1) if self._log_total > -math.inf else 1
        return wanted / max(part.mean.effective, 0.5)

    def interval(self) -> tuple[Estimate, float, list[float]]:
        """The middle of the interval; the error that draws cannot remove; and each part's error."""
        total, parts, (least, most) = self._log_total, self.parts, self.bounds
        if total == -math.inf:
            return Estimate((least + most) / 2, (most - least) / 2, "sample"), 0, [1.0] * len(parts)
        unseen = [part.mean.unseen for part in parts]
        if parts[0].allowance is not None and len(parts) > 1:
            unseen[1] = min(
                unseen[1] if parts[1].mean.effective else math.inf, parts[0].log_average(2)
            )
        aboves = [
            np.logaddexp(part.mean.above, more) for part, more in zip(parts, unseen, strict=True)
        ]
        high = min(float(np.logaddexp(total, log_hypot(*aboves))), most)
        below = math.exp(log_hypot(*(part.mean.below for part in parts)) - total)
        low = min(max(total + math.log1p(-below), least), high)
        log_errors = np.logaddexp.reduce([part.log_average(1) for part in parts])
        fixed = self.rounding + float(np.logaddexp(0, log_errors - total))
        errors = [math.exp(min(above - total, 50)) for above in aboves]
        return Estimate((low + high) / 2, (high - low) / 2 + fixed, "sample"), fixed, errors

    def _allot(self, errors: list[float], allowed: float, error: float) -> list[float]:
        """The work for each part that reaches the allowed error at the least cost."""
        rates = [own * math.sqrt(part.spent) for own, part in zip(errors, self.parts, strict=True)]
        scale = sum(rates) * (error / allowed / math.hypot(*errors)) ** 2
        return [rate * scale for rate in rates]

    def _permit(self, goal: Goal, work: float, error: float) -> None:
        if work <= LONGEST_UNASKED or self.ledger.runner.allows_long_run:
            return
        reach = 1.1 * error * math.sqrt(self.ledger.work / _WITHIN_REACH)
        raise _refusal(
            goal,
            f"the first draws show that it would take about {duration(work)} on one thread"
            f"{long_run_advice(work)}. tol={reach:.2g} is within reach in about "
            f"{duration(_WITHIN_REACH)}, or leave out tol for the error that a few seconds reach",
        )


def _refusal(goal: Goal, reason: str) -> ToleranceError:
    return ToleranceError(f"method='sample' could not reach tol={goal.tol:g}: {reason}")
