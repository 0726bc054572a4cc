"""The report's account of each check. Problems get room; the tables of the others go to the appendix."""

import numpy as np

from diagnostics.figures import FIGURES, has_figure
from diagnostics.finding import Finding
from diagnostics.report.document import Document
from diagnostics.result import Result
from diagnostics.views import markup
from diagnostics.wording import fixed, listing, number, p_is

CAPTIONS = {
    "vif": "Generalised variance inflation, as car::vif. The graded value is per coefficient, "
    "and leaves aside a term's "
    "own powers and interactions.",
    "spline_tests": "Each predictor's spline against a straight line, one at a time, without adjustment for "
    "multiple tests. Size is the root mean square of the curve, in residual SDs or on the link scale.",
    "box_tidwell": "Box-Tidwell tests of x·ln(x), added jointly for the predictors without negative values.",
    "spread": "Widest over narrowest residual spread along each variable.",
    "robust_errors": "Classical and robust standard errors.",
    "prediction_interval_coverage": "How normal prediction intervals cover the rows.",
    "influential_rows": "The rows with most influence.",
    "risk_groups": "Observed and expected events in the Hosmer-Lemeshow groups.",
    "drop_one": "The model without each term, and the test of dropping it.",
    "riley_criteria": "Rows needed for a prediction model, by Riley's criteria.",
    "sparse_levels": "Levels with little information.",
    "lost_rows": "Missing values by column, and how the lost rows differ from those used.",
    "brant": (
        "Brant's test that a term's slope is the same at every boundary. "
        "Size is the SD of its effect across them, in log-odds per SD."
    ),
    "slopes": "Slopes at each boundary.",
    "single_predictors": "What each predictor explains alone.",
}
# The figure shows all that these hold.
DRAWN = ("riley_criteria", "single_predictors", "slopes")
TESTS = {
    "reset": "RESET",
    "shapiro_wilk": "Shapiro-Wilk W",
    "jarque_bera": "Jarque-Bera",
    "anderson_darling": "Anderson-Darling",
    "breusch_pagan": "Breusch-Pagan",
    "white": "White",
    "durbin_watson": "Durbin-Watson",
    "breusch_godfrey": "Breusch-Godfrey",
    "hosmer_lemeshow": "Hosmer-Lemeshow",
    "brant": "Brant",
    "pearson": "Pearson χ²",
    "link_test": "link test z",
}
MEASURES = {
    "skewness": "skewness",
    "excess_kurtosis": "excess kurtosis",
    "max_vif": "largest generalised VIF",
    "condition_number": "largest scaled condition index",
    "max_cooks_distance": "largest Cook's distance",
    "max_leverage": "largest leverage",
    "max_studentised_residual": "largest studentised residual",
    "dispersion": "Pearson dispersion",
    "design_effect": "design effect",
    "expected_shrinkage": "expected shrinkage factor",
    "null_deviance": "null deviance",
    "residual_deviance": "residual deviance",
    "null_aic": "null AIC",
    "aic": "AIC",
    "null_bic": "null BIC",
    "bic": "BIC",
}


def statistics_line(finding: Finding) -> str:
    values = finding.statistics
    parts = [
        (
            f"{title} {fixed(values[f'{name}_statistic'], 3 if name == 'shapiro_wilk' else 2)} "
            f"({p_is(values[f'{name}_p'])})"
        )
        for name, title in TESTS.items()
        if np.isfinite(values.get(f"{name}_p", np.nan))
    ]
    for name, title in MEASURES.items():
        if np.isfinite(value := values.get(name, np.nan)):
            parts.append(
                f"{title} {fixed(value, 1) if finding.id == 'deviance' and abs(value) > 10 else number(value)}"
            )
    if "bins" in values:
        parts.append(f"{values['bins_outside']} of {values['bins']} binned residuals outside their 95% band")
    return f"Statistics: {'; '.join(parts)}." if parts else ""


def _tables(document: Document, finding: Finding) -> None:
    for name, table in finding.tables.items():
        if name not in DRAWN:
            document.table(table, CAPTIONS[name])


def checks_section(document: Document, result: Result) -> None:
    document.heading(2, "The checks", anchor="checks")
    for finding in result.checks.values():
        document.heading(3, finding.title, markup.badge(finding.status), anchor=f"check-{finding.id}")
        document.box("lead", finding.summary)
        if line := statistics_line(finding):
            document.box("aside-text", line)
        if remedy := finding.remedy:
            others = [
                f"{other.label} ({'clears' if other.clears else 'does not clear'} it)" for other in remedy.alternatives
            ]
            document.box(
                "remedy",
                markup.joined(
                    markup.strong("What to do."), remedy.text, (f"Also tried: {listing(others)}." if others else "")
                ),
                markup.code_block(remedy.shareable_code),
            )
        if has_figure(finding):
            for sheet in FIGURES[finding.id].sheets(result._examined.case, finding):
                document.figure(sheet)
        if finding.is_alarm:
            _tables(document, finding)


def appendix_section(document: Document, result: Result) -> None:
    quiet = [
        f
        for f in result.checks.values()
        if not f.is_alarm and any(len(t) for n, t in f.tables.items() if n not in DRAWN)
    ]
    if quiet:
        document.heading(2, "Appendix: tables of the other checks", anchor="appendix")
    for finding in quiet:
        _tables(document, finding)
