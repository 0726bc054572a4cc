"""The array type used throughout."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
