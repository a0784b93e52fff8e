"""Pilot draws, which choose the prior's components, their shares, and the effort of a draw.

They are thrown away afterwards, so nothing here can bias the estimate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._regret.sample.draws import TYPICAL_HESSIANS, Described, Effort, Proposal
from shtarkov._regret.sample.interval import LOG_ZERO, log_mean_exp, relative_variance
from shtarkov._regret.sample.scales import ONE_SCALE, STEP, Scales, Shape

# If the class of weights allows only one scale, and its own draws have less than this relative
# variance, there is nothing to search for.
_LOW_VARIANCE = 1.0
_FEWEST_DRAWS, _MOST_DRAWS = 32, 1024  # of a trial
# A ladder is left once its scores have fallen this many nats, and no mixture takes such a rung.
_HOPELESS = 6.0
_MOST_COMPONENTS = 7
# A component whose draws hold less of the sum than this is dropped.
_LEAST_MASS = 0.002
# The part of the shares that is spread evenly, against the pilot's own noise.
_EVEN_SHARE = 0.25
# Each component's law over the mixture's has the mean 1. If the best one's is below this, another
# claims labelings that it does not draw.
_LEAST_CLAIM = 0.2
# A component that is not trusted leaves a labeling to those before it, if they give it less than
# this many mean weights. One past the scale at which rows separate is trusted least.
_COVERED_WEIGHT, _FAR_COVERED_WEIGHT = 4.0, 30.0
# The less the pilot's points agree about the evidence, the more a draw spends on it: for each least
# effective share of them, whether to smooth, the points and the screened points.
_EVIDENCE = (
    (0.995, (False, 2, 0)),
    (0.96, (False, 4, 0)),
    (0.8, (True, 10, 0)),
    (0, (True, 6, 24)),
)
_MOST_CANDIDATES, _MOST_ATTEMPTS = 8, 512
_PILOT_EFFORT = Effort(candidates=2, attempts=1, smooths=True, points=3, screened=16)
# Past this relative variance of its own weights, a component's draws fail to cover its density.
_UNEVEN = 2.0


class Plan(NamedTuple):
    proposal: Proposal
    log_mean: float
    variance: float  # of one weight, over the squared mean


def choose_proposal(scales: Scales, worth: Callable[[Plan], float]) -> Plan:
    """``worth(plan)`` is the work that may go into improving on a plan."""
    return _Pilot(scales, worth).run()


@dataclass
class _Pilot:
    scales: Scales
    worth: Callable[[Plan], float]
    effort: Effort = _PILOT_EFFORT
    trials: dict[Shape, Described] = field(default_factory=dict)

    def run(self) -> Plan:
        scales, labelings = self.scales, self.scales.labelings
        if labelings.positives is not None:
            attempts = min(round(math.sqrt(scales.data.total)), _MOST_ATTEMPTS)
            self.effort = self.effort._replace(attempts=attempts)
        self.effort = self.effort._replace(single=scales.allows_single, refits=scales.needs_source)
        widest = Shape(math.inf)
        if scales.is_held:
            plan = self._plan([widest], self._try(widest, 2 * _FEWEST_DRAWS))
            one_scale = scales.widest_deviation < ONE_SCALE and not labelings.design.ball
            if one_scale and plan.variance < _LOW_VARIANCE:
                return plan
        peaks = [self._climb(ladder) for ladder in scales.ladders()]
        best = self._refine()
        shapes = self._candidates(best, peaks)
        scales.keep_only(shapes)
        # A column with two scales has labelings at both, however few the pilot has seen. And a
        # shape that is not trusted needs one that is.
        kept = peaks[: 1 + any(shape.closed_gaps for shape in shapes)]
        doubted = not all(map(scales.is_trusted, shapes))
        needed = [s for s in shapes if doubted and any(self._alike(s, peak) for peak in kept)]
        return self._mix(shapes, best, needed)

    def _proposal(self, shapes: list[Shape], shares: Floats | None = None) -> Proposal:
        components = [self.scales.component(shape) for shape in shapes]
        shares = np.full(len(shapes), 1 / len(shapes)) if shares is None else shares
        log_levels = np.full(len(shapes), math.inf)
        return Proposal(components, shares, log_levels, self.effort, TYPICAL_HESSIANS * len(shapes))

    def _try(self, shape: Shape, count: int) -> Described:
        self.trials[shape] = self.scales.labelings.describe(self._proposal([shape]), count)
        return self.trials[shape]

    def _score(self, shape: Shape) -> float:
        """``2 log E sqrt(weight)``. It is below log S by a Renyi divergence, so it ranks priors;
        and unlike the variance, it is well estimated however heavy the tail. A standard error is
        taken off, so that one lucky draw does not win."""
        roots = self.trials[shape].log_weights / 2
        score = 2 * (log_mean_exp(roots) - math.sqrt(relative_variance(roots) / len(roots)))
        return score - math.log(max(self._unevenness(shape) / _UNEVEN, 1))

    def _unevenness(self, shape: Shape) -> float:
        logs = self.trials[shape].log_prior_weights
        return relative_variance(logs[logs > LOG_ZERO]) if logs.max() > LOG_ZERO else 0

    def _best(self) -> Shape:
        return max(self.trials, key=self._score)

    def _affordable_draws(self, share: float) -> float:
        """From one component, for this share of what the best so far is worth."""
        best = self._best()
        plan = self._plan([best], self.trials[best])
        return share * self.worth(plan) / self.scales.labelings.work(self._proposal([best]))

    def _climb(self, ladder: list[Shape]) -> Shape:
        """Try the rungs, and return the best."""
        tried: list[Shape] = []
        for shape in ladder:
            count = self._affordable_draws(0.03) if self.trials else 0
            self._try(shape, int(min(max(count, _FEWEST_DRAWS), _MOST_DRAWS)))
            tried.append(shape)
            if self._score(shape) < max(map(self._score, tried)) - _HOPELESS:
                break
        return max(tried, key=self._score)

    def _refine(self) -> Shape:
        """Vary the best shape in one way after another, while that is worth the draws."""
        count = int(min(self._affordable_draws(0.04), _MOST_DRAWS))
        is_ball = self.scales.labelings.design.ball
        if count < _FEWEST_DRAWS and not is_ball:
            return self._best()
        finite = max((shape for shape in self.trials if shape.scale < math.inf), key=self._score)
        half_step = math.sqrt(STEP)
        variations: list[Callable[[Shape], list[Shape]]] = [
            lambda s: [s._replace(stretch=s.stretch * factor) for factor in (0.5, 2) if is_ball],
            # Order 1 follows the bulk of heavy-tailed rows; a high order reins in rare dummies.
            lambda _: [
                finite._replace(order=order, scale=finite.scale * math.sqrt(order / 2))
                for order in (1, 6)
            ],
            lambda s: [s._replace(scale=s.scale * factor) for factor in (1 / half_step, half_step)],
            lambda s: [s._replace(base_share=share) for share in (0.5, 2)],
        ]
        for vary in variations:
            for shape in vary(self._best()):
                if shape not in self.trials:
                    self._try(shape, max(count, _FEWEST_DRAWS))
        return self._best()

    def _candidates(self, best: Shape, peaks: list[Shape]) -> list[Shape]:
        """The best shape, a wider one for its tail, and any that may hold another part."""
        wider = [best._replace(scale=best.scale * STEP)] if best.scale < math.inf else []
        if self.scales.labelings.design.ball:
            wider.append(best._replace(stretch=best.stretch * 2))
        widest = [Shape(math.inf)] if self.scales.is_held else []
        least = log_mean_exp(self.trials[best].log_weights) - _HOPELESS
        affordable = self._affordable_draws(0.3) / _FEWEST_DRAWS
        most = min(max(math.isqrt(int(affordable)), 2) + len(peaks) - 1, _MOST_COMPONENTS)
        shapes = [best]
        if not self.scales.is_trusted(best) and not self._alike(best, peaks[0]):
            shapes.append(peaks[0])
            most = max(most, 3)
        for shape in [*wider, *peaks, *widest, *self.trials]:
            if len(shapes) == most or any(self._alike(shape, kept) for kept in shapes):
                continue
            if shape in wider or log_mean_exp(self.trials[shape].log_weights) > least:
                shapes.append(shape)
        return sorted(shapes, key=self.scales.order)

    @staticmethod
    def _alike(a: Shape, b: Shape) -> bool:
        near = a.scale == b.scale or 1 / 2.5 < a.scale / b.scale < 2.5
        return near and (a.closed_gaps, a.stretch) == (b.closed_gaps, b.stretch)

    def _mix(self, shapes: list[Shape], best: Shape, needed: list[Shape]) -> Plan:
        """Draw from all the shapes together, and keep those that pay for their work."""
        if len(shapes) == 1:
            return self._plan(shapes, self.trials[best])
        count = self._affordable_draws(0.3) / len(shapes)
        count = min(max(count, _FEWEST_DRAWS * len(shapes)), 8 * _MOST_DRAWS)
        draws = self.scales.labelings.describe(self._proposal(shapes), int(count))
        live = draws.log_weights > LOG_ZERO
        if not live.any():
            return self._plan([best], self.trials[best])
        weights = np.exp(draws.log_weights[live] - draws.log_weights.max())
        ratios = np.exp(draws.log_evidences[live])  # of each component's law to the mixture's
        claims = ratios.mean(axis=0)
        greediest = shapes[claims.argmax()]
        is_anchor = greediest in needed and self.scales.is_trusted(greediest)
        if claims[shapes.index(best)] < _LEAST_CLAIM and not is_anchor:
            return self._mix([s for s in shapes if s != greediest], best, needed)
        kept = list(range(len(shapes)))
        shares, moment = _best_shares(weights, ratios)
        while spare := [j for j in kept if shapes[j] not in (best, *needed)]:
            fewer = [[j for j in kept if j != dropped] for dropped in spare]
            options = [(*_best_shares(weights, ratios[:, left]), left) for left in fewer]
            option = min(options, key=lambda option: option[1])
            # The work of a draw grows about as this, with a margin for unseen tails.
            if option[1] / moment > math.sqrt((len(kept) + 1) / len(kept)):
                break
            shares, moment, kept = option
        plan = self._plan([shapes[j] for j in kept], draws, shares, len(shapes))
        return plan._replace(
            variance=max(moment * len(live) / weights.sum() ** 2 - 1, plan.variance / 4)
        )

    def _plan(
        self,
        shapes: list[Shape],
        draws: Described,
        shares: Floats | None = None,
        drawn_from: int = 1,
    ) -> Plan:
        """Spend on each source of variance in proportion to what it adds."""
        live = draws.log_weights > LOG_ZERO
        effort, variance = self.effort, relative_variance(draws.log_weights)
        if live.any():
            from_prior = effort.candidates * relative_variance(draws.log_prior_weights)
            candidates = math.sqrt(TYPICAL_HESSIANS * from_prior / (min(variance, 1) + 1e-3))
            agreement = float(draws.effective_shares[live].mean())
            smooths, points, screened = next(e for least, e in _EVIDENCE if agreement >= least)
            # Labelings against the wall of a far larger row may be too rare for the pilot.
            smooths |= any(self.scales.is_wide(shape) for shape in shapes)
            points = max(points // len(shapes), min(points, 3))
            candidates = min(max(round(candidates), 1), _MOST_CANDIDATES)
            effort = effort._replace(
                candidates=candidates, smooths=smooths, points=points, screened=screened
            )
        hessians = draws.hessians.mean() / drawn_from + live.mean() * (
            effort.points - self.effort.points
        )
        log_mean = log_mean_exp(draws.log_weights)
        # Rounding hides the last bits, which can depend on the processor.
        log_levels = np.round([self._log_level(shape) - log_mean for shape in shapes], 2)
        log_levels[0] = math.inf
        proposal = self._proposal(shapes, shares)._replace(
            log_levels=log_levels, effort=effort, hessians=math.ceil(hessians * len(shapes))
        )
        return Plan(proposal, log_mean, variance)

    def _log_level(self, shape: Shape) -> float:
        if self.scales.is_trusted(shape):
            return math.inf
        is_far = self.scales.is_past_separating(shape) and shape != self._best()
        return -math.log(_FAR_COVERED_WEIGHT if is_far else _COVERED_WEIGHT)


def _best_shares(weights: Floats, ratios: Floats) -> tuple[Floats, float]:
    """The shares that minimize the weights' second moment, and the sum that estimates it."""
    count = ratios.shape[1]
    # Draws that these components cannot make are ignored, if they hold next to nothing.
    missed = ratios.sum(axis=1) < 1e-2
    if weights[missed].sum() <= _LEAST_MASS * weights.sum():
        weights, ratios = weights[~missed], ratios[~missed]
    squares, ratios = weights * weights, ratios + 1e-100
    shares = np.full(count, 1 / count)
    for _ in range(6 if count > 1 else 0):
        mixed = np.einsum("ij,j->i", ratios, shares)
        shares = shares * np.sqrt(np.einsum("ij,i->j", ratios, squares / mixed**2))
        shares /= shares.sum()
    # Rounding hides the last bits, which can depend on the processor.
    shares = np.round(1024 * ((1 - _EVEN_SHARE) * shares + _EVEN_SHARE / count))
    shares /= shares.sum()
    return shares, float((squares / np.einsum("ij,j->i", ratios, shares)).sum())
