"""Whether a board has the flash and the memory for the firmware, a rig and a table."""

from collections.abc import Iterable

from plantfit.errors import BoardError
from plantfit.flashing.repl import Repl

# A heater's table takes 10 KB, and a new one is written beside the old.
_STORED_BYTES = 24_000
_WORKING_BYTES = 32_000  # The ring of samples, frames, a table and its upload
_ADVICE = "Use a larger board, such as a Pico or a pyboard."
# Official builds with 64 KB for files
_TOO_SMALL = {"WEACT_F411_BLACKPILL", "NUCLEO_F401RE", "NUCLEO_F411RE", "NUCLEO_F446RE"}


def require_large_build(name: str) -> None:
    if name in _TOO_SMALL:
        raise BoardError(
            f"MicroPython for the {name} keeps 64 KB for files, too few for the firmware, a rig "
            f"and a table. {_ADVICE}"
        )


def require_room(repl: Repl, library: str, new: Iterable[int], replaced: Iterable[int]) -> None:
    """`new` and `replaced` are the sizes of the firmware's files to come, and of ours now there."""
    repl.exec("import gc, os")
    sizes = list(new)
    heap = repl.eval("gc.mem_free() + gc.mem_alloc()")
    if heap < (needed := sum(sizes) + _WORKING_BYTES):
        raise BoardError(
            f"The board has {heap // 1000} KB of memory for Python, and plantfit needs "
            f"{needed // 1000} KB. {_ADVICE}"
        )
    _, block, total, free = repl.eval(f"os.statvfs({library.removesuffix('lib')!r})")[:4]

    def blocks(files: Iterable[int]) -> int:
        return int(sum(-(-size // block) for size in files))

    needed, room = blocks([*sizes, _STORED_BYTES]), free + blocks(replaced)
    if room < needed:
        remedy = "Remove some files with mpremote." if total > 1.1 * needed else _ADVICE
        raise BoardError(
            f"The board has room for {room * block // 1000} KB of files, and the firmware, a rig "
            f"and a table need {needed * block // 1000} KB. {remedy}"
        )
