"""Other learners on the same folds: would a more flexible model do better?"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.table import with_columns
from diagnostics.data.weights import in_proportion
from diagnostics.design.axes import Axis
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.families import FAMILIES
from diagnostics.fitting.resampling import Subset
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.prediction import learners, metrics
from diagnostics.prediction.learners import Contender
from diagnostics.prediction.outcomes import Outcomes, main_loss, tested_on
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.rows import Learner, Predictions, Rows
from diagnostics.prediction.sentences import LOSS_NAMES, REGRESSION
from diagnostics.runtime.processes import here_only, shared_out
from diagnostics.runtime.threads import cores, one_blas_thread, one_openmp_thread, quietly
from diagnostics.text.display import Displayed
from diagnostics.text.wording import fixed, number, percent, quoted

# A gain counts when it is beyond chance, allowing for the number of challengers, and this share of the loss.
USEFUL_GAIN = 0.02
# Predictors that correlate this much within a class break the assumption of naive Bayes.
DEPENDENT = 0.5
IMPORTANCE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Entry:
    outcomes: Outcomes
    note: str
    last: Any = None
    """The estimator as fitted in the last fold."""


Tried = tuple[Outcomes, Any] | DiagnosticsError
"""One fold's predictions, with the fitted estimator if it is the last; or why there are none."""


def _tried(contender: Contender, base: Prediction, features: Array, fold: int) -> Tried:
    rows, fitted, pairs = base.rows, list[Any](), base.splits.pairs
    if contender.estimator is None:
        spec = replace(rows.problem.spec, estimator=contender.penalty, select=None, class_weight=None)
        family = FAMILIES[rows.problem.family.name].configured(spec)
        learner = learners.regression(
            replace(rows, problem=replace(rows.problem, spec=spec, family=family, groups=None))
        )
    else:
        learner = learners.scikit_learn(
            rows, contender.estimator, lambda _: features, fitted, most_cases=contender.most_rows
        )
    try:
        with one_openmp_thread() if contender.is_standard else nullcontext():
            outcomes = tested_on(rows, _on_at_most(learner, contender.most_rows, rows), *pairs[fold])
    except DiagnosticsError as error:
        return error
    return outcomes, fitted[-1] if fitted and fold == len(pairs) - 1 else None


def _entry(contender: Contender, base: Prediction, folds: list[tuple[Outcomes, Any]]) -> Entry:
    weights, most = base.rows.weights, contender.most_rows
    largest = max(len(train.rows) for train, _ in base.splits.pairs)
    if contender.estimator is not None and weights.heads is not None:
        largest, most = (
            max(int(np.asarray(train.weights(weights).heads).sum()) for train, _ in base.splits.pairs),
            min(most, learners.MOST_CASES),
        )
    notes = [contender.tuning, f"trained on {most:,} rows" if largest > most else ""]
    if (
        weights.sampling is not None
        and contender.estimator is not None
        and not learners.takes_weights(contender.estimator)
    ):
        notes.append("trained without the sampling weights")
    return Entry(Outcomes.joined([outcomes for outcomes, _ in folds]), "; ".join(filter(None, notes)), folds[-1][1])


def _on_at_most(learner: Learner, most: int, rows: Rows) -> Learner:
    """Training rows come in an order that spreads an even step over the classes and the range."""

    def thinned(train: Subset) -> Subset:
        return (
            train.some(in_proportion(None, np.argsort(np.argsort(rows.order)[train.rows]), most))
            if len(train.rows) > most
            else train
        )

    return lambda train: learner(thinned(train))


@dataclass(frozen=True, eq=False, repr=False)
class Challenge(Displayed):
    """The regression beside other learners."""

    base: Prediction
    entries: dict[str, Entry]
    failures: dict[str, str]
    _features: Array
    _owners: list[str]
    feature_names: list[str]
    _free_cores: Callable[[], int]

    @property
    def metric(self) -> str:
        return self.base.main_metric

    def _loss(self, outcomes: Outcomes) -> metrics.Metric:
        return main_loss(self.base.regression.outcome, outcomes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each learner. `difference` is its loss minus the regression's, so below zero is better."""
        base, own, rows = self.base, self._loss(self.base.tested), {}
        for name, entry in {REGRESSION: Entry(base.tested, ""), **self.entries}.items():
            outcomes, loss = entry.outcomes, self._loss(entry.outcomes)
            gap = loss.minus(own)
            error, df = gap.error(base.units)
            low, high = gap.interval(base.units) if entry.outcomes is not base.tested else (np.nan, np.nan)
            rows[name] = {
                self.metric: loss.estimate,
                **_second_metric(base, outcomes),
                "difference": gap.estimate,
                "conf_low": low,
                "conf_high": high,
                "p_value": float(tails.two_sided_p(gap.estimate / error, df)) if error > 0 else np.nan,
                "note": "; ".join(filter(None, [entry.note, self._dependence if name == "naive Bayes" else ""])),
            }
        table = pd.DataFrame.from_dict(rows, orient="index").sort_values(self.metric, kind="stable")
        failed = pd.DataFrame({"note": pd.Series(self.failures, dtype="str")})
        return (pd.concat([table, failed]) if len(failed) else table).rename_axis("learner")

    @property
    def _dependence(self) -> str:
        (own, y, _), owners = self.base.rows.weights.individuals(self.base.rows.y), np.array(self._owners)
        within = pd.DataFrame(self._features[own]).groupby(y).transform(lambda column: column - column.mean())
        correlations = np.nan_to_num(within.corr().abs().to_numpy()) * (owners[:, None] != owners)
        first, second = np.unravel_index(correlations.argmax(), correlations.shape)
        if correlations[first, second] < DEPENDENT:
            return f"its independence roughly holds (largest correlation within a class {fixed(correlations.max())})"
        return (
            f"its independence fails: {owners[first]} and {owners[second]} correlate "
            f"{fixed(correlations.max())} within a class"
        )

    @property
    def best(self) -> str:
        return min(self.entries, key=lambda name: self.table.at[name, self.metric])

    @property
    def summary(self) -> str:
        row, own = self.table.loc[self.best], self.table.at[REGRESSION, self.metric]
        loss = LOSS_NAMES[self.metric]
        figures = (
            f"{loss} {number(row[self.metric])} against {number(own)}; difference {number(row['difference'], 2)}, "
            f"95% interval {number(row['conf_low'], 2)} to {number(row['conf_high'], 2)}"
        )
        certain, gain = tails.bonferroni(row["p_value"], len(self.entries)) < 0.05, -row["difference"] / (own or 1)
        if certain and gain >= USEFUL_GAIN:
            return (
                f"Something is gained: {quoted(self.best)} predicts {percent(gain)} better than the "
                f"regression ({figures})."
            )
        if gain >= USEFUL_GAIN:
            among = f" for the best of {len(self.entries)}" if len(self.entries) > 1 else ""
            return (
                f"No gain is certain: {quoted(self.best)} does best, but within what chance allows{among} ({figures})."
            )
        return (
            "Nothing worth having is gained over the regression; "
            f"the best challenger is {quoted(self.best)} ({figures})."
        )

    @cached_property
    @one_blas_thread()
    @one_openmp_thread()
    def importance(self) -> pd.DataFrame:
        """How much each learner's loss on the last fold's test rows rises when one predictor is shuffled."""
        base, rows = self.base, self.base.rows
        train, test = base.splits.pairs[-1]
        test = test.some(slice(None, None, max(1, len(test.rows) // IMPORTANCE_ROWS)))
        rng, owners = np.random.default_rng(rows.model.spec.seed), np.array(self._owners)
        # Small test sets are shuffled several times over.
        test = test.some(np.tile(np.arange(len(test.rows)), max(1, IMPORTANCE_ROWS // len(test.rows))))
        repeated, classes, mass = test.rows, len(rows.model.outcome.labels), test.weights(rows.weights).mass
        donors = rng.permutation(repeated) if mass is None else rng.choice(repeated, len(repeated), p=mass / mass.sum())
        own = learners.for_new_frames(rows, train)

        def losses(axis: Axis | None) -> dict[str, float]:
            frame, features = rows.frame.iloc[repeated], self._features[repeated]
            if axis and axis.factor:
                names = [c for name in axis.factor.variables for c in rows.model.sample.table.columns_behind(name)]
                frame = with_columns(frame, {name: rows.frame[name].array[donors] for name in names})
                features[:, owners == axis.name] = self._features[np.ix_(donors, owners == axis.name)]
            predicted = {REGRESSION: own(frame)} | {
                name: learners.predicted_by(entry.last, features, classes)
                for name, entry in self.entries.items()
                if entry.last is not None
            }
            return {
                name: self._loss(Outcomes.of(rows, test, Predictions(each), train)).estimate
                for name, each in predicted.items()
            }

        axes = [None, *rows.design.axes]
        each = shared_out(losses, axes, "Shuffling predictors", free_cores=self._free_cores)
        found = dict(zip((axis.name if axis else "" for axis in axes), each, strict=True))
        unshuffled = pd.Series(found.pop(""))
        return (pd.DataFrame.from_dict(found, orient="index") - unshuffled).rename_axis(
            index="predictor", columns="learner"
        )

    @property
    def neighbours(self) -> pd.DataFrame | None:
        """The loss against k, by cross-validation within the last fold's training rows."""
        entry = self.entries.get("k nearest neighbours")
        return None if entry is None else pd.DataFrame({self.metric: entry.last[-1].losses_}).rename_axis("k")

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, "table": self.table, "importance": self.importance}

    def blocks(self) -> list[str | pd.DataFrame]:
        return [self.summary, self.table]


def _second_metric(base: Prediction, outcomes: Outcomes) -> dict[str, float]:
    if base.regression.outcome.has_event:
        return {"auc": metrics.ranking(outcomes.y, outcomes.predicted, outcomes.mass)["auc"].estimate}
    if base.regression.outcome.labels:
        return {"accuracy": float(np.average(outcomes.called == outcomes.y, weights=outcomes.mass))}
    return {"r2": metrics.for_numbers(outcomes.y, outcomes.predicted, outcomes.mass)["r2"].estimate}


@one_blas_thread()
def challenge(base: Prediction, chosen: Any = None) -> Challenge:
    # Importing scikit-learn takes a second, which only those who want challengers should wait for.
    from diagnostics.prediction.contenders import contenders

    rows = base.rows
    if not rows.design.axes or np.isnan(rows.problem.x).any():
        raise DiagnosticsError("Challengers need a model with predictors, on complete rows.")
    if rows.model.is_timed:
        raise DiagnosticsError("scikit-learn's learners take no censored times, so a Cox model has no challengers.")
    if rows.model.formula.absorbed:
        raise DiagnosticsError(
            "Challengers cannot absorb effects. Write each factor as C(name), with purpose='predict'."
        )
    features, owners, names = learners.plain_features(rows)
    standard = contenders(rows, features, min(rows.size(train) for train, _ in base.splits.pairs))
    wanted, folds = _wanted(standard, chosen), range(len(base.splits.pairs))
    tasks = [(name, fold) for fold, name in product(folds, wanted)]
    free_cores = cores if all(contender.is_standard for contender in wanted.values()) else here_only
    with quietly():
        results = shared_out(
            lambda task: _tried(wanted[task[0]], base, features, task[1]),
            tasks,
            "Challengers",
            free_cores=free_cores,
        )
    tried, entries, failures = dict(zip(tasks, results, strict=True)), {}, {}
    for name, contender in wanted.items():
        own = [tried[name, fold] for fold in folds]
        error = next((each for each in own if isinstance(each, DiagnosticsError)), None)
        if error is None:
            entries[name] = _entry(contender, base, [each for each in own if isinstance(each, tuple)])
        elif chosen is None:
            failures[name] = " ".join(str(error).split())[:120]
        else:
            raise error
    if not entries:
        raise DiagnosticsError("No challenger could be fitted to so few rows.")
    return Challenge(base, entries, failures, features, owners, names, free_cores)


def _wanted(standard: dict[str, Contender], chosen: Any) -> dict[str, Contender]:
    """`chosen` is a name, an estimator, a list of either, or a dictionary of estimators by name."""
    if chosen is None:
        return standard
    if isinstance(chosen, dict):
        return {str(name): Contender(estimator, is_standard=False) for name, estimator in chosen.items()}
    wanted: dict[str, Contender] = {}
    for each in chosen if isinstance(chosen, list | tuple) else [chosen]:
        if isinstance(each, str) and each not in standard:
            raise unknown("challenger", each, standard)
        wanted |= (
            {each: standard[each]}
            if isinstance(each, str)
            else {type(each).__name__: Contender(each, is_standard=False)}
        )
    return wanted
