"""What a family of models must say about itself. Nothing outside families/ and fitting/ asks which one it has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from diagnostics.data.weights import Weights, total
from diagnostics.design.expressions import Value
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.families.links import Link
from diagnostics.families.outcome import Coding, Contrast, Outcome
from diagnostics.families.riley import riley_binary
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec


class Assumption(Enum):
    """What a model may assume besides a linear predictor and independent rows. Each check names the one it tests."""

    NORMAL_ERRORS = auto()
    CONSTANT_VARIANCE = auto()
    VARIANCE_FUNCTION = auto()
    """The variance follows the mean in a given way, up to a factor."""
    COUNT_DISTRIBUTION = auto()
    RISKS = auto()
    """The link gives each class its chance."""
    OVERLAP = auto()
    """No predictor singles out rows at an end of the outcome's range."""
    PROPORTIONAL_ODDS = auto()
    PROPORTIONAL_HAZARDS = auto()


class Explained(NamedTuple):
    """A model beside the null model."""

    y: Array
    eta: Array
    weights: Weights
    deviance: float
    null_deviance: float
    scale: float
    n: int
    rank: int
    constants: int

    @property
    def heads(self) -> float:
        return total(np.ones(len(self.y)), self.weights.heads)


class Counterpart(NamedTuple):
    """The same model in statsmodels, not yet fitted."""

    model: Any
    options: dict[str, Any]
    """For its `fit`."""
    start: Array
    """Our estimates, as its parameters."""
    jacobian: Array | None = None
    """Of its parameters in our coefficients, where the two differ."""


@dataclass(frozen=True)
class Family(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    link: ClassVar[Link]
    assumes: ClassVar[frozenset[Assumption]]
    options: ClassVar[tuple[str, ...]] = ()
    """The keywords of `diagnose` that only some families take, and this one does."""
    takes_numbers: ClassVar[bool] = False
    """Whether its outcome is an amount, and not a class."""
    ratio_name: ClassVar[str | None] = None
    """What an exponentiated coefficient is called."""
    sources: ClassVar[tuple[str, ...]] = ()
    """Keys of templates/references.txt."""
    takes_random_effects: ClassVar[bool] = False
    absorbs: ClassVar[bool] = False
    """Whether its slopes stay sound beside an effect for each of many small groups."""

    @property
    def described(self) -> str:
        """The title with its article, for the middle of a sentence."""
        name = self.title.lower().replace("cox", "Cox").replace("poisson", "Poisson").replace("tweedie", "Tweedie")
        return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"

    @property
    def extra_parameters(self) -> int:
        """Parameters besides the coefficients, as AIC counts them."""
        return 0

    def configured(self, spec: Spec) -> "Family":
        """With the options that the user gave."""
        return self

    @abstractmethod
    def encode(self, name: str, value: Value, coding: Coding) -> Outcome: ...

    def layout(self, outcome: Outcome, design: Design, spec: Spec) -> Layout:
        return design.layout

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    def expected(self, eta: Array) -> Array:
        """What is predicted of a new row."""
        return self.mean(eta)

    @property
    def is_of_events(self) -> bool:
        """Whether an outcome only says if something happened, so that it has no spread or tail of its own."""
        return bool(self.assumes & {Assumption.RISKS, Assumption.PROPORTIONAL_HAZARDS})

    @abstractmethod
    def mean_and_slopes(self, eta: Array) -> tuple[Array, Array]:
        """The expected outcome, rows by outputs, and its derivatives: rows, outputs, linear predictors."""

    @abstractmethod
    def score(self, y: Array, eta: Array) -> Array:
        """The derivative of each row's log-likelihood in its linear predictors, for a scale of 1."""

    @abstractmethod
    def unit_deviance(self, y: Array, eta: Array) -> Array: ...

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        """Of any fit to these outcomes that has this deviance; NaN if the family has no likelihood."""
        return -deviance / 2

    def measure(self, y: Array) -> str:
        """What the likelihood is a density of. Only likelihoods of one kind can be compared."""
        return "classes"

    def nests(self, other: "Family") -> bool:
        """Whether `other` is this family, or what is left of it when a parameter of its own is on the boundary."""
        return type(other) is type(self)

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array] | None:
        """The chances of less than y, and of y or less, for a family whose residuals need them to look normal."""
        return None

    @abstractmethod
    def chance_of_copies(self, y: Array, eta: Array, scale: float, sizes: Array) -> Array:
        """For each row, the chance that all `sizes` rows with its predictors have exactly one outcome."""

    def leading_predictor(self, eta: Array) -> Array:
        """For each row, the combination of its linear predictors that explains its prediction."""
        return np.ones((len(eta), 1))

    def contrasts(self, outcome: Outcome, weights: Weights, apart: Array) -> list[Contrast]:
        """Logistic models to check in this one's place. `apart` masks the classes that are separated."""
        return []

    def parameters(self, scale: float) -> dict[str, float]:
        """Those besides the coefficients, by the names that they are reported under."""
        return {}

    def informants(self, outcome: Outcome, y: Array, offset: Array | None) -> Array:
        """The outcome as columns in which the predictors are about linear, for imputing them."""
        return np.column_stack([y, *([] if offset is None else [offset])])

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        """What an exponentiated coefficient with this loading multiplies."""
        return f"the mean {outcome.name}"

    def unit_of(self, outcome: str) -> str:
        """What a coefficient is a difference in."""
        return self.link.name

    def from_scores(self, outcome: Outcome) -> tuple[list[str], str]:
        """The names of its linear predictors, if it has several, and how they become a prediction."""
        is_risk = outcome.has_event and not outcome.is_share
        expected = f"risk that {outcome.name} is '{outcome.event}'" if is_risk else f"expected {outcome.name}"
        return [], f"The {expected}{' for each trial' * outcome.is_share} is {self.link.of_a_score}."

    def coding_of(self, outcome: Outcome) -> str:
        """What a reader must know of several classes."""
        return ""

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        """The amount of information that limits how many parameters can be estimated, and its name."""
        return weights.count(np.ones(len(y), dtype=bool)), "rows"

    def signal(self, fit: Explained) -> float:
        """The likelihood-ratio statistic against the null model."""
        return max(fit.null_deviance - fit.deviance, 0) / fit.scale

    def share_explained(self, fit: Explained) -> tuple[float, str]:
        return max(1 - fit.deviance / fit.null_deviance, 0), "null deviance"

    def rows_needed(self, fit: Explained, r2: float, parameters: int) -> dict[str, float]:
        """Of Riley's criteria only that of shrinkage holds for any outcome; it gets a floor."""
        name, rows = next(iter(riley_binary(r2, parameters, 0.5).items()))
        return {name: np.fmax(rows, self.least_rows(fit, parameters))}

    def least_rows(self, fit: Explained, parameters: int) -> float:
        return 10 * parameters

    def r_squared(self, fit: Explained) -> dict[str, float]:
        cox_snell = -np.expm1((fit.deviance - fit.null_deviance) / fit.heads)
        return {
            "r2_mcfadden": 1 - fit.deviance / fit.null_deviance,
            "r2_cox_snell": cox_snell,
            "r2_nagelkerke": cox_snell / -np.expm1(-fit.null_deviance / fit.heads),
        }

    def judged_by(self) -> "tuple[str, Family] | None":
        """The name of a deviance that suits predictions of this outcome, and the family that has it."""
        return None

    @abstractmethod
    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart: ...
