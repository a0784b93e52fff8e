"""The Shtarkov sum by its definition, in mpmath. It shares no code and no reduction with the core.

Entries are read as exact. At 90 digits, plain Newton steps on the columns as given resolve every
scale that doubles can hold side by side.
"""

from itertools import product

from mpmath import mp, mpf

_DIGITS = 90
# Stands in for a penalty of zero. On columns scaled to 1 it costs under 1e-20 at |w| = 1e20.
_LEAST_PENALTY = "1e-60"
_DECREASE_LEFT = "1e-55"
_BARRIERS = ("1e-1", "1e-3", "1e-5", "1e-8", "1e-11", "1e-14")  # the last bounds a ball's error
ERROR = 1e-13


def regret(X, epsilon=None, radius=None, intercept=False):
    with mp.workdps(_DIGITS):
        terms = (
            mp.exp(-_least_loss(X, (*signs, 1), epsilon, radius, intercept))
            for signs in product((1, -1), repeat=len(X) - 1)
        )
        return float(mp.log(2 * mp.fsum(terms)))


def least_loss(X, y, epsilon=None, radius=None, intercept=False):
    with mp.workdps(_DIGITS):
        return float(_least_loss(X, [1 if one else -1 for one in y], epsilon, radius, intercept))


def _least_loss(X, signs, epsilon, radius, intercept):
    units = [1.0] * intercept + [float(abs(column).max()) or 1.0 for column in X.T]
    rows = [
        [
            sign * mpf(float(x)) / unit
            for x, unit in zip([1] * intercept + [*row], units, strict=True)
        ]
        for sign, row in zip(signs, X, strict=True)
    ]
    # The caller's |w|^2 is sum(metric * w^2) here.
    metric = [mpf(j >= intercept) / mpf(unit) ** 2 for j, unit in enumerate(units)]
    penalty = [mpf(epsilon or 0) * m + mpf(_LEAST_PENALTY) for m in metric]
    ball = [m / mpf(radius) ** 2 if radius else 0 for m in metric]
    w = [mpf(0)] * len(units)
    for barrier in _BARRIERS if radius else ["0"]:
        w = _Objective(rows, penalty, ball, mpf(barrier)).minimize(w)
    return _Objective(rows, penalty, ball, 0).value(w)


class _Objective:
    """sum softplus(-row . w) + sum penalty w^2 - barrier log(1 - sum ball w^2)"""

    def __init__(self, rows, penalty, ball, barrier):
        self.rows, self.penalty, self.ball, self.barrier = rows, penalty, ball, barrier

    def value(self, w):
        squares = [x * x for x in w]
        room = 1 - mp.fdot(self.ball, squares)
        if room <= 0:
            return mp.inf
        margins = [mp.fdot(row, w) for row in self.rows]
        odds = mp.fprod(1 + mp.exp(-m) for m in margins if m < 3 * _DIGITS)
        loss = mp.log(odds) + mp.fdot(self.penalty, squares)
        return loss - self.barrier * mp.log(room) if self.barrier else loss

    def newton_step(self, w):
        """The step, and twice the decrease that it predicts."""
        d = len(w)
        room = 1 - mp.fdot(self.ball, [x * x for x in w])
        normal = [2 * b * x / room for b, x in zip(self.ball, w, strict=True)]
        ridge = [
            2 * (p + self.barrier * b / room) for p, b in zip(self.penalty, self.ball, strict=True)
        ]
        wrong = [1 / (1 + mp.exp(min(mp.fdot(row, w), 3 * _DIGITS))) for row in self.rows]
        columns = list(zip(*self.rows, strict=True))
        downhill = [mp.fdot(wrong, columns[j]) - ridge[j] * w[j] for j in range(d)]
        system = []
        for i in range(d):
            weighted = [p * (1 - p) * x for p, x in zip(wrong, columns[i], strict=True)]
            row = [
                mp.fdot(weighted, columns[j]) + self.barrier * normal[i] * normal[j]
                for j in range(d)
            ]
            row[i] += ridge[i]
            system.append([*row, downhill[i]])
        for i, pivot in enumerate(system):  # Gauss-Jordan; the matrix is positive definite
            for row in system:
                if row is not pivot:
                    ratio = row[i] / pivot[i]
                    row[i:] = [a - ratio * b for a, b in zip(row[i:], pivot[i:], strict=True)]
        step = [row[d] / row[i] for i, row in enumerate(system)]
        return step, mp.fdot(step, downhill)

    def minimize(self, w):
        value = self.value(w)
        while True:
            step, decrease = self.newton_step(w)
            if decrease < mpf(_DECREASE_LEFT) or value < mpf(ERROR) / 100:
                return w

            def moved(length, w=w, step=step):
                return [x + length * s for x, s in zip(w, step, strict=True)]

            length, before = mpf(1), value
            while (value := self.value(moved(length))) >= before:
                length /= 4
            # A step that gains more than was predicted is running down an exponential tail.
            stretch = length == 1 and before - value > 0.55 * decrease
            while stretch and (further := self.value(moved(2 * length))) < value:
                length, value = 2 * length, further
            w = moved(length)
