"""One model's PID, as each of the usual implementations takes it."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from plantfit.control.controller import Controller
from plantfit.control.simulation import Runner, simulate_loop
from plantfit.control.specification import checked_range
from plantfit.errors import DesignError
from plantfit.models.model import Model, require_siso
from plantfit.pid.law import Form, Gains, RunningPid
from plantfit.pid.plants import Motor, local_plants, motor_constants
from plantfit.pid.search import LOAD, Found, Search
from plantfit.units import amount, is_temperature, time_text

_FAHRENHEIT = re.compile(r"(°|deg ?|\()F\b|fahrenheit", re.IGNORECASE)

# Neither library filters the derivative. simple-pid's other weight cannot reach a far setpoint.
_ARDUINO = Form(filter=0.0, weights=(0.0, 1.0), clamps=True)
_SIMPLE_PID = Form(filter=0.0, weights=(1.0,), clamps=True)
# Klipper reads every 0.3 s, applies the power as much later, and divides its gains by 255.
_KLIPPER_PERIOD, _KLIPPER_SMOOTHING, _KLIPPER_SCALE = 0.3, 1.0, 255


@dataclass(frozen=True)
class Pid:
    """The best PID for a model. `print` it for every form.

    Attributes:
        gains: `kp`, `ki` and `kd` in parallel form, in the model's units and seconds, with the
            derivative's `filter` time, the `setpoint_weight` and the `period`.
        sensitivity_peak: The largest of the sensitivity and the closed loop's gain, over the
            model's operating points.
        drive_noise: The drive's standard deviation, in its unit.
        known_to_hertz: Where the data's knowledge of the plant ends, if that limits the gains.
        limits: The drive's.
        libraries: By name, the settings for "arduino", "simple_pid" and a heater's "klipper". Each
            is the best that that library's own law allows.
        motor: The feedforward constants `ks`, `kv`, `ka` and `kg`, for a motor.
        error_ratios: The PID's error over that of plantfit's own controller, for a "step" and a
            "load" on the model; empty if there is no such controller.
    """

    model: Model
    gains: Gains
    sensitivity_peak: float
    drive_noise: float
    known_to_hertz: float | None
    limits: tuple[float, float]
    libraries: dict[str, dict[str, Any]]
    motor: Motor | None
    error_ratios: dict[str, float]

    @property
    def isa(self) -> dict[str, float | None]:
        """K, Ti, Td and N of K (1 + 1 / (Ti s) + Td s / (1 + Td s / N)), with times in seconds."""
        gains = self.gains
        derivative = gains.kd / gains.kp
        ratio = derivative / gains.filter if gains.filter else None
        return {"K": gains.kp, "Ti": gains.kp / gains.ki, "Td": derivative, "N": ratio}

    def summary(self) -> dict[str, Any]:
        """As plain JSON values."""
        gains = asdict(self.gains)
        return {
            **{name + "_s" * (name in ("filter", "period")): v for name, v in gains.items()},
            "isa": self.isa,
            **{name: getattr(self, name) for name in ("sensitivity_peak", "drive_noise", "limits")},
            **self.libraries,
            "known_to_hertz": self.known_to_hertz,
            "motor": self.motor and asdict(self.motor),
            "error_ratios": self.error_ratios,
        }

    def __str__(self) -> str:
        model, gains, (low, high) = self.model, self.gains, self.limits
        guessed = not model.input_limits and self.limits == model.input_range
        isa = ", ".join(
            f"{name} {amount(v, 's' * (name[0] == 'T'), 4)}" for name, v in self.isa.items()
        )
        lines = [
            f"PID of {model.output.label} by {model.input.label}, every {time_text(gains.period)}",
            f"  parallel    kp {gains.kp:.4g}, ki {gains.ki:.4g} /s, kd {gains.kd:.4g} s",
            f"  ISA         {isa}",
            f"  derivative  of the measurement, through a filter of {time_text(gains.filter)}"
            if gains.kd
            else "  derivative  none: a PI is best here",
            f"  weight      {gains.setpoint_weight:.2f} of the setpoint in the proportional term",
            f"  drive       {low:g} to {high:g}, where the integral must stop"
            + " (only what the data covered: give --limits)" * guessed,
            f"  noise       {amount(self.drive_noise, model.input.unit, 2)} RMS in the drive",
            f"  robustness  a sensitivity peak of {self.sensitivity_peak:.2f}",
        ]
        if model.output_range and not self.motor:
            ends = " to ".join(amount(end, model.output.unit) for end in model.output_range)
            lines.append(f"  checked     from {ends}, where the data went")
        if self.known_to_hertz:
            lines.append(
                f"  held back   by data that show little above {self.known_to_hertz:.2g} Hz; "
                "record quicker changes of the input for a quicker PID"
            )
        if self.motor:
            terms = (
                f"k{name[1].upper()} {value:.4g}" for name, value in asdict(self.motor).items()
            )
            lines.append(f"  motor       {', '.join(terms)}")
        return "\n".join([*lines, *_snippets(self), "", _comparison(self.error_ratios)])


def best_pid(
    model: Model,
    controller: tuple[Controller, Runner] | None,
    peak: float | None = None,
    limits: tuple[float, float] | None = None,
) -> Pid:
    """`controller` is plantfit's own, and its table started, to compare with."""
    limits = drive_limits(model, limits)
    plants = local_plants(model)
    search = Search(model, plants, limits)
    peak = peak or search.usual_peak()
    found = search.best(Form(), peak)
    ratios = _error_ratios(*controller, RunningPid(found.gains, limits)) if controller else {}
    libraries = _libraries(model, search, max(peak, found.sensitivity_peak), limits)
    figures = found.gains, found.sensitivity_peak, found.drive_noise, found.known_to_hertz
    return Pid(model, *figures, limits, libraries, motor_constants(model, plants[0]), ratios)


def drive_limits(model: Model, given: tuple[float, float] | None) -> tuple[float, float]:
    require_siso(model, "a PID")
    low, high = model.input_range
    percent = (0, 100) if model.input.unit == "%" and 0 <= low < high <= 100 else None
    return checked_range("limits", given or model.input_limits or percent or model.input_range)


def _libraries(
    model: Model, search: Search, peak: float, limits: tuple[float, float]
) -> dict[str, dict[str, Any]]:
    def best(form: Form) -> Found:
        found = search.best(form, peak)
        if found.sensitivity_peak > 1.25 * peak:
            raise DesignError("this form is not robust enough")
        return found

    def numbers(found: Found, scale: float = 1.0) -> dict[str, Any]:
        gains = found.gains
        named = {"Kp": gains.kp * scale, "Ki": gains.ki * scale, "Kd": gains.kd * scale}
        return named | {"sensitivity_peak": found.sensitivity_peak}

    libraries, milliseconds = {}, round(1000 * model.period)
    with suppress(DesignError):
        if abs(milliseconds / 1000 / model.period - 1) < 0.1:
            found = best(_ARDUINO)
            libraries["arduino"] = numbers(found, np.sign(found.gains.kp)) | {
                "POn": "P_ON_E" if found.gains.setpoint_weight else "P_ON_M",
                "direction": "DIRECT" if found.gains.kp > 0 else "REVERSE",
                "sample_time_ms": milliseconds,
            }
    with suppress(DesignError):
        libraries["simple_pid"] = numbers(best(_SIMPLE_PID)) | {"sample_time": model.period}
    label = model.output.label
    if is_temperature(label) and not _FAHRENHEIT.search(label) and limits[0] >= 0:
        delay = _KLIPPER_PERIOD + max(0.0, _KLIPPER_PERIOD - model.period) / 2
        with suppress(DesignError):
            found = best(Form(_KLIPPER_SMOOTHING, (1.0,), delay=delay))
            if found.gains.kp > 0:
                settings = numbers(found, _KLIPPER_SCALE / limits[1])
                libraries["klipper"] = settings | {"full_power": limits[1]}
    return libraries


def _error_ratios(controller: Controller, table: Runner, pid: Runner) -> dict[str, float]:
    """Over the step that the design checked, and then a load towards the middle of the drive."""
    step, asked = controller.predicted, controller.specification
    hold = min(round(4 * asked.settling / controller.period) + 10, 100_000)
    side = np.sign(step.peak_drive - np.mean(asked.limits)) or 1.0
    load = np.repeat([0.0, side * LOAD * np.ptp(asked.limits)], hold)
    errors = []
    for runner in (pid, table):
        setpoints = np.full(2 * hold, step.target)
        try:
            run = simulate_loop(runner, controller.model, setpoints, start=step.start, load=load)
        except DesignError:
            return {}
        errors.append(abs(run.y - step.target).reshape(2, -1).sum(axis=1))
    return dict(zip(("step", "load"), (errors[0] / errors[1]).tolist(), strict=True))


def _comparison(ratios: dict[str, float]) -> str:
    if not ratios:
        return "`plantfit design` has no controller for this model to compare with."
    return (
        f"On the model, this PID's error is {ratios['step']:.2g} times that of `plantfit design`'s "
        f"default controller after a step, and {ratios['load']:.2g} times after a load."
    )


def _snippets(pid: Pid) -> list[str]:
    lines, (low, high) = [], pid.limits
    for name, each in pid.libraries.items():
        gains = ", ".join(f"{each[key]:.4g}" for key in ("Kp", "Ki", "Kd"))
        if name == "arduino":
            modes, limits = f"{each['POn']}, {each['direction']}", f"{low:g}, {high:g}"
            lines += [
                "\nArduino's PID library, which has no filter:",
                f"  PID pid(&input, &output, &setpoint, {gains}, {modes});",
                f"  pid.SetSampleTime({each['sample_time_ms']}); pid.SetOutputLimits({limits});",
            ]
        elif name == "simple_pid":
            settings = f"sample_time={each['sample_time']:g}, output_limits=({low:g}, {high:g})"
            lines += ["\nsimple-pid, which has no filter or weight:", f"  PID({gains}, {settings})"]
        else:
            lines.append(f"\nKlipper, if {high:g} is full power (or else give --limits):")
            lines += [f"  pid_{key}: {each[key]:.4g}" for key in ("Kp", "Ki", "Kd")]
    return lines
