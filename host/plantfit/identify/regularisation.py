"""What is expected of a curve where the data says little."""

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.structure import BULGES, VALUES, WIDTH, Structure, Term

_STEP_DEVIATION = 0.012  # As a share of the step's height.


def penalties(structure: Structure) -> tuple[Floats, Floats]:
    """Departures from what is expected, in standard deviations, and their derivatives."""
    size = structure.parameters
    departures, derivatives = [np.zeros(0)], [np.zeros((0, size))]
    for index, term in enumerate(structure.terms):
        if term.step or term.roughness:
            rows, expected = _plain_step(term) if term.step else _cubic(term)
            departures.append(np.tensordot(rows, term.table) - expected)
            derivatives.append(np.zeros((len(rows), size)))
            derivatives[-1][:, structure.numbered(0, 0)[2][index, term.free]] = rows[:, term.free]
    return np.concatenate(departures), np.vstack(derivatives)


def _plain_step(term: Term) -> tuple[Floats, Floats]:
    near = np.flatnonzero(term.near_standstill(term.knots))
    rows, deviation = np.zeros((len(near), 6, WIDTH)), _STEP_DEVIATION * term.step
    rows[np.arange(len(near)), VALUES, near] = 1 / deviation
    return rows, -np.clip(term.knots[near], -term.step, term.step) / deviation


def _cubic(term: Term) -> tuple[Floats, Floats]:
    """Fourth differences of the curve at its even knots and halfway between them."""
    samples, piece = np.zeros((2 * term.pieces + 1, 6, WIDTH)), np.arange(term.pieces)
    samples[2 * piece, VALUES, piece] = samples[-1, VALUES, term.pieces] = 1.0
    samples[1::2] = (samples[:-1:2] + samples[2::2]) / 2
    samples[2 * piece + 1, BULGES, piece] = 0.25
    rows = np.diff(samples, 4, axis=0) / term.roughness
    return rows, np.zeros(len(rows))
