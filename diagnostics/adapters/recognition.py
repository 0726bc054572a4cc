"""Reads what a statsmodels results object is a fit of."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from diagnostics.adapters.given import Given, is_whole_numbers
from diagnostics.adapters.groups import random_part, working_correlation
from diagnostics.data.inherited import Inherited
from diagnostics.design.encoding import INTERCEPT, unique_names
from diagnostics.design.formula import Factor, Formula, Random, parse
from diagnostics.errors import DiagnosticsError
from diagnostics.families import FAMILIES
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec
from diagnostics.text.wording import label


class Kind(NamedTuple):
    family: str
    estimates_scale: bool = False
    same_information: bool = True
    """Whether its observed information, which statsmodels often takes, is the expected, which R and we take."""
    for_amounts: str = ""
    """The family that it is once it has a dispersion, or an outcome that is not whole numbers."""


_LINEAR, _LOGISTIC = Kind("linear", True), Kind("logistic", for_amounts="fractional")
_POISSON, _PROBIT = Kind("poisson", for_amounts="quasi_poisson"), Kind("probit", same_information=False)
_NEGATIVE_BINOMIAL = Kind("negative_binomial", same_information=False)
_MODELS = {
    "OLS": _LINEAR,
    "WLS": _LINEAR,
    "MixedLM": _LINEAR,
    "Logit": _LOGISTIC,
    "Probit": _PROBIT,
    "Poisson": _POISSON,
    "NegativeBinomial (nb2)": _NEGATIVE_BINOMIAL,
    "NegativeBinomialP (p = 2)": _NEGATIVE_BINOMIAL,
    "ZeroInflatedPoisson": Kind("poisson", same_information=False),
    "ZeroInflatedNegativeBinomialP (p = 2)": _NEGATIVE_BINOMIAL,
    "MNLogit": Kind("multinomial"),
    "OrderedModel (logistic)": Kind("ordinal"),
    "BetaModel (Logit)": Kind("beta", same_information=False),
    "GLM (Gaussian, Identity)": _LINEAR,
    "GLM (Binomial, Logit)": _LOGISTIC,
    "GLM (Binomial, Probit)": _PROBIT,
    "GLM (Poisson, Log)": _POISSON,
    "GLM (NegativeBinomial, Log)": _NEGATIVE_BINOMIAL,
    "GLM (Gamma, Log)": Kind("gamma", True, False),
    "GLM (Tweedie, Log)": Kind("tweedie", True, False),
}
_VARIATIONAL = "whose approximate posterior is no maximum (pass the data, with (1 | group) in the formula)"
_REFUSED = {
    "BinomialBayesMixedGLM": _VARIATIONAL,
    "PoissonBayesMixedGLM": _VARIATIONAL,
}


def is_statsmodels(candidate: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(candidate).__mro__)


@dataclass(frozen=True, eq=False)
class UsersFit:
    results: Any
    x: Array
    names: tuple[str, ...]
    y: Any
    """Numbers, or a categorical for several classes."""
    keywords: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)
    """Weights, groups and the like that are not among the user's columns, by the names that `keywords` gives them."""
    inherited: Inherited = field(default_factory=Inherited)
    same_information: bool = True
    has_thresholds: bool = False
    random: tuple[Random, ...] = ()
    working_correlation: str | None = None
    """Of generalised estimating equations."""
    response: str | None = None
    """In a formula, if it is not one column."""
    strata: tuple[Factor, ...] = ()

    def around(self, formula: Formula) -> Formula:
        """With all that is no column of `x`."""
        response = parse(f"{self.response} ~ x").response if self.response else formula.response
        return replace(formula, response=response, random=self.random, strata=self.strata)

    def coefficients(self, position: list[int]) -> tuple[Array, Array]:
        """In the order of ours, given where each of our columns is in `x`; and where each is among the fit's own
        parameters, or −1 if it had to be translated.
        """
        model, params, places = self.results.model, np.asarray(self.results.params, dtype=float), np.array(position)
        if params.ndim == 2:
            return params[places].ravel(order="F"), (places + len(params) * np.arange(params.shape[1])[:, None]).ravel()
        if self.has_thresholds:
            thresholds = model.transform_threshold_params(params)[1:-1]
            return np.r_[params[places[1:] - 1], thresholds], np.r_[places[1:] - 1, np.full(len(thresholds), -1)]
        if not hasattr(model, "exog_infl"):
            return params[places], places
        # Our intercept is that of the overall mean.
        values = params[places + 1]
        values[0] += np.log(model.model_infl.cdf(-params[0]))
        return values, np.r_[-1, places[1:] + 1]

    @property
    def data(self) -> Any:
        return self.results.model.data

    @property
    def term_columns(self) -> dict[str, range]:
        """The columns of each term, if the model came from a formula."""
        layout = getattr(self.data, "model_spec", None) or getattr(self.data, "design_info", None)
        slices = getattr(layout, "term_name_slices", None) or getattr(layout, "term_slices", {})
        terms = {str(term): range(part.start, part.stop) for term, part in slices.items() if part.stop > part.start}
        if self.response and INTERCEPT in terms:
            # PHReg has dropped the constant.
            return {term: range(own.start - 1, own.stop - 1) for term, own in terms.items() if term != INTERCEPT}
        if not self.has_thresholds or not terms:
            return terms
        # Here the constant that the thresholds stand for comes first, whether or not the formula had it.
        shift = int(INTERCEPT not in terms and "1" not in terms)
        return {INTERCEPT: range(1)} | {
            term: range(own.start + shift, own.stop + shift) for term, own in terms.items() if term != "1"
        }

    @property
    def dropped(self) -> list[int]:
        return _dropped(self.data)


def _dropped(data: Any) -> list[int]:
    return list(getattr(data, "missing_row_idx", None) or [])


def rows_fitted(model: Any) -> pd.DataFrame:
    """The user's data in the rows that were fitted, if the model kept them."""
    frame, dropped = getattr(model.data, "frame", None), _dropped(model.data)
    if not isinstance(frame, pd.DataFrame) or len(frame) != len(model.endog) + len(dropped):
        return pd.DataFrame(index=range(len(model.endog)))
    return frame.iloc[np.delete(np.arange(len(frame)), dropped), ~frame.columns.duplicated()].rename(columns=str)


def _kind(model: Any) -> str:
    match name := type(model).__name__:
        case "GLM" | "GEE":
            return f"GLM ({type(model.family).__name__}, {type(model.family.link).__name__})"
        case "NegativeBinomial":
            return f"{name} ({model.loglike_method})"
        case "NegativeBinomialP":
            return f"{name} (p = {model.parameterization})"
        case "ZeroInflatedNegativeBinomialP":
            return f"{name} (p = {model.model_main.parameterization})"
        case "BetaModel":
            return f"{name} ({type(model.link).__name__})"
        case "OrderedModel":
            return f"{name} ({getattr(model.distr, 'name', 'own distribution').replace('norm', 'probit')})"
    return name


def recognised(results: Any, spec: Spec) -> UsersFit:
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise DiagnosticsError(f"This {type(results).__name__} has not been fitted. Pass the result of its fit().")
    model, kind = results.model, _kind(results.model)
    if any(word in type(getattr(results, "_results", results)).__name__ for word in ("Regularized", "L1")):
        raise DiagnosticsError("A penalised statsmodels fit is not handled. Pass the result of fit().")
    if any(getattr(results, name, None) is not None for name in ("constraints", "results_constrained")):
        raise DiagnosticsError(
            "A fit with constraints is not handled. Build them into the terms, as I(a + b) does for equal slopes, or "
            "into an offset."
        )
    if kind not in _MODELS:
        what = f"{kind}, {_REFUSED[kind]}," if kind in _REFUSED else kind
        raise DiagnosticsError(f"{what} is not handled. The statsmodels models that are: {', '.join(_MODELS)}.")
    if model.exog is None or model.endog is None:
        raise DiagnosticsError("The fitted model has no predictors, or no longer holds its data.")
    x, y = np.asarray(model.exog, dtype=float), np.asarray(model.endog, dtype=float)
    if y.ndim != 1 or not (np.isfinite(y).all() and np.isfinite(x).all()):
        raise DiagnosticsError("The fitted model needs one outcome and no missing values. Fit it with missing='drop'.")
    for part in (getattr(model, name, None) for name in ("exog_infl", "exog_precision")):
        if part is not None and not np.array_equal(part, np.ones((len(x), 1))):
            raise DiagnosticsError(f"{kind} is handled only with one share of zeros, or one precision, for all rows.")
    # The share of zeros comes first among the parameters.
    is_inflated, is_ordered = hasattr(model, "exog_infl"), hasattr(model, "transform_threshold_params")
    names = [str(name) for name in model.exog_names][int(is_inflated) :][: x.shape[1]]
    given = Given(rows_fitted(model), spec, [*names, str(model.endog_names)])
    random, working = random_part(results, given), working_correlation(results, given)
    known = _MODELS[kind] if random else _with_weights(_MODELS[kind], results, given)
    outcome: Any = np.round(y * given.values["trials"]) if "trials" in given.keywords else y
    keywords: dict[str, Any] = {"family": known.family} | ({"estimator": "zero_inflated"} if is_inflated else {})
    if np.ndim(results.params) == 2:
        # Its tables have the classes' names, which nothing public gives.
        labels = map(str, getattr(model, "_ynames_map", {}).values())
        outcome = pd.Categorical.from_codes(
            y.astype(int), [each.removeprefix(f"{model.endog_names}[").removesuffix("]") for each in labels]
        )
    if is_ordered:
        outcome = pd.Categorical.from_codes(
            y.astype(int), [label(each) for each in np.asarray(model.labels).tolist()], ordered=True
        )
        x, names = np.column_stack([np.ones(len(x)), x]), [INTERCEPT, *names]
    if kind.startswith("GLM (NegativeBinomial"):
        keywords["theta"] = 1 / model.family.alpha
    if kind.startswith("GLM (Tweedie"):
        keywords["variance_power"] = float(model.family.var_power)
    sizes = {given.keywords[role]: f"an {role}" for role in ("exposure", "offset") if role in given.keywords}
    needs = {name: what for name, what in sizes.items() if name in given.columns}
    inherited = Inherited(given.errors, centred=bool(getattr(model, "k_constant", True)), needs=needs)
    return UsersFit(
        results,
        x,
        unique_names(names),
        outcome,
        keywords | given.keywords,
        given.columns,
        inherited,
        known.same_information,
        is_ordered,
        random,
        working,
    )


def _with_weights(kind: Kind, results: Any, given: Given) -> Kind:
    """Reads the weights and the errors. What they are, and which family it is, can depend on each other."""
    model, y = results.model, np.asarray(results.model.endog, dtype=float)
    given.read_weights(model)
    weights, is_whole = given.values.get("weights"), is_whole_numbers(y)
    of_trials = weights is not None and not is_whole and y.max() <= 1 and is_whole_numbers(np.r_[weights, y * weights])
    if of_trials and "trials" in FAMILIES[kind.family].options:
        given.recast("weights", "trials")
    has_dispersion = getattr(model, "scaletype", None) in ("X2", "x2") and kind is _POISSON
    if kind.for_amounts and "trials" not in given.keywords and (has_dispersion or not is_whole):
        kind = Kind(kind.for_amounts, estimates_scale=True)
    options = FAMILIES[kind.family].options
    given.read_offset(model, may_be_exposure="exposure" in options)
    if not hasattr(model, "cov_struct"):
        given.read_errors(results, kind.estimates_scale)
    if "weights" in given.keywords and "weights" not in options:
        # A count or a class has no precision of its own, so its weight says how many it stands for.
        counts_cases = given.errors is None and not given.values.keys() & {"frequencies", "trials"}
        given.recast(
            "weights",
            "frequencies" if counts_cases and is_whole_numbers(given.values["weights"]) else "sampling_weights",
        )
    if "frequencies" in given.keywords and not is_whole_numbers(given.values["frequencies"]):
        given.recast("frequencies", "sampling_weights")
    if "sampling_weights" in given.keywords:
        given.rescale_errors(results)
    return kind
