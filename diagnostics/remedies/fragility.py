"""How little it would take to overturn the focus: rows left out, or a confounder that was not measured."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.checks.consequences import SIGNIFICANT
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.model.effects import settings_of
from diagnostics.model.focal import Effect, effects_of, sole_term, stated_values
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms
from diagnostics.runtime.progress import doing
from diagnostics.runtime.threads import one_blas_thread

# Beyond this share of the rows, what is left is another study.
MOST_SHARE = 0.2
MOST_EFFECTS = 4
# From this risk on, an odds ratio overstates the risk ratio, and its root stands in (VanderWeele and Ding 2017).
COMMON_RISK = 0.15


@one_blas_thread()
@doing("Looking for the rows that overturn it")
def fragility(model: Model) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for name in model.questions:
        for place, effect in enumerate(effects_of(model, name)):
            removal = _removal(model, effect, place) if len(rows) < MOST_EFFECTS else {}
            own = {"predictor": name, "contrast": effect.contrast}
            rows.append(own | removal | _robustness(model, effect) | _e_values(model, effect, place))
    columns = ["predictor", "contrast", "overturned_by", "share_of_rows", "estimate_without", "p_without", "rows"]
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*columns, *table]))).set_index("predictor")


def _pulls(model: Model, effect: Effect) -> Array:
    """About how far each row moves the effect (Broderick, Giordano and Meager 2020)."""
    equations = model.fit.equations()
    rows = equations.by_row()
    moves = rows.scores @ (effect.gradient @ np.nan_to_num(equations.root))
    return moves / np.maximum(1 - rows.leverage(), 1e-3)


def _removal(model: Model, effect: Effect, place: int) -> dict[str, Any]:
    """The fewest rows that a search finds to make a significant effect not so, or the reverse."""
    estimate, _, p, *_ = effect.numbers(model)
    if (
        np.isnan(p)
        or model.imputed_rows is not None
        or model.spec.covariance == "bootstrap"
        or model.candidates
        or model.spec.frequencies
    ):
        return {}
    is_significant, spec = p < SIGNIFICANT, model.spec.changed(checks=[])
    pulls = _pulls(model, effect) * np.sign(estimate) * (1 if is_significant else -1)
    order = np.lexsort((np.argsort(model.ml_fit.canonical_order), -np.round(pulls / (np.abs(pulls).max() or 1), 9)))
    values = None if sole_term(model, effect.predictor) else stated_values(model, effect.predictor)

    @cache
    def without(size: int) -> tuple[float, float]:
        dropped = [*spec.drop_positions, *model.sample.positions[order[:size]].tolist()]
        try:
            rest = build_model(model.sample.table, spec.changed(drop_positions=dropped))
        except DiagnosticsError:
            return np.nan, np.nan
        if rest.layout.names != model.layout.names:
            return np.nan, np.nan
        numbers = list(effects_of(rest, effect.predictor, values))[place].numbers(rest)
        return numbers[0], numbers[2]

    def is_past(size: int) -> bool:
        """Also where no estimate is left, so that the search stays below that."""
        value, chance = without(size)
        return bool(np.isnan(chance) or (chance < SIGNIFICANT and value * estimate > 0) != is_significant)

    size = _least(is_past, min(max(int(MOST_SHARE * model.rows), 1), int(np.sum(pulls > 0))))
    if size is None or np.isnan(without(size)[1]):
        return {}
    found = dict(zip(("estimate_without", "p_without"), without(size), strict=True))
    return found | {
        "overturned_by": size,
        "share_of_rows": size / model.rows,
        "rows": model.sample.labels(order[:size]),
    }


def _least(holds: Callable[[int], bool], most: int) -> int | None:
    """By steps that grow and then halve."""
    low, high = 0, 1
    while high <= most and not holds(high):
        low, high = high, most + 1 if high == most else min(4 * high, most)
    if high > most:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _robustness(model: Model, effect: Effect) -> dict[str, float]:
    """Cinelli and Hazlett's (2020), from the classical t statistic, as sensemakr has it."""
    if (
        not model.assumes(Assumption.NORMAL_ERRORS)
        or model.is_mixed
        or (df := model.ml_fit.df_resid) < 2
        or model.is_exact
    ):
        return {}
    equations = model.fit.equations()
    error = row_norms(effect.gradient[None] @ np.nan_to_num(equations.model_root))[0]
    f = abs(effect.gradient @ np.nan_to_num(equations.estimate)) / (error or np.nan) / np.sqrt(df)
    critical = tails.t_quantile(1 - SIGNIFICANT / 2, df - 1) / np.sqrt(df - 1)

    def value(excess: float) -> float:
        return float((np.sqrt(excess**4 + 4 * excess**2) - excess**2) / 2)

    limit = (f**2 - critical**2) / (1 + f**2) if f > max(1 / critical, critical) else value(max(f - critical, 0))
    return {"robustness_value": value(f), "robustness_of_significance": limit}


def _e_values(model: Model, effect: Effect, place: int) -> dict[str, Any]:
    """Of a ratio. For a continuous predictor, that between its quartiles, since a unit is arbitrary."""
    if not model.family.ratio_name or effect.predictor not in model.formula.predictors:
        return {}
    if effect.predictor not in model.sample.table.blocks and settings_of(model, effect.predictor) is None:
        effect = list(effects_of(model, effect.predictor, stated_values(model, effect.predictor)))[place]
    estimate, _, _, low, high = effect.numbers(model)
    is_odds = model.family.link.limits == (0, 1)
    is_rare = (model.outcome.has_event or model.is_timed) and abs(
        np.average(model.outcome.y, weights=model.weights.mass) - 0.5
    ) > 0.5 - COMMON_RISK
    nearest = np.nan if np.isnan(low + high) else 0.0 if low <= 0 <= high else min(abs(low), abs(high))
    ratios = np.exp(np.minimum(np.abs([estimate, nearest]) / (2 if is_odds and not is_rare else 1), 300))
    if model.is_timed and not is_rare:
        # For a common event, VanderWeele's (2017) risk ratio from a hazard ratio.
        ratios = np.expm1(np.log(0.5) * np.sqrt(ratios)) / np.expm1(np.log(0.5) / np.sqrt(ratios))
    values = ratios + np.sqrt(ratios * (ratios - 1))
    return {
        "e_value": values[0],
        "e_value_of_interval": values[1],
        "e_value_for": effect.contrast,
        "e_value_by_root": is_odds and not is_rare,
    }
