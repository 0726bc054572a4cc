"""`diagnose`, and reading a file by the same rules."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from diagnostics import adapters
from diagnostics.checks import require_known
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.model.building import build_model
from diagnostics.reading import as_frame, load
from diagnostics.reading.options import READ_KEYWORDS, ReadOptions
from diagnostics.result import Result
from diagnostics.spec import Spec

Names = str | Sequence[str] | None


def diagnose(
    data: Any = None,
    formula: str | None = None,
    *,
    target: str | None = None,
    predictors: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    family: str | None = None,
    event: object = None,
    weights: str | None = None,
    cluster: str | None = None,
    order: str | None = None,
    checks: Names = None,
    seed: int = 0,
    X: Any = None,
    y: Any = None,
    **more: Any,
) -> Result:
    """Fits a regression and checks its assumptions.

    `data` is a path, a frame, an array or a fitted model. Say what is modelled with `formula`, or with `target`,
    which every usable column then predicts. `more` takes the method of estimation (`covariance`, `estimator`,
    `missing`, `repeated_rows`, `drop_rows`) and the options for reading a file (`sep`, `decimal`, `encoding`,
    `sheet`, `header`, `names`, `skip_lines`, `na`, `dayfirst`).
    """
    options = ReadOptions.of(**{name: more.pop(name) for name in READ_KEYWORDS if name in more})
    if X is not None or y is not None:
        data, target = _joined(data, X, y, target)
    spec = Spec.of(
        formula=formula,
        target=target if formula is None or y is None else None,
        predictors=predictors,
        exclude=exclude,
        categorical=categorical,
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
    if adapters.is_statsmodels(data):
        return Result._of(adapters.from_statsmodels(data, spec))
    return Result._of(build_model(load(data, options), spec))


def _joined(data: Any, x: Any, y: Any, target: str | None) -> tuple[pd.DataFrame, str]:
    if x is None or y is None or data is not None:
        raise DiagnosticsError("Give `X` and `y` together, in place of `data`.")
    frame, outcome = as_frame(x), as_frame(y)
    if outcome.shape != (len(frame), 1):
        raise DiagnosticsError(f"`y` must be one column of {len(frame):,} values, and its shape is {outcome.shape}.")
    name = target or (str(y.name) if getattr(y, "name", None) else "y")
    if name in frame.columns:
        raise DiagnosticsError(f"`X` has a column with the outcome's name, {name!r}.")
    if isinstance(x, pd.DataFrame) and isinstance(y, pd.Series) and not x.index.equals(y.index):
        raise DiagnosticsError("`X` and `y` have different indexes, so it is not certain that their rows match.")
    return frame.assign(**{name: outcome.iloc[:, 0].array}), name


def read(path: Any, **options: Any) -> pd.DataFrame:
    """The file as `diagnose` reads it. A column that cannot be read with certainty raises its error here."""
    for name in options:
        if name not in READ_KEYWORDS:
            raise unknown("keyword", name, READ_KEYWORDS)
    table = load(path, ReadOptions.of(**options))
    for name, message in table.problems.items():
        if table.frame[name].dtype.kind == "f":
            raise DiagnosticsError(message)
    frame = table.frame.copy(deep=False)
    frame.attrs.update(labels=dict(table.labels), notes=[*table.notes, *table.problems.values()])
    return frame
