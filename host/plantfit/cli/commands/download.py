from pathlib import Path

import click

from plantfit.cli.boards import port_option
from plantfit.cli.common import FILE, Outcome, command
from plantfit.storage import unused


@command
@port_option
@click.option("--log", is_flag=True, help="Read the latest samples in place of the table.")
@click.option("--out", "-o", type=FILE, help="Default: board.table or board-log.csv.")
def download(port: str | None, log: bool, out: Path | None) -> Outcome:
    """Read back the stored table, or the last samples of the present or latest run."""
    import plantfit

    path = out or unused("board-log.csv" if log else "board.table")
    if log:
        record = plantfit.download_log(port)
        record.save(path)
        data = {"file": path, "samples": len(record), "fault": record.info["fault"]}
        return Outcome(data, f"The last {len(record):,} samples are in {path}.")
    table = plantfit.download(port)
    table.save(path)
    data = {"file": path, "kind": table.kind, "bytes": table.size, "period_s": table.period}
    return Outcome(data, f"The board's {table.kind} table is in {path}.")
