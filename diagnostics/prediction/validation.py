"""Runs a learner through a validation scheme."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.fitting.resampling import Fold, Subset
from diagnostics.model.core import Model
from diagnostics.prediction import learners, splits
from diagnostics.prediction.outcomes import Outcomes, learnt, measure
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.rows import Learner, Rows
from diagnostics.runtime.processes import here_only, shared_out
from diagnostics.runtime.progress import doing
from diagnostics.runtime.threads import cores, one_blas_thread
from diagnostics.text.wording import count, fixed

METHODS = ("cv", "holdout", "test", "bootstrap")
# Training figures need no more rows than this to be steady.
TRAINING_ROWS = 50_000


@dataclass(frozen=True)
class Options:
    folds: int | None = None
    test_size: float = 0.25
    stratify: bool = True
    test: Any = None
    resamples: int = 200
    seed: int | None = None
    estimator: Any = None
    scale: bool = False
    class_weight: Any = None
    outliers: str | None = None
    threshold: float | str = 0.5
    costs: Sequence[float] | None = None
    """The cost of a false alarm, and that of a missed event."""

    @classmethod
    def of(cls, **given: Any) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in given.keys() - set(known):
            raise unknown("option", name, known)
        options = cls(**{name: value for name, value in given.items() if value is not None})
        if options.outliers not in (None, "iqr"):
            raise unknown("outlier filter", options.outliers, ["iqr"])
        if options.costs is not None and (len(options.costs) != 2 or min(options.costs) <= 0):
            raise DiagnosticsError("`costs` is two positive numbers: for a false alarm, and for a missed event.")
        if options.threshold != "youden" and (isinstance(options.threshold, str) or not 0 < options.threshold < 1):
            raise DiagnosticsError(f"`threshold` is a risk between 0 and 1, or 'youden'; got {options.threshold!r}.")
        return options

    @property
    def cut(self) -> float | None:
        """The threshold, or None if it is learnt from the training rows."""
        if self.costs is not None:
            return self.costs[0] / sum(self.costs)
        return None if isinstance(self.threshold, str) else self.threshold


@doing("Validating")
@one_blas_thread()
def validate(model: Model, method: str = "cv", **given: Any) -> Prediction:
    options = Options.of(**given)
    method = "test" if options.test is not None else method
    if not model.outcome.has_event and (options.costs or options.threshold != 0.5):
        raise DiagnosticsError("`threshold` and `costs` need an outcome with two classes.")
    if method not in METHODS:
        raise unknown("validation method", method, METHODS)
    rows, seed = Rows.of(model), model.spec.seed if options.seed is None else options.seed
    everything = np.arange(len(rows.y))
    if method == "test":
        if options.test is None:
            raise DiagnosticsError("Give the test data as `test`.")
        rows = rows.followed_by(options.test)
        test = np.arange(len(everything), len(rows.y))
        scheme = splits.Splits.of_rows([(everything, test)], f"a separate test set of {count(len(test), 'row')}")
    elif method == "holdout":
        scheme = splits.hold_out(rows, options.test_size, seed, options.stratify)
    elif method == "bootstrap":
        scheme = splits.Splits.of_rows(
            [(everything, everything)], f"bootstrap optimism correction ({options.resamples:,} resamples)"
        )
    else:
        scheme = splits.cross_validation(rows, options.folds, seed)
    if method == "bootstrap" and model.groupings:
        raise DiagnosticsError("A resample would repeat groups whose effects the model learns. Use method='cv'.")
    scheme, learner = splits.learnable(rows, scheme), _learner(rows, options)
    tested, trained = _run(rows, learner, scheme, options)
    optimism = _optimism(rows, learner, options, seed) if method == "bootstrap" else None
    units = tested.units(rows, are_new=method == "test")
    return Prediction(
        rows,
        partial(_learner, rows, options),
        scheme,
        tested,
        trained,
        units,
        _threshold_text(options),
        _free_cores(rows, options),
        optimism,
    )


def _threshold_text(options: Options) -> str:
    if options.cut is None:
        return "the threshold that maximises Youden's index in the training rows"
    return f"a threshold of {fixed(options.cut, 2 if options.cut >= 0.1 else 3)}"


def _learner(rows: Rows, options: Options) -> Learner:
    estimator = options.estimator
    if options.class_weight is not None:
        from sklearn.base import clone

        if not rows.model.outcome.labels:
            raise DiagnosticsError("`class_weight` needs an outcome of classes.")
        unpenalised = learners.logistic_regression(1e-8, solver="newton-cholesky", fit_intercept=rows.design.intercept)
        estimator = clone(estimator or unpenalised).set_params(class_weight=options.class_weight)
    fenced, scaled = options.outliers is not None, options.scale or options.estimator is None
    if estimator is None:
        return learners.own(rows, fenced)
    return learners.scikit_learn(rows, estimator, lambda train: learners.features(rows, train, scaled), fenced=fenced)


def _free_cores(rows: Rows, options: Options) -> Callable[[], int]:
    return cores if options.estimator is None and rows.model.learner is None else here_only


def _run(rows: Rows, learner: Learner, scheme: splits.Splits, options: Options) -> tuple[Outcomes, Outcomes]:
    """The predictions for the test rows of all splits, and for (some of) their training rows."""

    def both(pair: Fold) -> list[Outcomes]:
        train, test = pair
        predictor, threshold = learnt(rows, learner, train, options.cut)
        some = train.some(slice(None, None, max(1, len(train.rows) * len(scheme.pairs) // TRAINING_ROWS)))
        return [Outcomes.of(rows, each, predictor(each.rows), train, threshold) for each in (test, some)]

    tested, trained = zip(
        *shared_out(both, scheme.pairs, "Validating", rows.problem.x.size, _free_cores(rows, options)), strict=True
    )
    return Outcomes.joined(tested), Outcomes.joined(trained)


def _optimism(rows: Rows, learner: Learner, options: Options, seed: int) -> dict[str, float]:
    """Efron's estimate, as rms::validate: how much better a refitted model does on its resample than on the data."""

    def gap_in(draw: Callable[[], Subset]) -> dict[str, float]:
        train = draw()
        try:
            predictor, cut = learnt(rows, learner, train, options.cut)
        except DiagnosticsError:
            return {}
        everything = Subset(np.arange(len(rows.y)))
        predicted = predictor(everything.rows)
        own, original = (
            measure(rows.model, Outcomes.of(rows, each, predicted.take(each.rows), train, cut))
            for each in (train, everything)
        )
        return {name: own[name].estimate - original[name].estimate for name in own}

    draws = splits.resamples(rows, options.resamples, seed)
    gaps = [
        gap
        for gap in shared_out(gap_in, draws, "Bootstrapping", rows.problem.x.size, _free_cores(rows, options))
        if gap
    ]
    if not gaps:
        raise DiagnosticsError("The model could not be fitted to any bootstrap resample.")
    finite = {name: [gap[name] for gap in gaps if np.isfinite(gap[name])] for name in gaps[0]}
    return {name: float(np.mean(values)) if values else np.nan for name, values in finite.items()}
