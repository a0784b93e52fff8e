"""From data to a table of odds ratios, intervals and tests."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Literal

import numpy as np

from shtarkov._base.arguments import as_positive
from shtarkov._data.dataset import Dataset
from shtarkov._inference.exact.method import Exact
from shtarkov._inference.likelihood import Likelihood, SeparatedLikelihood, refuse_too_large
from shtarkov._inference.table import Inference, JointTest
from shtarkov._separation.separation import Findings, investigate

METHODS = ("firth", "mle", "exact")


def infer(
    X: object,
    y: object,
    *,
    formula: str | None = None,
    method: Literal["firth", "mle", "exact"] = "firth",
    level: float = 0.95,
    intercept: bool = True,
    sample_weight: object = None,
    trials: object = None,
    offset: object = None,
    threads: int | None = None,
) -> Inference:
    """Estimate a logistic regression, with intervals and tests that hold in small samples.

    Parameters
    ----------
    X : array_like of shape (n, p)
        Features. A table's column names are kept. Its text and categories are factors, whose first
        level is the reference.
    y : array_like of shape (n,)
        Labels of two classes; the larger is the positive one. With ``trials``, the successes.
    formula : str, optional
        The right-hand side of a model over the columns of X, such as ``"dose * sex + I(age**2)"``.
    method : {"firth", "mle", "exact"}
        ``"firth"`` penalizes the likelihood by Jeffreys' prior, and is always finite. ``"mle"``
        is infinite under separation. Both profile the likelihood for intervals and tests.
        ``"exact"`` conditions each coefficient on the others' sufficient statistics, and needs
        columns of few distinct values.
    level : float
        The confidence level.
    intercept : bool
    sample_weight : array_like of shape (n,), optional
        How many rows each stands for. These are frequencies, not survey weights.
    trials : array_like of shape (n,), optional
        The number of trials in each row.
    offset : array_like of shape (n,), optional
        Added to the log odds, with a coefficient of 1.
    threads : int, optional

    Returns
    -------
    Inference

    Raises
    ------
    LimitError
        If the model is too large, or ``"exact"`` is left with nothing to count. The message names
        the column.

    Examples
    --------
    >>> import pandas as pd, shtarkov
    >>> X = pd.DataFrame({"treated": [0, 1]})
    >>> shtarkov.infer(X, [3, 12], trials=[12, 12])
    Firth's penalized likelihood, with profile intervals and likelihood ratio tests
    Positive class: 1, in 15 of 24 rows
    <BLANKLINE>
                  coef  std. error  odds ratio    95% interval        p
    intercept  -0.9985      0.6508       0.368  0.0921 to 1.16    0.090
    treated      4.217       1.636        67.9   6.08 to 9,610  9.4e-05
    ...
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}")
    if (level := as_positive(level, "level")) >= 1:
        raise ValueError(f"level must be a probability below 1, such as 0.95, not {level:g}")
    given = Dataset.labelled(
        X,
        y,
        intercept=intercept,
        formula=formula,
        sample_weight=sample_weight,
        trials=trials,
        offset=offset,
        whole_counts=method == "exact",
        threads=threads,
    )
    refuse_too_large(0, min(given.size, given.intercept + given.matrix.shape[1]))
    # Later tests read the rows again, by when the caller may have changed its own.
    offsets = None if given.offsets is None else given.offsets.copy()
    given = replace(given, matrix=given.matrix.copy(), labels=given.y.copy(), offsets=offsets)
    found = investigate(given, merge=_seems_to_repeat(given))
    if len(found.kept) == 0:
        raise ValueError("the model has no coefficient to estimate: every column of X is zero")

    report, terms = found.report, _terms_to_test(found)
    model = _method(found, method)
    estimates = model.estimates(level, list(terms.values()))

    table = np.full((len(estimates.table), len(report.columns)), math.nan)
    table[:, found.kept] = estimates.table
    tests = {
        term: JointTest(
            tuple(report.columns[j] for j in found.kept[places]),
            test[0],
            len(places),
            test[1],
            method == "exact",
        )
        for (term, places), test in zip(terms.items(), estimates.tests, strict=True)
        if test is not None
    }
    ones = float(given.y.sum() if given.counts is None else given.counts @ given.y)
    first = int(method == "exact" and given.intercept)
    coef, error, low, high, p_value = table[:, first:]
    return Inference(
        method,
        level,
        report.columns[first:],
        coef,
        error,
        low,
        high,
        p_value,
        tests,
        report,
        given.total,
        ones,
        given.encoding,
        model,
    )


def _seems_to_repeat(data: Dataset) -> bool:
    """If merging would halve the rows, some of the first 4 sqrt(n) are all but sure to be equal."""
    if data.is_sparse or data.counts is not None:
        return True
    first = data.X[: 4 * math.isqrt(data.size)]
    return len({row.tobytes() for row in first}) < len(first)


def _method(found: Findings, method: str) -> Likelihood | SeparatedLikelihood | Exact:
    if method == "exact":
        return Exact(found)
    branching = method == "firth" and found.report.kind == "complete"
    refuse_too_large(found.data.size, len(found.kept), branching)
    if method == "mle" and found.report.kind != "none":
        return SeparatedLikelihood(found)
    return Likelihood(found, penalized=method == "firth")


def _terms_to_test(found: Findings) -> dict[Hashable, list[int]]:
    """The terms of several coefficients, by their places among those kept.

    The test of a term that an interaction contains would depend on the reference levels.
    """
    data, tests = found.data, {}
    if not (data.encoding.levels or data.encoding.formula):
        return {}
    for term in data.terms:
        places = [
            place
            for place, j in enumerate(found.kept.tolist())
            if j - data.intercept in term.columns
        ]
        if len(places) > 1 and not any(term.parts < other.parts for other in data.terms):
            tests[term.name] = places
    return tests
