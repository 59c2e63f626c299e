"""The arm, motor and heater on the emulated board, with models from its own recordings.

python tools/benchmarks/reference_task.py [--seeds 5]
"""

import argparse
from dataclasses import astuple, replace

import numpy as np
from emulated_truth import true_run
from scipy.optimize import minimize

import plantfit
from plantfit.arrays import Floats
from plantfit.control.controller import Controller
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.metrics import StepMetrics, step_metrics, tracking_rmse
from plantfit.control.pid import Pid, fitted_feedforward, matching_pid, pid_program
from plantfit.emulator.plant import Plant
from plantfit.emulator.plants import arm, geared_motor, heater
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.tables.checked import Compilable
from plantfit.workflow.demonstration import REFERENCE_DESIGN, REFERENCE_STEPS

PASSES = 4
Trial = tuple[StepMetrics, float, float]


def identified(plant: str, seed: int) -> Model:
    with plantfit.connect(f"emulator:{plant}?seed={seed}") as board:
        model: Model = plantfit.fit(plantfit.record(board, seed=seed))
    return model


def task(
    controller: Compilable, plant: Plant | None = None, passes: int = 1
) -> tuple[Record, list[float]]:
    """The record, and each pass's tracking error."""
    with plantfit.connect(plant or arm()) as board:
        steps = {**REFERENCE_STEPS, "setpoint": REFERENCE_STEPS["setpoint"] * passes}
        record = true_run(board, controller, **steps)
    each = zip(
        np.split(record.y, passes), np.split(record.extras["reference"], passes), strict=True
    )
    return record, [tracking_rmse(*pair) for pair in each]


def best_pid(controller: Controller) -> Pid:
    """The PID that tracks best on the linear model at the controller's sensitivity peak."""
    plant, period = controller.inverse.plant, controller.period
    grid = frequency_grid(plant, controller.feedback.bandwidth)
    own = Loop(plant, controller.feedback.law, grid)
    steps = abs(controller.response.reference.response(grid) / np.expm1(1j * grid)) ** 2

    def cost(logs: Floats) -> float:
        loop = Loop(plant, Pid(*np.exp(logs)).law(period), grid)
        excess = max(loop.peak / own.peak - 1, 0)
        error = np.trapezoid(abs(loop.sensitivity) ** 2 * steps, grid)
        error += (0.04 * loop.load_error) ** 2  # Friction, as a load of 4% of the drive
        return float(np.log(error) + 300 * excess + 1e3 * (not loop.stable))

    logs = np.log(astuple(matching_pid(controller)))
    bounds = [(log - 7, log + 7) for log in logs]
    for _ in range(4):
        logs = minimize(cost, logs, method="Nelder-Mead", bounds=bounds).x
    return Pid(*np.exp(logs))


def contest(model: Model) -> dict[str, float]:
    controller = plantfit.design(model, **REFERENCE_DESIGN)
    record, (ours,) = task(controller)
    # Fitted on the task itself, which suits it better than the recording's higher speeds do.
    feedforward = fitted_feedforward(record)
    rivals = {
        "PID": pid_program(controller),
        "PID with kS, kV, kA": pid_program(controller, feedforward=feedforward),
        "best PID, same peak": pid_program(controller, best_pid(controller)),
    }
    return {"plantfit": ours} | {name: task(rival)[1][0] for name, rival in rivals.items()}


def doubled_inertia(model: Model, rest: int = 0) -> list[float]:
    """Errors in the last pass without and with adaptation, and in one more after `rest` seconds."""
    fixed, adapting = (plantfit.design(model, **REFERENCE_DESIGN, adapt=a) for a in (False, True))
    errors = [task(each, arm(inertia=2), PASSES)[1][-1] for each in (fixed, adapting)]
    if rest:
        # The same passes, then a long rest, then one more pass: drift would show in that one.
        one = REFERENCE_STEPS["setpoint"]
        with plantfit.connect(arm(inertia=2)) as board:
            steps = one * PASSES + one[-1:] * rest + one
            record = true_run(board, adapting, setpoint=steps, every=1.0)
        errors.append(tracking_rmse(record.y[-6000:], record.extras["reference"][-6000:]))
    return errors


def step_and_load(
    model: Model, plant: Plant, loaded: Plant, settling: float, setpoints: list[float]
) -> Trial:
    """The last step's metrics, and the largest and the lasting error after a step of load."""
    controller = plantfit.design(model, settling=settling)
    hold = 4 * settling
    with plantfit.connect(plant) as board:
        emulator = board.link.port.emulator
        when = emulator.time + hold * (len(setpoints) + 0.2)
        emulator.events.append((when, lambda: setattr(emulator.wiring.motion, "plant", loaded)))
        record = true_run(board, controller, setpoint=setpoints + setpoints[-1:] * 3, every=hold)
    end = round(hold * len(setpoints) / record.period)
    extras = {name: column[:end] for name, column in record.extras.items()}
    step = step_metrics(replace(record, u=record.u[:end], y=record.y[:end], extras=extras))[-1]
    return step, abs(record.y[end:] - step.target).max(), step_metrics(record)[-1].steady_error


def motor_trial(seed: int) -> Trial:
    return step_and_load(
        identified("motor", seed), geared_motor(), geared_motor(load=2), 0.5, [0, 1]
    )


def heater_trial(seed: int) -> Trial:
    return step_and_load(identified("heater", seed), heater(), heater(ambient=12), 60, [35, 45])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    for seed in range(1, parser.parse_args().seeds + 1):
        model = identified("arm", seed)
        errors = contest(model)
        print(f"Seed {seed}: arm, {len(model.regions)} regions; RMS error in rad (emulated)")
        for name, error in errors.items():
            print(f"  {name:30} {error:.5f}  x {error / errors['plantfit']:.1f}")
        fixed, adapted, rested = doubled_inertia(model, rest=120)
        print(
            f"  inertia doubled, pass {PASSES}: fixed {fixed:.5f}, adapting {adapted:.5f} "
            f"(x {fixed / adapted:.0f}), after 2 min at rest {rested:.5f}"
        )
        for name, trial in (("motor, 0.5 s", motor_trial), ("heater, 60 s", heater_trial)):
            step, dip, steady = trial(seed)
            print(
                f"  {name}: settling {step.settling or np.inf:.3g} s, "
                f"overshoot {step.overshoot:.2f}%; "
                f"a load step costs {dip:.2g} and leaves {steady:.1g}",
                flush=True,
            )


if __name__ == "__main__":
    main()
