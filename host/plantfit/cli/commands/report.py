from dataclasses import asdict
from pathlib import Path

import click

from plantfit.cli.common import FILE, Outcome, command
from plantfit.cli.logs import Reader, log_options
from plantfit.storage import unused


@command
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@log_options
@click.option(
    "-o",
    "--out",
    type=FILE,
    help="A page (.html) or a picture (.png, .svg, .pdf). [default: FILE's name with .html, here]",
)
@click.option(
    "--chart",
    multiple=True,
    metavar="NAME",
    help="Only this chart: data, residuals, step, bode, poles, static, regions, predicted, loop "
    "or tracking. May be repeated.",
)
@click.option("--title", default="", help="The heading.")
def report(
    files: tuple[Path, ...], read: Reader, out: Path | None, chart: tuple[str, ...], title: str
) -> Outcome:
    """Draw logs, models, controllers and runs on one page that works offline.

    Give a model with a log to see its free run against the data.
    """
    from plantfit.models.text import finding_lines
    from plantfit.report.page import write_report
    from plantfit.report.summary import LEVEL_WORDS

    target = out or unused(f"{files[0].stem}.html")
    sections = write_report(files, target, chart=chart, title=title, reader=read)
    lines, data = [], []
    for section in sections:
        summary = section.summary
        lines.append(f"{section.heading}. {LEVEL_WORDS[summary.level]}: {summary.verdict}")
        lines += [*finding_lines(summary.findings)[1:], f"  {summary.next_step}"]
        said = {"level": summary.level, "verdict": summary.verdict, "next": summary.next_step}
        findings = [asdict(finding) for finding in summary.findings]
        data.append({"kind": section.kind, "name": section.name, **said, "findings": findings})
    return Outcome({"file": target, "sections": data}, "\n".join([*lines, f"Wrote {target}"]))
