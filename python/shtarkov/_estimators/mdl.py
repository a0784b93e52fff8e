"""Ridge logistic regression whose penalty is chosen by code length."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from shtarkov._base.arguments import as_nonnegative, as_switch, is_auto
from shtarkov._base.migrations import State
from shtarkov._base.results import CodeLength
from shtarkov._base.types import Floats
from shtarkov._choice.penalty import choose_epsilon
from shtarkov._data.basis import Basis, Design
from shtarkov._data.dataset import Dataset
from shtarkov._data.scaling import Scaling
from shtarkov._estimators.base import LinearClassifier
from shtarkov._estimators.posterior import Posterior
from shtarkov._fit.fit import fit
from shtarkov._regret.regret import code_length
from shtarkov._separation.separation import separation

_LAZY = ("code_length_", "code_length_error_", "_code_length")


class MDLLogisticRegression(LinearClassifier):
    """Ridge logistic regression that picks its penalty by code length, without cross-validation.

    `predict_proba` averages over the uncertainty of the fit, so `decision_function` has the sign
    of ``X @ coef_[0] + intercept_[0]`` but not its size. The model keeps its training rows.

    Parameters
    ----------
    epsilon : float or "auto"
        The penalty ``epsilon * |w|^2`` on the summed loss, ``1 / (2 C)`` in scikit-learn's terms.
        ``"auto"`` takes the one that gives the labels the shortest code.
    fit_intercept : bool
        The intercept is never penalized.
    standardize : bool
        Penalize the weights of columns scaled to unit variance, or without an intercept to a unit
        mean square. A column that is constant in training is then ignored.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
        Seeds ``code_length_`` where that is sampled. The fit itself is the same for any seed.

    Attributes
    ----------
    coef_ : ndarray, shape (1, d)
        The penalized fit, in the units of X.
    intercept_ : ndarray, shape (1,)
    epsilon_ : float
        The penalty used.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import shtarkov
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = shtarkov.MDLLogisticRegression(random_state=0).fit(X, y == 1)
    >>> round(model.epsilon_, 1), round(model.code_length_)
    (0.2, 82)
    >>> model.predict_proba([[6.0, 2.2, 4.0, 1.0]]).round(1)
    array([[0.1, 0.9]])
    """

    def __init__(
        self,
        epsilon: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        random_state: Any = None,
    ) -> None:
        self.epsilon = epsilon
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: object, y: object) -> Self:
        """Choose the penalty and fit. ``y`` has two classes."""
        auto = is_auto(self.epsilon, "epsilon")
        given = None if auto else as_nonnegative(self.epsilon, "epsilon")
        values, labels, _ = self._start_fit(X, y)
        intercept = as_switch(self.fit_intercept, "fit_intercept")
        scaling = Scaling(np.zeros(values.shape[1]), np.ones(values.shape[1]), np.inf)
        if as_switch(self.standardize, "standardize"):
            scaling = Scaling.of(values, intercept)
        if given == 0 and separation(values, labels, intercept).kind != "none":
            raise ValueError("the classes are separated, so epsilon=0 has no finite fit")
        basis = Basis.of(scaling.apply(values), intercept)
        epsilon = choose_epsilon(basis, labels) if given is None else given
        fitted = fit(Dataset(_principal_columns(basis), intercept, labels), epsilon=epsilon)
        along = basis.scales[intercept:] * fitted.coef
        log_odds = basis.rows[:, intercept:] @ along + fitted.intercept
        weights = basis.directions[:, intercept:] @ along

        self.__dict__.pop("_code_length", None)
        self._training = (basis, labels, epsilon, intercept)
        self._scaling = scaling
        self._posterior = Posterior(basis, labels, epsilon, log_odds)
        self.epsilon_ = epsilon
        coef = weights * scaling.factor
        self._store(coef, fitted.intercept - float(weights @ basis.centre + coef @ scaling.centre))
        return self

    @property
    def code_length_(self) -> float:
        """The length of the training labels at ``epsilon_``, in nats.

        It is `shtarkov.code_length` of the standardized columns, with that function's cost and
        limits, and is computed when first read.
        """
        return self._code_length.value

    @property
    def code_length_error_(self) -> float:
        """The truth lies in ``code_length_ ± code_length_error_``; if sampled, at the 99% level."""
        return self._code_length.error

    def decision_function(self, X: object) -> Floats:
        """Return the log odds of ``classes_[1]``, averaged over the uncertainty of the fit."""
        scaled = self._scaled(X)
        return self._posterior.log_odds(scaled)

    def predict_proba_nml(self, X: object) -> Floats:
        """Return the last-step NML probabilities of ``classes_``, with shape (rows, 2).

        Each row is added to the training rows under each label, and the two penalized maximum
        likelihoods are normalized. This hedges more than `predict_proba` does.
        """
        scaled = self._scaled(X)
        return self._posterior.last_step(scaled)[0]

    def predict_regret(self, X: object) -> Floats:
        """Return the log of the normalizer of `predict_proba_nml` for each row, in nats.

        It is near 0 where the training rows settle the probability, and near log 2 where the
        model could fit either label at no cost.
        """
        scaled = self._scaled(X)
        return self._posterior.last_step(scaled)[1]

    def _restore(self, state: State) -> None:
        if "_training" in state:
            (basis, *rest), stored = state["_training"], state["_posterior"]
            state["_training"] = (Basis(**basis), *rest)
            state["_scaling"] = Scaling(**{"largest_row_norm": np.inf, **state["_scaling"]})
            state["_posterior"] = object.__new__(Posterior)
            state["_posterior"].__dict__.update(stored, _design=Design(**stored["_design"]))
        super()._restore(state)

    def __dir__(self) -> list[str]:
        # A notebook's display reads every name listed, and must not set off a long computation.
        unread = () if "_code_length" in vars(self) else _LAZY
        return [name for name in object.__dir__(self) if name not in unread and hasattr(self, name)]

    @cached_property
    def _code_length(self) -> CodeLength:
        check_is_fitted(self)
        basis, labels, epsilon, intercept = self._training
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        return code_length(
            _principal_columns(basis), labels, epsilon, intercept=intercept, rng=seed
        )

    def _scaled(self, X: object) -> Floats:
        values = self._features(X)
        return self._scaling.apply(values)


def _principal_columns(basis: Basis) -> Floats:
    """The training columns, rotated to be orthogonal. That changes no fit and no code length."""
    first = int(np.isinf(basis.scales[:1]).sum())
    return basis.rows[:, first:] * basis.scales[first:]
