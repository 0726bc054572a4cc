"""The JSON form of a result."""

import json
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.finding import Finding, Remedy
from diagnostics.result import Result
from diagnostics.version import VERSION
from diagnostics.views.headlines import caveat

SCHEMA = 1


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON. A table becomes a list of rows, each with its index."""
    if isinstance(value, pd.DataFrame):
        return plain(value.reset_index(allow_duplicates=True).to_dict("records"))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def dumps(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=1, allow_nan=False)


def _remedy(remedy: Remedy) -> dict[str, Any]:
    return {
        "label": remedy.label,
        "text": remedy.text,
        "code": remedy.shareable_code,
        "changes": remedy.changes,
        "clears": remedy.clears,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    remedy = finding.remedy
    return {
        "status": finding.status,
        "summary": finding.summary,
        "terms": finding.terms,
        "statistics": finding.statistics,
        "tables": finding.tables,
        "remedy": remedy and _remedy(remedy) | {"alternatives": [_remedy(other) for other in remedy.alternatives]},
    }


def result_dict(result: Result) -> dict[str, Any]:
    model = result._model
    sample, table = model.sample, model.sample.table
    return plain(
        {
            "schema": SCHEMA,
            "version": VERSION,
            "data": {
                "file": table.path and PurePath(table.path).name,
                "rows_read": table.rows_read,
                "rows_used": model.rows_estimated,
                "rows_complete": model.n,
                "rows_set_aside": sample.set_aside.sum(),
                "missing": {name: mask.sum() for name, mask in sample.missing.items()},
                "excluded": sample.excluded,
                "notes": table.notes,
            },
            "model": {
                "family": result.family,
                "formula": result.formula,
                "event": result.event,
                "classes": model.outcome.labels,
                "caveat": caveat(model),
                "method": model.estimates.method,
                "seed": model.spec.seed,
                **result.statistics,
            },
            "coefficients": result.coefficients,
            "term_tests": result.term_tests,
            "checks": {name: _finding(finding) for name, finding in result.checks.items()},
        }
    )
