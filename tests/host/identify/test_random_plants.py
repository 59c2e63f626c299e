"""A short run of the campaign in tools/benchmarks/linear_accuracy.py."""

import runpy
from pathlib import Path

import pytest

CAMPAIGN = Path(__file__).parents[3] / "tools/benchmarks/linear_accuracy.py"


# Noise in the plant's own band leaves some 50 independent samples, and so an error near 4%.
@pytest.mark.parametrize(("colour", "limit"), [(0, 0.05), (0.9, 0.1)])
def test_random_stable_plants(colour, limit):
    trial = runpy.run_path(str(CAMPAIGN))["trial"]
    found = [trial(seed, "linear", 1000, colour) for seed in range(1000, 1008)]
    assert all(each["stable"] for each in found)
    assert sum(each["error"] < limit for each in found) >= 7
    assert sum(each["covered"] for each in found) >= 6
