import ast
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plantfit
from plantfit.blocks.floating import FloatRun
from plantfit.blocks.program import Program
from plantfit.errors import TableError
from plantfit.models.tree import Split
from plantfit.tables.compiler import compile_program
from plantfit.viper import Firmware
from plantfit_wire import faults
from support.programs import random_program


@given(st.integers(0, 10_000))
def test_each_tick_of_a_random_program_matches_floats(seed):
    program = random_program(seed, hard=False)
    exact, fixed = FloatRun(program), compile_program(program, precise=True).start()
    random = np.random.default_rng(seed)
    for _ in range(20):
        for name in ("measured", "setpoint", "drive", "a", "b", "c", "d"):
            signal = program.ports[name]
            exact[name] = fixed[name] = random.uniform(signal.low, signal.high)
        assert exact.step() == fixed.step() == 0
        for name, signal in program.ports.items():
            # A ramp's weight has 15 bits, and three strong blocks follow one another.
            assert abs(exact[name] - fixed[name]) < 2e-3 * (signal.high - signal.low)


def checked_kernel():
    """The kernel with each operation's result, and each shift's count, checked."""

    def int32(value, shift=0):
        assert -(2**31) <= value < 2**31 and 0 <= shift < 32
        return value

    class Check(ast.NodeTransformer):
        def visit_BinOp(self, node):
            self.generic_visit(node)
            if "uint" in ast.unparse(node):
                return node
            count = [node.right] if isinstance(node.op, ast.LShift | ast.RShift) else []
            return ast.Call(ast.Name("int32", ast.Load()), [node, *count], [])

        def visit_AugAssign(self, node):
            value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
            return ast.Assign([node.target], self.visit(value))

        def visit_arg(self, node):
            return ast.arg(node.arg)

    scope = vars(Firmware().load("plantfit_board.kernel")) | {"int32": int32}
    tree = Check().visit(ast.parse(files("plantfit_board").joinpath("kernel.py").read_text()))
    exec(compile(ast.fix_missing_locations(tree), "kernel", "exec"), scope)
    return scope["run"]


@pytest.mark.parametrize("seed", range(25))
def test_nothing_leaves_int32_even_at_the_corners_of_every_range(seed):
    table, random = (
        compile_program(random_program(seed), precise=seed % 2),
        np.random.default_rng(seed),
    )
    run, kernel = table.start(), checked_kernel()
    for _ in range(40):
        for slot in table.ports.values():
            run.words[slot.place] = int(random.choice([0, slot.span, random.integers(slot.span)]))
        assert kernel(run._memory) == 0
        assert all(0 <= run.words[slot.place] <= slot.span for slot in table.ports.values())


def test_a_blocks_rows_all_read_the_old_values():
    program = Program(1)
    a, b, c = (
        program.port(name, -10, 10, start) for name, start in zip("abc", (1, 2, 3), strict=True)
    )
    program.set({a: b, b: c, c: a + b})
    run = compile_program(program).start()
    run.step()
    assert [run[name] for name in "abc"] == [2, 3, 3]


def test_a_hard_split_gives_its_threshold_to_the_upper_side():
    program = Program(1)
    x, y = program.port("x", -4, 4), program.port("y", -4, 4)
    program.set(Split(x, 1.0, 0.0, {y: -1.0}, {y: 1.0}))
    run = compile_program(program).start()
    for value, side in ((0.999999, -1), (1.0, 1)):
        run["x"] = value
        run.step()
        assert run["y"] == side


def test_a_signal_with_a_fault_code_ends_the_tick():
    program = Program(1)
    program.let("guarded", program.port("x", -4, 4), (-1, 1), faults.LIMIT)
    run = compile_program(program).start()
    assert run.step() == 0
    run["x"] = 1.01
    assert run.step() == faults.LIMIT


def test_a_step_far_below_one_bit_still_adds_up():
    program = Program(1)
    total = program.port("total", -1000, 1000)
    program.set({total: total + 1e-8 * program.port("x", -1, 1, 1)})
    run = compile_program(program).start()
    for _ in range(20_000):
        run.step()
    assert run["total"] == pytest.approx(2e-4, rel=0.02)


@pytest.mark.parametrize("place", np.linspace(-0.9, 0.9, 7))
def test_a_position_at_rest_does_not_drift_in_a_blend(place):
    program = Program(1)
    position, speed = program.port("position", -4, 4, 0.123456), program.port("speed", -1, 1)
    on = program.port("on", -2, 2, place)
    a, b, c = ({position: position + gain * speed} for gain in (0.001, 0.002, 0.003))
    program.set(Split(on, 0.0, 2.0, a, Split(on, 0.1, 3.0, b, c)))
    run = compile_program(program).start()
    start = run["position"]
    assert (run.play({"speed": np.zeros(1000)}, ["position"])[0] == start).all()


def test_a_table_too_large_or_damaged_is_refused_in_words(tmp_path):
    program = Program(1)
    program.delay("late", program.port("x", 0, 1), 40_000)
    with pytest.raises(TableError, match="a board takes"):
        compile_program(program)
    content = bytearray(compile_program(random_program(0)).content)
    content[200] ^= 1
    (tmp_path / "t.table").write_bytes(content)
    with pytest.raises(TableError, match="checksum"):
        plantfit.load_table(tmp_path / "t.table")
