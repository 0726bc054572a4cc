"""Proportional odds: does each term have the same slope at every boundary between the classes?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from diagnostics.checks.base import Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.check import Check, Subject, assuming
from diagnostics.checks.grading import Grade, Limits, grade, rules_out
from diagnostics.checks.purpose import through_terms
from diagnostics.data.weights import times
from diagnostics.design.encoding import Term
from diagnostics.families.base import Assumption
from diagnostics.families.ordinal import boundaries
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import Model
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import weighted_gram
from diagnostics.text.wording import count, fixed, listing, p_is

# The SD of a term's effect across boundaries, in log-odds for one SD of the term (for two groups, half their gap).
LIMITS, HARMFUL_SIZE = Limits(warn=0.1, fail=0.5), 0.25


@dataclass(frozen=True, eq=False)
class Slopes:
    """The logistic fit at each boundary, with the covariance between fits (Brant 1990)."""

    estimates: Array
    """Boundaries by design columns."""
    covariance: Array
    x: Array
    counts: Array | None

    @classmethod
    def of(cls, fits: list[Fit]) -> "Slopes":
        x = fits[0].x
        kept, basis = fits[0].basis.kept, fits[0].basis
        inverses = [np.linalg.inv(weighted_gram(basis.matrix, np.asarray(fit.row_information))) for fit in fits]
        covariance = np.zeros((len(fits), x.shape[1], len(fits), x.shape[1]))
        for j, lower in enumerate(fits):
            for k, upper in enumerate(fits[j:], j):
                middle = weighted_gram(basis.matrix, times(upper.mean * (1 - lower.mean), upper.weights.prior))
                block = basis.transform @ inverses[j] @ middle @ inverses[k] @ basis.transform.T
                covariance[j, :, k][np.ix_(kept, kept)], covariance[k, :, j][np.ix_(kept, kept)] = block, block.T
        return cls(np.array([fit.coefficients for fit in fits]), covariance, x, fits[0].weights.prior)

    def test(self, columns: list[int]) -> tuple[Test, float, float]:
        """The test that these slopes are equal; the size of their differences; and that size under chance alone."""
        columns = [column for column in columns if np.isfinite(self.estimates[0, column])]
        if not columns:
            return Test(np.nan, 0), 0.0, 0.0
        cuts, width = len(self.estimates), len(columns)
        # In these coordinates the term's columns are uncorrelated with unit variance, and the contrasts orthonormal.
        n = len(self.x) if self.counts is None else self.counts.sum()
        scale = linalg.cholesky(
            np.atleast_2d(np.cov(self.x[:, columns].T, aweights=self.counts, bias=True)) * n / (n - 1)
        )
        contrast = np.kron(linalg.helmert(cuts), scale)
        differences = contrast @ self.estimates[:, columns].ravel()
        covariance = contrast @ self.covariance[:, columns][..., columns].reshape(cuts * width, -1) @ contrast.T
        noise = float(np.trace(covariance)) / cuts
        chi2 = float(differences @ np.linalg.solve(covariance, differences))
        return (
            Test(max(chi2, 0), len(differences)),
            float(np.sqrt(max(differences @ differences / cuts - noise, 0))),
            np.sqrt(abs(noise)),
        )


def _constrained(model: Model) -> list[Term]:
    return [term for term in model.design.terms if term.name not in model.spec.nonproportional]


def brant(model: Model, slopes: Slopes) -> pd.DataFrame:
    groups = {term.name: list(term.columns) for term in _constrained(model)}
    groups["all terms"] = [column for columns in groups.values() for column in columns]
    rows = [(test.chi2, test.df, test.p, size) for test, size, _ in map(slopes.test, groups.values())]
    return pd.DataFrame(rows, pd.Index(list(groups), name="term"), ["statistic", "df", "p_value", "size"])


def slopes_by_boundary(model: Model, slopes: Slopes) -> pd.DataFrame:
    variances = np.einsum("jcjc->jc", slopes.covariance)
    frames = [
        pd.DataFrame(
            {"boundary": cut, "estimate": estimate, "std_error": np.sqrt(variance)},
            pd.Index(model.design.names, name="term"),
        ).iloc[1:]
        for cut, estimate, variance in zip(boundaries(model.outcome), slopes.estimates, variances, strict=True)
    ]
    return pd.concat(frames).dropna().sort_index(kind="stable")


def examine(subject: Subject) -> Verdict:
    model, terms = subject.model, _constrained(subject.model)
    if not terms:
        return skipped("No term is assumed to have the same slope at every boundary.")
    if unfit := [name for name, part in model.working_models.items() if part.separation or not part.fit.converged]:
        return skipped(
            f"Brant's test needs a finite logistic fit at each boundary, and there is none for {listing(unfit)}."
        )
    slopes = as_fitted = Slopes.of([part.fit for part in model.working_models.values()])
    table = brant(model, slopes)
    # A missing curve tilts each boundary's line differently, so the verdict is on fits that have the curves.
    curves = {bend.candidate.name: bend.candidate for part in subject.cases.values() for bend in part.mean.bends.found}
    if curves:
        columns, basis = np.column_stack([curve.columns() for curve in curves.values()]), model.ml_fit.basis.matrix
        columns -= basis @ (times(basis, model.weights.prior).T @ columns)
        curved = [part.fit.plus(columns) for part in model.working_models.values()]
        slopes = Slopes.of(curved) if all(fit.converged for fit in curved) else slopes
    tested = {term: found for term in terms if (found := slopes.test(list(term.columns)))[0].df}
    if not tested:
        return skipped("No term has a slope to compare.")
    inflation = max(
        model.dependence.design_effect(times(part.fit.y - part.fit.mean, model.weights.prior), model.weights)
        for part in model.working_models.values()
    )
    p = {
        term: tails.bonferroni(tails.chi2_p(test.chi2 / inflation, test.df), len(tested))
        for term, (test, _, _) in tested.items()
    }
    harmful = sorted(
        (term for term in tested if grade(tested[term][1], LIMITS, p[term]).is_alarm), key=lambda t: -tested[t][1]
    )
    worst = harmful[0] if harmful else min(tested, key=lambda term: tested[term][0].p)
    size = tested[worst][1]
    column = max(
        worst.columns, key=lambda c: np.nan_to_num(np.ptp(slopes.estimates[:, c]) * model.design.x[:, c].std())
    )
    cuts, own = boundaries(model.outcome), slopes.estimates[:, column]
    verdict = partial(
        Verdict,
        statistics={
            "brant_statistic": table["statistic"].iloc[-1],
            "brant_df": int(table["df"].iloc[-1]),
            "brant_p": table["p_value"].iloc[-1],
            "size": size,
            "lowest_slope": own.min(),
            "highest_slope": own.max(),
            "adjusted_p": p[worst],
            "rows": model.n,
        },
        tables=lambda: {"brant": table, "slopes": slopes_by_boundary(model, as_fitted)},
        proposals=partial(_proposals, model, harmful),
        size=size,
    )
    ends = [
        f"{fixed(own[k]) if abs(own).max() > 0.1 else f'{own[k]:.2g}'} at {cuts[k]}"
        for k in sorted([own.argmin(), own.argmax()])
    ]
    seen = f"the slope of {model.design.names[column]} is {' but '.join(ends)} ({p_is(p[worst])})"
    seen = adjusted_for(["the curves found"] * (slopes is not as_fitted), seen)
    ruled_out = all(
        rules_out(test.chi2, test.df, test.df * (HARMFUL_SIZE / max(noise, 1e-9)) ** 2 / model.weights.inefficiency)
        for test, _, noise in tested.values()
    )
    if (level := grade(size, LIMITS, p[worst], ruled_out)).is_alarm:
        also = (
            f" The slopes of {listing((term.name for term in harmful[1:]), limit=3)} differ too." if harmful[1:] else ""
        )
        summary = f"{seen}, so one odds ratio does not describe it.{also}"
        return verdict(level, summary, tuple(term.name for term in harmful))
    if level.is_seen:
        return verdict(level, f"{seen}; {level.why_no_alarm('that is too close to matter')}.")
    overall = f"Brant's test {p_is(table['p_value'].iloc[-1])}"
    # Brant's own statistic takes a survey for a simple sample.
    overall = p_is(p[worst]) if model.dependence.survey else overall
    if level is Grade.TOO_FEW:
        few = f"{count(model.n, 'row')} are too few to rule it out"
        return verdict(level, f"No slope differs detectably between boundaries ({overall}), but {few}.")
    return verdict(level, f"Each term has about the same slope at every boundary ({overall}).")


def _proposals(model: Model, harmful: list[Term]) -> Iterator[Proposal]:
    names = [term.name for term in harmful]
    yield Proposal(
        f"separate slopes for {listing(names, limit=2)}",
        f"Give {listing(names, limit=8)} a slope at each boundary: a partial proportional-odds model.",
        {"nonproportional": [*model.spec.nonproportional, *names]},
    )
    changes = {"family": "multinomial", "nonproportional": []}
    yield Proposal("multinomial model", "Fit a multinomial model, which ignores the order.", changes, last_resort=True)


CHECK = Check(
    "Proportional odds",
    "some effects differ from one class to the next",
    examine,
    assuming(Assumption.PROPORTIONAL_ODDS),
    methods="proportional odds by Brant's test (Brant 1990)",
    captions={
        "brant": (
            "Brant's test that a term's slope is the same at every boundary. Size is the SD of its effect "
            "across them, in log-odds per SD."
        )
    },
    tests={"brant": "Brant"},
    follows_the_fit=False,
    to_explain=through_terms,
)
