"""Transforms of the outcome, which can mend curvature, unequal spread and skew at once."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from diagnostics.checks.base import Proposal
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import WorkingModel

READABLE_POWERS = (-1.0, -0.5, 0.0, 0.25, 0.5, 1.0, 2.0)


def box_cox_log_likelihood(fit: Fit, power: float) -> float:
    """The profile log-likelihood of a Box-Cox power, up to a constant."""
    # Dividing by the geometric mean makes the Jacobian 1.
    residuals = fit.residualise(
        special.boxcox(fit.y / np.exp(np.average(np.log(fit.y), weights=fit.weights.multiplicity)), power)
    )
    return float(-fit.n / 2 * np.log(max(float(residuals @ residuals), 1e-300)))


def outcome_transforms(model: WorkingModel) -> Iterator[Proposal]:
    response, y = model.formula.response, model.outcome.y
    if not model.fit.family.transforms() or model.formula.offset or not response.is_column or y.min() < 0:
        return
    if y.min() == 0:
        powers = [0.5]
    else:
        likelihood = {power: box_cox_log_likelihood(model.fit, power) for power in READABLE_POWERS}
        best = max(likelihood, key=likelihood.__getitem__)
        powers = [power for power in dict.fromkeys([0.0, best]) if likelihood[power] > likelihood[1.0]]
    for power in powers:
        named = {0.0: "log", 0.5: "sqrt"}.get(power)
        factor = response.inside(named) if named else response.inside("boxcox", power)
        meaning = "relative changes in the outcome" if power == 0 else "changes on that scale"
        yield Proposal(
            f"{factor.code} as the outcome",
            f"Model {factor.code} instead; the coefficients then describe {meaning}.",
            {"formula": str(model.formula.with_response(factor))},
        )
