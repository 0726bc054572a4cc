"""The tables of a model's groups: their variances, and each one's effects."""

from typing import cast

import numpy as np
import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.grouped import GroupedFit
from diagnostics.fitting.mixed import MixedFit
from diagnostics.model.core import Model
from diagnostics.text.wording import count, listing

RESIDUAL = "Residual"
# In units of the rows' own noise. A direction of the effects with a smaller SD than this has none.
BOUNDARY = 1e-3


def mixed_fit(model: Model) -> MixedFit:
    if not model.is_mixed:
        raise DiagnosticsError("The model has no random effects. Write them as in 'y ~ x + (1 | group)'.")
    if model.without_errors:
        raise DiagnosticsError(f"The variances cannot be estimated. {model.without_errors}")
    return cast(MixedFit, model.fit)


def variance_components(model: Model) -> pd.DataFrame:
    fit, rows = mixed_fit(model), []
    for each, root, covariance in zip(model.groupings, fit.part.roots, fit.covariances(), strict=True):
        sizes = np.linalg.norm(each.transform @ root, axis=1) / np.linalg.norm(each.transform, axis=1)
        spreads = np.sqrt(np.diag(covariance)) * (sizes > BOUNDARY)
        for k, term in enumerate(each.names):
            partners = [j for j in range(k) if each.free[k, j] and spreads[j] * spreads[k] > 0]
            correlations = {
                f"correlation: {each.names[j]}": covariance[k, j] / spreads[k] / spreads[j] for j in partners
            }
            own = {"group": each.name, "term": term, "groups": each.size, "variance": spreads[k] ** 2}
            rows.append(own | {"std_dev": spreads[k]} | correlations)
    if np.isfinite(model.df_inference):
        rows.append(
            {
                "group": RESIDUAL,
                "term": "",
                "groups": model.n,
                "variance": fit.own_scale,
                "std_dev": np.sqrt(fit.own_scale),
            }
        )
    return pd.DataFrame(rows).set_index("group")


def group_effects(model: Model) -> pd.DataFrame:
    if not model.groupings:
        raise DiagnosticsError("The model has neither random nor absorbed effects.")
    fit, parts = mixed_fit(model) if model.is_mixed else cast(GroupedFit, model.fit), []
    for k, (each, values) in enumerate(zip(model.groupings, fit.groups.by_grouping(fit.effects), strict=True)):
        columns = {
            "group": each.name,
            "level": np.repeat(each.labels(range(each.size)), each.width),
            "term": np.tile(each.names, each.size),
            "estimate": (values[..., 0] @ each.transform.T).ravel(),
        }
        if model.is_mixed:
            mixed = mixed_fit(model)
            root = each.transform @ mixed.part.roots[k]
            variances = np.einsum("ab,gbc,ac->ga", root, mixed.conditional_covariances()[k], root) * mixed.own_scale
            columns["std_error"] = np.sqrt(variances).ravel()
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts).set_index("group")


def groups_in_words(model: Model) -> str:
    """Such as ', with random intercepts for school (65 groups)'."""
    if not model.groupings:
        return ""
    if not model.is_mixed:
        names = listing(f"{model.named(each.name)} ({count(each.size, 'level')})" for each in model.groupings)
        sample = model.sample
        lost = [f"{count(sample.singletons, 'row')} alone in a level"] * bool(sample.singletons)
        lost += [f"{count(sample.separated, 'row')} in levels that have only zeros"] * bool(sample.separated)
        return f", with the effects of {names} absorbed" + f", which leaves out {listing(lost)}" * bool(lost)
    parts = []
    for each in model.groupings:
        own = [random for random in model.formula.random if {*random.group} == {*each.group}]
        slopes = [" × ".join(map(model.named.factor, term)) for random in own for term in random.terms]
        kinds = ["intercepts"] * any(random.intercept for random in own) + [f"slopes in {listing(slopes)}"] * bool(
            slopes
        )
        parts.append(f"random {' and '.join(kinds)} for {model.named(each.name)} ({count(each.size, 'group')})")
    return f", with {listing(parts)}"
