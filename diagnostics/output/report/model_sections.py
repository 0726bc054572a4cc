"""The report's account of the model: the one to report beside the one that was fitted, and then its coefficients."""

from functools import partial

import numpy as np

from diagnostics.checks.proportional_hazards import restricted_mean
from diagnostics.model.core import Model
from diagnostics.model.equation import DIGITS, equation
from diagnostics.model.survival import baseline_hazard
from diagnostics.model.tables import curve_columns
from diagnostics.output.figures import overview
from diagnostics.output.figures.choice import effect_plots
from diagnostics.output.figures.steps import steps_sheet
from diagnostics.output.figures.survival import adjusted_curves
from diagnostics.output.report.document import Document
from diagnostics.remedies.sensitivity import AS_FITTED
from diagnostics.results import answer, headlines, journal, snippets
from diagnostics.results.analysis import Analysis
from diagnostics.text import formats, markup
from diagnostics.text.wording import count, fixed, label, listing, number


def has_estimates(model: Model) -> bool:
    return not (model.diverged and np.isnan(model.estimates.estimate).all())


def _effects(document: Document, result: Analysis) -> None:
    model = result.regression
    if not has_estimates(model):
        return document.add("The classes are separated, so maximum likelihood has no estimates to show.")
    if model.parameters:
        cells = journal.model_cells(model, beside_fitted=bool(model.repairs))
        document.table(cells.frame.rename_axis(columns="column"), cells.note, if_long="The effects")
    if model.is_mixed and not model.without_errors:
        caption = f"The random effects, on the {model.family.link.name} scale." * bool(model.family.ratio_name)
        document.table(result.variance_components, caption or "The random effects.")
    return document.figure(
        None
        if model.diverged or result.status == "fail"
        else (adjusted_curves if model.is_timed else effect_plots)(model, 6 if model.repairs else 3)
    )


def mended_section(document: Document, result: Analysis) -> None:
    final = result.mend()
    model = final.regression
    if not (model.repairs or model.focus):
        return
    document.heading(2, "The model to report", anchor="mended")
    if model.repairs:
        left = [finding.title.lower() for finding in final.alarms]
        rest = f"It could not clear {listing(left, 8)}." if left else "No alarm remains."
        steps = f"Mending took {count(len(model.repairs), 'step')}, and every check was run again after each."
        document.box("lead", markup.joined(steps, rest, headlines.caveat(model)))
        document.table(answer.steps_shown(model), "The steps of mending.")
        document.figure(steps_sheet(model))
    _effects(document, final)
    if model.focus and model.is_timed and not model.diverged:
        document.add(restricted_mean(model, model.focus[0]))
    if model.focus:
        document.content["fragility"] = final.fragility
        if sentences := list(answer.fragility_sentences(model, final.fragility)):
            document.add(
                markup.strong("How fragile is it?"), *sentences, "These are for information, and are no fault."
            )
    if model.repairs:
        document.box("lead", "This code gives the mended model, and holds its formula:")
        document.code(snippets.diagnose_call(model, "final", {}, shareable=True))
        document.notation(final.formula, model.estimates.method)


def _measure(name: str, value: float) -> str:
    if name in ("log_likelihood", "aic", "bic"):
        return fixed(value, 1)
    return fixed(value, 3) if name.startswith(("r2", "icc", "concordance")) else number(value)


def _fit_statistics(document: Document, result: Analysis) -> None:
    measures = {
        name: value for name, value in result.statistics.items() if not name.startswith("df") and "deviance" not in name
    }
    if shown := [f"{formats.heading(name)} {_measure(name, v)}" for name, v in measures.items() if v == v]:
        document.box("aside-text", f"{'; '.join(shown)}.")


def _coefficients(document: Document, result: Analysis) -> None:
    model = result.regression
    table, blank, by_t = result.coefficients, "", np.isfinite(model.estimates.df).any()
    if table["estimate"].isna().any():
        blank = " A dash marks a coefficient that is aliased with others or has no finite estimate."
    if model.estimates.without_error.any():
        blank += " An estimate without an error rests on too few clusters to show its variance."
    if curve_columns(model):
        blank += " The parts of a curve have no meaning one by one."
    in_own_units = model.family.unit_of(model.outcome.name) == model.outcome.name
    scale = "" if in_own_units else f" on the {model.family.link.name} scale"
    if "after_selection" in table:
        table = table.drop(columns="after_selection").rename(columns={"p_value": "p_after_selection"})
    table = table.dropna(axis=1, how="all").rename(columns={"statistic": "t" if by_t else "z"})
    tests = result.term_tests
    if model.focus:
        table = table[model.in_question[model.layout.columns]]
        tests = tests[[bool(term.variables & {*model.focus}) for term in model.design.terms]]
        blank += " The other predictors are there to adjust for; their coefficients are in the JSON."
    document.table(table, f"Coefficients for one unit of each term{scale}, with {model.estimates.method}.{blank}")
    if "sensitivity" not in document.planned or (result.sensitivity["remedy"] == AS_FITTED).all():
        document.figure(None if model.focus else overview.forest(result))
    if (tests["df"] > 1).any():
        document.table(tests, f"Wald {'F' if by_t else 'χ²'} tests of each term as a whole, given all the others.")
    plain_slopes = in_own_units and all(len(t.factors) == 1 and t.factors[0].is_column for t in model.design.terms)
    if not plain_slopes and not model.diverged and len(average := result.marginal_effects):
        scale = "probability" if model.outcome.labels else f"expected {model.named(model.outcome.name)}"
        scale = f"risk by {label(spells.horizon)}" if (spells := model.design.spells) else scale
        document.table(
            average[average.index.isin(model.focus or average.index)].dropna(axis=1, how="all"),
            f"Average marginal effects: the difference in the {scale}, averaged over the rows.",
        )
        document.content["marginal_effects"] = average


def written_out(document: Document, model: Model) -> None:
    weights, definitions, result = equation(model)
    indicators = " A statement in square brackets counts 1 if it holds, and 0 if not." * any(
        "[" in q for q in weights.index
    )
    document.box("lead", result + indicators)
    document.table(weights.map(partial(number, digits=DIGITS)), "The weights of the equation.", if_long="The equation")
    if spells := model.design.spells:
        hazards = baseline_hazard(model).loc[lambda table: table.index <= spells.horizon]
        last = (
            hazards.groupby(list(model.formula.strata_variables), observed=True).tail(1)
            if model.formula.strata
            else hazards.tail(1)
        )
        document.table(
            last.assign(cumulative_hazard=last["cumulative_hazard"].map(partial(number, digits=DIGITS))),
            f"H at the last event up to {label(spells.horizon)}.",
        )
    document.items(f"{name} = {definition}" for name, definition in definitions.items())
    document.content["equation"] = {"weights": weights.rename_axis(columns=None), "where": definitions, "use": result}


def model_section(document: Document, result: Analysis) -> None:
    model, final = result.regression, result.mend().regression
    is_shown = "mended" in document.planned and bool(final.repairs or final.focus)

    def details() -> None:
        _coefficients(document, result)
        if is_shown:
            _fit_statistics(document, result)

    if not is_shown:
        document.heading(2, "The model", anchor="model")
        _effects(document, result)
        if has_estimates(model):
            _fit_statistics(document, result)
    reported = final if is_shown else model
    if not reported.diverged and model.spec.predicts:
        document.heading(2, "The equation", anchor="equation")
        written_out(document, reported)
    elif not reported.diverged and curve_columns(reported):
        document.later("The equation, with its curves written out", partial(written_out, document, reported))
    if has_estimates(model):
        document.later("Coefficients" + " as first fitted" * (model is not final), details)
