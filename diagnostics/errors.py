"""The one exception that users see."""

from collections.abc import Iterable
from difflib import get_close_matches

from diagnostics.text.wording import listing, quoted


class DiagnosticsError(Exception):
    """Something that the user can mend. The message names the cause."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> DiagnosticsError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        hint = f"Did you mean {quoted(by_lower_case[nearest[0]])}?"
    else:
        hint = f"The choices are {listing(map(quoted, by_lower_case.values()), limit=20)}."
    return DiagnosticsError(f"There is no {kind} {quoted(name)}. {hint}")
