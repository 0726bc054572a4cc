"""Descriptions of reports: short YAML files that hold the keywords of `diagnose` and of `report`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from diagnostics.api.examples import example
from diagnostics.api.jobs import LOOKS, VALIDATION
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.output.report import data_stem
from diagnostics.reading.options import READ_KEYWORDS
from diagnostics.spec import Spec
from diagnostics.text.wording import quoted

FORMAT = 1
SUFFIXES = (".yml", ".yaml")
_OWN = ("format", "data", "example", "by", "template", "mend")
KEYS = (*_OWN, *(field.name for field in fields(Spec)), *READ_KEYWORDS, *LOOKS, *VALIDATION)
# The rest stay text, so that `event: yes` and `na: 010` mean what they say.
_TYPED: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("format", "seed", "folds", "header", "drop_positions"), int),
    **dict.fromkeys(("theta", "test_size", "costs"), float),
    **dict.fromkeys(
        ("challengers", "dayfirst", "selected", "row_labels", "mend", "mended"),
        lambda text: {"true": True, "yes": True, "false": False, "no": False}[text.lower()],
    ),
}
_LISTS = (
    *("target", "predictors", "exclude", "categorical", "numeric", "checks", "levels", "nonproportional"),
    *("drop_rows", "drop_positions", "names", "na", "skip_lines", "costs", "sections", "focus", "auxiliary"),
)


@dataclass(frozen=True)
class Description:
    name: str
    origin: Path
    defaults: dict[str, Any]
    """What the command line gave. A description's own keys win."""

    def options(self) -> tuple[Path, dict[str, Any]]:
        """The data file, and everything else."""
        if self.origin.suffix.lower() not in SUFFIXES:
            return self.origin, dict(self.defaults)
        own = _read(self.origin)
        if own.pop("format", FORMAT) != FORMAT:
            raise DiagnosticsError(f"This version reads descriptions of format {FORMAT} only. Upgrade the package.")
        if ("data" in own) == ("example" in own):
            raise DiagnosticsError("A description needs either `data`, a path from its own folder, or `example`.")
        for key in own.keys() & {"data", "template", "test"}:
            own[key] = str(self.origin.parent / Path(own[key]).expanduser())
        data = Path(own.pop("data")) if "data" in own else example(own.pop("example"))
        says_what = own.keys() & {"target", "formula"}
        return data, {
            key: value
            for key, value in self.defaults.items()
            if not (says_what and key in ("target", "formula", "predictors"))
        } | own


def _read(path: Path) -> dict[str, Any]:
    try:
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else error
        raise DiagnosticsError(f"The description cannot be read: {cause}.") from None
    if not isinstance(root, yaml.MappingNode):
        raise DiagnosticsError("A description is a list of lines such as 'target: price'.")
    found: dict[str, Any] = {}
    for name, node in root.value:
        key, line = str(name.value), name.start_mark.line + 1
        if key not in KEYS:
            raise DiagnosticsError(f"Line {line}: {unknown('key', key, KEYS)}")
        if key in found:
            raise DiagnosticsError(f"Line {line}: {quoted(key)} is given twice.")
        try:
            found[key] = _value(key, node)
        except (KeyError, ValueError):
            raise DiagnosticsError(f"Line {line}: that is not a value that {quoted(key)} takes.") from None
    return found


def _value(key: str, node: yaml.Node) -> Any:
    def scalar(each: yaml.Node) -> Any:
        if not isinstance(each, yaml.ScalarNode):
            raise ValueError
        return _TYPED.get(key, str)(each.value)

    if key in ("where", "labels"):
        if not isinstance(node, yaml.MappingNode):
            raise ValueError
        return {scalar(column): scalar(value) for column, value in node.value}
    return (
        [scalar(each) for each in node.value] if key in _LISTS and isinstance(node, yaml.SequenceNode) else scalar(node)
    )


def descriptions(sources: Sequence[str], defaults: dict[str, Any]) -> Iterator[Description]:
    for source in map(Path, sources):
        if not source.exists():
            raise DiagnosticsError(f"{quoted(source)} does not exist.")
        files = [source]
        if source.is_dir():
            files = sorted(
                file for file in source.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] not in "_."
            )
            if not files:
                raise DiagnosticsError(
                    f"The folder {quoted(source)} holds no description (a .yml file). Name data files themselves."
                )
        yield from (Description(data_stem(str(file)), file, defaults) for file in files)
