"""Searches for curves and interactions that the model lacks, strongest first.

Each one found is added before the rest are tested again, so that a curve in one predictor is not also blamed on
the predictors that move with it.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from math import comb

import numpy as np

from diagnostics.checks.grading import ALARM_P, NOTE_P
from diagnostics.data.weights import at, times
from diagnostics.design.axes import Axis
from diagnostics.design.encoding import Term
from diagnostics.design.splines import curve_of, place_knots
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fit import FITTED, Fit
from diagnostics.fitting.spread import find_spread
from diagnostics.model.core import WorkingModel
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import gram, summed
from diagnostics.numerics.ordered import Ordered
from diagnostics.runtime.threads import mapped
from diagnostics.text.wording import listing

# A curve smaller than this is not worth adding before the other checks look at the residuals.
NEGLIGIBLE = 0.07
MOST_BENDS, LEADING = 8, 4
MANY_KNOTS = 15
WIDEST_INTERACTING_TERM = 4
# A curve seen on all rows counts as confirmed if the rows other than the outliers show it at this level.
CONFIRMED_P = 0.02
# What each kind of candidate's p-value is multiplied by, besides their number. The reciprocals share out the level.
CURVE_PRICE, FITTED_PRICE, INTERACTION_PRICE, WIGGLE_PRICE = 1.5, 6, 6, 10
# Curves in the fitted values, and many knots, can mimic a simple curve, which is the more useful one to name.
FITTED_HANDICAP, WIGGLE_HANDICAP = 0.5, 0.7
# In chi-squared: the lead of a curve that other rows showed, and evidence that no few rows could give.
SUSPECTS_LEAD, OVERWHELMING_CHI2 = 10, 50
FEWEST_ROWS_TO_WIGGLE = 100
# At this level a spread counts as unequal, and a curve's test is made robust to it.
SPREAD_P = 0.1


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    terms: tuple[Term, ...]
    block: Callable[[slice], Array]
    """The columns to add, for some rows."""
    multiplicity: float
    """Its p-value is multiplied by this, to allow for all that was tried."""
    axis: Axis | None = None
    knots: int = 0

    def columns(self) -> Array:
        return self.block(slice(None))

    @property
    def variables(self) -> set[str]:
        return {name for term in self.terms for name in term.variables}


@dataclass(frozen=True, eq=False)
class Bend:
    candidate: Candidate
    test: Test
    p: float
    gain: float
    """The fall in deviance beyond what chance would give."""
    size: float
    """The root mean square of the missing curve, in residual SDs or on the link scale."""
    shift: float = 0.0
    """The same on the scale of the outcome."""

    @property
    def is_interaction(self) -> bool:
        return bool(self.candidate.terms) and self.candidate.axis is None

    @property
    def described(self) -> str:
        if self.is_interaction:
            return f"an interaction of {listing(term.name for term in self.candidate.terms)}"
        return f"a curve in {self.candidate.name}"


@dataclass(frozen=True, eq=False)
class Bends:
    found: tuple[Bend, ...]
    runner_up: Bend | None
    """The strongest candidate that was not added."""
    scan: tuple[Bend, ...]
    """Every candidate against the model as it stands."""
    fit: Fit
    """With the curves that were found."""
    straight: Fit
    """The same rows without them."""


def _curve(axis: Axis, knots: Array, multiplicity: float) -> Candidate:
    return Candidate(axis.name, axis.terms, curve_of(axis.values, knots), multiplicity, axis, len(knots))


def curve_candidates(model: WorkingModel) -> list[Candidate]:
    axes = [axis for axis in model.design.axes if axis.is_continuous and axis.terms]
    return [_curve(axis, axis.knots, CURVE_PRICE * len(axes) * model.siblings) for axis in axes]


def wiggle_candidates(fit: Fit, curves: list[Candidate]) -> list[Candidate]:
    """Splines with many knots, for predictors whose residuals wander in a way that a few knots cannot follow."""
    weighted, weights, scale = fit.scores, fit.row_information, fit.scale

    def wanders(axis: Axis) -> bool:
        slices = axis.slices.astype(np.intp)
        totals = axis.slice_sizes if weights is None else np.bincount(slices, weights, len(axis.slice_sizes))
        used = totals > 1e-9
        chi2 = np.sum(np.bincount(slices, weighted, len(totals))[used] ** 2 / totals[used]) / scale
        return tails.chi2_p(chi2, used.sum() - 1) * len(curves) < NOTE_P

    axes = [
        c.axis
        for c in curves
        if c.axis and c.axis.distinct > 2 * MANY_KNOTS > 2 * c.knots and fit.n >= FEWEST_ROWS_TO_WIGGLE
    ]
    chosen = (axis for axis, found in zip(axes, mapped(wanders, axes, len(fit.y)), strict=True) if found)
    return [
        _curve(axis, place_knots(Ordered.of(axis.values, axis.cases), MANY_KNOTS), WIGGLE_PRICE * len(curves))
        for axis in chosen
    ]


def fitted_candidate(fit: Fit, multiplicity: float) -> list[Candidate]:
    """A curve in the linear predictor itself."""
    axis = fit.axis
    if not axis.is_continuous:
        return []
    return [Candidate(FITTED, (), curve_of(axis.values, axis.knots), multiplicity)]


class Pairs:
    """The pairs of terms that could interact. One pass over the rows scores them all."""

    def __init__(self, model: WorkingModel, fit: Fit) -> None:
        self.model, self.x = model, model.design.x
        self.terms = [
            t for t in model.design.terms if len(t.factors) == 1 and len(t.columns) <= WIDEST_INTERACTING_TERM
        ]
        self.columns = [column for term in self.terms for column in term.columns]
        shares = times(np.ones(len(self.x)), fit.weights.multiplicity)
        self.centre = shares @ self.x / shares.sum()
        self._variances: Array | None = None
        self._weights: Array | None = None

    def _centred(self, rows: slice) -> Array:
        block = self.x[rows].T[self.columns]
        return np.subtract(block, self.centre[self.columns, None], out=block)

    def _strength(self, fit: Fit) -> Array:
        weighted, shape = fit.scores, (len(self.x), len(self.columns))
        # They stay the same for as long as the rows weigh the same.
        is_known = self._variances is not None and fit.row_information is self._weights

        def moments(rows: slice) -> Array:
            block = self._centred(rows)
            scores = np.dot(block * weighted[rows], block.T)
            return np.array([scores] if is_known else [scores, gram((block * block).T, at(fit.row_information, rows))])

        scores, *others = summed(moments, *shape)
        self._variances = variances = others[0] if others else np.asarray(self._variances)
        self._weights = fit.row_information
        starts = np.cumsum([0] + [len(term.columns) for term in self.terms[:-1]])
        strength = np.divide(scores**2, variances, out=np.zeros_like(scores), where=variances > 0)
        return np.triu(np.maximum.reduceat(np.maximum.reduceat(strength, starts, axis=0), starts, axis=1), 1)

    def _products(self, first: Term, second: Term, rows: slice) -> Array:
        x, centre = self.x, self.centre
        pairs = [(x[rows, a] - centre[a]) * (x[rows, b] - centre[b]) for a in first.columns for b in second.columns]
        return np.array(pairs).T

    def promising(self, fit: Fit, wanted: int = 2) -> list[Candidate]:
        if len(self.terms) < 2:
            return []
        model, strength = self.model, self._strength(fit)
        # Without any curve to test, the interactions have the whole level to themselves.
        price = INTERACTION_PRICE if any(axis.is_continuous for axis in model.design.axes) else 1
        multiplicity, candidates = price * comb(len(self.terms), 2) * model.siblings, list[Candidate]()
        for a, b in zip(*np.unravel_index(np.argsort(-strength, axis=None), strength.shape), strict=True):
            if strength[a, b] <= 0 or len(candidates) == wanted:
                break
            pair = first, second = self.terms[a], self.terms[b]
            if not any(first.variables | second.variables <= term.variables for term in model.design.terms):
                name = f"{first.name} × {second.name}"
                candidates.append(Candidate(name, pair, partial(self._products, first, second), multiplicity))
        return candidates


def find_bends(model: WorkingModel, fit: Fit, suspected: Collection[str] = (), most: int = MOST_BENDS) -> Bends:
    candidates = curve_candidates(model)
    candidates += wiggle_candidates(fit, candidates) if fit.is_usable else []
    # For two classes, a curve in the linear predictor is a matter of the link, which goodness_of_fit tests.
    # With a focus, it would hide whose curve it is.
    if not model.family.is_of_events and len(model.design.axes) > 1 and not model.focus:
        candidates += fitted_candidate(fit, FITTED_PRICE)
    found: list[Bend] = []
    scan: tuple[Bend, ...] = ()
    runner_up, straight, pairs, ranked = None, fit, Pairs(model, fit), list[Bend]()

    def merit(bend: Bend) -> float:
        return _merit(bend) + SUSPECTS_LEAD * (bend.candidate.name in suspected)

    while fit.is_usable and len(found) < most:
        crossed = pairs.promising(fit)
        # While those that led last time still show a plain curve, the many others can wait.
        leading = [bend.candidate for bend in ranked if bend.candidate in candidates][:LEADING]
        tried = screen(fit, leading + crossed) if 0 < len(leading) < len(candidates) - LEADING else []
        if tried and _is_plain(max(tried, key=merit)):
            fresh = {bend.candidate: bend for bend in tried}
            ranked = sorted((fresh.get(bend.candidate, bend) for bend in ranked), key=merit, reverse=True)
        else:
            ranked = sorted(tried := screen(fit, candidates + crossed), key=merit, reverse=True)
        scan = scan or tuple(tried)
        if not tried:
            break
        best = max(tried, key=merit)
        needed = CONFIRMED_P * best.candidate.multiplicity if best.candidate.name in suspected else ALARM_P
        curved = fit
        if best.test.p * best.candidate.multiplicity < max(needed, NOTE_P) and best.size >= NEGLIGIBLE / 2:
            best, curved = confirm(model, fit, best)
        if best.test.p * best.candidate.multiplicity >= needed or best.size < NEGLIGIBLE:
            runner_up = best
            break
        found.append(best)
        if not curved.converged:
            break
        fit = curved
        candidates = [each for each in candidates if each.name != best.candidate.name]
    sized = tuple(replace(bend, size=fit.size_of(bend.gain, fit.scale)) for bend in found)
    return Bends(sized, runner_up, scan, fit, straight)


def _is_plain(bend: Bend) -> bool:
    return bend.test.chi2 > OVERWHELMING_CHI2 + 2 * bend.test.df and bend.size > NEGLIGIBLE


def _merit(bend: Bend) -> float:
    handicap = (
        FITTED_HANDICAP if not bend.candidate.terms else WIGGLE_HANDICAP if bend.candidate.knots == MANY_KNOTS else 1.0
    )
    return handicap * bend.test.chi2 - 2 * bend.test.df - 2 * np.log(bend.candidate.multiplicity)


def screen(fit: Fit, candidates: list[Candidate]) -> list[Bend]:
    """Each candidate's test in closed form, leaving out those whose columns the model has already."""
    tests = (test for test, _ in fit.each_added([candidate.block for candidate in candidates]))
    return [_screened(fit, candidate, test) for candidate, test in zip(candidates, tests, strict=True) if test.df]


def _screened(fit: Fit, candidate: Candidate, test: Test) -> Bend:
    gain = (test.chi2 - test.df) * test.scale * test.reach
    return Bend(candidate, test, tails.bonferroni(test.p, candidate.multiplicity), gain, fit.size_of(gain, test.scale))


def confirm(model: WorkingModel, fit: Fit, bend: Bend) -> tuple[Bend, Fit]:
    """Fits the curve, and discounts its evidence for what else could mimic it: unequal spread and related rows."""
    columns = bend.candidate.columns()
    curved = fit.plus(columns)
    test, gain = bend.test, bend.gain
    if not curved.is_exact and (ratio := fit.likelihood_ratio(test, curved)).chi2 > 0:
        # The score test overstates the evidence from a few rows in a tail, and the likelihood ratio does not.
        chi2 = min(ratio.chi2, test.chi2) if test.chi2 < OVERWHELMING_CHI2 else ratio.chi2
        test, gain = replace(test, chi2=chi2, scale=ratio.scale), (ratio.chi2 - test.df) * ratio.scale * test.reach
    if curved.is_usable:
        directions = fit.new_directions(columns, curved)
        scores = directions * curved.residuals[:, None]
        chi2 = test.chi2
        if not model.family.is_of_events:
            inflated = scores / np.sqrt(np.maximum(1 - curved.leverage, 1e-8))[:, None]
            total, by_case = directions.T @ fit.residuals, times(inflated, fit.weights.multiplicity, -0.5)
            robust = float(total @ np.linalg.pinv(gram(by_case)) @ total)
            # The search for a pattern in the spread is slow, and is needed only where it could change the outcome.
            is_overwhelming = (
                robust / model.dependence.design_effect(inflated, fit.weights) > OVERWHELMING_CHI2 + 2 * test.df
            )
            if is_overwhelming or (
                (robust < chi2 or model.dependence.blocks is not None) and _spread_varies(model, curved)
            ):
                chi2, scores = min(chi2, robust), inflated
        test = replace(test, chi2=chi2 / model.dependence.design_effect(scores, fit.weights))
    change = np.average(fit.change_to(curved)[fit.active] ** 2, weights=at(fit.weights.mass, fit.active))
    shift = float(np.sqrt(change * max(gain, 0) / max(gain + test.df * curved.scale * test.reach, 1e-300)))
    p = tails.bonferroni(test.p, bend.candidate.multiplicity)
    return Bend(bend.candidate, test, p, gain, fit.size_of(gain, test.scale), shift), curved


def _spread_varies(model: WorkingModel, fit: Fit) -> bool:
    scanned = find_spread(fit, model.design.axes, model.dependence, only_scan=True).scanned
    return bool(scanned) and scanned[0].p < SPREAD_P
