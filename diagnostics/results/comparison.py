"""Several models of one outcome, compared on the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.weights import total
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.resampling import Subset
from diagnostics.model.core import Model
from diagnostics.model.retransform import Inverse, outcome_transform
from diagnostics.model.tables import coefficients
from diagnostics.numerics import tails
from diagnostics.numerics.linalg import orthonormalise
from diagnostics.prediction import learners, splits
from diagnostics.prediction.metrics import Metric, Units
from diagnostics.prediction.outcomes import Outcomes, main_loss, main_metric, tested_on
from diagnostics.prediction.rows import Learner, Predictions, Predictor, Rows
from diagnostics.prediction.sentences import LOSS_NAMES
from diagnostics.results.analysis import Analysis
from diagnostics.results.journal import side_by_side
from diagnostics.results.json import SCHEMA
from diagnostics.runtime.progress import track
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text.display import Displayed
from diagnostics.text.plain import plain
from diagnostics.text.wording import count, fixed, listing, percent, quoted


def log_jacobian(model: Model) -> float:
    """What turns the likelihood of a transformed outcome into that of the outcome itself."""
    if (found := outcome_transform(model)) is None:
        return 0.0
    raw, transform = found
    step = 1e-5 * np.where(raw == 0, raw.std(), np.abs(raw))
    slopes = (transform(raw + step) - transform(raw - step)) / (2 * step)
    if not (np.all(slopes > 0) or np.all(slopes < 0)):
        raise DiagnosticsError(
            f"The outcome {model.formula.response.code} is not smooth and monotone at every value, "
            "so it has no Jacobian."
        )
    return total(np.log(np.abs(slopes)), model.weights.cases)


def _on_raw_scale(rows: Rows, learner: Learner) -> Learner:
    """Undoes the outcome's transform by smearing the training residuals."""
    if (found := outcome_transform(rows.model)) is None:
        return learner
    inverse = Inverse.of(*found)

    def learn(train: Subset) -> Predictor:
        predict = learner(train)
        residuals, mass = rows.y[train.rows] - predict(train.rows).mean, train.weights(rows.weights).mass
        return lambda test: Predictions(inverse.smeared(predict(test).mean, residuals, mass))

    return learn


def _random_effects(model: Model) -> set[tuple[str, str]]:
    return {(each.name, name) for each in model.groupings if model.is_mixed for name in each.names}


def _is_within(small: Model, large: Model) -> bool:
    """Whether the first model is the second with some parameters fixed."""
    if (
        not large.family.nests(small.family)
        or small.size >= large.size
        or not np.array_equal(small.outcome.y, large.outcome.y)
    ):
        return False
    if small.spec.estimator != large.spec.estimator or not set(small.spec.nonproportional) <= set(
        large.spec.nonproportional
    ):
        return False
    if small.formula.offset != large.formula.offset or small.spec.weights != large.spec.weights:
        return False
    if small.formula.absorbed != large.formula.absorbed or not _random_effects(small) <= _random_effects(large):
        return False
    both = orthonormalise(np.column_stack([large.design.x, small.design.x]), None, large.design.intercept)
    return len(both.kept) == large.ml_fit.basis.kept.size


def _is_maximum(model: Model) -> bool:
    return model.method.estimator.has_likelihood and not model.caveat


def _nested_test(small: Model, large: Model) -> tuple[str, float, int, float]:
    df = large.size - small.size
    if np.isfinite(large.df_inference) and large.family == small.family and not large.is_mixed:
        test = Test((small.deviance - large.deviance) / large.scale, df, large.df_inference)
        return "F", test.statistic, df, test.p
    ratio = max(2 * (large.statistics["log_likelihood"] - small.statistics["log_likelihood"]), 0.0)
    p = tails.chi2_p(ratio, df)
    if small.size - small.rank < large.size - large.rank:
        # A dispersion or a variance of zero lies on the edge of what is allowed, which halves the chance of any.
        p = (p + (tails.chi2_p(ratio, df - 1) if df > 1 else float(ratio == 0))) / 2
    return "likelihood ratio", ratio, df, p


@dataclass(frozen=True, eq=False, repr=False)
class ComparedModels(Displayed):
    results: dict[str, Analysis]
    """Each model, refitted to the rows that all of them have."""
    given: dict[str, Model]
    """Each model as it was, for its coefficients."""

    @property
    def _most_rows(self) -> int:
        return max(model.n for model in self.given.values())

    @property
    def _models(self) -> dict[str, Model]:
        return {name: result.regression for name, result in self.results.items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """Information criteria. Only a fit by maximum likelihood has them."""
        rows = {}
        for name, model in self._models.items():
            gain = log_jacobian(model) if _is_maximum(model) else np.nan
            found, k, n = model.statistics, model.size, model.n
            rows[name] = {
                "formula": str(model.formula),
                "parameters": k,
                "log_likelihood": found["log_likelihood"] + gain,
                "aic": found["aic"] - 2 * gain,
                "aicc": found["aic"] - 2 * gain + (2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.nan),
                "bic": found["bic"] - 2 * gain,
            }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
        excess = table["aic"] - table["aic"].min()
        return table.assign(delta_aic=excess, akaike_weight=np.exp(-excess / 2) / np.exp(-excess / 2).sum())

    @cached_property
    def tests(self) -> pd.DataFrame:
        """F or likelihood-ratio tests between models that are nested with no other in between."""
        models = {
            name: model for name, model in self._models.items() if _is_maximum(model) and not model.dependence.survey
        }
        pairs = [(a, b) for a in models for b in models if _is_within(models[a], models[b])]
        direct = [(a, b) for a, b in pairs if not any((a, c) in pairs and (c, b) in pairs for c in models)]
        rows = [(a, b, *_nested_test(models[a], models[b])) for a, b in direct]
        return pd.DataFrame(rows, columns=["model", "within", "test", "statistic", "df", "p_value"]).set_index("model")

    @cached_property
    @one_blas_thread()
    def validated(self) -> tuple[str, dict[str, Metric], Units, str]:
        every = {name: Rows.of(model) for name, model in self._models.items()}
        first = max(every.values(), key=lambda rows: rows.dependence.blocks is not None)
        scheme, losses = splits.cross_validation(first, None, first.model.spec.seed), {}
        for name, rows in every.items():
            learner = _on_raw_scale(rows, learners.own(rows))
            tested = Outcomes.joined([tested_on(rows, learner, *pair) for pair in track(scheme.pairs, "Validating")])
            transformed = outcome_transform(rows.model)
            tested = replace(tested, y=transformed[0][tested.positions]) if transformed else tested
            losses[name] = main_loss(rows.model.outcome, tested)
        return main_metric(first.model.outcome), losses, tested.units(first), scheme.description

    @cached_property
    def cross_validation(self) -> pd.DataFrame:
        """Each model's loss on the same folds, in the outcome's own units, and its paired difference from the best."""
        metric, losses, units, _ = self.validated
        best = min(losses.values(), key=lambda loss: loss.estimate)
        rows = [
            (
                loss.estimate,
                loss.estimate - best.estimate,
                *((np.nan, np.nan) if loss is best else loss.minus(best).interval(units)),
            )
            for loss in losses.values()
        ]
        return pd.DataFrame(rows, self.table.index, [metric, "difference", "conf_low", "conf_high"])

    @property
    def summary(self) -> str:
        n, table, validated = next(iter(self._models.values())).n, self.table, self.cross_validation
        text = f"{len(table)} models are compared on the same {count(n, 'row')}"
        text += f", of the {self._most_rows:,} that one of them could use." if self._most_rows > n else "."
        if table["aic"].count() > 1:
            best, by_bic = table["aic"].idxmin(), table["bic"].idxmin()
            text += (
                f" By AIC the best is {best}, {fixed(table['delta_aic'].nsmallest(2).iloc[-1], 1)} ahead of the "
                "next (Akaike weight "
                f"{percent(table.at[best, 'akaike_weight'])}); "
                f"BIC {'agrees' if by_bic == best else f'prefers {by_bic}'}."
            )
        leader, close = validated["difference"].idxmin(), list(validated.index[validated["conf_low"] <= 0])
        rivals = f"but cannot be told from {listing(close)}" if close else "by more than chance"
        return f"{text} In cross-validated {LOSS_NAMES[validated.columns[0]]}, {leader} does best, {rivals}."

    def to_dict(self) -> dict[str, Any]:

        tables = {"criteria": self.table, "tests": self.tests, "cross_validation": self.cross_validation}
        tables["coefficients"] = {name: coefficients(model) for name, model in self.given.items()}
        return plain({"schema": SCHEMA, "summary": self.summary, **tables})

    def blocks(self) -> list[str | pd.DataFrame]:
        formulas = [f"{name}: {formula}" for name, formula in self.table["formula"].items()]
        return [
            self.summary,
            *formulas,
            side_by_side(self.given).frame.rename_axis(columns="model"),
            self.table.drop(columns="formula"),
            *[self.tests][: len(self.tests)],
            self.cross_validation,
        ]


def on_shared_rows(given: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """Each model on the rows that all of them have."""
    models = [result.regression for result in given.values()]
    tables = [model.sample.table.as_read for model in models]
    if len({model.formula.response.variables for model in models}) > 1:
        raise DiagnosticsError(
            f"The models have different outcomes: {listing(dict.fromkeys(quoted(m.outcome.name) for m in models))}."
        )
    outcomes = [table.frame[list(models[0].formula.response.variables)] for table in tables]
    if not all(outcome.equals(outcomes[0]) for outcome in outcomes):
        raise DiagnosticsError("The models were fitted to different data. Fit them all to the same table.")
    kinds = {
        (len(model.outcome.labels), model.spec.frequencies, model.spec.trials, model.spec.sampling_weights)
        for model in models
    }
    measures = {model.family.measure(model.outcome.y) for model in models if np.isfinite(model.statistics["aic"])}
    if len(kinds) > 1 or len(measures) > 1:
        raise DiagnosticsError(
            "These likelihoods cannot be compared: the models take the outcome as different kinds of thing."
        )
    shared = np.logical_and.reduce([np.isin(np.arange(len(outcomes[0])), model.sample.positions) for model in models])
    # Restricted likelihoods cannot be compared between models.
    given = {
        name: each.refit(reml=False) if each.regression.is_mixed and np.isfinite(each.regression.df_inference) else each
        for name, each in given.items()
    }
    return {
        name: result if shared[result.regression.sample.positions].all() and result.regression.spec.missing == "drop"
        else result.refit(drop_positions=np.flatnonzero(~shared).tolist(), missing="drop")
        for name, result in given.items()
    }  # fmt: skip
