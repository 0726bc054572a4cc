"""The command line. Heavy imports wait until a command runs, so that --help is instant."""

import atexit
import gc
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from diagnostics.cli import options
from diagnostics.errors import DiagnosticsError
from diagnostics.runtime import leftovers
from diagnostics.text.wording import printable
from diagnostics.version import VERSION

FAILED_CHECK, MENDABLE, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (DiagnosticsError, MemoryError, OSError) as error:
            message = "There is not enough memory for these data." if isinstance(error, MemoryError) else str(error)
            click.echo("Error: " + "\n".join(map(printable, message.split("\n"))), err=True)
            context.exit(MENDABLE)
        except KeyboardInterrupt:
            context.exit(INTERRUPTED)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="diagnostics")
def commands() -> None:
    """Fit a regression, learn which assumptions matter, and render a report."""


def say(text: str) -> None:
    click.echo(printable(text), err=True)


@commands.command()
@click.argument("data")
@options.what_is_modelled
@options.mend
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--fail-on", type=click.Choice(["warn", "fail"]), help="Exit with status 1 at a verdict this bad.")
@options.model
@options.reading
def check(data: str, as_json: bool, fail_on: str | None, **keywords: Any) -> None:
    """Print the verdicts on a model for DATA."""
    from diagnostics.api.jobs import Job
    from diagnostics.results.json import result_dict
    from diagnostics.text.plain import dumps

    result = (job := Job.of(data, keywords)).result()
    click.echo(dumps(result_dict(result, job.mend)) if as_json else result.summary() if job.mend else result)
    if fail_on and result.status in ("fail", fail_on):
        sys.exit(FAILED_CHECK)


@commands.command()
@click.argument("data")
@options.what_is_modelled
@options.mend
@options.outputs
@options.force
@options.appearance
@options.listed("--sections", metavar="NAMES", help="The report's sections, in order.")
@click.option("--challengers", is_flag=True, help="Add a section on other learners.")
@options.validation
@options.model
@options.reading
def report(data: str, formats: list[str] | None, output: str, force: bool, **keywords: Any) -> None:
    """Write a report on a model for DATA, with its JSON."""
    from diagnostics.api.jobs import Job
    from diagnostics.output.report import output_paths, write
    from diagnostics.results.headlines import overall_verdict, the_answer, what_was_modelled

    paths, job = output_paths(Path(output), data, formats), Job.of(data, keywords)
    result = job.result()
    say(" ".join([*the_answer(result), what_was_modelled(result.regression), overall_verdict(result)]))
    write(lambda: job.document(result), paths, job.inputs, job.template, force)
    for path in paths.values():
        click.echo(printable(str(path)))


@commands.command()
@click.argument("data")
@click.option("--formula", "formulas", multiple=True, required=True, metavar="FORMULA", help="One model; repeat it.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@options.listed("--to", "formats", metavar="FORMATS", help="Also write a report: html, pdf, docx, qmd.")
@click.option("-o", "--output", default=".", metavar="FOLDER", help="Where to write it.  [default: here]")
@options.force
@options.model
@options.reading
def compare(
    data: str,
    formulas: tuple[str, ...],
    as_json: bool,
    formats: list[str] | None,
    output: str,
    force: bool,
    **keywords: Any,
) -> None:
    """Compare models for DATA on the same rows."""
    from diagnostics.api import objects
    from diagnostics.api.entry import diagnose
    from diagnostics.text.plain import dumps

    first = diagnose(data, formulas[0], **keywords)
    compared = objects.compare(first, *(first.refit(formula=formula) for formula in formulas[1:]))
    click.echo(dumps(compared.to_dict()) if as_json else compared)
    if formats:
        from diagnostics.output.report import output_paths, write
        from diagnostics.output.report.choice_sections import compose_comparison

        paths = output_paths(Path(output), data, formats, "-comparison")
        write(lambda: compose_comparison(compared), paths, [data], force=force)
        say(f"Wrote {', '.join(map(str, paths.values()))}.")


@commands.command()
@click.argument("data")
@click.argument("new")
@options.what_is_modelled
@options.mend
@click.option("--level", default=0.95, help="Of the intervals.  [default: 0.95]")
@click.option("--own-units", is_flag=True, help="Undo a transform of the outcome, as is done for one from --mend.")
@options.model
@options.reading
def predict(data: str, new: str, level: float, own_units: bool, **keywords: Any) -> None:
    """Fit a model to DATA, and print its predictions for the rows of NEW as CSV."""
    from diagnostics.api.jobs import Job
    from diagnostics.results.answer import as_first_fitted
    from diagnostics.results.headlines import what_was_modelled
    from diagnostics.text.spreadsheet import as_csv

    keywords["checks"] = keywords["checks"] if keywords["mend"] else []
    result = Job.of(data, keywords).result()
    # Mending may take a logarithm that the user did not ask for.
    own_units = own_units or result.regression.formula.response != as_first_fitted(result.regression).formula.response
    say(what_was_modelled(result.regression))
    click.echo(as_csv(result.predict(new, level, own_units)), nl=False)


@commands.command()
@click.argument("sources", nargs=-1)
@options.listed("--to", "formats", metavar="FORMATS", help="html, pdf, docx, qmd.  [default: html,pdf]")
@click.option("-o", "--output", default="reports", metavar="FOLDER", help="Where to write.  [default: reports]")
@click.option("--target", "targets", multiple=True, metavar="COLUMN", help="For data files; repeat it for many.")
@click.option("--formula", metavar="FORMULA", help="For data files, in place of --target.")
@options.listed("--predictors", help="With --target: only these predict.")
@options.mend
@click.option("--by", metavar="COLUMN", help="One report for each of its values.")
@click.option("--jobs", type=click.IntRange(1), help="Reports made at once.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster to run on.")
@click.option("--force", is_flag=True, help="Redo every report, and replace files that are not ours or were edited.")
@options.model
@options.reading
def build(
    sources: tuple[str, ...],
    formats: list[str] | None,
    output: str,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    **keywords: Any,
) -> None:
    """Write many reports and an index.

    SOURCES are folders of descriptions (by default reports_src), single descriptions, or data files.
    """
    from diagnostics.batch.running import build_all

    # Here one report's garbage should be gone before the next is made.
    gc.set_threshold(100_000, 10, 10)
    keywords["target"] = list(keywords.pop("targets")) or None
    given = {name: value for name, value in keywords.items() if value is not None}
    outcome = build_all(
        sources or ("reports_src",), given, Path(output), formats or ["html", "pdf"], jobs, scheduler, force, say
    )
    click.echo(printable(str(outcome.index)))
    if outcome.failed:
        sys.exit(MENDABLE)


@commands.command()
@click.argument("data")
@options.what_is_modelled
@click.option("-o", "--output", metavar="FILE", help="The document to write.  [default: <data stem>-analysis.qmd]")
@options.model
@options.reading
def init(data: str, output: str | None, **keywords: Any) -> None:
    """Start a Quarto document with live Python cells that diagnose a model for DATA."""
    from diagnostics.api.entry import diagnose
    from diagnostics.output.report.starter import write_starter

    path = write_starter(diagnose(data, **keywords), output)
    say(f"Render it with: diagnostics quarto render {shlex.quote(str(path))}")
    click.echo(printable(str(path)))


@commands.command(
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}, add_help_option=False
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_obj
def quarto(owns_process: bool | None, arguments: tuple[str, ...]) -> None:
    """Run Quarto itself, in the environment that it needs."""
    from diagnostics.output.report.quarto import find_quarto

    found = find_quarto()
    if owns_process and os.name == "posix":
        # In this process's place, Quarto gets any signal itself.
        os.execve(found.executable, [found.executable, *arguments], found.environment())
    sys.exit(subprocess.run([found.executable, *arguments], env=found.environment()).returncode)


def main() -> None:
    leftovers.stop_on_signals()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # The libraries make a million long-lived objects as they load; searching those for cycles takes a tenth of a run.
    gc.set_threshold(1_000_000, 20, 20)
    atexit.register(gc.freeze)
    commands(prog_name="diagnostics", obj=True)
