"""Writes a release's files from simulated plants, and what they compute.

    python tests/released/write.py FOLDER

Run it once, with the release installed. The files of earlier releases are never written again.
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from behaviour import behaviour

import plantfit
from plantfit.control.tracking import tracking_program
from plantfit.json_values import to_json_values

RELAY_RIG = """\
plant = "heater"
period = "1s"
sensor = { kind = "adc", pin = 27, unit = "C", calibration = [[0, -50], [1, 50], [3.3, 280]] }
drive = { kind = "relay", pin = 4, window = 5.0, invert = true, range = [0, 100], max = 80 }
limits = { min = 5, max = 120, max_speed = 4 }
"""
SPEED_RIG = """\
plant = "motor"
period = "100Hz"
sensor = { kind = "encoder", pin_a = 2, pin_b = 3, counts_per_turn = 48, unit = "rpm", reverse = true }
drive = { kind = "bridge_dir", pin = 0, direction_pin = 1, frequency = 5000, range = [-24, 24] }
experiment = { signal = "multilevel", centre = 2, amplitude = 9, hold = 0.1, duration = "30s" }
"""  # noqa: E501


def write_rigs():
    for name in ("rc", "motor", "heater", "arm", "msd", "generic"):
        plantfit.init(name, path=f"{name}.toml")
    plantfit.init("heater", "esp32", "heater-esp32.toml")
    plantfit.init("motor", "stm32", "motor-stm32.toml")
    Path("relay.toml").write_text(RELAY_RIG)
    Path("speed.toml").write_text(SPEED_RIG)


def board(plant):
    return plantfit.connect(plantfit.emulate(plant, plantfit.load_rig(f"{plant}.toml")))


def write_models():
    plantfit.record(board("rc"), samples=300, out="rc-recorded.csv")
    rc = plantfit.read("rc-recorded.csv")
    gap = np.where(np.arange(60) // 5 == 4, np.nan, rc.y[:60])
    channels = plantfit.Channel("=drive, 1", "V"), plantfit.Channel("Füllstand", "µm")
    plantfit.Record(rc.u[:60], gap, 0.25, *channels, {"fan": rc.u[60:120]}).save("gap.csv")
    models = {
        "rc-linear": plantfit.fit(rc, "linear"),
        "rc-arx": plantfit.fit(rc, "arx", na=2, nb=2),
        "heater-delay": plantfit.fit(plantfit.record(board("heater")), "linear"),
        "motor-polytopic": plantfit.fit(plantfit.record(board("motor"))),
        "direct-term": replace(plantfit.from_continuous([1, 2, 9], [1, 1, 4], 0.05), d=3.0),
    }
    for name, model in models.items():
        model.save(f"{name}.model.json")
    return models


def write_controllers(models):
    rc, heater, motor = models["rc-linear"], models["heater-delay"], models["motor-polytopic"]
    controllers = {
        "rc-plain": plantfit.design(rc, settling=0.3),
        "rc-reference": plantfit.design(rc, reference=([1], [0.005, 0.12, 1]), rate_limit=60),
        "heater-plain": plantfit.design(heater),
        "heater-trip": plantfit.design(heater, trip=5),
        "motor-plain": plantfit.design(motor, settling=0.6, overshoot=2),
        "motor-adapt": plantfit.design(motor, settling=0.6, adapt=True),
    }
    for name, controller in controllers.items():
        controller.save(f"{name}.controller.json")
    for name in ("rc-plain", "heater-trip", "motor-adapt"):
        plantfit.compile_table(controllers[name]).save(f"{name}.table")
    for plant, setpoint in (("rc", 1.5), ("heater", 45), ("motor", 2)):
        controller = controllers[f"{plant}-plain"]
        stored = plantfit.upload(board(plant), controller, standalone=True, setpoint=setpoint)
        stored.save(f"{plant}-linked.table")
    plantfit.compile_table(motor).save("motor-model.table")
    plantfit.compile_table(tracking_program(rc, trip=1)).save("rc-tracking.table")
    plantfit.run(board("rc"), controllers["rc-plain"], setpoint=[1, 2], every=0.6, out="rc-run.csv")


def main(folder):
    os.chdir(folder)
    write_rigs()
    write_controllers(write_models())
    computed = {path.name: to_json_values(behaviour(path)) for path in sorted(Path().iterdir())}
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in computed.items()]
    Path("computed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for plant in ("rc", "heater", "motor"):  # The copy in a board's flash
        Path(f"{plant}.rig").write_bytes(plantfit.load_rig(f"{plant}.toml").stored())


if __name__ == "__main__":
    main(sys.argv[1])
