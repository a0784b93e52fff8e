"""Products and powers, freed from the origins of their variables.

Far from zero, a product is nearly a multiple of its margins, and a penalty on its weight hides what
it adds. A change of origin adds only margins to it, so what is left after its least-squares fit on
them is the same for every origin. The model's span does not change.
"""

import ast
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._data.table import Matrix, dense
from shtarkov._data.terms import Term

# A term's columns, those of its margins, and the slopes and constants of its fit on them.
MarginFit: TypeAlias = tuple[list[int], list[int], Floats, Floats]

# What is left of a column, as a share of its size, below which it is only rounding.
_ROUNDING = 1e-13
# A direction of the scaled margins with this share of the largest singular value is a dependence.
_DEPENDENT = 1e-11


def margins_of(terms: Sequence[Term]) -> list[list[int]]:
    """For each term, those that divide it: x and z for x:z, and x for I(x**2)."""
    powers = [sum(map(_powers, term.parts), Counter[Hashable]()) for term in terms]
    return [
        [k for k, other in enumerate(powers) if other < own] if own.total() > 1 else []
        for own in powers
    ]


def _powers(part: Hashable) -> Counter[Hashable]:
    """The variables that I(x**2 * z) multiplies, with their powers. Any other part is its own."""

    def read(node: ast.expr) -> Counter[Hashable]:
        match node:
            case ast.BinOp(left, ast.Mult(), right):
                return read(left) + read(right)
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power > 0:
                return Counter({name: power * own for name, own in read(left).items()})
            case ast.Constant(str(name)) | ast.Name(name):
                return Counter([name])
        return Counter([ast.unparse(node)])

    if isinstance(part, str) and part.startswith("I(") and part.endswith(")"):
        try:
            return read(ast.parse(part[1:].replace("`", '"'), mode="eval").body)
        except SyntaxError:
            pass  # it is the name of a column
    return Counter([part])


def less_margins(data: Dataset) -> Dataset:
    """Replace each product or power that involves a number by its residual on its margins."""
    return fit_margins(data)[0]


def fit_margins(data: Dataset) -> tuple[Dataset, list[MarginFit]]:
    """The same, with the fits that were subtracted."""
    if data.encoding.formula is None:
        return data, []
    terms, changed, fits = data.terms, {}, []
    factors = {term.name for term in terms if term.is_factor and len(term.parts) == 1}
    for term, margins in zip(terms, margins_of(terms), strict=True):
        if margins and not term.parts <= factors:
            columns = [column for k in margins for column in terms[k].columns]
            own = dense(data.matrix[:, term.columns.start : term.columns.stop])
            changed[term.columns], slopes, constants = _residual(
                own, dense(data.matrix[:, columns]), data
            )
            fits.append(([*term.columns], columns, slopes, constants))
    if not changed:
        return data, []
    X = data.X.copy()
    for span, residual in changed.items():
        X[:, span.start : span.stop] = residual
    return replace(data, matrix=X), fits


def subtract_margins(fits: list[MarginFit], X: Matrix) -> Matrix:
    """Treat new rows as `fit_margins` treated the first."""
    if not fits:
        return X
    given = dense(X)
    rows = given.copy()
    for own, margins, slopes, constants in fits:
        rows[:, own] -= given[:, margins] @ slopes + constants
    return rows


def _residual(own: Floats, margins: Floats, data: Dataset) -> tuple[Floats, Floats, Floats]:
    """What is left, and the slopes and constants of the fit."""
    root = np.ones((data.size, 1)) if data.counts is None else np.sqrt(data.counts)[:, None]
    size = np.abs(own).max(axis=0)
    own_means, means = (
        np.average(part, 0, data.counts) * data.intercept for part in (own, margins)
    )
    own, margins = own - own_means, margins - means
    largest = np.abs(margins).max(axis=0)
    units = np.where(largest > 0, largest, 1)
    slopes = np.linalg.lstsq(root * (margins / units), root * own, _DEPENDENT)[0] / units[:, None]
    left: Floats = own - margins @ slopes
    left[:, np.abs(left).max(axis=0) <= _ROUNDING * size] = 0
    return left, slopes, own_means - means @ slopes
