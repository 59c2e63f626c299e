from pathlib import Path

import click

from plantfit.cli.common import FOLDER, Outcome, command, say
from plantfit.units import amount


@command
@click.argument("plant", default="arm")
@click.option("--out", "-o", type=FOLDER, help="Default: plantfit-demo, numbered if that exists.")
def demo(plant: str, out: Path | None) -> Outcome:
    """Record, fit, design, upload and run, on an emulated board.

    PLANT is arm (the default), motor, heater, rc, msd, tanks, beam, maglev, belt,
    mystery-N or FILE.py:FUNCTION. With several channels: two-heaters, hot-end, four-tanks,
    four-tanks-crossed, motor-current or pendulum.
    """
    import plantfit

    result = plantfit.demo(plant, out, say)
    if result.tuning:
        data = {"plant": plant, **result.tuning.summary()}
        return Outcome(data, f"\n{result.tuning}", failed=not data["verified"])
    model, unit = result.controller.model, result.run.output.unit
    data = {
        "plant": plant,
        "states": model.states,
        "regions": len(model.regions),
        "fit_percent": model.evidence.fit_percent,
        "tracking_rmse": result.tracking_rmse,
        "pid_tracking_rmse": result.pid_tracking_rmse,
        "samples_lost": result.samples_lost,
        "files": result.files,
    }
    rival = "no PID holds it with like margins"
    if result.pid_tracking_rmse is not None:
        rival = f"a PID with the same feedback has {result.pid_tracking_rmse:.3g}"
    text = (
        f"\n{model}\n\n{result.controller}\n\n"
        f"Tracking error on the emulated board: {amount(result.tracking_rmse, unit)} RMS; "
        f"{rival}.\n"
        f"Samples lost: {result.samples_lost}. See {result.files['plot']}, and the files beside it."
    )
    return Outcome(data, text)
