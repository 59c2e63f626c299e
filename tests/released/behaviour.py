"""What a stored file computes, seen through the public names alone, so any release can be asked."""

import math
from collections import deque
from dataclasses import asdict
from zlib import crc32

import msgspec
import numpy as np

import plantfit

SHOWN = 40  # Samples kept of each run


def rc(x, u):
    return [(u - x[0]) / 0.1]


def heater(x, u):
    return [(x[1] - x[0]) / 6, (22 + 0.9 * u - x[1]) / 60]


def motor(x, u):
    return [x[1], (2 * math.copysign(max(abs(u) - 1.2, 0), u) - x[1]) / 0.08]


# The derivative, the first state, the dead time, two setpoints, and how long each lasts
PLANTS = {
    "rc": (rc, [0.0], 0, (1.0, 2.0), 0.6),
    "heater": (heater, [22.0, 22.0], 4, (45.0, 40.0), 250),
    "motor": (motor, [0.0, 0.0], 0, (1.0, -0.5), 1.5),
}


def thinned(values):
    values = np.asarray(values, dtype=float)
    return values[np.linspace(0, len(values) - 1, SHOWN).astype(int)].tolist()


def steps(low, high):
    shares = 0.5, 1.0, 0.0, 0.8, 0.45, 0.1, 0.6, 0.3
    return np.repeat([low + share * (high - low) for share in shares], 40)


def of_record(path):
    record = plantfit.read(path)
    columns = {"u": record.u, "y": record.y, **record.extras}
    return {
        "period": record.period,
        "channels": [record.input.label, record.output.label],
        "shapes": {name: list(column.shape) for name, column in columns.items()},
        "checksums": {name: crc32(repr(c.tolist()).encode()) for name, c in columns.items()},
        "info": dict(record.info),
        "findings": [asdict(finding) for finding in record.findings],
    }


def of_model(path):
    model = plantfit.load(path)
    u, evidence = steps(*model.input_range), model.evidence
    free_run = model.simulate(u)
    seen = {
        "period": model.period,
        "channels": [model.input.label, model.output.label],
        "delay": model.delay,
        "regions": len(model.regions),
        "evidence": [evidence.method, evidence.fit_percent, evidence.rmse, evidence.noise],
        "poor": evidence.poor,
        "findings": [asdict(finding) for finding in evidence.findings],
        "free run": thinned(free_run),
        "free run from y0": thinned(model.simulate(u[100:], free_run[100:150])),
        "kernel run": thinned(plantfit.compile_table(model).simulate(u)),
    }
    if len(model.regions) == 1:
        physical = model.physical()
        seen |= {
            "a": model.a.tolist(),
            "b": model.b.tolist(),
            "offset": model.offset,
            "gain": model.gain(),
            "response": np.abs(model.frequency_response([0.01 / model.period])).tolist(),
            "physical": {name: quantity.value for name, quantity in physical.items()},
            "standard errors": {name: quantity.error for name, quantity in physical.items()},
        }
    return seen


def closed_loop(step, period, plant):
    """`step(setpoint, measured)` gives the drive for a healthy plant, through two setpoints."""
    derivative, state, dead_time, setpoints, every = PLANTS[plant]
    on_the_way, rows = deque([0.0] * round(dead_time / period)), []
    for setpoint in np.repeat(setpoints, round(every / period)).tolist():
        on_the_way.append(step(setpoint, state[0]))
        rows.append((on_the_way[-1], state[0]))
        drive = on_the_way.popleft()
        for _ in range(10):
            slopes = derivative(state, drive)
            state = [x + period / 10 * slope for x, slope in zip(state, slopes, strict=True)]
    drives, outputs = zip(*rows, strict=True)
    return {"drive": thinned(drives), "output": thinned(outputs)}


def loop_on_kernel(table, plant):
    run = table.start()
    run["drive"] = 0.0

    def step(setpoint, measured):
        run["setpoint"], run["measured"] = setpoint, measured
        assert not run.step(), "a healthy loop ended in a fault"
        return run["drive"]

    return closed_loop(step, table.period, plant)


def of_controller(path):
    controller = plantfit.load_controller(path)
    loop = loop_on_kernel(plantfit.compile_table(controller), path.name.split("-")[0])
    return {"summary": controller.summary(), "regions": len(controller.model.regions), **loop}


def of_table(path):
    table = plantfit.load_table(path)
    seen = {"kind": table.kind, "period": table.period, "size": table.size}
    if table.kind == "controller":
        return seen | loop_on_kernel(table, path.name.split("-")[0])
    if table.kind == "model":
        return seen | {"output": thinned(table.simulate(steps(-6, 6)))}
    run, predictions, measured = table.start(), [], 0.0
    for drive in steps(0.5, 2.5):
        run["dither"], run["measured"] = drive, measured
        assert not run.step()
        predictions.append(run["prediction"])
        measured += 0.05 * (run["drive"] - measured)
    return seen | {"output": thinned(predictions)}


def of_rig(path):
    return msgspec.to_builtins(plantfit.load_rig(path))


KINDS = {
    ".csv": of_record,
    ".model.json": of_model,
    ".controller.json": of_controller,
    ".table": of_table,
    ".toml": of_rig,
}


def behaviour(path):
    return KINDS["".join(path.suffixes)](path)
