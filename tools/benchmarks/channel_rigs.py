"""Tuned rigs of several channels, and their linked tables run between the emulator's converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import plantfit
from plantfit.arrays import Floats
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.emulator.plant import Plant
from plantfit.emulator.wiring import Wiring
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.tables.linking import Plan, link
from plantfit.tables.native.host import stepper
from plantfit.viper import Memory
from plantfit_wire import faults, layout

BLOWERS_RIG = """
period = "1ms"
experiment = {hold = "10ms", duration = "4s", range = [0.3, 2.4], centre = 1.7, amplitude = 0.7}
""" + "".join(
    f'[[sensor]]\nname = "y{k}"\nkind = "adc"\npin = {25 + k}\nmax = 3.2\nvalid = [-0.1, 3.25]\n'
    f'keep = [0, 2.8]\n[[drive]]\nname = "u{k}"\nkind = "pwm"\npin = {k - 1}\nrange = [0, 3.3]\n'
    for k in (1, 2)
)


def _blown(x: Sequence[float], u: Sequence[float]) -> Sequence[float]:
    """Two coupled lags, whose drives act by their cubes."""
    first, second = (volts**3 / 8 for volts in u)
    return 30 * (first + 0.3 * second - x[0]), 20 * (second + 0.3 * first - x[1])


BLOWERS = Plant(_blown, (0.0, 0.0), lambda x: x, step=0.001, noise=0.002)


def tuned(plant: Plant, rig: Rig, folder: Path) -> Any:
    """From an unattended `tune`, unless the folder holds its controller already."""
    if not (folder / "controller.json").exists():
        result = plantfit.tune(plant, folder, rig=rig)
        print(f"{folder.name}: tuned, {'verified' if result.verified else 'NOT verified'}")
    return plantfit.load_controller(folder / "controller.json")


@dataclass(frozen=True)
class Trace:
    """Ticks by sensors, and by drives. `truth` is the plant's own output."""

    truth: Floats
    drives: Floats
    fault: str | None


class Loop:
    """The table that a board gets, on its kernel. Only the link and the timer are left out."""

    def __init__(
        self, plant: Plant, rig: Rig, controller: MultivariableController, seed: int = 0
    ) -> None:
        self.wiring, self.period, self._rig = Wiring(plant, rig, seed), controller.period, rig
        self._table = table = link(plantfit.compile_table(controller), rig, Plan())
        memory = Memory(table.content)
        self._words, self._step = (
            memoryview(memory)[: table.size // 4 * 4].cast("i"),
            stepper(memory),
        )
        self._shifts = [30 - loop.raw_bits for loop in rig.loops]
        self.ticks = 0

    def hold(
        self, setpoints: dict[str, float], time: float, each_tick: Callable[[float], Any] = id
    ) -> Trace:
        """Run for that many seconds. After a fault the drives are safe."""
        wiring, words, rig, ports = self.wiring, self._words, self._rig, self._table.ports
        for name, value in setpoints.items():
            words[ports[f"setpoint {name}"].place] = ports[f"setpoint {name}"].word(value)
        truths: list[Any] = []
        drives, fault = [], 0
        while len(truths) * self.period < time and not fault:
            now = self.ticks * self.period
            each_tick(now)
            truths.append(wiring.output(now))
            for index, sensor in enumerate(rig.sensors):
                if isinstance(sensor, parts.Encoder):
                    raw = wiring.read_encoder(sensor.pins, now) + (1 << 23)
                else:
                    assert not isinstance(sensor, parts.ModuleSensor)
                    raw = sum(wiring.read_adc(sensor.pin, now) for _ in range(sensor.oversample))
                words[layout.RAWS + index] = raw << self._shifts[index]
            fault = self._step()
            levels = words[layout.LEVELS : layout.LEVELS + len(rig.drives)]
            drives.append(
                [
                    drive.safe_value if fault else drive.value(level >> layout.LEVEL_SHIFT)
                    for drive, level in zip(rig.drives, levels, strict=True)
                ]
            )
            wiring.apply(drives[-1])
            self.ticks += 1
        truth = np.reshape(truths, (len(drives), -1))
        return Trace(truth, np.array(drives), faults.NAMES[fault] if fault else None)
