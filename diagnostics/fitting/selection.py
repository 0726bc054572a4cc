"""Stepwise selection of whole terms, which never keeps an interaction without its parts."""

from dataclasses import dataclass, replace

from diagnostics.design.encoding import Term
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.criteria import ByCrossValidation, ByInformation
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.problem import Problem
from diagnostics.spec import Spec

AFTER_SELECTION = (
    "The terms were selected on these data, so their p-values are too small and their intervals too narrow."
)


@dataclass(frozen=True)
class Step:
    move: str
    term: str
    score: float
    terms: int


@dataclass(frozen=True)
class Search:
    terms: tuple[Term, ...]
    steps: tuple[Step, ...]


def is_slow(fit: Fitted, problem: Problem) -> bool:
    """Whether a search is too slow to repeat a hundred times."""
    in_closed_form = isinstance(fit, Fit) and fit.is_least_squares
    return problem.spec.select == "cv" or problem.x.size > (1e7 if in_closed_form else 2e5)


def search(problem: Problem, spec: Spec) -> Search:
    every = problem.design.terms
    if not problem.design.intercept:
        raise DiagnosticsError("Selection needs a model with an intercept.")
    if spec.select != "cv" and problem.weights.sampling is not None:
        raise DiagnosticsError("AIC and BIC need a likelihood, which sampling weights do not give. Use select='cv'.")
    kind = ByCrossValidation if spec.select == "cv" else ByInformation
    focus = set(problem.design.encoding.formula.resolved(spec.focus))
    kept = frozenset(term for term in every if term.variables <= focus)
    scorer = kind(
        replace(problem, spec=replace(spec, estimator="ml")), kept.union(every * (spec.direction != "forward"))
    )
    factors = {term: frozenset(term.factors) for term in every}
    parts = {term: {other for other in every if factors[other] < own} for term, own in factors.items() if len(own) > 1}
    steps = [Step("start", "", scorer.exact(scorer.chosen), len(scorer.chosen))]
    while True:
        chosen = scorer.chosen
        needed = kept.union(*(own for term, own in parts.items() if term in chosen))
        drops = [term for term in every if term in chosen and term not in needed]
        adds = [term for term in every if term not in chosen and chosen.issuperset(parts.get(term, ()))]
        moves = {"forward": adds, "backward": drops, "both": drops + adds}[spec.direction]
        if not moves:
            break
        scores = scorer.scores(moves)
        best = min(scores, key=scores.__getitem__)
        if not scores[best] < steps[-1].score - 1e-9 * abs(steps[-1].score):
            break
        scorer.move(best)
        steps.append(Step("drop" if best in chosen else "add", best.name, scores[best], len(scorer.chosen)))
    return Search(tuple(term for term in every if term in scorer.chosen), tuple(steps))
