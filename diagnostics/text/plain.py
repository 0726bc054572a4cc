"""Values in the types of strict JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON. A table becomes a list of rows, each with its index."""
    if isinstance(value, pd.DataFrame):
        return plain(value.reset_index(allow_duplicates=True).to_dict("records"))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def dumps(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=1, allow_nan=False)


def rounded(value: Any, digits: int) -> Any:
    """Plain data with each number to so many significant digits. What is twice as many below 1 is rounding error."""
    if isinstance(value, dict):
        return {key: rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item, digits) for item in value]
    if isinstance(value, float):
        return 0.0 if abs(value) < 10.0 ** (-2 * digits) else float(f"{value:.{digits}g}")
    return value
