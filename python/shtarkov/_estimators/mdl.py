"""Ridge logistic regression whose penalty is chosen by code length."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from shtarkov._base.arguments import as_nonnegative, as_switch, is_auto
from shtarkov._base.migrations import State
from shtarkov._base.results import CodeLength
from shtarkov._base.types import Floats
from shtarkov._choice.classifier import Classifier, fit_classifier, with_class_weights
from shtarkov._choice.penalty import NONE_FREE
from shtarkov._estimators.base import LinearClassifier

_LAZY = ("code_length_", "code_length_error_", "_code_length")


class MDLLogisticRegression(LinearClassifier):
    """Ridge logistic regression that picks its penalty by code length, without cross-validation.

    X may be dense, sparse, or a data frame with factors. More than two classes are fitted by a
    softmax. Predictions average over the uncertainty of the fit, so they are near to those of
    ``coef_`` and ``intercept_``, but not the same.

    Parameters
    ----------
    epsilon : float or "auto"
        The penalty ``epsilon * |w|^2`` on the summed loss, ``1 / (2 C)`` in scikit-learn's terms.
        ``"auto"`` weighs every penalty by the length of the code that it gives the labels.
    fit_intercept : bool
        The intercept is never penalized.
    standardize : bool
        Penalize the weights of columns scaled to unit variance, or without an intercept to a unit
        mean square. A column in which most rows share one value, such as a dummy, is scaled up no
        further than puts the other rows at a distance of 2. A constant column is ignored.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
        Seeds ``code_length_`` where that is sampled. The fit itself is the same for any seed.
    class_weight : dict or "balanced", optional
        Multiplies the ``sample_weight`` of each class's rows. ``"balanced"`` gives the classes
        equal totals. Probabilities then describe the reweighted rows.
    unpenalized : column or list of columns, optional
        Names or positions of the columns, factors or terms whose weights are free.
    keep_data : bool
        Whether a pickle or a deep copy holds the training rows and labels. Without them it cannot
        give `predict_proba_nml`, `predict_regret`, or a ``code_length_`` that was not yet read.
    formula : str, optional
        The right-hand side of a model formula over the columns of X.

    Attributes
    ----------
    coef_ : ndarray, shape (1, d) for two classes, and otherwise (classes, d)
        The ridge fit at ``epsilon_``, in the units of X. A factor has a column for every level.
    intercept_ : ndarray, shape (1,) or (classes,)
    epsilon_ : float
        The penalty given, or the geometric mean of those weighed.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import shtarkov
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = shtarkov.MDLLogisticRegression(random_state=0).fit(X, y == 1)
    >>> round(model.epsilon_, 1), round(model.code_length_)
    (0.3, 82)
    >>> model.predict_proba([[6.0, 2.2, 4.0, 1.0]]).round(1)
    array([[0.1, 0.9]])
    >>> model.fit(X, y).predict([[6.0, 2.2, 4.0, 1.0], [5.0, 3.4, 1.5, 0.2]])
    array([1, 0])
    """

    def __init__(
        self,
        epsilon: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        random_state: Any = None,
        *,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        unpenalized: Any = None,
        keep_data: bool = False,
        formula: str | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.random_state = random_state
        self.class_weight = class_weight
        self.unpenalized = unpenalized
        self.keep_data = keep_data
        self.formula = formula

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Choose the penalty and fit. A row stands for ``sample_weight`` rows."""
        given = (
            None if is_auto(self.epsilon, "epsilon") else as_nonnegative(self.epsilon, "epsilon")
        )
        standardize = as_switch(self.standardize, "standardize")
        as_switch(self.keep_data, "keep_data")
        for name in ("_classifier", "_code_length"):
            self.__dict__.pop(name, None)
        data = self._start_fit(X, y, sample_weight, "many", penalized=given != 0)
        if self.class_weight is not None:
            data = with_class_weights(data, self.class_weight)
        free = NONE_FREE
        if self.unpenalized is not None:
            free = data.encoding.positions(self.unpenalized, "unpenalized")
        self._classifier = fitted = fit_classifier(data, given, standardize, free)
        self.epsilon_, self.intercept_, self.coef_ = fitted.epsilon, fitted.intercept, fitted.coef
        return self

    @property
    def code_length_(self) -> float:
        """The length of the training labels at ``epsilon_``, in nats. Two classes only.

        It is `shtarkov.code_length` of the standardized columns, with that function's cost and
        limits, and is computed when first read.
        """
        return self._code_length.value

    @property
    def code_length_error_(self) -> float:
        """The truth lies in ``code_length_ ± code_length_error_``; if sampled, at the 99% level."""
        return self._code_length.error

    def decision_function(self, X: object) -> Floats:
        """Return the log odds of ``classes_[1]``, or with more classes a score for each.

        They are those of `predict_proba`: the probabilities are the softmax of the scores.
        """
        scores = self._predicted(X, probabilities=False)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: object) -> Floats:
        """Return the probabilities of ``classes_``, averaged over the uncertainty of the fit."""
        return self._predicted(X, probabilities=True)

    def predict_proba_nml(self, X: object) -> Floats:
        """Return the last-step NML probabilities of two ``classes_``, with shape (rows, 2).

        Each row is added to the training rows under each label, and the two penalized maximum
        likelihoods are normalized. This hedges more than `predict_proba` does.
        """
        rows = self._rows(X)
        return self._classifier.last_step(rows)[0]

    def predict_regret(self, X: object) -> Floats:
        """Return the log of the normalizer of `predict_proba_nml` for each row, in nats.

        It is near 0 where the training rows settle the probability, and near log 2 where the
        model could fit either label at no cost.
        """
        rows = self._rows(X)
        return self._classifier.last_step(rows)[1]

    def __dir__(self) -> list[str]:
        # A notebook's display reads every name listed, and must not set off a long computation.
        unread = () if "_code_length" in vars(self) else _LAZY
        return [name for name in object.__dir__(self) if name not in unread and hasattr(self, name)]

    def _state(self) -> State:
        state = super()._state()
        if "_classifier" in state:
            state["_classifier"] = self._classifier.state(as_switch(self.keep_data, "keep_data"))
        return state

    def _restore(self, state: State) -> None:
        if "_classifier" in state:
            state["_classifier"] = Classifier.from_state(state["_classifier"])
        super()._restore(state)

    @cached_property
    def _code_length(self) -> CodeLength:
        check_is_fitted(self)
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        return self._classifier.code_length(seed)

    def _predicted(self, X: object, probabilities: bool) -> Floats:
        rows, fitted = self._rows(X, check_finite=False), self._classifier
        if not fitted.margins:
            results, finite = fitted.predictive.attempt(rows, probabilities)
            if finite:
                return results
            rows = self._rows(X)  # It names a cell that is not finite, if there is one.
        return fitted.probabilities(rows) if probabilities else fitted.log_odds(rows)
