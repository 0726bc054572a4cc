"""Limits on input size, checked before the memory is taken."""

from diagnostics.errors import DiagnosticsError

FILE_BYTES = 4 * 2**30
TABLE_COLUMNS = 20_000
TABLE_CELLS = 1_000_000_000
SINGLE_CASE_CELLS = 200_000_000
DESIGN_COLUMNS = 2_000
DESIGN_CELLS = 500_000_000


def require_within(amount: float, limit: int, what: str, unit: str, advice: str) -> None:
    if amount > limit:
        raise DiagnosticsError(f"{what} has {amount:,.0f} {unit}; the limit is {limit:,}. {advice}")
