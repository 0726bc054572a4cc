"""The report's methods: a paragraph for a paper, the code, the versions and the references."""

import platform
import re
from importlib.metadata import version

from diagnostics import snippets
from diagnostics.checks.base import ALARM_P
from diagnostics.report.document import Document
from diagnostics.report.rendering import template_file
from diagnostics.result import Result
from diagnostics.version import VERSION
from diagnostics.views import markup
from diagnostics.wording import count, listing, quoted

ASSESSED = {
    "linearity": "linearity by restricted cubic splines (Harrell 2015) and Box-Tidwell terms (Box and Tidwell 1962)",
    "heteroskedasticity": "constant variance by absolute residuals along each predictor (Brown and Forsythe 1974) and "
    "the Breusch-Pagan test (Koenker 1981)",
    "normality": "normality by the residuals' skewness, kurtosis and tails (Shapiro and Wilk 1965)",
    "independence": "independence by the correlation of residuals in time or within clusters, and by repeated rows",
    "influence": "influence by deletion of single rows and small groups (Belsley et al. 1980)",
    "multicollinearity": "collinearity by generalised variance inflation factors (Fox and Monette 1992)",
    "separation": "separation by linear programming (Konis 2007)",
    "goodness_of_fit": (
        "calibration by a spline in the linear predictor and the Hosmer-Lemeshow test (Hosmer and Lemeshow 2000)"
    ),
    "overdispersion": "dispersion by the Pearson residuals",
    "zero_inflation": "excess zeros by their observed and expected numbers",
    "proportional_odds": "proportional odds by Brant's test (Brant 1990)",
    "sample_size": "sample size by Riley's criteria (Riley et al. 2019)",
}
# A word in the name of a method, and its source.
SOURCES = {
    "HC3": "MacKinnon and White 1985",
    "Newey-West": "Newey and West 1987",
    "Firth": "Firth 1993",
    "Huber": "Huber 1981",
    "agree with the model": "Bartlett et al. 2015",
    "imputation": "Rubin 1987",
    "bootstrap": "Efron and Tibshirani 1993",
}
PACKAGES = ("statsmodels", "scikit-learn", "scipy", "numpy", "pandas")


def versions() -> dict[str, str]:
    return {"diagnostics": VERSION, **{name: version(name) for name in PACKAGES}, "Python": platform.python_version()}


def _cited(method: str) -> str:
    sources = [source for word, source in SOURCES.items() if word in method]
    return f"{method} ({'; '.join(sources)})" if sources else method


def methods_paragraph(document: Document, result: Result) -> str:
    model = result._model
    event = f", with {quoted(result.event)} as the event" if result.event is not None else ""
    imputed = model.rows_estimated - model.n
    lost = int(model.sample.incomplete.sum()) + model.sample.table.rows_lost_earlier - imputed
    rows = f" ({imputed:,} with imputed predictors)" if imputed else ""
    rows += f" after excluding {count(lost, 'row')} with missing values" if lost else ""
    how = "; maximum likelihood gave no finite estimates" if model.estimates.method.startswith("no ") else ""
    how = how or f", using {_cited(model.estimates.method)}"
    terms = listing((term.name for term in model.design.terms), limit=20) or "a constant"
    sentences = [
        f"We fitted {model.family.described} of {model.outcome.name} on {terms}{event}, to "
        f"{count(model.rows_estimated, 'row')}{rows}{how}."
    ]
    if assessed := [
        text for name, text in ASSESSED.items() if name in result.checks and result.checks[name].status != "skipped"
    ]:
        sentences.append(
            f"We assessed {'; '.join(assessed)}. A departure counted as a fault only if it was large enough to affect "
            f"the conclusions and, where it was tested, significant at {ALARM_P} after adjusting for the terms tested."
        )
    if remedies := dict.fromkeys(_cited(finding.remedy.label) for finding in result.alarms if finding.remedy):
        sentences.append(f"As sensitivity analyses we refitted the model in these ways: {'; '.join(remedies)}.")
    if prediction := document.content.get("prediction"):
        delong = " The interval for the AUC is that of DeLong et al. (1988)." if model.family.is_binary else ""
        sentences.append(f"Predictive performance was estimated by {prediction['method']}.{delong}")
    return " ".join(sentences)


def references(paragraph: str) -> list[str]:
    """The entries of templates/references.txt that the paragraph cites."""
    entries = (line.split(" | ") for line in template_file("references.txt").decode().splitlines())
    return [entry for key, entry in entries if key in re.sub(r"[()]", "", paragraph)]


def methods_section(document: Document, result: Result) -> None:
    paragraph, model = methods_paragraph(document, result), result._model
    document.heading(2, "Methods", anchor="methods")
    document.add(paragraph)
    used = versions()
    document.add(
        f"Software: {listing((f'{name} {number}' for name, number in used.items()), 10)}. "
        f"The random seed is {model.spec.seed}."
    )
    in_memory = ", with the data in a frame called data" if model.sample.table.path is None else ""
    document.box("lead", f"This code reproduces the analysis{in_memory}:")
    document.add(markup.code_block(snippets.diagnose_call(model, "result", {}, shareable=True)))
    if cited := references(paragraph):
        document.heading(3, "References")
        document.box("references", *cited)
    document.content |= {"methods": paragraph, "versions": used}
