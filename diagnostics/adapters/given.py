"""What a statsmodels fit was given besides its terms: weights, offsets, groups, lags and a scale."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.inherited import Errors
from diagnostics.design.encoding import unique_names
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.spec import AS_FITTED, Spec
from diagnostics.text.wording import quoted


def is_whole_numbers(values: Array) -> bool:
    return bool(np.allclose(values, np.round(values), 1e-12, 1e-9))


def _given(model: Any, attribute: str, neutral: float) -> Array | None:
    value = getattr(model, attribute, None)
    values = np.broadcast_to(np.asarray(neutral if value is None else value, dtype=float), len(model.endog))
    return values if np.any(values != neutral) else None


@dataclass(eq=False)
class Given:
    """Finds each vector among the user's own columns, so that it goes by their name, or makes it a column."""

    rows: pd.DataFrame
    """The user's data in the rows that were fitted, as far as the model kept them."""
    spec: Spec
    taken: list[str]
    keywords: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Array] = field(default_factory=dict)
    """Those that the user's data lack."""
    values: dict[str, Array] = field(default_factory=dict)
    """Of each kind of weight."""
    errors: Errors | None = None

    def _added(self, role: str, values: Array) -> str:
        name = unique_names([*self.taken, *map(str, self.rows), *self.columns, role])[-1]
        self.columns[name] = values
        return name

    def _found(self, values: Array) -> str | None:
        for name, column in self.rows.items():
            if column.dtype.kind in "iuf" and np.allclose(column.to_numpy(float, na_value=np.nan), values, 1e-10, 0):
                return str(name)
        return None

    def groups(self, values: Any, asked: str | None, role: str = "group") -> str:
        codes = pd.factorize(np.asarray(values))[0]
        names = [name for name in (asked, getattr(values, "name", None)) if name in self.rows] + list(self.rows)
        for name in names:
            if np.array_equal(pd.factorize(self.rows[name].head(50))[0], codes[:50]) and np.array_equal(
                pd.factorize(self.rows[name])[0], codes
            ):
                return str(name)
        return self._added(role, pd.factorize(np.asarray(values), sort=True)[0])

    def column_for(self, role: str, values: Array) -> str:
        return self._found(values) or self._added(role, values)

    def claim(self, role: str, name: str, matches: bool = False) -> None:
        asked = getattr(self.spec, role)
        if asked not in (None, name) and not matches:
            raise DiagnosticsError(
                f"The fitted model's standard errors have their own {role}, and {quoted(asked)} is another. Leave "
                f"`{role}` out, or pass the data and the formula instead."
            )
        self.keywords[role] = asked or name

    def _order(self, times: Array, within: Array | None = None) -> None:
        """The user's own column serves if it puts the rows in the same order."""
        if (asked := self.spec.order) and asked in self.rows:
            own, theirs = (pd.Series(pd.factorize(each, sort=True)[0]) for each in (self.rows[asked], times))
            groups = np.zeros(len(own)) if within is None else within
            self.claim("order", "", own.groupby(groups).rank().equals(theirs.groupby(groups).rank()))
        else:
            self.claim("order", self._added("row order", times))

    def read_weights(self, model: Any) -> None:
        weights = "weights" if type(model).__name__ == "WLS" else "var_weights"
        for role, attribute in {"frequencies": "freq_weights", "trials": "n_trials", "weights": weights}.items():
            if (values := _given(model, attribute, 1)) is not None:
                self.keywords[role], self.values[role] = self.column_for(role, values), values

    def recast(self, role: str, other: str) -> None:
        if other in self.keywords:
            raise DiagnosticsError("A fit with two kinds of weight is not handled. Pass the data and the formula.")
        self.keywords[other], self.values[other] = self.keywords.pop(role), self.values.pop(role)

    def rescale_errors(self, results: Any) -> None:
        """Sampling weights get a mean of 1, which a sandwich does not notice and the model's own errors do."""
        if self.errors is None or self.errors.kind == "scaled":
            scale = float(getattr(results, "scale", 1) / self.values["sampling_weights"].mean())
            self.errors = Errors("scaled", "classical", bool(results.use_t), scale)
            self.keywords["covariance"] = AS_FITTED

    def read_offset(self, model: Any, may_be_exposure: bool) -> None:
        # statsmodels keeps the logarithm of the exposure.
        offset, exposure = _given(model, "offset", 0), _given(model, "exposure", 0)
        if offset is None and exposure is None:
            return
        total = np.sum([each for each in (offset, exposure) if each is not None], axis=0)
        with np.errstate(over="ignore"):
            sizes = np.exp(total)
        if may_be_exposure and (name := self._found(sizes)):
            self.keywords["exposure"] = name
        elif offset is None:
            self.keywords["exposure"] = self._added("exposure", sizes)
        else:
            self.keywords["offset"] = self.column_for("offset", total)

    def read_errors(self, results: Any, estimates_scale: bool) -> None:
        kind, options = str(getattr(results, "cov_type", "nonrobust")), getattr(results, "cov_kwds", None) or {}
        correction, use_t = options.get("use_correction"), bool(results.use_t)
        errors = Errors(
            "newey_west",
            kind,
            use_t,
            for_parameters=correction in (True, "hac"),
            for_clusters=correction in ("c", "clu", "cluster"),
            cluster_df=options.get("adjust_df", True),
            lags=options.get("maxlags"),
            kernel=options.get("weights_func"),
        )
        rows = len(results.model.endog)
        match kind.lower():
            case "nonrobust" | "fixed scale" | "fixed_scale":
                scale, name = _scale(results, options, estimates_scale)
                if name == "classical" and use_t == estimates_scale:
                    return
                errors = Errors("scaled", name, use_t, scale)
            case "hc0" | "hc1" | "hc2" | "hc3":
                # Only least squares has the last three; other models give HC0 under any of these names.
                level = int(kind[-1]) * (type(results.model).__name__ in ("OLS", "WLS"))
                errors = Errors("hc", f"HC{level}", use_t, leverage_power=max(level - 1, 0), for_parameters=level == 1)
            case "cluster" | "cluster-crv3" | "cluster-jk":
                errors = replace(errors, kind="cluster", for_clusters=errors.for_parameters, name=f"{kind}-robust")
                errors = replace(errors, jackknife=kind.lower()[8:], crossed=self._clusters(options["groups"]))
            case "hac":
                self._order(np.arange(rows))
                usual = int(4 * (rows / 100) ** (2 / 9))
                errors = replace(errors, lags=usual if errors.lags is None else errors.lags)
            case "hac-groupsum":
                self._order(np.asarray(options["time"]))
                errors = replace(errors, df=getattr(results, "df_resid_inference", None))
            case "hac-panel":
                groups, time = (np.asarray(options[name]) for name in ("groups", "time"))
                series = np.r_[0, np.cumsum(groups[1:] != groups[:-1] if groups.ndim else time[1:] < time[:-1])]
                self.claim("cluster", self.groups(series, self.spec.cluster))
                self._order(np.arange(rows) - np.searchsorted(series, series), series)
                errors = replace(errors, kind="panel")
            case _:
                raise DiagnosticsError(f"A fit with cov_type={quoted(kind)} is not handled.")
        self.errors, self.keywords["covariance"] = errors, AS_FITTED

    def _clusters(self, groups: Any) -> str | None:
        """Declares the first kind of cluster, and returns the column of any second."""
        if np.ndim(groups) == 1:
            self.claim("cluster", self.groups(groups, self.spec.cluster))
            return None
        names = [self.groups(each, self.spec.cluster) for each in np.asarray(groups).T]
        first, second = sorted(names, key=lambda name: name != self.spec.cluster)
        self.claim("cluster", first)
        return second


def _scale(results: Any, options: dict[str, Any], estimates_scale: bool) -> tuple[float | str, str]:
    """The dispersion that the fit took, and the name of its errors."""
    if "scale" in options:
        return float(options["scale"]), "known-scale"
    scale = float(getattr(results, "scale", 1))
    if not estimates_scale and scale == 1:
        return 1.0, "classical"
    for estimate, attribute in {"pearson": "pearson_chi2", "deviance": "deviance"}.items():
        squares = getattr(results, attribute, None)
        if squares is None or np.isclose(scale * results.df_resid, squares, 1e-6, 0):
            return estimate, "classical" if estimates_scale else "quasi-likelihood"
    if isinstance(getattr(results.model, "scaletype", None), str):
        raise DiagnosticsError(
            f"With trials, statsmodels' scale={quoted(results.model.scaletype)} is not the dispersion, and makes the "
            "standard errors too small. Fit again with scale=fit.pearson_chi2 / fit.df_resid."
        )
    return scale, "known-scale"
