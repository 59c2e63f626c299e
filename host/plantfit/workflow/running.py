"""Running a controller, a model beside its plant, or a model as the plant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from plantfit.blocks.excitations import Excitation
from plantfit.control.controller import Controller
from plantfit.control.tracking import tracking_program
from plantfit.device.board import Board
from plantfit.errors import RigError
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.rigs.rig import DEFAULT_FILE
from plantfit.storage import PathLike, require_writable
from plantfit.tables.checked import Compilable, compile_table, loaded
from plantfit.tables.linking import Plan
from plantfit.tables.model_tables import require_one_loop
from plantfit.tables.table import Table
from plantfit.units import seconds
from plantfit.workflow.channels.plans import control_plan
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.recording import Time, record
from plantfit.workflow.session import Session, Watch, start
from plantfit.workflow.transfers import download

type Setpoints = float | Sequence[float] | Mapping[str, float | Sequence[float]] | None
SETTLING_TIMES_A_STEP = 3


def run(
    board: Where = None,
    controller: Compilable | None = None,
    *,
    setpoint: Setpoints = None,
    every: Time = None,
    duration: Time = None,
    rig: RigLike = None,
    out: PathLike | None = None,
    watch: Watch | None = None,
) -> Record:
    """Close the loop on the board. Times are seconds, or text such as "10ms".

    Args:
        board: An open board, or anything that `connect` takes.
        controller: A controller, its table or its file; by default the table stored on the board.
        setpoint: One value or a sequence, in the sensor's unit. Several outputs take theirs by
            name: {"T1": [40, 60], "T2": 45}.
        every: How long each setpoint of a sequence lasts. By default they share `duration`, or else
            each lasts three settling times.
        duration: Without it, one setpoint is held until Ctrl-C, or until `watch` stops it.
        rig: The rig or its file; by default as for `connect`.
        out: A record file, written as samples arrive.
        watch: Called many times a second with the running session.

    Returns:
        The run as a `Record`, for `judge`. A fault raises `FaultError`, with the record so far.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms")
    >>> run = plantfit.run("emulator:rc", controller, setpoint=[1, 2], every="1s")
    >>> round(float(run.y[-1]), 1)
    2.0
    """
    require_writable(out, reading=[controller, rig or DEFAULT_FILE])
    with opened(board, rig) as reached:
        source = _controller(reached, controller)
        table = compile_table(source)
        plan = _plan(table, setpoint, every, duration)
        design = source.summary() if hasattr(source, "summary") else None
        info: dict[str, Any] = {"design": design, "asked": table.description.get("design")}
        return Session(reached, table, plan, info).complete(out, watch)


def launch(
    board: Where = None,
    controller: Compilable | None = None,
    *,
    setpoint: Setpoints = None,
    every: Time = None,
    duration: Time = None,
    as_plant: bool = False,
    rig: RigLike = None,
) -> None:
    """Start a loop as `run` does, but return at once. Times are seconds, or text such as "10ms".

    The loop carries on without a host, under the board's watchdog, until `stop`.

    Args:
        board: An open board, or anything that `connect` takes.
        controller: A controller, its table or its file; by default the table stored on the board.
        setpoint: As for `run`, in the sensor's unit.
        every: How long each setpoint of a sequence lasts.
        duration: When to end by itself.
        as_plant: Run a model, given as `controller`, as `run_model` does.
        rig: The rig or its file; by default as for `connect`.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms")
    >>> with plantfit.connect("emulator:rc") as board:
    ...     plantfit.launch(board, controller, setpoint=1.5)
    ...     plantfit.stop(board).running
    True
    """
    with opened(board, rig) as reached:
        if as_plant:
            table = _model_table(download(reached) if controller is None else controller)
            plan = Plan(_samples(table, duration))
        else:
            table = compile_table(_controller(reached, controller))
            plan = _plan(table, setpoint, every, duration)
        start(reached, table, replace(plan, standalone=True))


def _controller(board: Board, given: Compilable | None) -> Compilable:
    source = download(board) if given is None else loaded(given)
    if isinstance(source, Model) or (isinstance(source, Table) and source.kind != "controller"):
        raise RigError(
            "That is a model, not a controller. Make one with `plantfit design`, or run the "
            "model beside its plant with --track, or in its place with --as-plant."
        )
    return source


def _model_table(model: Compilable) -> Table:
    table = compile_table(model)
    if table.kind != "model":
        raise RigError(
            "Only a model can stand in for its plant. Give the file from `plantfit fit`."
        )
    require_one_loop(table)
    return table


def _samples(table: Table, duration: Time) -> int:
    return max(1, round(seconds(duration) / table.period)) if duration else 0


def _plan(table: Table, setpoint: Setpoints, every: Time, duration: Time) -> Plan:
    samples = _samples(table, duration)
    if "drives" in table.description:
        return control_plan(table, setpoint, _samples(table, every) or None, samples)
    if isinstance(setpoint, Mapping):
        raise RigError("This controller has one loop, so its setpoint takes no name.")
    if setpoint is None:
        setpoint = table.description.get("plan", {}).get("setpoint")
    if setpoint is None:
        raise RigError("Say where the plant should go: --setpoint VALUE, or --steps A,B,C.")
    if isinstance(setpoint, int | float):
        return Plan(samples, float(setpoint))
    settling = table.description.get("design", {}).get("settling")
    if not (every or samples or settling):
        raise RigError("Say how long each setpoint lasts, with --every.")
    values = [float(value) for value in setpoint]
    if every or not samples:
        hold = round(seconds(every or SETTLING_TIMES_A_STEP * settling) / table.period)
    else:
        hold = samples // max(1, len(values))
    profile = Excitation("sequence", 0, 0, samples, max(1, hold), values=values)
    return Plan(samples or profile.hold * len(values), profile=profile)


def run_model(
    board: Where,
    model: Compilable,
    *,
    duration: Time = None,
    rig: RigLike = None,
    out: PathLike | None = None,
    watch: Watch | None = None,
) -> Record:
    """Let the board be the plant: the sensor is the model's input, and the drive its output.

    Args:
        board: An open board, or anything that `connect` takes.
        model: A model of one loop, its table or its file.
        duration: Seconds, or text such as "2s"; by default until Ctrl-C, or until `watch` stops it.
        rig: The rig or its file; by default as for `connect`.
        out: A record file, written as samples arrive.
        watch: Called many times a second with the running session.

    Returns:
        The run as a `Record`.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> len(plantfit.run_model("emulator:rc", model, duration="0.5s"))
    50
    """
    require_writable(out, reading=[model, rig or DEFAULT_FILE])
    table = _model_table(model)
    plan = Plan(_samples(table, duration))
    with opened(board, rig) as reached:
        return Session(reached, table, plan, {}).complete(out, watch)


def track(board: Where, model: Compilable, *, trip: float | None = None, **signal: Any) -> Record:
    """Excite the plant as `record` does, with the model running beside it on the board.

    Args:
        board: An open board, or anything that `connect` takes.
        model: A model, a controller whose model to use, or a file that holds one.
        trip: The residual, in the sensor's unit, beyond which the board faults.
        signal: Options for `record`, such as `duration`.

    Returns:
        A `Record`, with the model's output in `extras["prediction"]`.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> run = plantfit.track("emulator:rc", model, duration="1s")
    >>> bool(abs(run.y - run.extras["prediction"]).max() < 0.1)
    True
    """
    require_writable(signal.get("out"), reading=[model])
    source = loaded(model)
    source = source.model if isinstance(source, Controller) else source
    if not isinstance(source, Model):
        raise RigError("Tracking needs a model. Give the file from `plantfit fit`.")
    return record(board, under=tracking_program(source, trip), **signal)
