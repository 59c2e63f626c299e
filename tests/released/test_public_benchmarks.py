"""The default fit on four public benchmarks: at most 10% worse than release 0.1.0."""

import numpy as np
import pytest
from benchmarks.nonlinear_accuracy import BENCHMARKS

import plantfit

# Free-run RMSE on each test split, in the data's own unit
RELEASED = {
    "wiener_hammerstein": [0.267e-3],
    "silverbox": [0.219e-3, 0.464e-3, 0.225e-3],
    "emps": [7.19e-3],
    "tanks": [0.253],
}


@pytest.mark.parametrize("name", RELEASED)
def test_the_default_fit_keeps_its_score(data, name):
    benchmark = BENCHMARKS[name](data)
    model, given = plantfit.fit(benchmark.training), benchmark.given
    for split, released in zip(benchmark.tests, RELEASED[name], strict=True):
        u, y = split.record.u, split.record.y
        error = (model.simulate(u, y[:given]) - y)[given:]
        assert np.sqrt(np.mean(error**2)) <= 1.1 * released, split.name
