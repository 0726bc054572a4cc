"""The command line. Heavy imports wait until a command runs, so that --help is instant."""

import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from diagnostics.cli import options
from diagnostics.errors import DiagnosticsError
from diagnostics.version import VERSION
from diagnostics.wording import printable

FAILED_CHECK, MENDABLE, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        from diagnostics import progress

        try:
            with progress.shown():
                return super().invoke(context)
        except (DiagnosticsError, MemoryError) as error:
            message = (
                str(error) if isinstance(error, DiagnosticsError) else "There is not enough memory for these data."
            )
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
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--fail-on", type=click.Choice(["warn", "fail"]), help="Exit with status 1 at a verdict this bad.")
@options.model
@options.reading
def check(data: str, as_json: bool, fail_on: str | None, **keywords: Any) -> None:
    """Print the verdicts on a model for DATA."""
    from diagnostics.api import diagnose
    from diagnostics.views.json import dumps

    result = diagnose(data, **keywords)
    click.echo(dumps(result.to_dict()) if as_json else result)
    if fail_on and result.status in ("fail", fail_on):
        sys.exit(FAILED_CHECK)


@commands.command()
@click.argument("data")
@options.what_is_modelled
@options.outputs
@options.appearance
@options.listed("--sections", metavar="NAMES", help="The report's sections, in order.")
@options.model
@options.reading
def report(data: str, formats: list[str] | None, output: str, template: str | None, **keywords: Any) -> None:
    """Write a report on a model for DATA, with its JSON."""
    from diagnostics.api import diagnose
    from diagnostics.report import output_paths, write
    from diagnostics.report.sections import compose
    from diagnostics.views.headlines import overall_verdict, what_was_modelled

    paths = output_paths(Path(output), data, formats)
    looks = {name: keywords.pop(name) for name in ("title", "author", "sections")}
    result = diagnose(data, **keywords)
    say(f"{what_was_modelled(result._model)} {overall_verdict(result)}")
    write(lambda: compose(result, **looks), paths, [data], template)
    for path in paths.values():
        click.echo(printable(str(path)))


@commands.command(
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}, add_help_option=False
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def quarto(arguments: tuple[str, ...]) -> None:
    """Run Quarto itself, in the environment that it needs."""
    from diagnostics.report.quarto import find_quarto

    found = find_quarto()
    sys.exit(subprocess.run([found.executable, *arguments], env=found.environment()).returncode)


def main() -> None:
    # Leaving by an exception lets a render stop Quarto and remove its scratch folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    commands(prog_name="diagnostics")
