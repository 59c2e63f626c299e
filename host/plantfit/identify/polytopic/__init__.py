"""The default method's nonlinear stage: a tree of regions, grown on simulation error."""

from plantfit.identify.polytopic.balance import SLIDING_DELAY, slides
from plantfit.identify.polytopic.growth import grow

__all__ = ["SLIDING_DELAY", "grow", "slides"]
