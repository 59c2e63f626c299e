from pathlib import Path

import click

from plantfit.cli.common import FILE, Outcome, command

_KINDS = ["motor", "heater", "rc", "arm", "msd", "generic"]
_KINDS += ["tanks", "beam", "maglev", "belt"]
_KINDS += ["two-heaters", "hot-end", "four-tanks", "motor-current", "pendulum"]
_BOARDS = ["pico", "pico2", "stm32", "esp32"]
_BOARDS += [f"esp32-{chip}" for chip in ("s2", "s3", "c3", "c5", "c6")]


@command
@click.argument("kind", type=click.Choice(_KINDS, False))
@click.option("--board", type=click.Choice(_BOARDS, False), default="pico")
@click.option("--out", "-o", type=FILE, default="rig.toml", help="Default: rig.toml.")
def init(kind: str, board: str, out: Path) -> Outcome:
    """Write a commented rig file: pins, units, scaling, limits and period."""
    import plantfit

    path = plantfit.init(kind, board, out)
    rehearsal = "mystery-1" if kind == "generic" else kind
    text = (
        f"Wrote {path}. Match it to your wiring; then `plantfit flash`, `plantfit check`.\n"
        f"To rehearse without a board: plantfit check --port emulator:{rehearsal}"
    )
    return Outcome({"file": path}, text)
