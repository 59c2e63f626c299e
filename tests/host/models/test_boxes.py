from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import plantfit
from plantfit.errors import DataError
from plantfit.models.boxes import boxes, format_boxes
from plantfit.models.boxes_text import parse_boxes
from plantfit.models.simulation import simulate

TABLE = """period 10ms
1 x1 -1 0.5  0 1 0 0
  x2 -2 2   -4 -1.5 3 0.25
2 x1 0.5 1   0 1 0 0
  x2 -2 2   -9 -1.5 3 2.75
"""


def appendix(letter):
    return Path(__file__).with_name(f"tebbens_appendix_{letter}.txt")


@pytest.mark.parametrize(("letter", "areas"), [("a", 18), ("b", 21)])
def test_the_appendices_load_simulate_and_compile(letter, areas):
    model = plantfit.load(appendix(letter))
    assert (len(model.regions), model.period) == (areas, 0.001)
    u = 0.1 * np.sin(np.arange(400) * 0.02)
    y = model.simulate(u, [0.1])
    assert np.ptp(y) > 0.05
    assert plantfit.compile_table(model).simulate(u, [0.1]) == pytest.approx(y, abs=2e-3)


def test_every_typed_number_comes_back():
    def numbers(model):
        rows = [np.column_stack([box.bounds, box.A, box.B, box.b]) for box in boxes(model)]
        return sorted(np.reshape(rows, (-1, 12)).round(8).tolist())

    typed = np.array([line.split()[-6:] for line in appendix("b").read_text().splitlines()[3:]])
    model = parse_boxes(format_boxes(plantfit.load(appendix("b"))))
    wanted = sorted(typed.astype(float).reshape(-1, 12).tolist())
    np.testing.assert_allclose(numbers(model), wanted, atol=1e-6)


def test_a_table_is_in_continuous_time():
    def derivative(_, x):
        return x[1], -1.5 * x[1] + 3 + (0.25 - 4 * x[0] if x[0] < 0.5 else 2.75 - 9 * x[0])

    time = np.arange(300) * 0.01
    exact = solve_ivp(derivative, (0, 3), (0, 0), t_eval=time, max_step=0.01).y[0]
    run = simulate(parse_boxes(TABLE), np.ones(300), state=(0, 0))
    assert run == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    "saved",
    [
        "My arm\n\n" + TABLE.upper().replace("\n", "\r\n\r\n"),
        "\n".join(",".join(line.split()) + ",," for line in TABLE.splitlines()),
        "\n".join(";".join(line.split()) for line in TABLE.splitlines()).replace(".", ","),
        TABLE.replace(" ", "\t").replace("-", "\N{MINUS SIGN}").replace("x1", "x₁"),
    ],
)
def test_a_table_as_people_save_it(saved):
    assert format_boxes(parse_boxes(saved)) == format_boxes(parse_boxes(TABLE))


def test_boxes_that_no_single_cut_divides():
    pinwheel = [(0, 2, 0, 1), (2, 3, 0, 2), (1, 3, 2, 3), (0, 1, 1, 3), (1, 2, 1, 2)]
    text = "".join(
        f"x1 {a} {b} 0 1 0 0\nx2 {c} {d} 0 0 0 {i}\n" for i, (a, b, c, d) in enumerate(pinwheel)
    )
    for box in boxes(parse_boxes(text)):
        (a, b, c, d), (x1, x2) = pinwheel[round(box.b[1])], box.bounds.mean(axis=1)
        assert a < x1 < b and c < x2 < d


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x1 0.5 1", "x1 0.6 1", "gap: no area covers x1 from 0.5 to 0.6, x2 from -2 to 2"),
        ("x1 0.5 1", "x1 0.4 1", "Areas 1 and 2 overlap at x1 from 0.4 to 0.5"),
        ("x1 0.5 1", "x1 1 0.5", "Line 4: the min is not below"),
        (" 0.25", "", "Line 3 has 5 numbers, not 6"),
        ("2.75", "2.7S", "Line 5: '2.7s' is not a number"),
        ("  x2 -2 2   -9 -1.5 3 2.75\n", "", "line 4 has no row for x2"),
        ("-9 -1.5", "9e9 -1.5", "Area 2 grows past any number"),
        (TABLE, "time,u,y\n0,1,2\n", "neither a saved model nor a table"),
    ],
)
def test_a_fault_in_a_table_is_named(old, new, message):
    with pytest.raises(DataError, match=message):
        parse_boxes(TABLE.replace(old, new))
