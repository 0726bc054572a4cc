"""Rebuilds a model that was fitted with statsmodels, so that exactly that model is diagnosed."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.adapters.hazards import recognised_hazards
from diagnostics.adapters.recognition import UsersFit, recognised, rows_fitted
from diagnostics.data.table import Table, numbering_of, with_columns
from diagnostics.design.encoding import INTERCEPT, unique_names
from diagnostics.design.formula import Factor, Formula, parse, quote
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.estimates import Estimates
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import root_with_its_errors
from diagnostics.reading import EVERY_ROW, load
from diagnostics.runtime.threads import quietly
from diagnostics.spec import FAMILY_OPTIONS, Spec
from diagnostics.text.wording import listing, number

# Keywords that would make it another model than the one that was fitted.
_FIXED = (
    "formula",
    "target",
    "predictors",
    "exclude",
    "categorical",
    "numeric",
    "family",
    "frequencies",
    "offset",
    "sampling_weights",
    *(option for option in FAMILY_OPTIONS if option != "class_weight"),
)
# The user's coefficients may lie this many standard errors from the maximum: an optimiser's tolerance.
TOLERANCE, EXACT_TOLERANCE = 0.25, 0.001
# How far our standard errors may be from the user's. Where statsmodels takes the observed information, and R and this
# package the expected, they differ by chance.
ERROR_TOLERANCE, IF_INFORMATION_DIFFERS = 0.005, 0.5


def split_keywords(spec: Spec) -> tuple[Spec, dict[str, Any]]:
    """What only says how to check a fitted model, and what asks for another way to estimate it."""
    if fixed := [name for name in _FIXED if name in spec.keywords()]:
        raise DiagnosticsError(
            f"A fitted model is diagnosed as it is, so {listing(f'`{n}`' for n in fixed)} cannot be given."
        )
    kept = ("cluster", "order", "checks", "seed", "row_labels", "focus", "purpose")
    plain = Spec.of(**{name: value for name, value in spec.keywords().items() if name in kept})
    return plain, {name: value for name, value in spec.keywords().items() if name not in plain.keywords()}


def from_statsmodels(results: Any, spec: Spec, covariance: str | None) -> Model:
    """`covariance` is what the user asked for, if anything, in place of the fit's own."""
    plain, changes = split_keywords(spec)
    changes |= {"covariance": covariance} if covariance else {}
    with quietly():
        is_timed = type(getattr(results, "model", None)).__name__ == "PHReg"
        fitted = (recognised_hazards if is_timed else recognised)(results, plain)
    if (
        (plain.cluster or plain.order)
        and "covariance" not in fitted.keywords
        and not (fitted.working_correlation or is_timed)
    ):
        # The fit is verified with its own errors, and then gets those of the design that was declared.
        plain, changes = plain.changed(covariance="classical"), {"covariance": None} | changes
    plain = plain.changed(**fitted.keywords)
    model = _with_users_estimates(_through_formula(fitted, plain) or _through_columns(fitted, plain), fitted)
    return build_model(model.sample.table, model.spec.changed(**changes)) if changes else model


def _through_formula(fitted: UsersFit, spec: Spec) -> Model | None:
    """The model rebuilt from its formula and frame, if that gives exactly its design. Remedies can then edit it."""
    frame, text = getattr(fitted.data, "frame", None), getattr(fitted.results.model, "formula", None)
    if (
        not isinstance(frame, pd.DataFrame)
        or not isinstance(text, str)
        or len(frame) != len(fitted.x) + len(fitted.dropped)
    ):
        return None
    terms = [name for name in fitted.term_columns if name not in (INTERCEPT, "1")]
    response, columns = text.split("~")[0].strip(), dict(fitted.extras)
    if spec.trials or isinstance(fitted.y, pd.Categorical):
        name = response if response in frame else "successes" if spec.trials else "class"
        response, columns[name] = quote(name), fitted.y
    kept = np.delete(np.arange(len(frame)), fitted.dropped)
    placed = {name: pd.Series(values, kept).reindex(range(len(frame))).array for name, values in columns.items()}
    try:
        table = replace(load(with_columns(frame, placed), EVERY_ROW), inherited=fitted.inherited)
        formula = parse(f"{response} ~ {' + '.join([str(int(len(terms) < len(fitted.term_columns))), *terms])}")
        spec = replace(spec, formula=str(fitted.around(formula)))
        model = build_model(table, spec)
        if (
            model.outcome.event
            and model.rows == len(fitted.x)
            and not spec.trials
            and np.array_equal(model.outcome.y, 1 - fitted.y)
        ):
            # smf.glm models the first label of a text or boolean outcome.
            spec = replace(spec, event=model.outcome.labels[0])
            model = build_model(table, spec)
    except DiagnosticsError:
        return None
    x = model.design.x
    if x.shape != fitted.x.shape or (
        len(columns) == len(fitted.extras) and not np.allclose(model.outcome.y, fitted.y, rtol=1e-12, atol=0)
    ):
        return None
    aliases, unmatched = {}, dict(enumerate(fitted.names))
    for name, column in zip(model.design.names, x.T, strict=True):
        likeliest, margin = sorted(unmatched, key=lambda k: unmatched[k] != name), 1e-12 * np.abs(column).max()
        match = next((k for k in likeliest if np.allclose(column, fitted.x[:, k], rtol=1e-10, atol=margin)), None)
        if match is None:
            return None
        aliases[name] = unmatched.pop(match)
    renamed = {ours: theirs for ours, theirs in aliases.items() if ours != theirs}
    return build_model(replace(table, aliases=renamed), spec) if renamed else model


def _through_columns(fitted: UsersFit, spec: Spec) -> Model:
    """The model with its own design columns as the data."""
    x, names = fitted.x, fitted.names
    ones = np.flatnonzero((x == 1).all(axis=0))[:1].tolist()
    endog = fitted.results.model.endog_names
    target = unique_names([*names, str(endog[0] if isinstance(endog, list) else endog)])[-1]
    frame = pd.DataFrame(x, columns=names, index=fitted.data.row_labels).drop(columns=[names[k] for k in ones])
    frame = with_columns(frame, {target: fitted.y, **fitted.extras})
    source, errors = rows_fitted(fitted.results.model), fitted.inherited.errors
    of_groups = fitted.around(Formula(Factor.column(target), ())).variables
    for name in (*spec.roles, errors and errors.crossed, *of_groups):
        if name not in frame and name in source:
            frame[name] = load(source[[name]], EVERY_ROW).frame[name].array
    groups = fitted.term_columns or {name: range(k, k + 1) for k, name in enumerate(names)}
    members = {term: tuple(names[k] for k in columns if k not in ones) for term, columns in groups.items()}
    blocks = {term: columns for term, columns in members.items() if len(columns) > 1}
    factors = [Factor.column(term if term in blocks else columns[0]) for term, columns in members.items() if columns]
    formula = Formula(Factor.column(target), tuple((factor,) for factor in factors), bool(ones))
    aliases = {INTERCEPT: names[ones[0]]} if ones else {}
    table = Table(
        frame,
        numbering=numbering_of(frame.index),
        blocks=blocks,
        aliases=aliases,
        ordered=frozenset([target]),
        rows_lost_earlier=len(fitted.dropped),
        inherited=fitted.inherited,
    )
    return build_model(table, replace(spec, formula=str(fitted.around(formula))))


def distance_from_best(model: Model, coefficients: Array) -> float:
    """In standard errors."""
    return 0.0 if model.separation or model.is_exact else model.fit.distance_to(coefficients)


def _with_users_gee(model: Model, fitted: UsersFit, coefficients: Array, places: Array) -> Model:
    """Any working correlation estimates the same means, so the checks and the remedies take the simplest."""
    results = fitted.results
    is_reduced = results.cov_type == "bias_reduced"
    covariance = np.asarray(results.cov_robust_bc if is_reduced else results.cov_robust)[np.ix_(places, places)]
    errors = f"{'bias-reduced ' * is_reduced}robust standard errors"
    method = f"generalised estimating equations ({fitted.working_correlation} working correlation), with {errors}"
    caveat = "The checks and remedies refit the same means with independent working errors, clustered by group."
    estimates = Estimates.wald(coefficients, root_with_its_errors(covariance), np.inf, method)
    return replace(model, estimates=estimates, users_fit=results, caveat=caveat)


def _with_users_estimates(model: Model, fitted: UsersFit) -> Model:
    """Keeps the user's covariance and results object, once the coefficients are known to be the maximum."""
    results, estimates = fitted.results, model.estimates
    position = [fitted.names.index(name) for name in model.design.names]
    coefficients, places = fitted.coefficients(position)
    if fitted.working_correlation:
        return _with_users_gee(model, fitted, coefficients, places)
    distance = distance_from_best(model, coefficients)
    if fitted.response and not distance <= EXACT_TOLERANCE:
        raise DiagnosticsError(
            f"The fitted coefficients are {number(distance, 2)} standard errors from Cox's. PHReg counts a row as "
            "at risk at the very time of its entry, and can stop early. Pass the data and the formula instead."
        )
    if fitted.response:
        return replace(model, users_fit=results)
    if not distance <= TOLERANCE:
        raise DiagnosticsError(
            f"The fitted coefficients are {number(distance, 2)} standard errors from the best fit: the optimiser "
            "stopped early, or badly scaled columns cost it its accuracy. "
            "Fit it with method='bfgs' and more iterations, or pass the data and the formula instead."
        )
    table, errors = model.sample.table, fitted.inherited.errors
    if errors and errors.name == "known-scale":
        errors = replace(errors, outcome=(model.formula.response.code, model.family.name))
        table = replace(table.as_read, inherited=replace(fitted.inherited, errors=errors))
        model = build_model(table, model.spec)
    # Least squares with classical errors is the same in any library, but for the digits that we keep.
    if not (model.aliased or model.separation or model.is_exact) and (errors or np.isinf(model.df_inference)):
        root = root_with_its_errors(np.asarray(results.cov_params())[np.ix_(places, places)])
        df = getattr(results, "df_resid_inference", results.df_resid) if results.use_t else np.inf
        theirs, own = Estimates.wald(estimates.estimate, root, df, estimates.method), places >= 0
        tolerance = ERROR_TOLERANCE + distance if fitted.same_information else IF_INFORMATION_DIFFERS
        if errors and not np.allclose(theirs.std_error[own], estimates.std_error[own], tolerance, 0, equal_nan=True):
            raise DiagnosticsError(
                f"The fitted model's {errors.name} standard errors cannot be reproduced from its rows, so no refit "
                "could keep them; frequency weights or a scaling factor can be the cause. Pass the data and the "
                "formula instead."
            )
        estimates = replace(theirs, is_routine=estimates.is_routine) if own.all() else estimates
    return replace(model, estimates=estimates, users_fit=results)
