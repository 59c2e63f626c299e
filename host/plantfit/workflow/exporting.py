"""Writing a controller or a model as source code for other boards."""

import os
from itertools import count
from pathlib import Path

from plantfit.errors import WriteError
from plantfit.storage import PathLike, require_writable, write_whole
from plantfit.tables.checked import Compilable, compile_table
from plantfit.tables.native.c_files import c_files, sketch


def export_c(
    source: Compilable,
    folder: PathLike = ".",
    *,
    name: str | None = None,
    arduino: bool = False,
    safe: float = 0.0,
    limits: tuple[float, float] | None = None,
) -> list[Path]:
    """Write a controller or a model as NAME.h and NAME.c in `folder`, and return the paths.

    `source` is either of those, a table, or a file that holds one. `name` starts every name in the
    C; by default it is "controller" or "model", numbered so that no file is replaced. With
    `arduino`, both go in a folder NAME inside `folder`, beside a sketch; a sketch that is there
    already is kept, since it holds your wiring. `safe` is the drive after a fault, and `limits` the
    (low, high) outside which a reading is one, in the units of the data that was fitted.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms")
    >>> sorted(path.name for path in plantfit.export_c(controller, "firmware", name="servo"))
    ['servo.c', 'servo.h']
    """
    table = compile_table(source)
    if name is None:
        names = (table.kind + (f"_{number}" if number > 1 else "") for number in count(1))
        endings = [""] if arduino else [".h", ".c"]
        name = next(
            n for n in names if not any(os.path.lexists(Path(folder, n + e)) for e in endings)
        )
    texts = c_files(table, name, safe, limits)
    place = Path(folder, name) if arduino else Path(folder)
    if arduino and not (place / f"{name}.ino").exists():
        texts |= sketch(table, name, safe)
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"Cannot make the folder {place}: {error.strerror}.") from None
    for file in texts:
        require_writable(place / file, reading=[source])
    for file, text in texts.items():
        write_whole(place / file, text.encode())
    return [place / file for file in texts]
