"""What the two estimators share: scikit-learn's conventions for a classifier's input."""

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from shtarkov._base.arguments import as_switch
from shtarkov._base.errors import LimitError
from shtarkov._base.migrations import State, Stored
from shtarkov._base.types import Floats
from shtarkov._data.checks import TooManyClassesError
from shtarkov._data.columns import NotANumberError
from shtarkov._data.dataset import Dataset
from shtarkov._data.encoding import Encoding
from shtarkov._data.table import Matrix, as_table

_MOST_CLASSES = 1000
# The messages in this file have the words and error types by which scikit-learn knows each fault.
_ONLY_NUMBERS = "the argument must be free of any string or object that is not a number"


class LinearClassifier(Stored, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass's ``fit`` calls `_start_fit`, and sets ``coef_`` last."""

    fit_intercept: bool
    formula: str | None

    def decision_function(self, X: object) -> Floats:
        """Return the log odds of ``classes_[1]`` for each row of X."""
        return np.asarray(self._rows(X) @ self.coef_[0] + self.intercept_[0])

    def predict(self, X: object) -> NDArray[Any]:
        """Return the likeliest class for each row of X."""
        scores = self.decision_function(X)
        likeliest = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: object) -> Floats:
        """Return the probabilities of ``classes_``, with a column for each."""
        log_odds = self.decision_function(X)
        # NumPy's exp has vector instructions, and SciPy's expit has none.
        odds = np.column_stack([log_odds, -log_odds])
        with np.errstate(over="ignore", under="ignore"):
            np.exp(odds, out=odds)
            odds += 1
            return np.asarray(np.reciprocal(odds, out=odds))

    def predict_log_proba(self, X: object) -> Floats:
        """Return the logarithm of `predict_proba`, which stays finite where that underflows."""
        scores = self.decision_function(X)
        if scores.ndim == 2:
            return np.asarray(log_softmax(scores, axis=1))
        return np.asarray(log_expit(np.outer(scores, (-1, 1))))

    @property
    def coef_names_(self) -> tuple[Any, ...]:
        """The name of each column of ``coef_``: of a column of X, a level or a formula's term."""
        check_is_fitted(self)
        return tuple(self._encoding.names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _restore(self, state: State) -> None:
        if "_encoding" in state:
            state["_encoding"] = Encoding(**state["_encoding"])
        super()._restore(state)

    def _state(self) -> State:
        state = super()._state()
        if "_encoding" in state:
            state["_encoding"] = self._encoding.state()
        return state

    def _start_fit(
        self,
        X: object,
        y: object,
        sample_weight: object,
        classes: Literal["two", "many"],
        penalized: bool,
    ) -> Dataset:
        """Check and code the input, and record its classes and columns."""
        for name in ("coef_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        table = as_table(X)
        if not table.names:
            raise ValueError(
                f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
            )
        _refuse_one_dimension(X)
        try:
            data = Dataset.labelled(
                table,
                y,
                intercept=as_switch(self.fit_intercept, "fit_intercept"),
                penalized=penalized,
                formula=self.formula,
                sample_weight=sample_weight,
                classes=classes,
                ordered=False,
            )
        except TooManyClassesError as error:
            hint = " Is it continuous?" if np.asarray(y).dtype.kind == "f" else ""
            raise ValueError(f"{error}. Only binary classification is supported.{hint}") from None
        except NotANumberError as error:
            raise TypeError(f"{error}: {_ONLY_NUMBERS}") from None
        if getattr(y, "ndim", 1) == 2:
            message = "A column-vector y was passed when a 1d array was expected"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        assert data.classes is not None
        _check_classes(data.classes)
        self.classes_, self._encoding = data.classes, data.encoding
        self.n_features_in_ = len(table.names)
        if all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        return data

    def _rows(self, X: object, check_finite: bool = True) -> Matrix:
        """Check new rows against those of the fit, and code them alike."""
        if "coef_" not in vars(self):
            check_is_fitted(self)
        _refuse_one_dimension(X)
        try:
            return self._encoding.encode(X, check_finite=check_finite)
        except NotANumberError as error:
            raise TypeError(f"{error}: {_ONLY_NUMBERS}") from None
        except ValueError as error:
            named = str(error).replace(
                "the model is expecting", f"{type(self).__name__} is expecting"
            )
            raise type(error)(named) from None


def _check_classes(classes: NDArray[Any]) -> None:
    if len(classes) > 2 and classes.dtype.kind == "f" and (fractions := classes % 1).any():
        raise ValueError(
            f"y holds {classes[fractions.argmax()]:g} among {len(classes)} values, "
            "and continuous values are not classes"
        )
    if len(classes) > _MOST_CLASSES:
        raise LimitError(f"y has {len(classes):,} classes, but the limit is {_MOST_CLASSES:,}")


def _refuse_one_dimension(X: Any) -> None:
    """One feature and one row cannot be told apart."""
    if isinstance(X, list | tuple | range):
        flat = len(X) > 0 and np.ndim(X[0]) == 0
    else:
        flat = len(getattr(X, "shape", ())) == 1 and not getattr(X.dtype, "names", None)
    if flat:
        raise ValueError("X must be 2-D. Reshape your data with X.reshape(-1, 1) for one feature")
