"""Reads what a statsmodels results object is a fit of."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.adapters.given import Given
from diagnostics.arrays import Array
from diagnostics.design.encoding import INTERCEPT, distinct
from diagnostics.errors import DiagnosticsError
from diagnostics.inherited import Inherited
from diagnostics.spec import Spec
from diagnostics.wording import label

_MODELS = {
    "OLS": "linear",
    "WLS": "linear",
    "Logit": "logistic",
    "Probit": "probit",
    "Poisson": "poisson",
    "NegativeBinomial (nb2)": "negative_binomial",
    "NegativeBinomialP (p = 2)": "negative_binomial",
    "MNLogit": "multinomial",
    "OrderedModel (logistic)": "ordinal",
    "GLM (Gaussian, Identity)": "linear",
    "GLM (Binomial, Logit)": "logistic",
    "GLM (Binomial, Probit)": "probit",
    "GLM (Poisson, Log)": "poisson",
    "GLM (NegativeBinomial, Log)": "negative_binomial",
}
_REFUSED = {
    "MixedLM": "a mixed model",
    "BinomialBayesMixedGLM": "a mixed model",
    "PoissonBayesMixedGLM": "a mixed model",
    "PHReg": "a survival model",
    "GEE": "a model of generalised estimating equations",
}


def is_statsmodels(candidate: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(candidate).__mro__)


@dataclass(frozen=True, eq=False)
class Fitted:
    results: Any
    x: Array
    names: tuple[str, ...]
    y: Any
    """Numbers, or a categorical for several classes."""
    keywords: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)
    """Weights, groups and the like that are not among the user's columns, by the names that `keywords` gives them."""
    inherited: Inherited = field(default_factory=Inherited)

    @property
    def data(self) -> Any:
        return self.results.model.data

    @property
    def term_columns(self) -> dict[str, range]:
        """The columns of each term, if the model came from a formula."""
        layout = getattr(self.data, "model_spec", None) or getattr(self.data, "design_info", None)
        slices = getattr(layout, "term_name_slices", None) or getattr(layout, "term_slices", {})
        terms = {str(term): range(part.start, part.stop) for term, part in slices.items() if part.stop > part.start}
        if self.keywords["family"] != "ordinal" or not terms:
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
        case "GLM":
            return f"GLM ({type(model.family).__name__}, {type(model.family.link).__name__})"
        case "NegativeBinomial":
            return f"{name} ({model.loglike_method})"
        case "NegativeBinomialP":
            return f"{name} (p = {model.parameterization})"
        case "OrderedModel":
            return f"{name} ({getattr(model.distr, 'name', 'own distribution').replace('norm', 'probit')})"
    return name


def recognised(results: Any, spec: Spec) -> Fitted:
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
    names = [str(name) for name in model.exog_names][: x.shape[1]]
    keywords: dict[str, Any] = {"family": _MODELS[kind]}
    outcome: Any = y
    if keywords["family"] == "multinomial":
        labels = [
            name.removeprefix(f"{model.endog_names}[").removesuffix("]")
            for name in map(str, model._ynames_map.values())
        ]
        outcome = pd.Categorical.from_codes(y.astype(int), labels)
    if keywords["family"] == "ordinal":
        outcome = pd.Categorical.from_codes(
            y.astype(int), [label(each) for each in np.asarray(model.labels).tolist()], ordered=True
        )
        x, names = np.column_stack([np.ones(len(x)), x]), [INTERCEPT, *names]
    if kind.startswith("GLM (NegativeBinomial"):
        keywords["theta"] = 1 / model.family.alpha
    given = Given(rows_fitted(model), spec, [*names, str(model.endog_names)])
    given.read_weights(model)
    given.read_errors(results, keywords["family"] == "linear")
    if "trials" in given.keywords:
        outcome = np.round(y * model.n_trials)
    elif keywords["family"] in ("logistic", "probit") and not np.isin(y, (0, 1)).all():
        raise DiagnosticsError("The outcome of the fitted model holds proportions. Fit it to successes and failures.")
    sizes = {given.keywords[role]: f"an {role}" for role in ("exposure", "offset") if role in given.keywords}
    needs = {name: what for name, what in sizes.items() if name in given.columns}
    inherited = Inherited(given.errors, centred=bool(model.k_constant), needs=needs)
    return Fitted(results, x, distinct(names), outcome, keywords | given.keywords, given.columns, inherited)
