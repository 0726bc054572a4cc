"""What the user asked for. A remedy is a change to this."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.text.wording import label

AS_FITTED = "as_fitted"
CHOICES = {
    "covariance": (
        *("classical", "HC1", "HC2", "HC3", "HC3PL", "cluster", "CR0", "CR1", "wild"),
        *("newey_west", "bootstrap", "design", AS_FITTED),
    ),
    "estimator": (
        *("ml", "wls", "ar1", "huber", "lad", "percentage", "tls"),
        *("firth", "zero_inflated", "ridge", "lasso", "elastic_net"),
    ),
    "select": ("aic", "bic", "cv"),
    "direction": ("both", "forward", "backward"),
    "missing": ("drop", "impute"),
    "repeated_rows": ("keep", "drop"),
    "ties": ("efron", "breslow"),
    "purpose": ("explain", "predict"),
}
COLUMN_LISTS = ("predictors", "exclude", "categorical", "numeric", "auxiliary")
COLUMN_ROLES = (
    "weights",
    "frequencies",
    "trials",
    "exposure",
    "offset",
    "sampling_weights",
    "strata",
    "cluster",
    "order",
)
FAMILY_OPTIONS = (
    "event",
    "reference",
    "levels",
    "nonproportional",
    "theta",
    "variance_power",
    "horizon",
    "ties",
    "weights",
    "trials",
    "exposure",
    "class_weight",
)
_NAME_LISTS = (*COLUMN_LISTS, "focus", "checks", "levels", "nonproportional")


@dataclass(frozen=True)
class Spec:
    formula: str | None = None
    target: str | None = None
    predictors: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    focus: tuple[str, ...] = ()
    """The predictors whose effects are the question."""
    purpose: str | None = None
    family: str | None = None
    event: object = None
    reference: object = None
    levels: tuple[str, ...] | None = None
    nonproportional: tuple[str, ...] = ()
    theta: float | None = None
    variance_power: float | None = None
    ties: str | None = None
    """For a Cox model; by default Efron's method."""
    horizon: float | None = None
    """For a time to an event, the time by which risks are stated."""
    weights: str | None = None
    frequencies: str | None = None
    trials: str | None = None
    exposure: str | None = None
    offset: str | None = None
    sampling_weights: str | None = None
    weight_cap: float | None = None
    """The most that a sampling weight may be, as a multiple of their mean."""
    strata: str | None = None
    cluster: str | None = None
    second_cluster: str | None = None
    """Given as the second of a list in `cluster`."""
    order: str | None = None
    checks: tuple[str, ...] | None = None
    seed: int = 0
    covariance: str | None = None
    """By default what the design calls for."""
    estimator: str = "ml"
    reml: bool = True
    """Whether a linear mixed model's variances maximise the restricted likelihood."""
    missing: str = "drop"
    auxiliary: tuple[str, ...] = ()
    """Columns that only help to impute."""
    repeated_rows: str = "keep"
    drop_rows: tuple[Any, ...] = ()
    drop_positions: tuple[int, ...] = ()
    select: str | None = None
    direction: str = "both"
    selected: bool = False
    """Whether the formula came from an earlier selection on these data."""
    mended: bool = False
    """Whether the formula or the family came from mending on these data."""
    class_weight: Any = None
    """'balanced', or a weight for each class's label, as a scikit-learn model was given."""
    labels: Mapping[str, str] | None = None
    """What tables and figures call each column."""
    row_labels: bool = False
    """Whether a report may name rows by their labels."""

    @classmethod
    def of(cls, **keywords: Any) -> "Spec":
        """Validates keywords. None means the default, and a lone name stands for a list of one."""
        known = [field.name for field in fields(cls) if field.name != "second_cluster"]
        given: dict[str, Any] = {}
        if isinstance(clusters := keywords.get("cluster"), list | tuple):
            if not 1 <= len(set(clusters)) == len(clusters) <= 2:
                raise DiagnosticsError("`cluster` takes the name of one column, or a list of two different ones.")
            keywords["cluster"], given["second_cluster"] = clusters[0], str(clusters[1]) if clusters[1:] else None
        for name, value in keywords.items():
            if name not in known:
                raise unknown("keyword", name, known)
            if value is None:
                continue
            if name in (*_NAME_LISTS, "drop_rows", "drop_positions"):
                value = (value,) if isinstance(value, str) or not hasattr(value, "__iter__") else tuple(value)
            if name in _NAME_LISTS:
                value = tuple(dict.fromkeys(map(label if name == "levels" else str, value)))
            if name in ("target", *COLUMN_ROLES):
                if hasattr(value, "__len__") and not isinstance(value, str | tuple):
                    raise DiagnosticsError(f"`{name}` takes the name of one column, not a {type(value).__name__}.")
                value = str(value)
            if name in CHOICES and value not in CHOICES[name]:
                raise unknown(name if name == "purpose" else f"{name} method", value, CHOICES[name])
            if name == "class_weight" and value != "balanced":
                if not isinstance(value, Mapping) or not all(
                    isinstance(w, Real) and float(w) > 0 for w in value.values()
                ):
                    raise DiagnosticsError(
                        f"`class_weight` is 'balanced', or a weight above 0 by class; got {value!r}."
                    )
                value = {label(level): float(weight) for level, weight in value.items()}
            if name == "labels":
                if not isinstance(value, Mapping):
                    raise DiagnosticsError("`labels` is a dictionary from columns to their labels.")
                value = {str(column): str(text) for column, text in value.items()} or None
            if name in ("theta", "variance_power", "weight_cap", "horizon") and not isinstance(value, Real):
                raise DiagnosticsError(f"`{name}` is a number, not {value!r}.")
            if name == "seed" and not (hasattr(value, "__index__") and 0 <= value < 2**32):
                raise DiagnosticsError(f"`seed` must be a whole number from 0 to 2³² − 1, not {value!r}.")
            given[name] = value
        if given.get("focus") and given.get("purpose") == "predict":
            raise DiagnosticsError("A `focus` is an effect to explain, so it does not go with purpose='predict'.")
        return cls(**given)

    @property
    def explains(self) -> bool:
        """Whether only the effects matter. With no purpose, predictions matter too."""
        return bool(self.focus) or self.purpose == "explain"

    @property
    def predicts(self) -> bool:
        return self.purpose == "predict"

    @property
    def roles(self) -> dict[str, str]:
        """The columns that serve as weights, clusters, the order and so on, each with its role."""
        roles = {name: role for role in COLUMN_ROLES if (name := getattr(self, role))}
        return {self.second_cluster: "cluster"} | roles if self.second_cluster else roles

    @property
    def is_survey(self) -> bool:
        return bool(self.sampling_weights or self.strata)

    def keywords(self) -> dict[str, Any]:
        """The keywords of `diagnose` that differ from their defaults."""
        given = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}
        if second := given.pop("second_cluster", None):
            given["cluster"] = (self.cluster, second)
        return given

    def changed(self, **changes: Any) -> "Spec":
        keywords = self.keywords()
        if changes.get("formula"):
            keywords.pop("target", None)
            keywords.pop("predictors", None)
            if keywords.pop("select", None):
                keywords["selected"] = True
        elif changes.get("target"):
            keywords.pop("formula", None)
        return Spec.of(**(keywords | changes))
