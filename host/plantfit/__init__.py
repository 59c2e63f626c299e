"""From an unknown plant to a model-based controller on a MicroPython board."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Loaded on first use, so that a command which needs no numpy starts without it.
_HOMES = {
    "errors": ["PlantfitError"],
    "flashing.install": ["flash"],
    "records.record": ["Channel", "Record"],
    "records.reading": ["read"],
    "models.model": ["Model", "Region"],
    "models.files": ["load"],
    "models.building": ["from_continuous", "from_discrete"],
    "rigs.rig": ["Rig", "load_rig"],
    "rigs.templates": ["init"],
    "tables.checked": ["compile_table"],
    "tables.table": ["Table", "load_table"],
    "emulator.plant": ["Plant"],
    "emulator.choosing": ["emulate"],
    "workflow.connecting": ["connect", "status", "stop", "zero"],
    "emulator.mystery": ["reveal"],
    "workflow.checking": ["check"],
    "workflow.planning": ["plan_recording"],
    "workflow.sweeping": ["sweep", "stepped_sine"],
    "report.figures": ["demo_figure", "response_figure", "sweep_figure"],
    "report.judging": ["judge"],
    "workflow.demonstration": ["demo"],
    "workflow.tuning.procedure": ["tune"],
    "workflow.session": ["FaultError"],
    "workflow.recording": ["record"],
    "workflow.running": ["run", "launch", "run_model", "track"],
    "workflow.transfers": ["upload", "download", "download_log"],
    "workflow.exporting": ["export_c"],
    "identify.fitting": ["fit"],
    "identify.validation": ["validate"],
    "control.controller": ["Controller"],
    "control.multivariable.controller": ["MultivariableController"],
    "control.files": ["load_controller"],
    "workflow.designing": ["design"],
    "workflow.pid_design": ["design_pid"],
    "report.plots": ["plot"],
    "report.page": ["write_report"],
    "report.notebook": ["notebook_html"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'plantfit' has no attribute {name!r}")
    return getattr(import_module(f"plantfit.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
