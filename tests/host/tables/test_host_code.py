"""Machine code for this computer against the kernel's own Python."""

import numpy as np
import pytest

import plantfit
from plantfit.blocks.program import Program
from plantfit.control.simulation import simulate_loop
from plantfit.tables.compiler import compile_program
from plantfit.tables.native import host
from plantfit_wire import faults
from support.parity import checksums, parity_jobs
from support.programs import random_program


def test_the_general_kernel_gives_the_same_bits():
    for content, ports, expected in parity_jobs(12):
        assert checksums(host.run, content, ports) == expected


@pytest.mark.parametrize("specialised", [False, True])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_batch_is_the_same_as_single_steps(seed, specialised, monkeypatch):
    monkeypatch.setattr(host, "WORTH_SPECIALISING", 0 if specialised else 1 << 30)
    table = compile_program(random_program(seed))
    slot, single, batch = table.ports["measured"], table.start(), table.start()
    inputs = np.random.default_rng(seed).uniform(slot.origin, slot.high, 300)
    rows, fault = batch.play({"measured": inputs}, ["drive", "a"])
    assert fault == 0
    for value, row in zip(inputs, rows, strict=True):
        single["measured"] = value
        single.step()
        assert [single["drive"], single["a"]] == list(row)
    assert single.words == batch.words


def test_a_batch_ends_at_a_fault():
    program = Program(1)
    program.ports["y"] = program.let("y", program.port("x", -4, 4), (-1, 1), faults.LIMIT)
    rows, fault = compile_program(program).start().play({"x": np.array([0, 0.5, 2, 0])}, ["y"])
    assert (rows.tolist(), fault) == ([[0], [0.5]], faults.LIMIT)


def test_the_compiled_closed_loop_is_the_one_in_python():
    import numba  # noqa: F401 (once it is loaded, short loops use it too)

    class Stepwise:
        def __init__(self, run):
            self.step, self._run = run.step, run

        def __getitem__(self, port):
            return self._run[port]

        def __setitem__(self, port, value):
            self._run[port] = value

    model = plantfit.from_continuous([1], [1, 1, 1], 0.05, dead_time=0.15)
    table = compile_program(plantfit.design(model, settling=8, limits=(-3, 3)).program())
    load, dither, noise = np.random.default_rng(0).normal(0, 0.01, (3, 300))
    quick, slow = (
        simulate_loop(run, model, [0.5] * 300, start=0.1, load=load, dither=dither, noise=noise)
        for run in (table.start(), Stepwise(table.start()))
    )
    assert quick.y == pytest.approx(slow.y, abs=1e-7)
    assert quick.u == pytest.approx(slow.u, abs=1e-6)


def test_the_emulator_records_the_same_with_the_kernel_interpreted():
    compiled, interpreted = (
        plantfit.record(f"emulator:arm?interpret={flag}", samples=300) for flag in (0, 1)
    )
    assert np.array_equal(compiled.y, interpreted.y) and np.ptp(compiled.y) > 0
