"""The options that several commands share. They carry the names of the keywords in Python."""

import csv
from collections.abc import Callable
from typing import Any

import click

from diagnostics.spec import CHOICES

Decorator = Callable[[Any], Any]


def _split(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Lists are given with commas, or by repeating the option. A name with a comma goes in double quotes."""
    return [part for value in values for part in next(csv.reader([value], skipinitialspace=True), [""]) or [""]] or None


def _pairs(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    if any("=" not in value for value in values):
        raise click.BadParameter("Write it as COLUMN=TEXT.")
    return dict(value.split("=", 1) for value in values) or None


def listed(*names: str, metavar: str = "COLUMNS", help: str) -> Decorator:
    return click.option(*names, multiple=True, callback=_split, metavar=metavar, help=help)


def group(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


what_is_modelled = group(
    click.option("--target", metavar="COLUMN", help="The outcome; every usable column predicts it."),
    click.option("--formula", metavar="FORMULA", help="The model, such as 'y ~ x + log(z)'."),
    listed("--predictors", help="With --target: only these predict."),
)
model = group(
    listed("--focus", help="The predictors whose effects are the question."),
    click.option("--purpose", type=click.Choice(CHOICES["purpose"]), help="Judge faults by this alone."),
    listed("--exclude", help="Columns to leave out."),
    listed("--categorical", help="Columns of numbers that are categories."),
    listed("--numeric", help="Columns with value labels that are scales of numbers."),
    click.option("--family", metavar="NAME", help="By default, the one that the outcome calls for."),
    click.option(
        "--event", metavar="LABEL", help="The class that a logistic model predicts, or the status that is the event."
    ),
    click.option("--reference", metavar="LABEL", help="The class that a multinomial model compares with."),
    listed("--levels", metavar="LABELS", help="The outcome's classes, from lowest to highest."),
    listed("--nonproportional", metavar="TERMS", help="Terms with a slope at each boundary of an ordinal model."),
    click.option("--theta", type=float, help="A fixed dispersion for the negative binomial."),
    click.option("--variance-power", type=float, help="A fixed power, between 1 and 2, for the Tweedie family."),
    click.option("--ties", type=click.Choice(CHOICES["ties"]), help="For a Cox model.  [default: efron]"),
    click.option("--horizon", type=float, metavar="TIME", help="For a Cox model, the time by which risks are stated."),
    click.option("--weights", metavar="COLUMN", help="Precision weights: a row's variance goes as one over it."),
    click.option("--frequencies", metavar="COLUMN", help="How many cases each row stands for."),
    click.option("--trials", metavar="COLUMN", help="The number of trials, of which the outcome counts successes."),
    click.option("--exposure", metavar="COLUMN", help="The time or size that a count is a rate of."),
    click.option("--offset", metavar="COLUMN", help="Added as it is to the linear predictor."),
    click.option("--sampling-weights", metavar="COLUMN", help="Survey or inverse-probability weights."),
    click.option(
        "--weight-cap", type=float, metavar="TIMES", help="Cap sampling weights at this multiple of their mean."
    ),
    click.option("--strata", metavar="COLUMN", help="A survey's strata."),
    listed("--cluster", help="Rows that share its value may be related; a survey's sampling unit. One or two."),
    click.option("--order", metavar="COLUMN", help="The time order of the rows."),
    listed("--checks", metavar="IDS", help="Run only these checks."),
    click.option("--seed", type=int, help="For folds and resamples.  [default: 0]"),
    click.option("--covariance", type=click.Choice(CHOICES["covariance"][:-1]), help="The kind of standard errors."),
    click.option("--estimator", type=click.Choice(CHOICES["estimator"]), help="By default, maximum likelihood."),
    click.option("--reml/--no-reml", default=None, help="For a linear mixed model.  [default: reml]"),
    click.option("--missing", type=click.Choice(CHOICES["missing"]), help="What to do with incomplete rows."),
    listed("--auxiliary", help="Columns that only help to impute."),
    click.option(
        "--repeated-rows", type=click.Choice(CHOICES["repeated_rows"]), help="What to do with identical rows."
    ),
    click.option("--select", type=click.Choice(CHOICES["select"]), help="Select terms stepwise by this criterion."),
    click.option("--direction", type=click.Choice(CHOICES["direction"]), help="Of the selection.  [default: both]"),
    listed("--drop-rows", metavar="ROWS", help="Rows to leave out, as the findings name them."),
    click.option(
        "--labels", multiple=True, callback=_pairs, metavar="COLUMN=TEXT", help="What to call a column; repeat it."
    ),
    click.option("--row-labels", is_flag=True, default=None, help="Let a report name rows by their labels."),
)
reading = group(
    click.option("--sep", metavar="CHARACTER", help="The field separator; also 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="The text encoding."),
    click.option("--sheet", metavar="NAME", help="The sheet's name, or its number from 1."),
    click.option("--header", type=int, metavar="LINE", help="The line with the column names; 0 for none."),
    listed("--names", help="Names for the columns."),
    listed("--skip-lines", metavar="LINES", help="Lines to pass over, such as 2,14-18."),
    listed("--na", metavar="VALUES", help="Values that mean missing; COLUMN=VALUE for one column."),
    click.option("--totals", type=click.Choice(["skip", "keep"]), help="A row that sums the others.  [default: skip]"),
    click.option("--dayfirst/--monthfirst", default=None, help="How to read dates such as 01/02/2024."),
)
outputs = group(
    listed("--to", "formats", metavar="FORMATS", help="html, pdf, docx, qmd.  [default: html]"),
    click.option("-o", "--output", default=".", metavar="FOLDER", help="Where to write.  [default: here]"),
)
mend = click.option("--mend", is_flag=True, default=None, help="Mend the model first, and use the mended one.")
force = click.option("--force", is_flag=True, help="Replace files of those names that are not ours, or were edited.")
appearance = group(
    click.option("--title", help="The report's title."),
    click.option("--author", help="The report's author."),
    click.option("--paper", type=click.Choice(["a4", "letter"]), help="Of PDF and Word.  [default: a4]"),
    click.option("--template", metavar="FILE", help="A Jinja template for the Quarto source."),
)
validation = group(
    click.option(
        "--validation", type=click.Choice(["cv", "holdout", "bootstrap"]), help="How to test prediction.  [default: cv]"
    ),
    click.option("--folds", type=int, help="For cross-validation."),
    click.option("--test-size", type=float, help="The share of rows in a hold-out.  [default: 0.25]"),
    click.option("--test", metavar="FILE", help="A separate file of test rows."),
    click.option(
        "--outliers", type=click.Choice(["iqr"]), help="Leave training rows beyond 1.5 IQR out of validation."
    ),
    click.option("--threshold", metavar="RISK", help="For calling an event: a risk, or 'youden'.  [default: 0.5]"),
    click.option("--costs", type=(float, float), default=None, help="Of a false alarm and of a missed event."),
)
