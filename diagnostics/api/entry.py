"""`diagnose`, and reading a file by the same rules."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from diagnostics.adapters.recognition import is_statsmodels
from diagnostics.adapters.sklearn_fit import from_scikit_learn, is_scikit_learn
from diagnostics.adapters.statsmodels_fit import from_statsmodels
from diagnostics.api.objects import Result
from diagnostics.checks import require_known
from diagnostics.data.table import is_dates, is_labels, with_columns
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.model.building import build_model
from diagnostics.reading import load
from diagnostics.reading.frames import as_frame
from diagnostics.reading.options import READ_KEYWORDS, ReadOptions
from diagnostics.reading.rereading import reread
from diagnostics.runtime.progress import doing
from diagnostics.spec import Spec

Names = str | Sequence[str] | None


@doing("Diagnosing")
def diagnose(
    data: Any = None,
    formula: str | None = None,
    *,
    target: str | None = None,
    predictors: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    focus: Names = None,
    purpose: str | None = None,
    family: str | None = None,
    event: object = None,
    weights: str | None = None,
    cluster: str | None = None,
    order: str | None = None,
    checks: Names = None,
    seed: int = 0,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    **more: Any,
) -> Result:
    """Fits a regression and checks its assumptions.

    `data` is a path, a frame, an array or a fitted model. Say what is modelled with `formula`, or with `target`,
    which every usable column then predicts. `focus` names the predictors whose effects are the question, and
    `purpose` is 'explain' or 'predict'; faults that do not bear on those are notes. `weights` are precision weights.

    `more` takes other facts about the rows (`frequencies`, `trials`, `exposure`, `offset`) and the classes (`levels`,
    `reference`), the method of estimation (`covariance`, `estimator`, `missing`, `select`, `drop_rows` and others),
    and the options for reading a file (`sep`, `decimal`, `sheet` and others). The manual lists them all.
    """
    options = ReadOptions.of(**{name: more.pop(name) for name in READ_KEYWORDS if name in more})
    outcome = None if X is None and y is None and not is_scikit_learn(data) else _outcome(X, y, target)
    if outcome is not None and data is None:
        if outcome.name in as_frame(X).columns:
            raise DiagnosticsError(f"`X` has a column with the outcome's name, {outcome.name!r}.")
        data, target = with_columns(as_frame(X), {outcome.name: outcome.array}), None if formula else outcome.name
    elif outcome is not None and not is_scikit_learn(data):
        raise DiagnosticsError("`X` and `y` go with a scikit-learn model, or in place of `data`.")
    spec = Spec.of(
        formula=formula,
        target=target,
        predictors=predictors,
        exclude=exclude,
        categorical=categorical,
        focus=focus,
        purpose=purpose,
        family=family,
        event=event,
        weights=weights,
        cluster=cluster,
        order=order,
        checks=checks,
        seed=seed,
        **more,
    )
    require_known(spec.checks)
    if sample_weight is not None and not is_scikit_learn(data):
        raise DiagnosticsError("`sample_weight` goes with a scikit-learn model. For data, name a column in `weights`.")
    if is_statsmodels(data):
        return Result.of(from_statsmodels(data, spec, more.get("covariance")))
    if is_scikit_learn(data):
        return Result.of(from_scikit_learn(data, X, outcome, sample_weight, spec))
    return Result.of(build_model(load(data, options), spec))


def _outcome(x: Any, y: Any, target: str | None) -> pd.Series:
    if x is None or y is None:
        raise DiagnosticsError("Give `X` and `y` together; a scikit-learn model needs those that it was fitted to.")
    frame, outcome = as_frame(x), as_frame(y)
    if outcome.shape != (len(frame), 1):
        raise DiagnosticsError(f"`y` must be one column of {len(frame):,} values, and its shape is {outcome.shape}.")
    if isinstance(x, pd.DataFrame) and isinstance(y, pd.Series) and not x.index.equals(y.index):
        raise DiagnosticsError("`X` and `y` have different indexes, so it is not certain that their rows match.")
    return outcome.iloc[:, 0].rename(target or str(getattr(y, "name", None) or "y"))


@doing("Reading")
def read(path: Any, *, categorical: Names = None, **options: Any) -> pd.DataFrame:
    """The file as `diagnose` reads it. A column that cannot be read with certainty raises its error here."""
    for name in options:
        if name not in READ_KEYWORDS:
            raise unknown("keyword", name, READ_KEYWORDS)
    table = load(path, ReadOptions.of(**options))
    wanted = Spec.of(categorical=categorical).categorical
    table = reread(table, wanted)
    for name, doubt in table.doubts.items():
        is_labels_at_worst = doubt.allows_labels and is_labels(table.frame[name])
        if not is_labels_at_worst and not is_dates(table.frame[name]):
            raise DiagnosticsError(doubt.message)
    frame = table.frame.copy(deep=False)
    for name in wanted:
        frame[name] = table.column(name).astype("category")
    notes = [*table.notes, *(doubt.message for doubt in table.doubts.values())]
    frame.attrs.update(labels=dict(table.labels), notes=notes)
    return frame
