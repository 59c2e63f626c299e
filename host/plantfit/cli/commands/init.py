from pathlib import Path

import click

from plantfit.cli.common import FILE, Outcome, command
from plantfit.rigs.choices import PINS, TEMPLATES


@command
@click.argument("kind", type=click.Choice(TEMPLATES, False))
@click.option("--board", type=click.Choice(list(PINS), False), default="pico")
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
