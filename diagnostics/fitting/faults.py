"""What a method of estimation can allow for."""

from enum import Enum, auto


class Fault(Enum):
    SPREAD = auto()
    DISPERSION = auto()
    SHAPE = auto()
    CLUSTERS = auto()
    CROSSED_CLUSTERS = auto()
    TIME = auto()
    TIME_IN_CLUSTERS = auto()
    SAMPLING = auto()
    """Rows were sampled with unequal chances."""
    KNOWN_SCALE = auto()
    """The dispersion is given, and is not what the residuals say."""
    SEPARATION = auto()
    COLLINEARITY = auto()
    SMALL_SAMPLE = auto()
    OUTLIERS = auto()


# Errors that allow for these follow from how the data were collected, so no remedy may give them up.
OF_THE_DESIGN = frozenset([Fault.CLUSTERS, Fault.CROSSED_CLUSTERS, Fault.TIME, Fault.TIME_IN_CLUSTERS, Fault.SAMPLING])
