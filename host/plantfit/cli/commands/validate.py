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
@click.option("--horizon", type=click.IntRange(1), help="Score predictions so many samples ahead.")
def validate(
    model_file: Path, logs: tuple[Path, ...], read: Reader, warm_up: int | None, horizon: int | None
) -> Outcome:
    """Score a model on other data: its free run or, if it is unstable, its predictions."""
    from plantfit.identify.validation import validate
    from plantfit.models.files import load
    from plantfit.models.text import finding_lines, score_lines, score_name
    from plantfit.records.channels import each
    from plantfit.report.summary import DESCRIBES, LEVEL_WORDS, fit_level
    from plantfit.units import amount

    model = load(model_file)
    found = validate(model, read(logs, like=model), warm_up, horizon)
    heading = f"{score_name(found.horizon)} over {found.samples} samples"
    lines = score_lines(heading, model.outputs, found.fit_percent, found.output_fits, found.rmse)
    pairs = zip(each(found.largest_error), model.outputs, strict=True)
    lines.append(f"Largest error: {', '.join(amount(error, y.unit) for error, y in pairs)}")
    level = fit_level(found.fit_percent)
    lines.append(f"{LEVEL_WORDS[level]}: The model {DESCRIBES[level]} this data.")
    text = "\n".join([*lines, *finding_lines(found.findings)])
    return Outcome(asdict(found) | {"level": level}, text)
