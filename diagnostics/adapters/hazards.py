"""A fitted PHReg, as a Cox model of its own columns."""

from typing import Any

import numpy as np
import pandas as pd

from diagnostics.adapters.given import Given
from diagnostics.adapters.recognition import UsersFit, rows_fitted
from diagnostics.design.encoding import unique_names
from diagnostics.design.formula import Factor, quote
from diagnostics.errors import DiagnosticsError
from diagnostics.spec import Spec


def recognised_hazards(results: Any, spec: Spec) -> UsersFit:
    model = results.model
    if getattr(results, "covariance_type", None) is None and getattr(results, "normalized_cov_params", None) is None:
        raise DiagnosticsError("A penalised statsmodels fit is not handled. Pass the result of fit().")
    names, time = unique_names(list(map(str, model.exog_names))), np.asarray(model.endog, dtype=float)
    given = Given(rows_fitted(model), spec, list(names))
    entry = [np.asarray(model.entry, dtype=float)] if model.entry is not None and np.any(model.entry) else []
    status = np.ones(len(time)) if model.status is None else np.asarray(model.status, dtype=float)
    columns = [*(("entry", each) for each in entry), ("time", time), ("status", status)]
    response = f"Surv({', '.join(quote(given.column_for(*each)) for each in columns)})"
    has_strata = model.strata is not None and len(pd.unique(np.asarray(model.strata))) > 1
    strata = (Factor.column(given.groups(model.strata, None, "stratum")),) if has_strata else ()
    if getattr(model, "groups", None) is not None:
        given.claim("cluster", given.groups(model.groups, spec.cluster))
    given.read_offset(model, may_be_exposure=False)
    keywords = given.keywords | ({"ties": "breslow"} if model.ties == "breslow" else {})
    x = np.asarray(model.exog, dtype=float)
    return UsersFit(results, x, names, status, keywords, given.columns, response=response, strata=strata)
