"""The JSON form of a result."""

from pathlib import PurePath
from typing import Any

from diagnostics.results.analysis import Analysis
from diagnostics.results.finding import CheckResult, Remedy
from diagnostics.results.headlines import caveat
from diagnostics.text.plain import plain
from diagnostics.version import VERSION

SCHEMA = 1


def _remedy(remedy: Remedy) -> dict[str, Any]:
    return {
        "label": remedy.label,
        "text": remedy.text,
        "code": remedy.shareable_code,
        "changes": remedy.changes,
        "clears": remedy.clears,
    }


def _finding(finding: CheckResult) -> dict[str, Any]:
    remedy = finding.remedy
    return {
        "status": finding.status,
        "summary": finding.summary,
        "terms": finding.terms,
        "statistics": finding.statistics,
        "tables": finding.tables,
        "remedy": remedy and _remedy(remedy) | {"alternatives": [_remedy(other) for other in remedy.alternatives]},
    }


def result_dict(result: Analysis) -> dict[str, Any]:
    model = result.regression
    sample, table = model.sample, model.sample.table
    return plain(
        {
            "schema": SCHEMA,
            "version": VERSION,
            "data": {
                "file": table.path and PurePath(table.path).name,
                "rows_read": table.rows_read,
                "rows_used": model.rows_estimated,
                "rows_complete": model.rows,
                **({} if model.weights.heads is None else {"cases": int(model.weights.heads.sum())}),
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
