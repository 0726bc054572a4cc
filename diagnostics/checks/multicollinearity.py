"""Multicollinearity: can the terms be told apart?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from diagnostics.checks.base import Proposal, Verdict, ridge, skipped
from diagnostics.checks.check import Check, Subject
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.checks.identification import with_what_is_left
from diagnostics.checks.purpose import NOT_PREDICTION, the_effect, through_terms
from diagnostics.design.encoding import Term
from diagnostics.fitting.faults import Fault
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms
from diagnostics.text.wording import agree, count, fixed, listing, number

NOTE_VIF, WARN_VIF, FAIL_VIF = 5.0, 10.0, 100.0
# A term is named as a partner when leaving it out would lower another's VIF by this factor.
PARTNER_FACTOR = 1.5


class Inflation:
    """Generalised variance inflation (Fox and Monette 1992), from a square root of the coefficients' covariance."""

    def __init__(self, model: Model, weighted: bool) -> None:
        basis, first = model.ml_fit.basis, int(model.design.intercept)
        is_whole = model.fit.rank == model.ml_fit.rank and not model.diverged
        root = model.fit.column_root if weighted and is_whole else basis.transform
        position = {int(column): k for k, column in enumerate(basis.kept[first:])}
        columns = {term: [position[c] for c in term.columns if c in position] for term in model.design.terms}
        self.columns = {term: own for term, own in columns.items() if own}
        self.root = root[first:] / row_norms(root[first:])[:, None]
        # Its columns have the inner products of the weighted, centred design's.
        triangle = np.asarray(np.linalg.qr(self.root.T, mode="r"))
        self.design = linalg.solve_triangular(triangle, np.eye(len(triangle))).T if len(triangle) else triangle

    def gvif(self, term: Term, without: set[Term] | frozenset[Term] = frozenset()) -> float:
        """The term's GVIF in the model that lacks the terms `without`."""
        own = self.columns[term]
        gone = [column for other in without if other is not term for column in self.columns.get(other, ())]
        if len(own) == 1 and not gone:
            return float(self.design[:, own[0]] @ self.design[:, own[0]])
        given_gone = np.abs(np.diag(np.linalg.qr(self.root[gone + own].T, mode="r")))[len(gone) :]
        alone = np.abs(np.diag(np.linalg.qr(self.design[:, own], mode="r")))
        return float(np.exp(min(2 * (np.log(given_gone).sum() + np.log(alone).sum()), 700)))

    def vif(self, term: Term, without: set[Term] | frozenset[Term] = frozenset()) -> float:
        """Per coefficient, so that terms of any width meet the same threshold."""
        return max(1.0, self.gvif(term, without) ** (1 / len(self.columns[term])))


def condition_indices(model: Model) -> Array:
    """Belsley's indices: of the design with unit-length columns, intercept included."""
    columns = model.ml_fit.basis.triangle[:, model.ml_fit.basis.kept]
    singular = linalg.svdvals(columns / row_norms(columns.T))
    return singular[0] / singular


class Collinearity:
    """VIFs that leave out what a term shares with its own powers and interactions."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.plain = Inflation(model, weighted=False)
        self.weighted = Inflation(model, weighted=True)
        self.terms = list(self.plain.columns)
        self.lineage = {term: set(term.variables) for term in self.terms}
        self.overall = {term: self.plain.vif(term) for term in self.terms}
        self._trace_products([term for term in self.terms if self.overall[term] > NOTE_VIF])
        self.graded = {term: self.vif(term) for term in self.terms}

    def relatives(self, term: Term) -> set[Term]:
        return {other for other in self.terms if other is not term and self.lineage[term] & self.lineage[other]}

    def vif(self, term: Term, without: set[Term] | frozenset[Term] = frozenset()) -> float:
        ignored = self.relatives(term) | without
        plain = self.plain.vif(term, ignored) if ignored else self.overall[term]
        # A logistic model's weights alone can inflate a VIF, which says nothing about the predictors.
        return plain if self.model.fit.row_information is None else min(plain, self.weighted.vif(term, ignored))

    def partners(self, term: Term) -> list[Term]:
        others = [other for other in self.terms if other is not term and other not in self.relatives(term)]
        relief = {other: self.graded[term] / self.vif(term, {other}) for other in others}
        ranked = sorted(others, key=lambda other: -round(relief[other], 6))
        return [other for other in ranked if relief[other] >= PARTNER_FACTOR] or ranked[:1]

    def _trace_products(self, inflated: list[Term]) -> None:
        """Recognises a column that the user computed as a power or product of others."""
        x = self.model.design.x
        term_of = {column: term for term in self.terms for column in term.columns}
        suspects = [column for term in inflated for column in term.columns if len(term.factors) == 1][:60]
        every = np.array(list(term_of))
        glimpse = x[:: max(1, len(x) // 200)]
        for factor in suspects if len(glimpse) >= 8 else ():
            likeness = _unit(glimpse[:, suspects]).T @ _unit(glimpse[:, every] * glimpse[:, [factor]])
            for k, j in zip(*np.nonzero(likeness**2 > 1 - 1e-6), strict=True):
                product, other = suspects[k], int(every[j])
                if product in (factor, other):
                    continue
                candidates = np.column_stack([x[:, factor] * x[:, other], x[:, factor], x[:, other]])
                unit = _unit(x[:, [product]])
                left = np.sum((_unit(candidates) - unit * (unit.T @ _unit(candidates))) ** 2, axis=0)
                if left[0] < min(1e-6, 1e-4 * left[1:].min()):
                    self.lineage[term_of[product]] |= self.lineage[term_of[factor]] | self.lineage[term_of[other]]


def _unit(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(row_norms(centred.T), 1e-300)


def vif_table(found: Collinearity) -> pd.DataFrame:
    rows = [(found.weighted.gvif(term), len(found.weighted.columns[term]), found.graded[term]) for term in found.terms]
    table = pd.DataFrame(
        rows, columns=["vif", "df", "graded_vif"], index=pd.Index([t.name for t in found.terms], name="term")
    )
    table.insert(2, "error_inflation", table["vif"] ** (0.5 / table["df"]))
    return table


def examine(subject: Subject) -> Verdict:
    model = subject.model
    return with_what_is_left(model, _among_terms(model)) if model.formula.absorbed else _among_terms(model)


def _among_terms(model: Model) -> Verdict:
    if len(model.design.terms) < 2 and not model.aliased:
        return skipped("The model has fewer than two terms, so none can overlap.")
    found = Collinearity(model)
    high = sorted(
        (term for term in found.terms if found.graded[term] > WARN_VIF), key=lambda t: -round(found.graded[t], 6)
    )
    worst = max(found.terms, key=lambda term: round(found.graded[term], 6), default=None)
    largest = found.graded[worst] if worst else 1.0
    groups = _groups(found, high)
    lost = [term for term in model.design.terms if term not in found.terms]
    vifs = {term.name: found.weighted.gvif(term) for term in found.terms}
    verdict = partial(
        Verdict,
        statistics={
            "max_vif": max(vifs.values(), default=np.nan),
            "max_graded_vif": largest,
            "error_inflation": np.sqrt(largest),
            "terms_inflated": len(high),
            "condition_number": condition_indices(model).max(),
            "vif": vifs,
            "condition_indices": condition_indices(model).tolist(),
            "groups": groups,
            "aliased": [model.design.names[column] for column in model.aliased],
        },
        tables=lambda: {"vif": vif_table(found)},
        proposals=partial(_proposals, found, lost),
        size=largest,
    )
    aliased = _aliased(model)
    if model.focus and _hides_the_focus(model):
        summary = f"{aliased} So these data cannot identify {the_effect(model)}."
        return verdict(Grade.SEVERE, summary, tuple(term.name for term in lost))
    level = grade(largest, Limits(np.nextafter(WARN_VIF, np.inf), FAIL_VIF, NOTE_VIF))
    if level.is_alarm and worst:
        together = "; ".join(listing(group, limit=5) for group in groups[:3])
        also = f" {count(len(high), 'term')} exceed a VIF of {WARN_VIF:.0f}." if len(high) > 2 else ""
        summary = (
            f"{together} move together, so their separate effects are poorly determined: the standard error of "
            f"{worst.name} is {fixed(np.sqrt(largest), 1)} times what it would otherwise be "
            f"({_vif_named(found, worst)}).{also} {aliased}"
        )
        alarm = verdict(level, summary.strip(), tuple(t.name for t in high + lost))
        return alarm.allowed_for(model.allowance(Fault.COLLINEARITY))
    if aliased:
        return verdict(Grade.HARMFUL if lost else Grade.REMARK, aliased, tuple(term.name for term in lost))
    assert worst is not None
    if level is Grade.SLIGHT:
        partners = listing(term.name for term in found.partners(worst))
        widened = fixed(np.sqrt(largest), 1)
        summary = f"{worst.name} overlaps with {partners} ({_vif_named(found, worst)}): its standard error is {widened}"
        return verdict(level, f"{summary} times what it would otherwise be, which the intervals allow for.")
    how = dict.fromkeys(
        each
        for term in found.terms
        if round(vifs[term.name], 1) > round(largest, 1)
        for each in _allowances(found, term)
    )
    aside = f", adjusted for {listing(how)}" if how else ""
    return verdict(level, f"The terms can be told apart: the largest VIF is {fixed(largest, 1)} ({worst.name}){aside}.")


def _allowances(found: Collinearity, term: Term) -> list[str]:
    """Why a term's graded VIF is not the one that car::vif gives."""
    kinds = {
        "terms' own powers and interactions": bool(found.relatives(term)),
        "the number of coefficients in a term": len(found.plain.columns[term]) > 1,
        "inflation by the model's weights": found.weighted.vif(term) > 1.001 * found.plain.vif(term),
        "the model's weights": found.graded[term] > 1.001 * found.weighted.vif(term),
    }
    return [kind for kind, applies in kinds.items() if applies]


def _vif_named(found: Collinearity, term: Term) -> str:
    how = _allowances(found, term)
    return f"VIF {number(found.graded[term])}{f', adjusted for {listing(how)}' if how else ''}"


def _aliased(model: Model) -> str:
    if not model.aliased:
        return ""
    names = model.design.names
    column, partners = next(iter(model.aliased.items()))
    others = [names[k] for k in partners if k or not model.design.intercept]
    relation = f"is an exact combination of {listing(others, limit=4)}" if others else "is constant in the rows used"
    if model.formula.absorbed:
        relation = f"{relation} and the absorbed effects" if others else "is taken up whole by the absorbed effects"
    rest = [names[k] for k in model.aliased if k != column]
    more = f" So {agree(rest, 'is', 'are')} {listing(rest, limit=3)}, for the same kind of reason." if rest else ""
    return f"{names[column]} {relation}, and is left out.{more}"


def _groups(found: Collinearity, high: list[Term]) -> list[list[str]]:
    """Sets of terms that move together, worst first."""
    position = {term: k for k, term in enumerate(found.terms)}
    linked = np.zeros((len(position), len(position)), dtype=bool)
    for term in high[:30]:
        linked[position[term], [position[other] for other in found.partners(term)]] = True
    component = connected_components(linked, directed=False)[1] if high else []
    ranked = sorted(found.terms, key=lambda term: -round(found.graded[term], 6))
    wanted = dict.fromkeys(component[position[term]] for term in high[:30])
    return [[term.name for term in ranked if component[position[term]] == k] for k in wanted]


def _proposals(found: Collinearity, lost: list[Term]) -> Iterator[Proposal]:
    model, dropped = found.model, set(lost)
    while True:
        vifs = {term: found.vif(term, dropped) for term in found.terms if term not in dropped}
        largest = max(vifs.values(), default=0)
        if largest <= WARN_VIF:
            break
        # Of terms that are about equally inflated, the one that adds least to the fit goes.
        tied = [term for term, vif in vifs.items() if vif > max(largest / 2, WARN_VIF)]
        weakest = min(
            tied, key=lambda term: np.nan_to_num(model.estimates.test(model.layout.of_columns(term.columns)).statistic)
        )
        dropped |= {term for term in found.terms if found.lineage[weakest] <= found.lineage[term]}
    names = [term.name for term in model.design.terms if term in dropped]
    formula = model.formula.with_terms(term.factors for term in model.design.terms if term not in dropped)
    yield Proposal(
        f"without {listing(names, limit=2)}",
        f"If the separate effects matter, drop {listing(names, limit=8)}; the terms that remain then stand for "
        f"{agree(names, 'it', 'them')} too. For prediction alone, nothing need change.",
        {"formula": str(formula)},
    )
    if len(dropped) > len(lost):
        yield ridge(model)


def _hides_the_focus(model: Model) -> bool:
    return any(model.in_question[[column, *partners]].any() for column, partners in model.aliased.items())


def _if_it_hides_the_focus(model: Model, verdict: Verdict) -> str | None:
    if not model.focus or _hides_the_focus(model) or verdict.statistics.get("too_little_left"):
        return None
    wide = f"Keep them all: the interval for {the_effect(model)} is wide, and rightly so."
    return through_terms(model, verdict) or wide


CHECK = Check(
    "Multicollinearity",
    "some predictors are too alike to tell their effects apart",
    examine,
    methods=("collinearity by generalised variance inflation factors (Fox and Monette 1992)"),
    captions={
        "left_to_identify": "What the absorbed effects leave of each column, and the levels in which it varies.",
        "vif": (
            "Generalised variance inflation, as car::vif. The graded value is per coefficient, and leaves "
            "aside a term's own powers and interactions."
        ),
    },
    measures={"max_vif": "largest generalised VIF", "condition_number": "largest scaled condition index"},
    follows_the_fit=False,
    to_explain=_if_it_hides_the_focus,
    to_predict=NOT_PREDICTION,
)
