"""Repeated rows: copies, or rows that agree by chance?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.fitting.fitted import Fitted
from diagnostics.numerics.arrays import Array

# Rows count as copies if this share of those with the same predictors also have the same outcome, beyond chance.
COPIED_SHARE, COPIED_P = 0.7, 0.005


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


def identities(x: Array, y: Array) -> Array:
    """A code that equal rows share. It does not depend on the order of the rows."""
    return np.unique(np.nan_to_num(np.column_stack([y, x]), nan=np.inf), axis=0, return_inverse=True)[1].ravel()


def find_repeats(fit: Fitted) -> Repeats:
    x, y = fit.x, fit.outcomes
    if fit.weights.heads is not None:
        # A row is a tally, and not an individual.
        return _NONE
    keys = np.zeros(len(y), dtype=np.uint64)
    for column in x.T[int(x.shape[1] > 1 and np.all(x[:, 0] == 1)) :]:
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
    chance = fit.family.chance_of_copies(y, np.clip(fit.eta, -300, 300), fit.scale, sizes[pattern])
    chance = (np.bincount(pattern, chance) / sizes)[shared]
    expected, groups = chance.sum(), len(chance)
    p = float(special.bdtrc(agree.sum() - 1, groups, min(expected / groups, 1))) if agree.any() else 1.0
    excess = (agree.sum() - expected) / max(groups - expected, 1e-9)
    copies = np.bincount(whole_row)
    return Repeats(repeated, p, excess >= COPIED_SHARE and p < COPIED_P, float(np.sqrt(copies @ copies / len(y))))


def _all_differ(keys: Array) -> bool:
    ordered = np.sort(keys)
    return not np.any(ordered[1:] == ordered[:-1])
