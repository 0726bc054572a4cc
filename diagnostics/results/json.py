"""The JSON form of a result."""

from pathlib import PurePath
from typing import Any

from diagnostics.results.analysis import Analysis
from diagnostics.results.finding import CheckResult, Remedy
from diagnostics.results.headlines import caveat
from diagnostics.results.snippets import diagnose_call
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


def _variances(result: Analysis) -> dict[str, Any]:
    model = result.regression
    return {"variance_components": result.variance_components} if model.is_mixed and not model.without_errors else {}


def mended_dict(mended: Analysis) -> dict[str, Any]:
    return {
        "family": mended.family,
        "formula": mended.formula,
        "method": mended.regression.estimates.method,
        "coefficients": mended.coefficients,
        **_variances(mended),
        "steps": mended.steps,
        "alarms": [finding.id for finding in mended.alarms],
        "code": diagnose_call(mended.regression, "final", {}, shareable=True),
    }


def result_dict(result: Analysis, with_mended: bool = False) -> dict[str, Any]:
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
                **({"singletons": sample.singletons, "separated": sample.separated} if model.formula.absorbed else {}),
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
                "purpose": "explain" if model.spec.explains else model.spec.purpose,
                "seed": model.spec.seed,
                **result.statistics,
            },
            **({"focus": result.focus} if model.focus else {}),
            "coefficients": result.coefficients,
            **_variances(result),
            "term_tests": result.term_tests,
            "checks": {name: _finding(finding) for name, finding in result.checks.items()},
            **({"mended": mended_dict(result.mend())} if with_mended or model.repairs else {}),
        }
    )
