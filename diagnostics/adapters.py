"""Takes over a model that the user fitted with statsmodels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.design.encoding import INTERCEPT, distinct
from diagnostics.design.formula import Factor, Formula, parse
from diagnostics.errors import DiagnosticsError
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.model.covariance import matrix_root
from diagnostics.model.estimates import Estimates
from diagnostics.reading import load
from diagnostics.reading.options import ReadOptions
from diagnostics.spec import Spec
from diagnostics.table import Table
from diagnostics.wording import listing, number

HANDLED = "statsmodels' OLS, Logit, and GLM with the binomial or Gaussian family"
_REFUSED = {
    "MixedLM": "a mixed model",
    "BinomialBayesMixedGLM": "a mixed model",
    "PoissonBayesMixedGLM": "a mixed model",
    "PHReg": "a survival model",
    "GEE": "a model of generalised estimating equations",
}
# Keywords that would make it another model than the one that was fitted.
_FIXED = ("formula", "target", "predictors", "exclude", "categorical", "family", "event", "weights")
# The user's coefficients may differ from the maximum by this many standard errors: an optimiser's tolerance.
TOLERANCE = 0.05


def is_statsmodels(candidate: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(candidate).__mro__)


@dataclass(frozen=True, eq=False)
class _Fitted:
    results: Any
    family: str
    y: Array

    @property
    def model(self) -> Any:
        return self.results.model

    @property
    def x(self) -> Array:
        return np.asarray(self.model.exog, dtype=float)

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.model.exog_names]

    @property
    def term_columns(self) -> dict[str, range]:
        layout = getattr(self.model.data, "model_spec", None)
        slices = getattr(layout, "term_name_slices", None) or getattr(layout, "term_slices", {})
        return {str(term): range(part.start, part.stop) for term, part in slices.items() if part.stop > part.start}


def from_statsmodels(results: Any, spec: Spec) -> Model:
    if fixed := [name for name in _FIXED if name in spec.keywords()]:
        raise DiagnosticsError(
            f"A fitted model is diagnosed as it is, so {listing(f'`{n}`' for n in fixed)} cannot be given."
        )
    fitted = _recognised(results)
    spec = replace(spec, family=fitted.family)
    plain = Spec(family=fitted.family, cluster=spec.cluster, order=spec.order, checks=spec.checks, seed=spec.seed)
    model = _through_formula(fitted, plain) or _through_columns(fitted, plain)
    ours = model.design.names
    # Our columns have the same names as the user's, with the constant first.
    position = [distinct(fitted.names).index(name) for name in ours]
    model = _with_users_estimates(model, fitted, position)
    changes = {name: value for name, value in spec.keywords().items() if name not in plain.keywords()}
    return build_model(model.sample.table, model.spec.changed(**changes)) if changes else model


def _recognised(results: Any) -> _Fitted:
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise DiagnosticsError(f"This {type(results).__name__} has not been fitted. Pass the result of its fit().")
    model, kind = results.model, type(results.model).__name__
    if model.exog is None or model.endog is None:
        raise DiagnosticsError("The fitted model no longer holds its data. Fit it again, without remove_data().")
    if any(word in type(getattr(results, "_results", results)).__name__ for word in ("Regularized", "L1")):
        raise DiagnosticsError("A penalised statsmodels fit is not handled. Pass the result of fit().")
    family = {"OLS": "linear", "Logit": "logistic"}.get(kind)
    if kind == "GLM":
        kind = f"GLM with the {type(model.family).__name__} family and the {type(model.family.link).__name__} link"
        links = {("Binomial", "Logit"): "logistic", ("Gaussian", "Identity"): "linear"}
        family = links.get((type(model.family).__name__, type(model.family.link).__name__))
    if family is None:
        what = f"{kind}, {_REFUSED[kind]}," if kind in _REFUSED else kind
        raise DiagnosticsError(f"{what} is not handled. The fitted models that are: {HANDLED}.")
    for extra, neutral in (("offset", 0), ("exposure", 0), ("freq_weights", 1), ("var_weights", 1), ("n_trials", 1)):
        if getattr(model, extra, None) is not None and np.any(np.asarray(getattr(model, extra)) != neutral):
            raise DiagnosticsError(f"A fitted model with {extra.replace('n_', '')} is not handled.")
    y = np.asarray(model.endog, dtype=float)
    if y.ndim != 1 or (family == "logistic" and not np.isin(y, (0, 1)).all()):
        raise DiagnosticsError("The outcome of the fitted model must be one column, of 0 and 1 for a logistic model.")
    if not (np.isfinite(y).all() and np.isfinite(np.asarray(model.exog, dtype=float)).all()):
        raise DiagnosticsError("The fitted model's data hold missing or infinite values. Fit it with missing='drop'.")
    return _Fitted(results, family, y)


def _through_formula(fitted: _Fitted, spec: Spec) -> Model | None:
    """The model rebuilt from its formula and frame, if that gives exactly its design. Remedies can then edit it."""
    frame, text = getattr(fitted.model.data, "frame", None), getattr(fitted.model, "formula", None)
    if not isinstance(frame, pd.DataFrame) or not isinstance(text, str) or not fitted.term_columns:
        return None
    terms = [name for name in fitted.term_columns if name not in (INTERCEPT, "1")]
    intercept = len(terms) < len(fitted.term_columns)
    try:
        table = load(frame, ReadOptions())
        formula = parse(f"{text.split('~')[0]} ~ {' + '.join([str(int(intercept)), *terms])}")
        spec = replace(spec, formula=str(formula))
        model = build_model(table, spec)
        if model.outcome.labels and model.n == len(fitted.y) and np.array_equal(model.outcome.y, 1 - fitted.y):
            # smf.glm models the first label of a text or boolean outcome.
            spec = replace(spec, event=model.outcome.labels[0])
            model = build_model(table, spec)
    except DiagnosticsError:
        return None
    if model.design.x.shape != fitted.x.shape or not np.allclose(model.outcome.y, fitted.y, rtol=1e-12, atol=0):
        return None
    aliases, unmatched = {}, dict(enumerate(distinct(fitted.names)))
    for name, column in zip(model.design.names, model.design.x.T, strict=True):
        likeliest = sorted(unmatched, key=lambda k: unmatched[k] != name)
        match = next(
            (
                k
                for k in likeliest
                if np.allclose(column, fitted.x[:, k], rtol=1e-10, atol=1e-12 * np.abs(column).max())
            ),
            None,
        )
        if match is None:
            return None
        aliases[name] = unmatched.pop(match)
    return replace(
        model,
        sample=replace(model.sample, table=replace(table, aliases=aliases)),
        design=replace(model.design, names=tuple(aliases.values())),
    )


def _through_columns(fitted: _Fitted, spec: Spec) -> Model:
    """The model with its own design columns as the data."""
    x, names = fitted.x, list(distinct(fitted.names))
    ones = np.flatnonzero((x == 1).all(axis=0))[:1].tolist()
    endog = fitted.model.endog_names
    target = distinct([*names, str(endog[0] if isinstance(endog, list) else endog)])[-1]
    labels = fitted.model.data.row_labels
    frame = (
        pd.DataFrame(x, columns=names, index=labels).drop(columns=[names[k] for k in ones]).assign(**{target: fitted.y})
    )
    source = getattr(fitted.model.data, "frame", None)
    for name in filter(None, (spec.cluster, spec.order)):
        if name not in frame and isinstance(source, pd.DataFrame) and name in source:
            kept = np.delete(np.arange(len(source)), getattr(fitted.model.data, "missing_row_idx", None) or [])
            frame[name] = load(source[[name]], ReadOptions()).frame[name].array[kept]
    groups = fitted.term_columns or {name: range(k, k + 1) for k, name in enumerate(names)}
    members = {term: tuple(names[k] for k in columns if k not in ones) for term, columns in groups.items()}
    blocks = {term: columns for term, columns in members.items() if len(columns) > 1}
    factors = [Factor.column(term if term in blocks else columns[0]) for term, columns in members.items() if columns]
    formula = Formula(Factor.column(target), tuple((factor,) for factor in factors), bool(ones))
    lost = len(getattr(fitted.model.data, "missing_row_idx", None) or [])
    table = Table(frame, blocks=blocks, aliases={INTERCEPT: names[ones[0]]} if ones else {}, rows_lost_earlier=lost)
    return build_model(table, replace(spec, formula=str(formula)))


def _with_users_estimates(model: Model, fitted: _Fitted, position: list[int]) -> Model:
    """Keeps the user's covariance and results object, once the coefficients are known to be the maximum."""
    results, estimates = fitted.results, model.estimates
    theirs = np.asarray(results.params, dtype=float)[position]
    if not model.separation and not model.fit.is_exact:
        # Compared through the fitted values, which aliased columns do not affect.
        distance = np.linalg.norm(model.fit.whiten(model.design.x @ theirs - model.fit.eta)) / np.sqrt(model.fit.scale)
        if not distance <= TOLERANCE:
            raise DiagnosticsError(
                f"The fitted coefficients are {number(distance, 2)} standard errors from the best fit: the optimiser "
                "stopped early, the fit was constrained, or badly scaled columns cost it its accuracy. "
                "Pass the data and the formula instead."
            )
    kind = getattr(results, "cov_type", "nonrobust")
    if kind != "nonrobust" and not model.separation:
        if model.aliased:
            raise DiagnosticsError("A fitted model with aliased columns and a robust covariance is not handled.")
        covariance = np.asarray(results.cov_params())[np.ix_(position, position)]
        errors = np.sqrt(np.diag(covariance))
        root = errors[:, None] * matrix_root(covariance / np.outer(errors, errors))
        df = getattr(results, "df_resid_inference", results.df_resid) if results.use_t else np.inf
        estimates = Estimates.wald(estimates.estimate, root, df, f"{kind} standard errors, as fitted")
        nearest = "HC3" if kind.upper().startswith("HC") else {"cluster": "cluster", "HAC": "newey_west"}.get(kind)
        needs = {"cluster": model.spec.cluster, "newey_west": model.spec.order}.get(str(nearest), True)
        model = replace(model, spec=replace(model.spec, covariance=nearest if nearest and needs else "HC3"))
    return replace(model, estimates=replace(estimates, results=lambda: results))
