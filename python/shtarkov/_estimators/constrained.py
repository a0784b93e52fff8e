"""Logistic regression with the coefficients confined to a ball."""

from typing import Any, Literal, Self

import numpy as np

from shtarkov._base.arguments import as_positive, is_auto
from shtarkov._estimators.base import LinearClassifier
from shtarkov._fit.constrained import ball_attributes, fit_constrained


class ConstrainedLogisticRegression(LinearClassifier):
    """Maximum likelihood subject to ``|coef_| <= radius``, which exists even on separated data.

    Inside the ball nothing is shrunk. On its boundary the fit is a ridge fit, and as the radius
    grows on separable data its direction tends to that of the largest margin.

    It takes two classes. A large sparse X stays sparse, unless the classes are separated and the
    radius is ``"auto"`` or so large that the loss all but vanishes along the separating direction.

    Parameters
    ----------
    radius : float or "auto"
        The bound on the Euclidean norm of the coefficients. ``"auto"`` gives the plain
        maximum-likelihood fit wherever that exists. Otherwise it bounds the norm of the
        coefficients of the standardized columns by the number of rows, so that predictions do not
        depend on the columns' units.
    fit_intercept : bool
        Whether to add an intercept, which is not constrained.
    formula : str, optional
        The right-hand side of a model formula over the columns of X.

    Attributes
    ----------
    coef_ : ndarray of shape (1, d)
        Of collinear columns, the shortest coefficients that give the fit. A factor has a column for
        every level.
    intercept_ : ndarray of shape (1,)
    norm_ : float
        The Euclidean norm of ``coef_``.
    direction_ : ndarray of shape (d,)
        ``coef_`` divided by its norm, or zero if that is zero.
    on_boundary_ : bool
        Whether the constraint binds. If so, ``norm_`` reflects the radius and not the data.
    classes_ : ndarray of shape (2,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Examples
    --------
    >>> import shtarkov
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]
    >>> model = shtarkov.ConstrainedLogisticRegression(radius=3).fit(X, y)
    >>> model.coef_.round(6), model.on_boundary_
    (array([[3.]]), True)
    """

    def __init__(
        self,
        radius: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        *,
        formula: str | None = None,
    ) -> None:
        self.radius = radius
        self.fit_intercept = fit_intercept
        self.formula = formula

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Fit the model. An integer ``sample_weight`` counts as that many copies of its row."""
        radius = None if is_auto(self.radius, "radius") else as_positive(self.radius, "radius")
        data = self._start_fit(X, y, sample_weight, "two", penalized=radius is not None)
        result = fit_constrained(data, radius)
        self.__dict__.update(ball_attributes(result))
        self.intercept_, self.coef_ = np.array([result.intercept]), result.coef[None]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
