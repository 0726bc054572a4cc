"""Sound data sets, and faults of a stated size to plant in them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats


@dataclass
class Draw:
    """One data set in the making. Predictors x0, x1, … have unit variance; faults go into x0 unless they say not."""

    rng: np.random.Generator
    family: str
    x: np.ndarray
    eta: np.ndarray
    errors: np.ndarray
    extra: dict = field(default_factory=dict)
    terms: list = field(default_factory=list)
    keywords: dict = field(default_factory=dict)
    after: list = field(default_factory=list)
    """Changes to the finished frame."""
    by_boundary: object = 0.0

    @property
    def n(self):
        return len(self.x)

    def finish(self):
        frame = pd.DataFrame(self.x).add_prefix("x").assign(**self.extra)
        frame["y"] = OUTCOMES[self.family](self)
        for change in self.after:
            frame = change(frame)
        return frame, "y ~ " + " + ".join([f"x{k}" for k in range(self.x.shape[1])] + self.terms)


OUTCOMES = {
    "linear": lambda d: d.eta + d.errors,
    "logistic": lambda d: (special.ndtr(d.errors) < special.expit(d.eta)).astype(int),
    "poisson": lambda d: stats.poisson.ppf(_uniform(d), _mean_count(d)),
    "negative_binomial": lambda d: stats.nbinom.ppf(_uniform(d), 2, 2 / (2 + _mean_count(d))),
    "ordinal": lambda d: (special.logit(_uniform(d))[:, None] + d.eta[:, None] + d.by_boundary > [-1.2, 0, 1.3]).sum(
        axis=1
    ),
    "multinomial": lambda d: _one_of(
        d, special.softmax(np.column_stack([0 * d.eta, d.eta, -0.6 * d.x[:, 1] - 0.3]), axis=1)
    ),
}


def _uniform(draw):
    return np.clip(special.ndtr(draw.errors), 1e-12, 1 - 1e-12)


def _mean_count(draw):
    return np.exp(1.2 + 0.5 * draw.eta)


def _one_of(draw, chances):
    return np.array(list("ABC"))[(_uniform(draw)[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)]


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def sound(rng, family, n, p, layout):
    z = rng.normal(size=(n, p))
    if layout in ("correlated", "mixed"):
        z = np.sqrt(0.5) * (z + rng.normal(size=(n, 1)))
    if layout == "uniform":
        z = special.ndtr(z)
    if layout == "skewed":
        z = np.exp(0.7 * z)
    if layout == "discrete":
        z = np.digitize(z, [-1.2, -0.4, 0.4, 1.2]).astype(float)
    if layout == "mixed":
        z[:, 1::4] = z[:, 1::4] > 0.3
        z[:, 2::4] = np.exp(0.7 * z[:, 2::4])
        z[:, 3::4] = np.digitize(z[:, 3::4], [-0.5, 0.5, 1.2])
    x = standardised(z)
    slopes = np.resize([1.0, -0.7, 0.5, 0.0, 0.8], p)
    signal = x @ slopes
    draw = Draw(rng, family, x, signal / signal.std() - 0.5 * (family == "logistic"), rng.normal(size=n))
    if layout == "mixed":
        levels = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
        draw.extra["g"], draw.eta = np.array(list("abcd"))[levels], draw.eta + 0.2 * levels - 0.2
        draw.terms.append("g")
    return draw


def _ranks(values):
    return (stats.rankdata(values) - 0.5) / len(values)


def _beyond_the_line(draw, values):
    design = np.column_stack([np.ones(draw.n), draw.x])
    return standardised(values - design @ np.linalg.lstsq(design, values)[0])


CURVES = {
    "square": lambda x: x[:, 0] ** 2,
    "log": lambda x: np.log(x[:, 0] - x[:, 0].min() + 0.3),
    "hinge": lambda x: np.maximum(x[:, 0], 0),
    "wave": lambda x: np.sin(2 * x[:, 0]),
    "step": lambda x: np.tanh(3 * x[:, 0]),
    "vee": lambda x: np.abs(x[:, 0]),
    "product": lambda x: x[:, 0] * x[:, 1],
}


def curve(shape, size, slope=True):
    """A curve whose root mean square, beyond the best straight line, is `size`."""

    def plant(draw):
        if not slope:
            draw.eta = draw.eta - draw.x[:, 0] * np.linalg.lstsq(draw.x, draw.eta - draw.eta.mean())[0][0]
        draw.eta = draw.eta + size * _beyond_the_line(draw, CURVES[shape](draw.x))

    return plant


SPREADS = {
    "fan": lambda d: _ranks(d.x[:, 0]),
    "fitted": lambda d: _ranks(d.eta),
    "bow-tie": lambda d: np.abs(2 * _ranks(d.x[:, 0]) - 1),
    "hump": lambda d: np.sin(np.pi * _ranks(d.x[:, 0])),
    "step": lambda d: _ranks(d.x[:, 0]) > 0.75,
    "last predictor": lambda d: 1 - _ranks(d.x[:, -1]),
    "ripple": lambda d: np.sin(2 * np.pi * _ranks(d.x[:, 0])) ** 2,
    "one level": lambda d: d.extra["g"] == "c",
}


def spread(shape, ratio):
    def plant(draw):
        draw.errors = draw.errors * ratio ** SPREADS[shape](draw).astype(float)

    return plant


def errors(distribution):
    def plant(draw):
        draw.errors = (distribution.rvs(draw.n, random_state=draw.rng) - distribution.mean()) / distribution.std()

    return plant


def skewed(skewness):
    return errors(stats.gamma(4 / skewness**2))


def bad_rows(count, remoteness, error):
    """Rows far out in x0 whose outcome is off by `error` SDs; for classes, against a true log-odds of `error`."""

    def plant(draw):
        slope = np.linalg.lstsq(draw.x, draw.eta - draw.eta.mean())[0][0]
        moved = remoteness + 0.2 * draw.rng.normal(size=count)
        draw.eta[:count] += slope * (moved - draw.x[:count, 0])
        draw.x[:count, 0] = moved
        draw.errors[:count] = draw.errors[:count] * 0.5 - error if draw.family == "linear" else 40

    return plant


def remote_rows(count, remoteness):
    """Rows far out in x0 that follow the model."""

    def plant(draw):
        errors = draw.errors.copy()
        bad_rows(count, remoteness, 0)(draw)
        draw.errors = errors

    return plant


def stray_rows(count, error):
    """Outliers in the outcome at the centre of the predictors, where they move no slope."""

    def plant(draw):
        draw.x[:count], draw.eta[:count] = 0.0, draw.eta.mean()
        draw.errors[:count] = error * np.resize([1, -1], count)

    return plant


def twin(vif, parents=1):
    """One more predictor, with this VIF."""

    def plant(draw):
        base = standardised(draw.x[:, :parents].sum(axis=1))
        draw.extra["twin"] = np.sqrt(vif - 1) * base + _beyond_the_line(draw, draw.rng.normal(size=draw.n))
        draw.terms.append("twin")

    return plant


def own_terms(*terms, **columns):
    """Powers and interactions of predictors that lie far from zero."""

    def plant(draw):
        draw.x[:, :2] += 10
        draw.extra |= {name: compute(draw.x) for name, compute in columns.items()}
        draw.terms += [*terms, *columns]

    return plant


def rare_reference(rows):
    def plant(draw):
        levels = np.array(list("bcd"))[draw.rng.integers(3, size=draw.n)]
        levels[:rows] = "a"
        draw.extra["level"] = levels
        draw.terms.append("level")
        if draw.family == "logistic":
            draw.errors[:2] = -40, 40

    return plant


def strong_predictor(slope):
    def plant(draw):
        draw.eta = draw.eta + slope * draw.x[:, 0]

    return plant


def eventless_level(rows):
    def plant(draw):
        draw.extra["site"] = np.where(
            np.arange(draw.n) < rows, "z", np.array(list("ab"))[draw.rng.integers(2, size=draw.n)]
        )
        draw.terms.append("site")
        draw.errors[:rows] = 40

    return plant


def in_time(rho):
    def plant(draw):
        from scipy.signal import lfilter

        draw.errors = lfilter([np.sqrt(1 - rho**2)], [1, -rho], draw.errors)
        draw.extra["t"], draw.keywords["order"] = np.arange(draw.n), "t"

    return plant


def in_clusters(size, icc):
    def plant(draw):
        cluster = np.arange(draw.n) // size
        draw.errors = np.sqrt(1 - icc) * draw.errors + np.sqrt(icc) * draw.rng.normal(size=cluster.max() + 1)[cluster]
        draw.extra["c"], draw.keywords["cluster"] = cluster, "c"

    return plant


def copied(share):
    def plant(draw):
        draw.after.append(lambda frame: pd.concat([frame, frame.head(int(share * len(frame)))], ignore_index=True))

    return plant


def lost(share, with_outcome=0.0):
    """x0 is missing in this share of rows; `with_outcome` is the log-odds of that per SD of the outcome."""

    def plant(draw):
        def blank(frame):
            chance = special.expit(special.logit(share) + with_outcome * standardised(frame["y"].to_numpy(float)))
            return frame.assign(x0=frame["x0"].mask(draw.rng.random(len(frame)) < chance))

        draw.after.append(blank)

    return plant


def leak(noise):
    def plant(draw):
        draw.terms.append("leak")
        draw.after.append(lambda f: f.assign(leak=f["y"] + noise * f["y"].std() * draw.rng.normal(size=len(f))))

    return plant


def plateau(floor, ceiling):
    """Risks that level off short of 0 and 1, as under misclassification."""

    def plant(draw):
        draw.eta = special.logit(floor + (ceiling - floor) * special.expit(4 * draw.eta))

    return plant


def overdispersed(ratio):
    """Poisson counts whose mean varies by a gamma factor, so that the variance is about `ratio` times the mean."""

    def plant(draw):
        shape = _mean_count(draw).mean() / (ratio - 1)
        draw.eta = draw.eta + 2 * np.log(draw.rng.gamma(shape, 1 / shape, draw.n))

    return plant


def extra_zeros(share):
    def plant(draw):
        draw.errors[draw.rng.random(draw.n) < share] = -40

    return plant


def bad_counts(count, value):
    def plant(draw):
        draw.x[:count, 0] = -3 + 0.2 * draw.rng.normal(size=count)
        draw.after.append(lambda frame: frame.assign(y=frame["y"].mask(frame.index < count, value)))

    return plant


def unequal_slopes(gap):
    """The slope of x0 differs by `gap` between neighbouring boundaries."""

    def plant(draw):
        draw.by_boundary = np.outer(np.clip(draw.x[:, 0], -2.5, 2.5), [-gap, 0, gap])

    return plant


def shared_trend(rise, own=True):
    """x0 rises by this many SDs over time. So does the outcome: on its own, or else only through x0."""

    def plant(draw):
        in_time(0)(draw)
        drift = rise * np.arange(draw.n) / draw.n
        slope = np.linalg.lstsq(draw.x, draw.eta - draw.eta.mean())[0][0]
        draw.x[:, 0] += drift
        draw.eta = draw.eta + (slope + own) * drift

    return plant


def random_walks(drift):
    """x0 and the errors wander, each by itself."""

    def plant(draw):
        in_time(0)(draw)
        draw.eta = draw.eta - draw.x[:, 0] * np.linalg.lstsq(draw.x, draw.eta - draw.eta.mean())[0][0]
        draw.x[:, 0], draw.errors = np.cumsum(draw.x[:, 0] + drift), np.cumsum(draw.errors + drift)

    return plant


def outcome(change):
    def plant(draw):
        draw.after.append(lambda frame: frame.assign(y=change(frame["y"])))

    return plant


def confounding_curve(size, effect):
    """A slight square in x0, which also decides who is treated. The treatment does nothing."""

    def plant(draw):
        square = _beyond_the_line(draw, draw.x[:, 0] ** 2)
        draw.extra["treated"] = 1 * (draw.rng.random(draw.n) < special.expit(effect * square))
        draw.terms.append("treated")
        draw.eta = draw.eta + size * square

    return plant
