"""Closed-loop runs on an emulated board, scored on the plant's true output."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import plantfit
from plantfit.records.record import Record
from plantfit.tables.checked import Compilable


def true_run(board: Any, controller: Compilable, **steps: Any) -> Record:
    """`plantfit.run` on the plant as it was at power-up, with its true output for the readings."""
    wiring = board.link.port.emulator.wiring
    outputs: dict[float, float] = {}
    wiring.motion.restart()

    def spying(read: Callable[[Any, float], int]) -> Callable[[Any, float], int]:
        def spy(pin: Any, time: float) -> int:
            outputs[time] = wiring.output(time)
            return read(pin, time)

        return spy

    wiring.read_adc, wiring.read_encoder = spying(wiring.read_adc), spying(wiring.read_encoder)
    try:
        record: Record = plantfit.run(board, controller, **steps)
    finally:
        del wiring.read_adc, wiring.read_encoder
    # The board also reads its sensor just before the first tick, so line the two series up.
    windows = np.lib.stride_tricks.sliding_window_view(list(outputs.values()), len(record))
    return replace(record, y=min(windows, key=lambda true: np.std(true - record.y)))
