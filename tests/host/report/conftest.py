from dataclasses import replace

import numpy as np
import pytest

import hand_models
import plantfit
from plantfit.blocks.floating import FloatRun
from plantfit.control.simulation import simulate_loop


@pytest.fixture(scope="session")
def model():
    """y[k] = 0.9 y[k-1] + 0.5 u[k-1], with units."""
    channels = {"input": plantfit.Channel("power", "%"), "output": plantfit.Channel("heat", "K")}
    return hand_models.plant_p(**channels)


@pytest.fixture(scope="session")
def record_of():
    def make(model, samples=3000, hold=10, noise=0.01):
        rng = np.random.default_rng(1)
        u = np.repeat(rng.uniform(*model.input_range, samples // hold), hold)
        y = model.simulate(u) + rng.normal(0, noise, len(u))
        return plantfit.Record(u, y, model.period, model.input, model.output)

    return make


@pytest.fixture(scope="session")
def record(model, record_of):
    return record_of(model)


@pytest.fixture(scope="session")
def controller(model):
    return plantfit.design(model, settling=30)


@pytest.fixture(scope="session")
def run(controller):
    setpoints = np.repeat([2.0, 2.5, 2.0], 100)
    made = simulate_loop(FloatRun(controller.program()), controller.model, setpoints)
    asked = {"settling": 30, "overshoot": 0}
    info = {"kind": "controller", "design": controller.summary(), "asked": asked}
    return replace(made, info=info)
