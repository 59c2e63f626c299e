"""A short run of the campaign in tools/benchmarks/linear_accuracy.py."""

import runpy
from pathlib import Path

import pytest

CAMPAIGN = Path(__file__).parents[3] / "tools/benchmarks/linear_accuracy.py"


# In coloured noise even the oracle, which is told the structure, misses one plant in 40.
@pytest.mark.parametrize(("colour", "plants"), [(0, 8), (0.9, 16)])
def test_random_stable_plants(colour, plants):
    trial = runpy.run_path(str(CAMPAIGN))["trial"]
    found = [trial(1000 + seed, "linear", 1000, colour) for seed in range(plants)]
    assert all(each["stable"] for each in found)
    assert sum(each["error"] < 0.05 for each in found) >= plants * 7 / 8
    assert sum(each["covered"] for each in found) >= plants * 3 / 4
