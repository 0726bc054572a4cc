"""Repeated rows: copies, or rows that agree by chance?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.arrays import Array
from diagnostics.model.core import Model

# Rows count as copies if this share of those with the same predictors also have the same outcome, beyond chance.
COPIED_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Repeats:
    rows: Array
    """Rows that equal an earlier one in every column of the model."""
    p: float
    """The chance of so many equal outcomes among rows with equal predictors."""
    are_copies: bool
    error_ratio: float
    """How much too small the standard errors are, if the rows are copies."""


_NONE = Repeats(np.zeros(0, dtype=int), 1.0, False, 1.0)


def find_repeats(model: Model) -> Repeats:
    x, y = model.design.x, model.outcome.y
    if model.sample.table.origin is not None:
        # Rows were repeated on purpose, for their frequencies or trials.
        return _NONE
    keys = np.zeros(len(y), dtype=np.uint64)
    for column in x.T[model.design.intercept and x.shape[1] > 1 :]:
        if _all_differ(column[:500]) and _all_differ(column):
            return _NONE
        keys = pd.util.hash_array(keys ^ (column + 0.0).view(np.uint64))
        if _all_differ(keys[:2000]) and _all_differ(keys):
            return _NONE
    pattern = pd.factorize(keys)[0]
    whole_row = pd.factorize(pd.util.hash_array(keys ^ (y + 0.0).view(np.uint64)))[0]
    first_of_its_kind = np.unique(whole_row, return_index=True)[1]
    repeated = np.setdiff1d(np.arange(len(y)), first_of_its_kind)
    sizes = np.bincount(pattern)
    shared = sizes > 1
    agree = (np.bincount(pattern[first_of_its_kind]) == 1)[shared]
    same = model.fit.family.chance_of_same_outcome(y, np.clip(model.eta, -300, 300), model.fit.scale)
    chance = same ** (sizes[pattern] - 1)
    if model.family.is_binary:
        chance = same ** sizes[pattern] + (1 - same) ** sizes[pattern]
    chance = (np.bincount(pattern, chance) / sizes)[shared]
    expected, groups = chance.sum(), len(chance)
    p = float(special.bdtrc(agree.sum() - 1, groups, min(expected / groups, 1))) if agree.any() else 1.0
    excess = (agree.sum() - expected) / max(groups - expected, 1e-9)
    copies = np.bincount(whole_row)
    return Repeats(repeated, p, excess >= COPIED_SHARE, float(np.sqrt(copies @ copies / len(y))))


def _all_differ(keys: Array) -> bool:
    ordered = np.sort(keys)
    return not np.any(ordered[1:] == ordered[:-1])
