"""Slopes that differ between groups, and slopes that differ within and between them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diagnostics.checks.base import Proposal
from diagnostics.checks.case import Case
from diagnostics.data.weights import times
from diagnostics.design.encoding import Term
from diagnostics.design.formula import Factor, Formula, Product, Random, parse, quote, term_name
from diagnostics.design.groups import Grouping, lies_within
from diagnostics.design.naming import CURVES, function_of
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.fit import Fit
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums, row_norms
from diagnostics.text.wording import listing

FEWEST_GROUPS = 5
# A factor with more columns than this gets one variance for all its levels, and no group means.
WIDEST_SLOPE = 3
# As a remedy, a mixed model has each slope for which there is this much evidence (Matuschek et al. 2017).
WORTH_A_SLOPE = 0.2


class Slope(NamedTuple):
    grouping: Grouping
    product: Product
    """What varies within the groups."""
    term: Term
    column: int
    ratio: float
    """How many times wider the column's error is, by how far the groups disagree."""
    df: float
    p: float

    @property
    def name(self) -> str:
        return term_name(self.product)


def pulls_on(fit: Fit, columns: Array) -> Array:
    """Rows by these design columns: what each residual is multiplied by in the estimate, in units of its error."""
    root = fit.spread_out(fit.root)[columns]
    return fit.q @ (root / row_norms(root)[:, None]).T


def judged_columns(model: Model) -> Array:
    return np.flatnonzero(model.in_question & np.isfinite(model.fit.coefficients))


def _within_part(model: Model, term: Term, grouping: Grouping) -> Product:
    def varies(factor: Factor) -> bool:
        own = (
            model.sample.frame[c].factorize()[0] for v in factor.variables for c in model.sample.table.columns_behind(v)
        )
        return not all(lies_within(grouping.codes, codes) for codes in own)

    return tuple(each.straight_part if function_of(each) in CURVES else each for each in filter(varies, term.factors))


def _has(formula: Formula, grouping: Grouping, product: Product) -> bool:
    wanted = {name for factor in product for name in factor.variables}
    own = (term for each in formula.random if {*each.group} == {*grouping.group} for term in each.terms)
    finer = ({factor.name for factor in each.group} for each in formula.random)
    return any(wanted == {name for factor in term for name in factor.variables} for term in own) or any(
        each == wanted | {factor.name for factor in grouping.group} for each in finer
    )


def _passed_on(model: Model, fit: Fit, grouping: Grouping, column: int, pulls: Array) -> float:
    """The share of the groups' disagreement that reaches the estimate, where other groupings weigh on it too."""
    x, root = fit.x[:, column] - fit.x[:, column].mean(), np.nan_to_num(fit.spread_out(fit.root))
    left = fit.placed(fit.x, model.design.groups, fit.coefficients).x()
    weights = times(left @ (root @ root[column]), fit.row_information) / np.linalg.norm(root[column])
    # Slopes of 1 and −1 by turns show what the statistic makes of slopes that differ.
    seen = pulls * fit.whiten(x * (-1) ** grouping.codes)
    reached, shown = (np.sum(group_sums(each, grouping.codes) ** 2) for each in (weights * x, seen))
    return float(min(reached / max(shown, 1e-300), 1))


def missing_slopes(case: Case) -> list[Slope]:
    """For each slope that the random part lacks, the coefficient whose error it widens most. Strongest first."""
    # A missing curve gives groups that lie along it different slopes.
    model, fit, curved = case.model, case.fit, case.mean.curved if case.mean.curved.is_usable else case.fit
    columns, found = judged_columns(model), list[Slope]()
    pulls = pulls_on(fit, columns)
    # Rows that scatter unequally widen an error too, which no random slope would mend.
    apart = np.maximum(curved.adjusted_residuals**2 @ pulls**2, curved.scale)
    for grouping in (each for each in model.groupings if each.size >= FEWEST_GROUPS):
        shares, moves = (group_sums(each, grouping.codes) for each in (pulls**2, pulls * curved.residuals[:, None]))
        ratios = np.sqrt(np.sum(moves**2 / np.maximum(1 - shares, 1e-6), axis=0) / apart)
        df = 1 / np.sum(shares**2, axis=0) - 1
        for term in model.design.terms:
            own = np.flatnonzero(np.isin(columns, term.columns) & (df >= 1))
            if (
                len(own)
                and (product := _within_part(model, term, grouping))
                and not _has(model.formula, grouping, product)
            ):
                p, k = min((tails.chi2_p(ratios[k] ** 2 * df[k], df[k]) * len(own), k) for k in own)
                excess = ratios[k] ** 2 - 1
                if excess > 0 and len(model.groupings) > 1:
                    excess *= _passed_on(model, fit, grouping, int(columns[k]), pulls[:, k])
                found.append(
                    Slope(grouping, product, term, int(columns[k]), float(np.sqrt(1 + excess)), float(df[k]), p)
                )
    tests = len({(each.grouping.name, each.product) for each in found})
    return sorted((each._replace(p=tails.bonferroni(each.p, tests)) for each in found), key=lambda s: (s.p, -s.ratio))


def with_slopes(model: Model, slopes: list[Slope], as_groups: bool = False) -> Formula:
    """`as_groups` gives each level of a factor an effect in each group, all with one variance."""
    random = list(model.formula.random)
    for each in slopes:
        axes = [axis for axis in model.design.axes if axis.factor in each.product]
        if (as_groups or any(a.distinct > WIDEST_SLOPE + 1 for a in axes if a.levels)) and not any(
            a.is_continuous for a in axes
        ):
            parts = (Factor.column(name) for factor in each.product for name in factor.variables)
            random.append(Random((*each.grouping.group, *parts)))
        else:
            place = next(k for k, own in enumerate(random) if {*own.group} == {*each.grouping.group})
            terms = sorted(dict.fromkeys([*random[place].terms, each.product]), key=len)
            random[place] = replace(random[place], terms=tuple(terms))
    return replace(model.formula, random=tuple(dict.fromkeys(random)))


def mixed_model(model: Model, column: str) -> Iterator[Proposal]:
    """Random intercepts alone can make errors too small, so it has the slopes that it needs too."""
    if not model.family.takes_random_effects or model.formula.absorbed or column in model.formula.predictors:
        return
    formula = replace(model.formula, random=(*model.formula.random, Random((Factor.column(column),))))
    try:
        plain = build_model(
            model.sample.table, model.spec.changed(formula=str(formula), covariance=None, missing="drop")
        )
    except DiagnosticsError:
        return
    if not (case := Case(plain.working_models[""])).without_residuals:
        wanted = [s for s in missing_slopes(case) if s.p < WORTH_A_SLOPE and s.grouping.name == column]
        wanted = list({each.product: each for each in wanted}.values())[:2]
        try:
            if wanted:
                formula = build_model(
                    model.sample.table, plain.spec.changed(formula=str(with_slopes(plain, wanted)))
                ).formula
        except DiagnosticsError:
            wanted = []
        slopes = f" and its own slope in {listing(each.name for each in wanted)}" * bool(wanted)
        text = f"Fit a mixed model, in which each {column} has its own level{slopes}."
        covariance = {"covariance": None} if model.spec.covariance not in ("classical", "cluster", "CR1") else {}
        yield Proposal(f"a mixed model for {column}", text, {"formula": str(formula), **covariance})


class Contextual(NamedTuple):
    """What the groups' means of a term add to the model."""

    grouping: Grouping
    term: Term
    p: float
    column: int
    """The coefficient that they move most."""
    change: float
    shift: float
    """In standard errors."""

    def formula(self, model: Model) -> Formula:
        factor, names = self.term.factors[0], [quote(each.name) for each in self.grouping.group]
        axis = next(each for each in model.design.axes if self.term in each.terms)
        plain = factor.straight_part
        parts = [plain.equal_to(level) for level in axis.levels[1:]] if axis.levels else [plain]
        group = names[0] if len(names) == 1 else f"({', '.join(names)})"
        means = parse("y ~ " + " + ".join(f"group_mean({each.code}, {group})" for each in parts)).terms
        return model.formula.with_terms([*model.formula.terms, *means])


def contextual_effects(model: Model, fit: Fit, errors: Array) -> list[Contextual]:
    """Mundlak's (1978) test of each main effect that varies both within and between groups. Largest shift first."""
    found, columns = [], judged_columns(model)
    terms = [t for axis in model.design.axes for t in axis.terms if len(t.columns) <= WIDEST_SLOPE]
    for grouping in model.groupings if len(columns) else ():
        for term in terms:
            x = model.design.x[:, term.columns]
            # The mean of a curve's straight part stands for it.
            x = x[:, :1] if function_of(term.factors[0]) in CURVES else x
            means = grouping.means(x, model.weights.cases)
            if not 1e-9 < np.mean(means.var(axis=0) / np.maximum(x.var(axis=0), 1e-300)) < 1 - 1e-9:
                continue
            if (test := fit.added(means)[0]).df and grouping.size > test.df + 2:
                changes = fit.moved_by(means)[columns]
                k = int(np.nan_to_num(shifts := np.abs(changes) / errors[columns]).argmax())
                # The evidence comes from the groups, however many rows they have.
                p = replace(test, df_resid=min(test.df_resid, grouping.size - test.df - 1)).p
                found.append(Contextual(grouping, term, p, int(columns[k]), float(changes[k]), float(shifts[k])))
    return sorted((each._replace(p=tails.bonferroni(each.p, len(found))) for each in found), key=lambda c: -c.shift)
