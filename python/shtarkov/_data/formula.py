"""Formulas, through formulaic. Only the formula's own text is evaluated, never a name or a cell."""

import copy
import math
import re
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor as Part
from formulaic.transforms import TRANSFORMS
from formulaic.utils.variables import get_required_variables
from scipy.sparse import csr_array

from shtarkov._base.errors import LimitError
from shtarkov._data.columns import Column, Factor, plain_level, spelled
from shtarkov._data.table import Matrix, suggestion
from shtarkov._data.terms import Term

# formulaic builds each column in a Python loop, at about 0.1 ms and a pass over the rows.
MAX_COLUMNS = 10_000
# It also multiplies out every ordering of a product's terms, at about 10 microseconds each.
_MOST_PRODUCTS = 1_000_000
_FUNCTIONS = TRANSFORMS | {"sqrt": np.sqrt}
_CALLED = "__function"  # marks the call of a function whose name a column would hide, as in C(C)
_DECLARED_FACTOR = re.compile(r"C\(\s*(?:`([^`]+)`|(\w+))\s*[,)]")
# What R accepts in a formula and formulaic does not, as it shows in the error, and what to write.
_FROM_R = {
    r"'(factor|as)' is not defined": "a factor is written C(x)",
    r"'relevel' is not defined": "a reference level is written C(x, contr.treatment('level'))",
    r"'offset' is not defined": "an offset is a separate argument of infer",
    r"perform 'r?xor'|bitwise_xor|for \^": "a power is written I(x**2)",
    r"Operator `\|`": "there are no random effects, but a group can be a factor, C(group)",
    r"Unknown operator '[=<>!]": "a comparison is written I(x == 2)",
}


class Expansion(NamedTuple):
    """A formula's columns, without the intercept, and what it learned from the rows."""

    matrix: Matrix
    names: list[Hashable]
    terms: list[Term]
    state: dict[str, Any]


class _CheckedOperators(DefaultOperatorResolver):  # type: ignore[misc]
    """Refuses a product that would take too long to multiply out, or that is meant as a power."""

    @property
    def operators(self) -> list[Any]:
        operators: list[Any] = super().operators
        for operator in operators:
            if operator.symbol in ("*", ":", "**", "^"):
                operator.to_terms = _checked(operator.symbol, operator.to_terms)
        return operators


def _checked(symbol: str, to_terms: Callable[..., Any]) -> Callable[..., Any]:
    def checked(left: Any, right: Any, **context: Any) -> Any:
        log_products = math.log(max(len(left) * len(right), 1))
        if symbol in ("**", "^") and (power := "".join(map(str, right))).isdecimal():
            log_products = int(power) * math.log(max(len(left), 1))
            parts = [part for term in left for part in term.factors]
            if len(parts) == 1 and parts[0].token:  # typed, and not what "." stands for
                name = parts[0].expr
                raise FormulaicError(
                    f"{name}{symbol}{power} crosses {name} with itself, which adds no term; "
                    f"a power is written I({name}**{power})"
                )
        if log_products > math.log(_MOST_PRODUCTS) or max(len(left), len(right)) > MAX_COLUMNS:
            raise LimitError(
                f"the formula multiplies out to too many terms, and the limit is {MAX_COLUMNS:,} "
                "columns: write only the interactions that matter"
            )
        return to_terms(left, right, **context)

    return checked


class ParsedFormula:
    """The right-hand side of a formula, over columns of the given names."""

    def __init__(self, text: object, names: Sequence[Hashable], intercept: bool) -> None:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"formula must be text such as 'dose * sex', not {text!r}")
        self._text = text
        # formulaic takes `0` and `1` for constants, so columns without names are x0, x1, ...
        unnamed = not {"0", "1"}.isdisjoint(map(str, names))
        self._names = {"x" * (unnamed and str(n).isdigit()) + str(n): n for n in names}
        for name in _FUNCTIONS.keys() & self._names:
            text = re.sub(rf"(?<![\w.`]){name}(?=\()", name + _CALLED, text)
        # R's names, such as Sepal.Length, would be attributes in Python.
        text = re.sub(
            r"""`[^`]*`|"[^"]*"|'[^']*'|([^\W\d]\w*\.[\w.]*)""",
            lambda found: f"`{found[1]}`" if found[1] in self._names else found[0],
            text,
        )
        with self._explained():
            if re.search("`[01]`", text):
                raise FormulaicError("columns without names are called x0, x1, ...")
            parsed = Formula(
                text.strip().removeprefix("~"),
                _parser=DefaultFormulaParser(_CheckedOperators(), include_intercept=intercept),
                _context={
                    "__formulaic_variables_available__": list(self._names),
                    # "." needs it, and formulaic sets it only when it adds an intercept.
                    "__formulaic_variables_used_lhs__": [],
                },
            )
            if not isinstance(parsed, SimpleFormula):
                raise FormulaicError("give only the right-hand side, with no ~ or |")
            self._formula = parsed
            parts = [part for term in parsed for part in term.factors]
            self._uses = {part.expr: self._variables_in(part) for part in parts}
        self.intercept = any(term.degree == 0 for term in parsed)
        used = {name for found in self._uses.values() for name in found}
        self.variables = [name for name in names if name in used]

    def _variables_in(self, part: Any) -> list[Hashable]:
        if part.eval_method is Part.EvalMethod.LITERAL:
            return []
        found = [part.expr]
        if part.eval_method is Part.EvalMethod.PYTHON:
            # As in x.clip(0, 1) or np.log(x), an attribute belongs to a column or to a transform.
            found = [
                name if name in self._names else name.split(".")[0]
                for name in sorted(get_required_variables(part.expr))
                if "value" in name.roles or "." in name
            ]
            found += re.findall(r"""\bQ\(['"](.*?)['"]\)""", part.expr)
            found = [name for name in found if name in self._names or name not in _FUNCTIONS]
        for name in found:
            if name not in self._names:
                raise FormulaicError(
                    f"no column is called {str(name)!r}; {suggestion(name, self._names)} "
                    "(put a name with spaces or signs between backticks)"
                )
        return [self._names[name] for name in found]

    def term_name(self, typed: str) -> str:
        """The name of a term that is spelled as in the formula; any other text stands as it is."""
        spellings = {"".join(str(part).replace(_CALLED, "").split()): part for part in self._uses}
        keys = [
            "".join(part.replace(_CALLED, "").replace('"', "'").split())
            for part in typed.split(":")
        ]
        return ":".join(_short(spellings[k]) for k in keys) if {*keys} <= {*spellings} else typed

    def expand(
        self,
        columns: Mapping[Hashable, Column],
        size: int,
        penalized: bool,
        state: dict[str, Any] | None = None,
    ) -> Expansion:
        """Compute the columns; for new rows, with the ``state`` of the first expansion."""
        if state is None:
            self._refuse_too_wide(columns)
        learned = copy.deepcopy(state) or {"transforms": {}, "levels": {}}
        spec = ModelSpec(
            self._formula,
            materializer="pandas",
            output="sparse",
            na_action="ignore",
            ensure_full_rank=not penalized,
            transform_state=learned["transforms"],
            encoder_state={
                part: (Part.Kind.CATEGORICAL, {"categories": levels})
                for part, levels in learned["levels"].items()
            },
        )
        frame = pd.DataFrame(
            {
                key: _for_pandas(columns[name])
                for key, name in self._names.items()
                if name in columns
            },
            index=range(size),
        )
        called = {name + _CALLED: function for name, function in _FUNCTIONS.items()}
        with self._explained(), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if not penalized:  # an unseen level must not pass for the reference
                warnings.simplefilter("error", DataMismatchWarning)
            result = spec.get_model_matrix(frame, context=_FUNCTIONS | called)
        spec = result.model_spec
        levels = {
            part: [plain_level(level) for level in encoder["categories"]]
            for part, (_, encoder) in spec.encoder_state.items()
            if "categories" in encoder
        }
        names: list[Hashable] = []
        terms = []
        for term, _, labels in spec.structure or ():
            parts = [part.expr for part in term.factors if self._uses[part.expr]]
            if term.degree and labels:
                span = range(len(names), len(names) + len(labels))
                variables = tuple(dict.fromkeys(v for part in parts for v in self._uses[part]))
                factors = {part: levels[part] for part in parts if part in levels}
                short = [*map(_short, parts)]
                terms.append(
                    Term(":".join(short), span, variables, frozenset(short), bool(factors))
                )
                names += _renamed(labels, factors)
        matrix = csr_array(result.__wrapped__, dtype=np.float64)[:, int(self.intercept) :]
        return Expansion(
            matrix, names, terms, {"transforms": spec.transform_state, "levels": levels}
        )

    def _refuse_too_wide(self, columns: Mapping[Hashable, Column]) -> None:
        def width(part: str) -> int:
            column = columns.get(self._names.get(_short(part)))
            if isinstance(column, Factor):
                return len(column.levels)
            return 1 if column is None or _short(part) == part else len(np.unique(column))

        widths = {term: math.prod(width(p.expr) for p in term.factors) for term in self._formula}
        if (total := sum(widths.values())) > MAX_COLUMNS:
            raise LimitError(
                f"the formula makes about {total:,} columns, and the limit is {MAX_COLUMNS:,}: "
                f"leave out {max(widths, key=widths.__getitem__)}, or pool its rare levels"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LimitError:
            raise
        except DataMismatchWarning as warning:
            unseen = re.findall(r"\{.*\}", str(warning))[0]
            raise ValueError(f"the formula meets levels that it does not know: {unseen}") from None
        except (FormulaicError, SyntaxError, TypeError, ValueError) as error:
            cause = str(error).split("\n")[0]
            advice = (f" ({text})" for sign, text in _FROM_R.items() if re.search(sign, cause))
            raise ValueError(
                f"cannot use the formula {self._text.strip()!r}: {cause}{next(advice, '')}"
            ) from None


def _for_pandas(column: Column) -> Any:
    if not isinstance(column, Factor):
        return column
    return pd.Categorical.from_codes(column.codes, pd.Index(column.levels), column.ordered)


def _short(part: str) -> str:
    """C(race, contr.treatment(2)) is called race."""
    part = part.replace(_CALLED, "")
    declared = _DECLARED_FACTOR.match(part)
    return declared[1] or declared[2] if declared else part


def _renamed(labels: Sequence[str], factors: Mapping[str, Sequence[object]]) -> list[str]:
    """Name dummies as they are named without a formula: formulaic's sex[T.m] is sex=m."""
    renamed = list(labels)
    for part, levels in factors.items():
        names = {str(level): f"{_short(part)}={spelled(level)}" for level in levels}
        dummy = re.compile(rf"(?:^|(?<=:)){re.escape(part)}\[(?:T\.)?(.*?)\](?=:|$)", re.DOTALL)
        renamed = [dummy.sub(lambda m: names.get(m[1], m[0]), label) for label in renamed]  # noqa: B023
    return [label.replace(_CALLED, "") for label in renamed]
