"""Imputation that agrees with a model's curves and interactions (Bartlett, Seaman, White and Carpenter 2015).

Each incomplete predictor is drawn given the others, and the draws are weighted by the model's own likelihood.
Parameters come from a bootstrap sample of the completed rows, so that their uncertainty carries over.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.table import is_labels
from diagnostics.data.weights import at, times
from diagnostics.design.encoding import Term
from diagnostics.design.expressions import Labels
from diagnostics.design.formula import Factor
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.fitting.estimator import Estimator
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import Subset
from diagnostics.inference.imputation import sweeps
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_blocks, weighted_gram

BURN_IN, THINNING, CANDIDATES = 10, 2, 20


def is_needed(design: Design, incomplete: list[str]) -> bool:
    """Whether some incomplete predictor makes columns that depend on each other, or on another predictor."""

    def is_plain(name: str) -> bool:
        first, *others = (term for term in design.terms if name in term.variables)
        is_factor = any(axis.levels and axis.terms == (first,) for axis in design.axes)
        return not others and len(first.variables) == 1 and (is_factor or len(first.columns) == 1)

    return not all(map(is_plain, incomplete))


@dataclass(eq=False)
class _Predictor:
    """On a scale on which it may be linear in the others: as codes, logarithms or numbers."""

    name: str
    values: Array
    gaps: Array
    levels: pd.Index | None
    logged: bool

    @classmethod
    def of(cls, column: pd.Series, as_labels: bool, rng: np.random.Generator) -> "_Predictor":
        gaps, levels, logged = column.isna().to_numpy(), None, False
        if as_labels or is_labels(column) or column.nunique() <= 2:
            values, levels = pd.factorize(column, sort=True)
        else:
            values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
            logged = column.min() > 0 and abs(np.log(column).skew()) < abs(column.skew()) - 0.3
            values = np.log(values) if logged else values
        values[gaps] = rng.choice(values[~gaps], gaps.sum())
        return cls(str(column.name), values, np.flatnonzero(gaps), levels, logged)

    def as_data(self, values: Array) -> object:
        return self.levels.take(values) if self.levels is not None else np.exp(values) if self.logged else values

    def columns(self) -> Array:
        if self.levels is None:
            return self.values[:, None]
        return 1.0 * (self.values[:, None] == np.arange(1, len(self.levels)))


@dataclass(eq=False)
class _Chain:
    problem: Problem
    predictors: dict[str, _Predictor]
    rng: np.random.Generator
    helpers: Array
    """Complete columns that are no part of the model, but say something of the gaps."""
    learning: int
    """Rows after so many teach nothing, and are drawn without their outcomes."""
    by_level: dict[str, Array] = field(default_factory=dict)
    """For a plain factor, the design columns of each level."""

    def frame(self, names: set[str] | frozenset[str], rows: Array) -> pd.DataFrame:
        return pd.DataFrame({name: self.predictors[name].as_data(self.predictors[name].values[rows]) for name in names})

    def _columns(self, name: str, rows: Array, values: Array) -> tuple[list[int], Array]:
        """The design columns that use a predictor, with it at `values`; NaN where a function is undefined."""
        design = self.problem.design
        terms = [term for term in design.terms if name in term.variables]
        first, own = terms[0], self.predictors[name]
        if len(terms) == 1 and first.factors == (Factor.column(name),):
            if own.levels is None:
                return list(first.columns), np.array(own.as_data(values))[:, None]
            if name not in self.by_level:
                self.by_level[name] = self._encoded(name, terms, pd.DataFrame(), np.arange(len(own.levels)))
            return list(first.columns), self.by_level[name][values]
        frame = self.frame({each for term in terms for each in term.variables}, rows)
        return [column for term in terms for column in term.columns], self._encoded(name, terms, frame, values)

    def _encoded(self, name: str, terms: list[Term], frame: pd.DataFrame, values: Array) -> Array:
        design = self.problem.design
        frame[name] = self.predictors[name].as_data(values)
        found = {factor: design.encoding.unchecked(factor, frame) for term in terms for factor in term.factors}
        columns = design.encoding.columns_for(found, {term.factors for term in terms})
        columns[np.logical_or.reduce([each.codes < 0 for each in found.values() if isinstance(each, Labels)])] = np.nan
        return columns

    def refresh(self, each: _Predictor) -> None:
        columns, new = self._columns(each.name, each.gaps, each.values[each.gaps])
        self.problem.x[each.gaps[:, None], columns] = np.nan_to_num(new, posinf=0, neginf=0)

    def sweep(self) -> None:
        drawn = np.sort(self.rng.integers(self.learning, size=self.learning))
        plain = self.problem.given_the_rest(self.learning)
        resample = plain.take(Subset(drawn))
        fit = resample.fit()
        coefficients, scale, family = Estimator().coefficients(resample, fit), fit.scale, fit.family
        blocks = [each.columns() for each in self.predictors.values()]
        ends, data = np.cumsum([0, *(block.shape[1] for block in blocks)]), np.hstack([*blocks, self.helpers])
        centre, spread = data[drawn].mean(axis=0), np.maximum(data.std(axis=0), 1e-300)
        data = (data - centre) / spread
        products = weighted_gram(data, np.bincount(drawn, minlength=len(data)) / len(data)) + 1e-6 * np.eye(len(centre))
        for each, start, stop in zip(self.predictors.values(), ends, ends[1:], strict=False):
            if len(each.gaps) == 0 or start == stop:
                continue
            own = np.isin(np.arange(len(centre)), range(start, stop))
            offered = self._offers(each, data, own, products, drawn, float(spread[start]))
            for block in row_blocks(len(each.gaps), 4 * offered.shape[1]):
                self._choose(each, each.gaps[block], offered[block], replace(plain, family=family), coefficients, scale)
            data[:, own] = (each.columns() - centre[own]) / spread[own]

    def _offers(self, each: _Predictor, data: Array, own: Array, products: Array, drawn: Array, unit: float) -> Array:
        """For each gap its present value, and draws given the other predictors alone."""
        size, slopes = (len(each.gaps), CANDIDATES), np.zeros((len(own), own.sum()))
        slopes[~own] = np.linalg.solve(products[np.ix_(~own, ~own)], products[np.ix_(~own, own)])
        if each.levels is None:
            # Residuals are borrowed from other rows, so that they need not be normal.
            residuals = unit * (data[:, own] - data @ slopes)[:, 0]
            draws = (each.values - residuals)[each.gaps, None] + residuals[self.rng.choice(drawn, size)]
        else:
            # By linear discriminants, from the means of the other predictors in each level.
            counts = np.bincount(each.values[drawn], minlength=len(each.levels)) + 0.5
            members = each.values[drawn, None] == np.arange(len(counts))
            means = (members.T @ data[drawn])[:, ~own] / counts[:, None]
            within = (
                products[np.ix_(~own, ~own)] - (means.T * counts / len(drawn)) @ means + 1e-3 * np.eye(len(means.T))
            )
            directions = np.linalg.solve(within, means.T)
            scores = data[each.gaps][:, ~own] @ directions - np.sum(means.T * directions, axis=0) / 2 + np.log(counts)
            cumulative = special.softmax(scores, axis=1).cumsum(axis=1)[:, :-1]
            draws = np.column_stack([(cumulative < u[:, None]).sum(axis=1) for u in self.rng.random(size).T])
        return np.column_stack([each.values[each.gaps], draws])

    def _choose(
        self, each: _Predictor, gaps: Array, offered: Array, problem: Problem, coefficients: Array, scale: float
    ) -> None:
        family, layout, rows = problem.family, problem.layout, np.repeat(gaps, offered.shape[1])
        columns, new = self._columns(each.name, rows, offered.ravel())
        part, slopes = layout.part(columns), coefficients[layout.of_columns(columns)]
        x = problem.x[gaps]
        x[:, columns] = 0
        rest = layout.predictors(x, coefficients, None if problem.offset is None else problem.offset[gaps])
        with np.errstate(all="ignore"):
            eta = np.repeat(rest, offered.shape[1], axis=0) + part.predictors(new, slopes)
            misfit = times(family.unit_deviance(problem.y[rows], eta), at(problem.weights.row_precision, rows))
        log_weights = np.where(np.isfinite(misfit), -misfit / (2 * max(scale, 1e-300)), -np.inf).reshape(offered.shape)
        is_defined = np.isfinite(new).all(axis=1).reshape(offered.shape)
        # Without its outcome, a row takes any fresh draw.
        blind = np.where(is_defined, np.where(np.arange(offered.shape[1]), 0, -50.0), -np.inf)
        log_weights = np.where(gaps[:, None] < self.learning, log_weights, blind)
        chosen = np.argmax(log_weights + self.rng.gumbel(size=offered.shape), axis=1)
        each.values[gaps] = offered[np.arange(len(gaps)), chosen]
        new = np.nan_to_num(new, posinf=0, neginf=0).reshape(*offered.shape, -1)
        # A row that is only to be predicted gets the mean of all its draws.
        means = np.einsum("gk,gkc->gc", is_defined, new) / np.maximum(is_defined.sum(axis=1, keepdims=True), 1)
        problem.x[gaps[:, None], columns] = np.where(
            gaps[:, None] < self.learning, new[np.arange(len(gaps)), chosen], means
        )


def _with_helpers(problem: Problem, helpers: Array) -> Problem:
    """They may bear on the outcome too. For several classes they only inform the predictors."""
    if not helpers.size or problem.layout.loadings.shape[1] > 1:
        return problem
    x = np.asfortranarray(np.hstack([problem.x, helpers]))
    return replace(problem, x=x, layout=Layout.single(("",) * x.shape[1]))


def completed_designs(
    problem: Problem, frame: pd.DataFrame, helpers: Array, group_means: Array, learning: int
) -> Iterator[tuple[Array, pd.DataFrame]]:
    """`frame` holds the predictors of the problem's rows, with their gaps. Each design comes with its values.

    `group_means` inform only the predictors: beside a group's own effect, they would give away a row's value.
    """
    spec, formula, in_a_fold = problem.spec, problem.design.encoding.formula, learning < len(frame)
    # Draws are dealt out in an order that depends on the values alone.
    ranks = [pd.factorize(frame[name], sort=True)[0] for name in formula.predictors]
    is_blind = np.arange(len(frame)) >= learning
    order = np.lexsort(
        (*helpers.T.round(8), *group_means.T.round(8), *ranks, np.where(is_blind, 0, problem.y), is_blind)
    )
    rng, back, width = np.random.default_rng(spec.seed), np.argsort(order), problem.x.shape[1]
    labels = {*spec.categorical, *formula.used_as("labels")}
    predictors = {name: _Predictor.of(frame[name].iloc[order], name in labels, rng) for name in formula.predictors}
    ordered = _with_helpers(replace(problem.take(Subset(order)), rows=None), helpers[order])
    chain = _Chain(ordered, predictors, rng, np.hstack([helpers, group_means])[order], learning)
    for each in predictors.values():
        if len(each.gaps):
            chain.refresh(each)
    for is_kept in sweeps(problem.x.size, in_a_fold, BURN_IN, THINNING):
        chain.sweep()
        if is_kept:
            yield np.asfortranarray(chain.problem.x[back, :width]), chain.frame({*predictors}, back)
