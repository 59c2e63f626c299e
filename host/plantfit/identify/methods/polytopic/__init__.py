"""The default method's nonlinear stage: a tree of regions, grown on simulation error."""
