from pathlib import Path
from typing import Any

import click

from plantfit.cli.boards import Listed, connected, port_option, rig_option, watching
from plantfit.cli.common import FILE, FREQUENCY, TIME, Outcome, command
from plantfit.errors import PlantfitError
from plantfit.storage import unused


@command
@port_option
@rig_option
@click.option("--periods", type=Listed(TIME), help="Sample periods, such as 83ms,0.5s,1s.")
@click.option("--amplitudes", type=Listed(click.FLOAT), help="Default: the rig's.")
@click.option("--frequencies", type=Listed(FREQUENCY), help="Measure a stepped sine instead.")
@click.option("--samples", type=int, default=42, show_default=True, help="Equations a fit.")
@click.option("--order", type=int, default=2, show_default=True, help="Of the ARX model.")
@click.option("--centre", "--center", type=float, help="The signal's middle.")
@click.option("--settle", type=TIME, help="Time for each sine's transient to die.")
@click.option("--model", type=FILE, help="Draw this model's curves beside the measurements.")
@click.option(
    "--out", "-o", type=FILE, help="The plot. Default: sweep.png, numbered if that exists."
)
def sweep(
    port: str | None, rig: Path | None, model: Path | None, out: Path | None, **given: Any
) -> Outcome:
    """Repeat the experiment over periods and amplitudes, or frequencies, and draw the result."""
    import plantfit
    from plantfit.report.drawing import picture_format, save_figure

    picture_format(out or "sweep.png")
    if bool(given["periods"]) == bool(given["frequencies"]):
        raise PlantfitError("Give either --periods, such as 0.1s,0.5s,1s, or --frequencies.")
    known = plantfit.load(model) if model else None
    with connected(port, rig) as board, watching() as watch:
        data, lines, figure = (_periods if given["periods"] else _sines)(board, watch, known, given)
    path = out or unused("sweep.png")
    save_figure(figure, path)
    return Outcome(data | {"plot": path}, "\n".join([*lines, f"The plot is in {path}."]))


def _periods(board: Any, watch: Any, model: Any, given: dict[str, Any]) -> Any:
    import plantfit
    from plantfit.workflow.sweeping import analytic_curves

    settings = {key: given[key] for key in ("samples", "order", "centre")}
    points = plantfit.sweep(
        board, given["periods"], given["amplitudes"] or [None], watch=watch, **settings
    )
    names = [f"a{i + 1}" for i in range(given["order"])] + [
        f"b{i}" for i in range(given["order"] + 1)
    ]
    lines = ["  period (s)  amplitude" + "".join(f"{name:>11}" for name in names)]
    for point in points:
        values = "".join(f"{value:11.5f}" for value in [*point.a[1:], *point.b])
        lines.append(
            f"{point.period:12.5g}{point.amplitude:11.4g}"
            + (f"  {point.problem}" if point.problem else values)
        )
    rows = [{"period_s": p.period, "amplitude": p.amplitude, "a": p.a, "b": p.b} for p in points]
    return {"points": rows}, lines, plantfit.sweep_figure(points, analytic_curves(points, model))


def _sines(board: Any, watch: Any, model: Any, given: dict[str, Any]) -> Any:
    import cmath
    import math

    import plantfit

    amplitudes = given["amplitudes"] or [None]
    if len(amplitudes) > 1:
        raise PlantfitError("A stepped sine takes one amplitude.")
    settings = {"settle": given["settle"], "centre": given["centre"], "amplitude": amplitudes[0]}
    sines = plantfit.stepped_sine(board, given["frequencies"], watch=watch, **settings)
    rows = [
        {"hertz": f, "gain": abs(g), "phase_deg": math.degrees(cmath.phase(g))} for f, g in sines
    ]
    lines = ["       hertz        gain   phase_deg"]
    lines += ["".join(f"{value:12.4g}" for value in row.values()) for row in rows]
    return {"points": rows}, lines, plantfit.response_figure(model, sines=sines)
