"""One report to make, from the flat options of the command line or of a description."""

from dataclasses import dataclass
from typing import Any

from diagnostics.api.entry import diagnose
from diagnostics.api.objects import Result
from diagnostics.errors import DiagnosticsError
from diagnostics.output.report.document import Document

LOOKS = ("title", "author", "note", "sections", "challengers", "paper")
VALIDATION = ("validation", "folds", "test_size", "test", "outliers", "threshold", "costs")


@dataclass(frozen=True)
class Job:
    data: Any
    keywords: dict[str, Any]
    looks: dict[str, Any]
    validation: dict[str, Any]
    template: str | None
    mend: bool = False

    @classmethod
    def of(cls, data: Any, options: dict[str, Any]) -> "Job":
        given = {name: value for name, value in options.items() if value is not None}
        looks, validation = (
            {name: given.pop(name) for name in names if name in given} for names in (LOOKS, VALIDATION)
        )
        if validation.get("threshold", "youden") != "youden":
            try:
                validation["threshold"] = float(validation["threshold"])
            except ValueError:
                raise DiagnosticsError(f"`threshold` is a risk or 'youden', not {validation['threshold']!r}.") from None
        template, mend = given.pop("template", None), given.pop("mend", False)
        return cls(data, given, looks, validation, template, mend)

    @property
    def inputs(self) -> list[str | None]:
        return [path for path in (self.data, self.validation.get("test")) if isinstance(path, str)]

    def result(self) -> Result:
        result = diagnose(self.data, **self.keywords)
        return result.mend() if self.mend else result

    def document(self, result: Result) -> Document:
        from diagnostics.output.report.sections import compose

        options = dict(self.validation)
        validated = result.validate(options.pop("validation", "cv"), **options) if self.validation else None
        return compose(result, **self.looks, validation=validated)
