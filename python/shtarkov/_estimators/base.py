"""What the two estimators share: scikit-learn's conventions for a binary linear classifier."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from shtarkov._base.migrations import Stored
from shtarkov._base.types import Floats
from shtarkov._data.checks import (
    NotANumberError,
    TooManyClassesError,
    as_features,
    as_two_classes,
    as_weights,
)


class LinearClassifier(Stored, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass's ``fit`` calls ``_start_fit`` and then ``_store``.

    Every prediction derives from ``decision_function``, which a subclass may override.
    """

    def decision_function(self, X: object) -> Floats:
        """Return the log odds of ``classes_[1]`` for each row of X."""
        return np.asarray(self._features(X) @ self.coef_[0] + self.intercept_[0])

    def predict(self, X: object) -> NDArray[Any]:
        """Return the likelier class for each row of X."""
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(np.intp)])

    def predict_proba(self, X: object) -> Floats:
        """Return the probabilities of ``classes_``, with shape (rows, 2)."""
        log_odds = self.decision_function(X)
        # NumPy's exp has vector instructions, and SciPy's expit has none.
        odds = np.column_stack([log_odds, -log_odds])
        with np.errstate(over="ignore", under="ignore"):
            np.exp(odds, out=odds)
            odds += 1
            return np.asarray(np.reciprocal(odds, out=odds))

    def predict_log_proba(self, X: object) -> Floats:
        """Return the logarithm of `predict_proba`, which stays finite where that underflows."""
        return np.asarray(log_expit(np.outer(self.decision_function(X), (-1, 1))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _start_fit(
        self, X: object, y: object, sample_weight: object = None
    ) -> tuple[Floats, Floats, Floats | None]:
        """Check the input, and record its classes and columns.

        Returns the features, labels of 0.0 and 1.0, and weights, without the rows of weight zero.
        """
        self.__dict__.pop("coef_", None)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        values = _as_table(X)
        labels, self.classes_ = _as_target(y, len(values))
        if getattr(y, "ndim", 1) == 2:
            message = "A column-vector y was passed when a 1d array was expected"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        # An array has no names to record, and scikit-learn's check would cost as much as a fit.
        if type(X) is np.ndarray:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = values.shape[1]
        else:
            validate_data(self, X, skip_check_array=True)
        if sample_weight is None:
            return values, labels, None
        weights = as_weights(sample_weight, len(values))
        if not (kept := weights > 0).all():
            values, labels, weights = values[kept], labels[kept], weights[kept]
            if labels.min() == labels.max():
                raise ValueError("only one class has a positive sample_weight, but a fit needs two")
        return values, labels, weights

    def _store(self, coef: Floats, intercept: float) -> None:
        self.coef_ = coef[None, :]
        self.intercept_ = np.array([intercept])

    def _features(self, X: object) -> Floats:
        """Check rows to predict against those of the fit."""
        check_is_fitted(self)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
            return _as_table(X)
        values = _as_table(X)
        validate_data(self, values, reset=False, skip_check_array=True)
        return values


# The next two add the words and error types by which scikit-learn recognizes each fault.
def _as_target(y: object, size: int) -> tuple[Floats, NDArray[Any]]:
    try:
        return as_two_classes(y, size)
    except TooManyClassesError as error:
        hint = " Is it continuous?" if np.asarray(y).dtype.kind == "f" else ""
        raise ValueError(f"{error}. Only binary classification is supported.{hint}") from None


def _as_table(X: object) -> Floats:
    try:
        values = as_features(X).values
    except NotANumberError as error:
        rule = "the argument must be free of any string or object that is not a number"
        raise TypeError(f"{error}: {rule}") from None
    if values.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={values.shape}) while a minimum of 1 is required."
        )
    # scikit-learn's convention: one feature and one row cannot be told apart.
    if values.shape[1] == 1 and np.asarray(X).ndim == 1:
        raise ValueError("X must be 2-D. Reshape your data with X.reshape(-1, 1) for one feature")
    return values
