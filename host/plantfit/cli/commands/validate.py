from dataclasses import asdict
from pathlib import Path

import click

from plantfit.cli.common import FILE, Outcome, command
from plantfit.cli.logs import Reader, log_options


@command
@click.argument("model_file", type=FILE, metavar="MODEL")
@click.argument("logs", nargs=-1, required=True, type=FILE, metavar="LOG...")
@log_options
@click.option("--warm-up", type=click.IntRange(1), help="How many outputs set the initial state.")
def validate(
    model_file: Path, logs: tuple[Path, ...], read: Reader, warm_up: int | None
) -> Outcome:
    """Score a model's free run on other data."""
    from plantfit.identify.validation import validate
    from plantfit.models.files import load
    from plantfit.models.text import finding_lines

    model = load(model_file)
    found = validate(model, [read(log, like=model) for log in logs], warm_up)
    text = (
        f"Free-run fit: {found.fit_percent:.1f}% over {found.samples} samples; "
        f"RMSE {found.rmse:.3g}, largest error {found.largest_error:.3g} {model.output.unit}"
    )
    return Outcome(asdict(found), "\n".join([text.rstrip(), *finding_lines(found.findings)]))
