"""The classifier behind `MDLLogisticRegression`, which needs no scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shtarkov._base.arguments import as_positive
from shtarkov._base.errors import LimitError
from shtarkov._base.migrations import State
from shtarkov._base.results import CodeLength
from shtarkov._base.types import Floats, Positions, Seed
from shtarkov._choice.last_step import LastStep
from shtarkov._choice.margins import MarginFit, fit_margins, subtract_margins
from shtarkov._choice.penalty import NONE_FREE, RidgeProblem, class_counts
from shtarkov._choice.posterior import predictive_of
from shtarkov._choice.predictive import Predictive
from shtarkov._choice.scaled import Scaled
from shtarkov._data.dataset import Dataset
from shtarkov._data.resolution import refuse_fill_values
from shtarkov._data.table import MAX_DENSE_CELLS, Matrix, dense


@dataclass(eq=False)
class Classifier:
    """A ridge fit in the units of X, and the predictive law around it."""

    coef: Floats  # one row for two classes, and otherwise one for each
    intercept: Floats
    epsilon: float
    predictive: Predictive
    # The scaled training rows, the labelled dataset of them, and its free columns.
    training: tuple[Scaled, Dataset, Positions] | None
    margins: list[MarginFit]  # subtracted from a formula's products before they are scaled

    def log_odds(self, X: Matrix) -> Floats:
        """For two classes, a column of log odds. For more, log probabilities up to a constant."""
        return self.predictive.evaluate(subtract_margins(self.margins, X), probabilities=False)

    def probabilities(self, X: Matrix) -> Floats:
        return self.predictive.evaluate(subtract_margins(self.margins, X), probabilities=True)

    def last_step(self, X: Matrix) -> tuple[Floats, Floats]:
        """The last-step NML probabilities, and the logs of their normalizers."""
        return self._last_step.evaluate(dense(subtract_margins(self.margins, X)))

    def code_length(self, rng: Seed = None) -> CodeLength:
        """`shtarkov.code_length` of the scaled columns at this penalty."""
        from shtarkov._regret.regret import code_length  # late: it loads every method

        return code_length(**self.scaled_problem(), epsilon=self.epsilon, rng=rng)

    def scaled_problem(self) -> dict[str, Any]:
        """The scaled columns with their labels, as arguments of `shtarkov.code_length`."""
        scaled, data, free = self._binary_training("the code length")
        if len(free):
            raise ValueError("the code length is not available with unpenalized columns")
        if data.counts is not None and (data.counts % 1).any():
            raise ValueError(
                "the code length counts labelings, so each row's sample_weight times its "
                "class_weight must be a whole number"
            )
        rows: dict[str, Any] = {"X": scaled.dense() / scaled.unit, "y": data.y}
        return rows | {"intercept": data.intercept, "sample_weight": data.counts}

    def state(self, with_rows: bool) -> State:
        """Plain values, for `from_state`."""
        state: State = {
            name: getattr(self, name) for name in ("coef", "intercept", "epsilon", "margins")
        }
        state["predictive"] = self.predictive.state()
        if with_rows and self.training is not None:
            scaled, data, free = self.training
            rows: Any = scaled.rows
            if data.is_sparse:
                rows = ((rows.data, rows.indices, rows.indptr), rows.shape)
            labelled = (data.intercept, data.y, data.counts)
            state["training"] = (scaled._asdict() | {"rows": rows}, labelled, free)
        return state

    @staticmethod
    def from_state(state: State) -> "Classifier":
        training = None
        if "training" in state:
            fields, labelled, free = state["training"]
            scaled = Scaled(**fields)
            if isinstance(fields["rows"], tuple):
                from scipy.sparse import csr_array

                scaled = scaled._replace(rows=csr_array(*fields["rows"]))
            training = (scaled, Dataset(scaled.rows, *labelled), free)
        predictive = Predictive(**state["predictive"])
        return Classifier(
            state["coef"],
            state["intercept"],
            state["epsilon"],
            predictive,
            training,
            state["margins"],
        )

    @cached_property
    def _last_step(self) -> LastStep:
        scaled, data, free = self._binary_training("last-step NML")
        return LastStep(data, scaled, free, self.epsilon)

    def _binary_training(self, purpose: str) -> tuple[Scaled, Dataset, Positions]:
        if len(self.coef) > 1:
            raise ValueError(f"{purpose} is for two classes, but this model has {len(self.coef)}")
        if self.training is None:
            raise ValueError(
                f"{purpose} needs the training rows, which a saved or copied model holds only "
                "with keep_data=True: fit it again"
            )
        return self.training


def fit_classifier(
    data: Dataset,
    epsilon: float | None = None,
    standardize: bool = True,
    free: Positions = NONE_FREE,
) -> Classifier:
    """Fit at ``epsilon``, or choose it. The ``free`` columns are not penalized."""
    if (epsilon == 0 or not standardize) and not data.is_sparse:
        refuse_fill_values(data.X, data.intercept)
    if epsilon == 0 and _is_separated(data):
        raise ValueError(
            "the classes are separated, so epsilon=0 has no finite fit: use epsilon='auto'"
        )
    data, margins = fit_margins(data) if standardize and epsilon != 0 else (data, [])
    if len(free) and _is_separated(data.with_columns(free)):
        raise ValueError(
            "the unpenalized columns separate some rows by class, so they have no finite fit: "
            "penalize them, or pool their rare levels"
        )
    problem = RidgeProblem(data, standardize, free, exact=epsilon == 0)
    fit, scaled = problem.fit(epsilon), problem.scaled
    table = problem.coordinates.table(fit.weights)
    weights = table[1:].T * scaled.factor
    coef, intercept = weights.copy(), table[0] - weights @ scaled.centre
    for own, columns, slopes, constants in margins:
        coef[:, columns] -= weights[:, own] @ slopes.T
        intercept -= weights[:, own] @ constants
    # The labels and counts may be the caller's own memory.
    counts = None if data.counts is None else data.counts.copy()
    kept = Dataset(scaled.rows, data.intercept, data.y.copy(), counts)
    return Classifier(
        coef,
        intercept,
        problem.epsilon_at(fit.log_variance) if epsilon is None else epsilon,
        predictive_of(problem, fit),
        (scaled, kept, free),
        margins,
    )


def with_class_weights(data: Dataset, class_weight: object) -> Dataset:
    """Multiply the counts by a weight for each class."""
    totals = class_counts(data)
    assert data.classes is not None
    classes = data.classes.tolist()
    if isinstance(class_weight, Mapping):
        unknown = [label for label in class_weight if label not in classes]
        # A fold of cross-validation may lack a class, but then it names all that it has.
        if unknown and not all(label in class_weight for label in classes):
            raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {classes}")
        given = [class_weight.get(label, 1.0) for label in classes]
        weights = np.array([as_positive(weight, "each class_weight") for weight in given])
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights = totals.mean() / totals
    else:
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    counts = weights[data.y.astype(np.intp)]
    return replace(data, counts=counts if data.counts is None else counts * data.counts)


def _is_separated(data: Dataset) -> bool:
    """Whether the unpenalized fit is infinite."""
    from shtarkov._separation.separation import examine  # late: it loads SciPy

    labels = data.y.astype(np.intp)
    if (classes := int(labels.max()) + 1) == 2:
        return examine(replace(data, callers_rows=None)).kind != "none"
    # A softmax has one margin for each row and each class that is not its own.
    if (cells := data.size * (data.X.shape[1] + 1) * (classes - 1) ** 2) > MAX_DENSE_CELLS:
        raise LimitError(
            f"testing whether free weights separate {classes} classes takes {cells:,} cells, and "
            f"the limit is {MAX_DENSE_CELLS:,}: penalize every column, as with epsilon=1e-6"
        )
    rows, other = np.nonzero(np.arange(classes) != labels[:, None])
    contrasts = (np.eye(classes)[labels[rows]] - np.eye(classes)[other])[:, 1:]
    X = np.hstack([np.ones((data.size, int(data.intercept))), Scaled.of(data).dense()])
    margins = (contrasts[:, :, None] * X[rows, None]).reshape(len(rows), -1)
    signs = np.resize([1.0, -1.0], len(rows))
    stacked = Dataset.labelled(margins * signs[:, None], signs, intercept=False)
    return examine(stacked).kind != "none"
