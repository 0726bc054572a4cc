"""The scenarios. Thresholds are set on TUNING; the figures in the manual come from HELD_OUT."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.verdicts import simulate as s

LINEAR, LOGISTIC = "linear", "logistic"
POISSON, NEGATIVE, ORDINAL, CLASSES = "poisson", "negative_binomial", "ordinal", "multinomial"
WIDE, ZEROS, ODDS = "overdispersion", "zero_inflation", "proportional_odds"
CURVE, SPREAD, NORMAL, ROWS = "linearity", "heteroskedasticity", "normality", "influence"
OVERLAP, RELATED, SEPARATED, FIT = "multicollinearity", "independence", "separation", "goodness_of_fit"
TREND, FAMILY = "trend", "family"
IN_TIME, BY_SCALE = (RELATED, CURVE, SPREAD, NORMAL, ROWS), (CURVE, SPREAD, NORMAL, ROWS)


@dataclass(frozen=True)
class Scenario:
    truth: str
    """'sound', 'harmless', 'harmful', or 'faint': harmful, in a sample too small to show it reliably."""
    check: str | None
    label: str
    family: str
    n: int
    p: int
    layout: str
    fault: Callable | None = None
    excused: tuple[str, ...] = ()
    """Other checks whose assumption this fault really breaks too, at least in some draws."""

    @property
    def name(self):
        return f"{self.label}; {self.family}, {self.n:,} × {self.p}, {self.layout}"

    def draw(self, replicate):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), replicate])
        draw = s.sound(rng, self.family, self.n, self.p, self.layout)
        if self.fault:
            self.fault(draw)
        return *draw.finish(), draw.keywords


def sound(family, n, p, layout):
    return Scenario("sound", None, "sound", family, n, p, layout)


def _of(truth):
    return lambda *arguments, **keywords: Scenario(truth, *arguments, **keywords)


harmless, harmful, faint = _of("harmless"), _of("harmful"), _of("faint")
LOGNORMAL = s.errors(stats.lognorm(1))

TUNING = [
    sound(LINEAR, 50, 2, "normal"),
    sound(LINEAR, 60, 6, "skewed"),
    sound(LINEAR, 200, 5, "mixed"),
    sound(LINEAR, 300, 30, "correlated"),
    sound(LINEAR, 1000, 8, "discrete"),
    sound(LINEAR, 20_000, 10, "skewed"),
    sound(LOGISTIC, 100, 2, "skewed"),
    sound(LOGISTIC, 400, 5, "mixed"),
    sound(LOGISTIC, 2000, 20, "skewed"),
    sound(LOGISTIC, 1000, 3, "discrete"),
    harmless(NORMAL, "skewness 0.29", LINEAR, 100, 3, "normal", s.skewed(0.29)),
    harmless(NORMAL, "skewness 0.29", LINEAR, 20_000, 3, "mixed", s.skewed(0.29)),
    harmless(NORMAL, "t(5) errors", LINEAR, 2000, 5, "skewed", s.errors(stats.t(5))),
    harmless(SPREAD, "t(3) errors", LINEAR, 1000, 10, "normal", s.errors(stats.t(3)), (ROWS, NORMAL)),
    harmless(SPREAD, "lognormal errors", LINEAR, 300, 4, "skewed", LOGNORMAL, (ROWS, NORMAL)),
    harmless(SPREAD, "fan of 1.14", LINEAR, 500, 3, "normal", s.spread("fan", 1.14)),
    harmless(SPREAD, "fan of 1.14", LINEAR, 20_000, 5, "skewed", s.spread("fan", 1.14)),
    harmless(CURVE, "square of 0.049", LINEAR, 1000, 3, "normal", s.curve("square", 0.049)),
    harmless(CURVE, "square of 0.049", LINEAR, 20_000, 5, "correlated", s.curve("square", 0.049)),
    harmless(CURVE, "square of 0.04", LOGISTIC, 20_000, 4, "uniform", s.curve("square", 0.04)),
    harmless(OVERLAP, "own square", LINEAR, 300, 3, "normal", s.own_terms("I(x0**2)")),
    harmless(OVERLAP, "rare reference level", LINEAR, 1000, 3, "normal", s.rare_reference(6)),
    harmless(SEPARATED, "slope of 3", LOGISTIC, 500, 3, "normal", s.strong_predictor(3)),
    harmless(ROWS, "3 remote, sound rows", LINEAR, 100, 3, "normal", s.remote_rows(3, 6)),
    harmless(ROWS, "2 stray rows at the centre", LINEAR, 1000, 3, "normal", s.stray_rows(2, 6)),
    harmless(RELATED, "autocorrelation 0.05", LINEAR, 5000, 3, "normal", s.in_time(0.05)),
    harmless(RELATED, "clusters of 5, ICC 0.02", LINEAR, 5000, 3, "normal", s.in_clusters(5, 0.02)),
    harmful(NORMAL, "lognormal errors", LINEAR, 50, 2, "normal", LOGNORMAL, (ROWS,)),
    harmful(SPREAD, "fan of 3", LINEAR, 250, 3, "normal", s.spread("fan", 3)),
    harmful(SPREAD, "fan of 3", LINEAR, 500, 5, "skewed", s.spread("fan", 3)),
    harmful(SPREAD, "bow-tie of 3", LINEAR, 300, 4, "uniform", s.spread("bow-tie", 3)),
    harmful(SPREAD, "bow-tie of 3", LINEAR, 5000, 10, "correlated", s.spread("bow-tie", 3)),
    harmful(SPREAD, "one level 3 times as wide", LINEAR, 300, 4, "mixed", s.spread("one level", 3)),
    harmful(CURVE, "square of 0.4", LINEAR, 300, 3, "normal", s.curve("square", 0.4)),
    harmful(CURVE, "square of 0.4", LINEAR, 400, 5, "skewed", s.curve("square", 0.4)),
    harmful(CURVE, "square of 0.4, no slope", LINEAR, 500, 8, "correlated", s.curve("square", 0.4, slope=False)),
    harmful(CURVE, "square of 1.5", LINEAR, 60, 2, "normal", s.curve("square", 1.5)),
    harmful(CURVE, "log of 0.4", LINEAR, 2000, 4, "skewed", s.curve("log", 0.4)),
    harmful(CURVE, "square of 0.5", LOGISTIC, 1500, 4, "normal", s.curve("square", 0.5)),
    harmful(CURVE, "log of 0.5", LOGISTIC, 3000, 6, "skewed", s.curve("log", 0.5)),
    harmful(ROWS, "1 bad row", LINEAR, 50, 2, "normal", s.bad_rows(1, 4, 7)),
    harmful(ROWS, "5 bad rows", LINEAR, 200, 3, "normal", s.bad_rows(5, 5, 6)),
    harmful(ROWS, "10 bad rows", LINEAR, 300, 10, "correlated", s.bad_rows(10, 5, 5)),
    harmful(ROWS, "20 bad rows", LINEAR, 5000, 5, "skewed", s.bad_rows(20, 5, 5)),
    harmful(ROWS, "5 bad rows", LOGISTIC, 500, 2, "normal", s.bad_rows(5, 7, 0)),
    harmful(OVERLAP, "VIF 15", LINEAR, 200, 3, "normal", s.twin(15)),
    harmful(SEPARATED, "level without events", LOGISTIC, 400, 3, "normal", s.eventless_level(15)),
    harmful(RELATED, "autocorrelation 0.5", LINEAR, 120, 3, "normal", s.in_time(0.5)),
    harmful(RELATED, "clusters of 10, ICC 0.3", LINEAR, 300, 3, "normal", s.in_clusters(10, 0.3)),
    harmful(RELATED, "half the rows copied", LINEAR, 200, 3, "normal", s.copied(0.5)),
    harmful(FIT, "risks level off at 15% and 85%", LOGISTIC, 4000, 10, "normal", s.plateau(0.15, 0.85), (CURVE,)),
    harmful("leakage", "outcome plus 3% noise", LINEAR, 300, 3, "normal", s.leak(0.03)),
    harmless(TREND, "a trend that acts through x0", LINEAR, 100, 2, "normal", s.shared_trend(4, own=False)),
    harmless(FAMILY, "amounts far from zero", LINEAR, 2000, 3, "normal", s.outcome(lambda y: y + 6)),
    harmful(TREND, "trends of their own", LINEAR, 100, 2, "normal", s.shared_trend(4), IN_TIME),
    harmful(TREND, "random walks with drift", LINEAR, 100, 2, "normal", s.random_walks(0.5), IN_TIME),
    harmful(FAMILY, "lognormal amounts", LINEAR, 400, 3, "normal", s.outcome(np.exp), BY_SCALE),
    harmful(CURVE, "square of 0.05 that confounds", LINEAR, 20_000, 2, "normal", s.confounding_curve(0.05, 2)),
    faint(SPREAD, "fan of 3", LINEAR, 50, 2, "normal", s.spread("fan", 3)),
    faint(CURVE, "square of 0.4", LINEAR, 60, 3, "normal", s.curve("square", 0.4)),
    faint(CURVE, "square of 0.5", LOGISTIC, 200, 3, "normal", s.curve("square", 0.5)),
    sound(POISSON, 100, 3, "normal"),
    sound(POISSON, 2000, 6, "mixed"),
    sound(NEGATIVE, 300, 4, "skewed"),
    sound(ORDINAL, 500, 4, "normal"),
    sound(CLASSES, 600, 4, "mixed"),
    harmless(WIDE, "dispersion 1.1", POISSON, 5000, 3, "normal", s.overdispersed(1.1)),
    harmless(ZEROS, "dispersion 3", POISSON, 1000, 3, "normal", s.overdispersed(3), (WIDE,)),
    harmless(ODDS, "slopes 0.04 apart", ORDINAL, 20_000, 3, "normal", s.unequal_slopes(0.04)),
    harmful(WIDE, "dispersion 2.5", POISSON, 150, 3, "normal", s.overdispersed(2.5)),
    harmful(ZEROS, "20% extra zeros", POISSON, 600, 3, "normal", s.extra_zeros(0.2), (WIDE,)),
    harmful(ODDS, "slopes 0.4 apart", ORDINAL, 1200, 3, "uniform", s.unequal_slopes(0.4)),
    harmful(CURVE, "square of 0.3", POISSON, 300, 3, "normal", s.curve("square", 0.6)),
    harmful(CURVE, "square of 0.5", ORDINAL, 1500, 3, "normal", s.curve("square", 0.5)),
    harmful(ROWS, "2 bad counts", POISSON, 200, 3, "normal", s.bad_counts(2, 25)),
]

HELD_OUT = [
    sound(LINEAR, 50, 4, "uniform"),
    sound(LINEAR, 80, 3, "discrete"),
    sound(LINEAR, 150, 8, "skewed"),
    sound(LINEAR, 500, 12, "mixed"),
    sound(LINEAR, 3000, 30, "skewed"),
    sound(LINEAR, 100_000, 6, "mixed"),
    sound(LOGISTIC, 150, 3, "correlated"),
    sound(LOGISTIC, 600, 6, "skewed"),
    sound(LOGISTIC, 3000, 30, "mixed"),
    sound(LOGISTIC, 100_000, 4, "discrete"),
    harmless(NORMAL, "skewness 0.25", LINEAR, 50, 2, "skewed", s.skewed(0.25)),
    harmless(NORMAL, "skewness 0.25", LINEAR, 4000, 10, "correlated", s.skewed(0.25)),
    harmless(NORMAL, "skewness 0.29", LINEAR, 100_000, 2, "normal", s.skewed(0.29)),
    harmless(NORMAL, "uniform errors", LINEAR, 600, 4, "mixed", s.errors(stats.uniform())),
    harmless(NORMAL, "Laplace errors", LINEAR, 3000, 6, "discrete", s.errors(stats.laplace())),
    harmless(SPREAD, "t(4) errors", LINEAR, 200, 5, "skewed", s.errors(stats.t(4)), (ROWS, NORMAL)),
    harmless(SPREAD, "exponential errors", LINEAR, 2000, 8, "mixed", s.errors(stats.expon()), (NORMAL,)),
    harmless(SPREAD, "bow-tie of 1.14", LINEAR, 2000, 4, "uniform", s.spread("bow-tie", 1.14)),
    harmless(SPREAD, "step of 1.14", LINEAR, 800, 6, "correlated", s.spread("step", 1.14)),
    harmless(SPREAD, "fan of 1.14 in the fitted values", LINEAR, 100_000, 5, "normal", s.spread("fitted", 1.14)),
    harmless(CURVE, "hinge of 0.049", LINEAR, 2500, 6, "mixed", s.curve("hinge", 0.049)),
    harmless(CURVE, "wave of 0.049", LINEAR, 100_000, 3, "uniform", s.curve("wave", 0.049)),
    harmless(CURVE, "log of 0.04", LOGISTIC, 100_000, 3, "skewed", s.curve("log", 0.04)),
    harmless(CURVE, "vee of 0.04", LOGISTIC, 5000, 5, "correlated", s.curve("vee", 0.04)),
    harmless(
        OVERLAP, "own cubic and interaction", LINEAR, 500, 4, "uniform", s.own_terms("I(x0**2)", "I(x0**3)", "x0:x1")
    ),
    harmless(
        OVERLAP, "own square, as a column", LOGISTIC, 1000, 3, "normal", s.own_terms(square=lambda x: x[:, 0] ** 2)
    ),
    harmless(OVERLAP, "rare reference level", LOGISTIC, 2000, 4, "skewed", s.rare_reference(12)),
    harmless(OVERLAP, "VIF 4", LINEAR, 100, 4, "normal", s.twin(4)),
    harmless(SEPARATED, "slope of 5", LOGISTIC, 2000, 5, "uniform", s.strong_predictor(5)),
    harmless("leakage", "slope of 6", LINEAR, 400, 4, "correlated", s.strong_predictor(6)),
    harmless(ROWS, "1 remote, sound row", LINEAR, 60, 2, "uniform", s.remote_rows(1, 8)),
    harmless(ROWS, "6 remote, sound rows", LOGISTIC, 800, 4, "normal", s.remote_rows(6, 5)),
    harmless(ROWS, "6 stray rows at the centre", LINEAR, 10_000, 5, "correlated", s.stray_rows(6, 8)),
    harmless(RELATED, "no autocorrelation", LINEAR, 60, 3, "skewed", s.in_time(0)),
    harmless(RELATED, "autocorrelation 0.04", LINEAR, 100_000, 2, "normal", s.in_time(0.04)),
    harmless(RELATED, "clusters of 4, ICC 0.03", LOGISTIC, 20_000, 4, "mixed", s.in_clusters(4, 0.03)),
    harmless("missing_data", "5% lost at random", LINEAR, 10_000, 4, "normal", s.lost(0.05)),
    harmful(NORMAL, "lognormal errors", LINEAR, 60, 4, "skewed", LOGNORMAL, (ROWS,)),
    harmful(NORMAL, "exponential errors", LINEAR, 90, 3, "uniform", s.errors(stats.expon()), (ROWS,)),
    harmful(NORMAL, "lognormal errors", LINEAR, 3000, 6, "mixed", LOGNORMAL, (ROWS,)),
    harmful(SPREAD, "fan of 3 in the fitted values", LINEAR, 300, 6, "correlated", s.spread("fitted", 3)),
    harmful(SPREAD, "hump of 3", LINEAR, 400, 4, "skewed", s.spread("hump", 3)),
    harmful(SPREAD, "step of 3", LINEAR, 200, 3, "discrete", s.spread("step", 3)),
    harmful(SPREAD, "fan of 3 in the last predictor", LINEAR, 600, 30, "normal", s.spread("last predictor", 3)),
    harmful(SPREAD, "ripple of 3", LINEAR, 1500, 5, "uniform", s.spread("ripple", 3)),
    harmful(SPREAD, "bow-tie of 3", LINEAR, 100_000, 4, "mixed", s.spread("bow-tie", 3)),
    harmful(SPREAD, "fan of 8", LINEAR, 100, 2, "uniform", s.spread("fan", 8)),
    harmful(CURVE, "hinge of 0.4", LINEAR, 350, 5, "mixed", s.curve("hinge", 0.4)),
    harmful(CURVE, "wave of 0.4", LINEAR, 400, 3, "uniform", s.curve("wave", 0.4)),
    harmful(CURVE, "vee of 0.4, no slope", LINEAR, 600, 30, "correlated", s.curve("vee", 0.4, slope=False)),
    harmful(CURVE, "square of 0.4", LINEAR, 300, 4, "discrete", s.curve("square", 0.4)),
    harmful(CURVE, "step of 0.4", LINEAR, 100_000, 4, "normal", s.curve("step", 0.4)),
    harmful(CURVE, "log of 1.2", LINEAR, 50, 2, "skewed", s.curve("log", 1.2)),
    harmful(CURVE, "interaction of 0.4", LINEAR, 500, 6, "normal", s.curve("product", 0.4)),
    harmful(CURVE, "vee of 0.5, no slope", LOGISTIC, 1500, 8, "correlated", s.curve("vee", 0.5, slope=False)),
    harmful(CURVE, "wave of 0.5", LOGISTIC, 2000, 3, "uniform", s.curve("wave", 0.5)),
    harmful(CURVE, "hinge of 0.5", LOGISTIC, 20_000, 12, "mixed", s.curve("hinge", 0.5)),
    harmful(ROWS, "1 bad row", LINEAR, 120, 5, "mixed", s.bad_rows(1, 5, 8)),
    harmful(ROWS, "3 bad rows", LINEAR, 60, 2, "uniform", s.bad_rows(3, 5, 7)),
    harmful(ROWS, "8 bad rows", LINEAR, 500, 20, "skewed", s.bad_rows(8, 6, 6)),
    harmful(ROWS, "40 bad rows", LINEAR, 100_000, 3, "normal", s.bad_rows(40, 6, 8)),
    harmful(ROWS, "8 bad rows", LOGISTIC, 1500, 4, "uniform", s.bad_rows(8, 8, 0)),
    harmful(OVERLAP, "VIF 12 with three others", LINEAR, 1000, 10, "skewed", s.twin(12, parents=3)),
    harmful(OVERLAP, "VIF 30", LOGISTIC, 800, 5, "mixed", s.twin(30)),
    harmful(SEPARATED, "level without events", LOGISTIC, 20_000, 8, "skewed", s.eventless_level(5)),
    harmful(RELATED, "autocorrelation 0.4", LINEAR, 300, 6, "mixed", s.in_time(0.4)),
    harmful(RELATED, "autocorrelation 0.8", LOGISTIC, 600, 3, "normal", s.in_time(0.8)),
    harmful(RELATED, "clusters of 50, ICC 0.1", LINEAR, 2000, 5, "skewed", s.in_clusters(50, 0.1)),
    harmful(RELATED, "clusters of 12, ICC 0.4", LOGISTIC, 900, 4, "correlated", s.in_clusters(12, 0.4)),
    harmful(FIT, "risks level off at 10% and 80%", LOGISTIC, 6000, 15, "uniform", s.plateau(0.1, 0.8), (CURVE,)),
    harmful("missing_data", "20% lost, with the outcome", LINEAR, 800, 4, "normal", s.lost(0.2, with_outcome=1)),
    harmful("leakage", "outcome plus 20% noise", LOGISTIC, 1000, 5, "mixed", s.leak(0.2), (SEPARATED,)),
    harmless(TREND, "a trend that acts through x0", LINEAR, 400, 4, "mixed", s.shared_trend(3, own=False)),
    harmless(FAMILY, "rounded scores", LINEAR, 500, 4, "mixed", s.outcome(lambda y: (50 + 10 * y).round())),
    harmful(TREND, "trends of their own", LINEAR, 300, 4, "mixed", s.shared_trend(2), IN_TIME),
    harmful(TREND, "random walks with drift", LINEAR, 200, 3, "uniform", s.random_walks(0.4), IN_TIME),
    harmful(FAMILY, "a ceiling", LINEAR, 600, 4, "correlated", s.outcome(lambda y: y.clip(upper=0.5)), BY_SCALE),
    harmful(CURVE, "square of 0.07 that confounds", LOGISTIC, 100_000, 3, "normal", s.confounding_curve(0.07, 1.5)),
    faint(SPREAD, "bow-tie of 3", LINEAR, 70, 3, "uniform", s.spread("bow-tie", 3)),
    faint(CURVE, "hinge of 0.4", LINEAR, 100, 5, "skewed", s.curve("hinge", 0.4)),
    faint(CURVE, "vee of 0.5", LOGISTIC, 300, 4, "uniform", s.curve("vee", 0.5)),
    faint(RELATED, "autocorrelation 0.4", LINEAR, 50, 2, "normal", s.in_time(0.4)),
    sound(POISSON, 60, 2, "uniform"),
    sound(POISSON, 20_000, 8, "correlated"),
    sound(NEGATIVE, 1500, 10, "mixed"),
    sound(ORDINAL, 200, 3, "skewed"),
    sound(ORDINAL, 3000, 10, "mixed"),
    sound(CLASSES, 2000, 8, "correlated"),
    harmless(WIDE, "dispersion 1.15", POISSON, 100_000, 4, "uniform", s.overdispersed(1.15)),
    harmless(ZEROS, "0.5% extra zeros", POISSON, 20_000, 4, "mixed", s.extra_zeros(0.005)),
    harmless(ZEROS, "dispersion 5", POISSON, 400, 5, "discrete", s.overdispersed(5), (WIDE,)),
    harmless(ODDS, "slopes 0.05 apart", ORDINAL, 30_000, 5, "correlated", s.unequal_slopes(0.05)),
    harmless(CURVE, "hinge of 0.02", NEGATIVE, 20_000, 4, "normal", s.curve("hinge", 0.04)),
    harmless(CURVE, "square of 0.04", CLASSES, 20_000, 3, "uniform", s.curve("square", 0.04)),
    harmful(WIDE, "dispersion 2", POISSON, 300, 6, "mixed", s.overdispersed(2)),
    harmful(ZEROS, "15% extra zeros", POISSON, 1000, 5, "correlated", s.extra_zeros(0.15), (WIDE,)),
    harmful(ZEROS, "30% extra zeros", NEGATIVE, 8000, 3, "normal", s.extra_zeros(0.3)),
    harmful(ODDS, "slopes 0.35 apart", ORDINAL, 2500, 6, "mixed", s.unequal_slopes(0.35)),
    harmful(CURVE, "vee of 0.3", NEGATIVE, 800, 5, "uniform", s.curve("vee", 0.6)),
    harmful(CURVE, "hinge of 0.5", ORDINAL, 2000, 5, "correlated", s.curve("hinge", 0.5)),
    harmful(CURVE, "square of 0.5", CLASSES, 2500, 4, "normal", s.curve("square", 0.5)),
    harmful(ROWS, "3 bad counts", NEGATIVE, 600, 4, "uniform", s.bad_counts(3, 60)),
]
