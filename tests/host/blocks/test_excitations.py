import numpy as np
import pytest

from plantfit.blocks.excitations import SHAPES, TAPS, Excitation
from plantfit.blocks.program import Program
from plantfit.errors import RigError
from plantfit.tables.compiler import compile_program


def played(excitation, period=0.01):
    program = Program(period)
    excitation.add_to(program, program.port("drive", -10, 10))
    run = compile_program(program).start()
    return np.array([run["drive"] for _ in range(excitation.samples) if run.step() == 0])


@pytest.mark.parametrize("bits", range(3, 25))
def test_each_register_has_its_full_period(bits):
    def power(exponent):
        """The register's matrix over GF(2), to a power."""
        step = np.eye(bits, k=1, dtype=int)
        step[:, 0] = [TAPS[bits - 3] >> i & 1 for i in range(bits)]
        result = np.eye(bits, dtype=int)
        for digit in bin(exponent)[2:]:
            result = result @ result % 2
            result = result @ step % 2 if digit == "1" else result
        return result

    full = 2**bits - 1
    divisors = [d for d in range(2, 4097) if full % d == 0 and d < full]
    assert (power(full) == np.eye(bits)).all()
    for divisor in {*divisors, *(full // d for d in divisors)}:
        assert (power(full // divisor) != np.eye(bits)).any()


def test_a_whole_prbs_is_balanced_and_white():
    u = played(Excitation("prbs", 2, 0.5, 127 * 3, hold=3))
    assert set(u) == {1.5, 2.5}
    assert (u.reshape(-1, 3) == u[::3, None]).all()
    signs = (u[::3] - 2) * 2
    assert [signs @ np.roll(signs, lag) for lag in range(1, 127)] == [-1] * 126


def test_the_seed_picks_the_sequence():
    one, same, other = (played(Excitation("prbs", 0, 1, 100, seed=seed)) for seed in (1, 1, 2))
    assert (one == same).all() and (one != other).any()


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_each_shape_fills_its_amplitude_and_no_more(shape):
    u = played(Excitation(shape, 3, 2, 3000, hold=4))
    assert 0.95 * 2 < np.abs(u - 3).max() <= 2 + 1e-6


def test_a_sine_keeps_its_frequency_and_size():
    u = played(Excitation("sine", 0, 1, 5000, band=(7, 7)))
    assert u == pytest.approx(np.sin(2 * np.pi * 7 * 0.01 * np.arange(5000)), abs=0.02)


def test_a_chirp_sweeps_its_band():
    u = played(Excitation("chirp", 0, 1, 20_000, band=(0.5, 10)))
    half_cycles = np.diff(np.flatnonzero(np.diff(np.sign(u[1:])))) * 0.01
    assert 0.5 / half_cycles[0] == pytest.approx(0.5, rel=0.05)
    assert 0.5 / half_cycles[-20:].mean() == pytest.approx(10, rel=0.05)


def test_a_sequence_plays_and_then_holds():
    u = played(Excitation("sequence", 0, 0, 8, hold=2, values=[1, -2, 3]))
    assert u.tolist() == [1, 1, -2, -2, 3, 3, 3, 3]


def test_a_frequency_past_the_sampling_is_refused():
    with pytest.raises(RigError, match="below 45 Hz"):
        played(Excitation("sine", 0, 1, 10, band=(60, 60)))
