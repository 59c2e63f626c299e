import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import plantfit
from plantfit import Channel, Record
from plantfit.errors import DataError
from plantfit.records.file_writer import RecordWriter

ROWS = np.random.default_rng(0).normal(size=(30, 3)).round(6)
FIRST_VERSION = (
    'plantfit record,1\nabout,"{""period_s"": 0.5, ""input"": {""name"": ""drive"", ""unit"": '
    '""V""}, ""output"": {""name"": ""y""}}"\ntime (s),drive (V),y\n0,1,2\n0.5,3,\n1.5,5,6\n'
)


def writer(path):
    return RecordWriter(path, 1 / 30_000, Channel("u", "V"), Channel("y"), ["setpoint"], {"a": 1})


@given(name=st.text(max_size=12), value=st.floats(-1e300, 1e300) | st.just(np.nan))
def test_round_trip(tmp_path_factory, name, value):
    path = tmp_path_factory.mktemp("record") / "run.csv"
    y = np.append(ROWS[1:, 1], value)
    Record(ROWS[:, 0], y, 0.083, Channel(name), extras={name: y}, info={name: [1]}).save(path)
    record = plantfit.read(path)
    assert (record.period, record.input.name, record.info) == (0.083, name, {name: [1]})
    assert record.y == pytest.approx(y, rel=1e-15, nan_ok=True)
    assert_array_equal(record.extras[name], record.y)


def test_names_never_become_formulas():
    Record(*ROWS.T[:2], 1, Channel("=1+1"), Channel("@y"), info={"=x": "=y"}).save("run.csv")
    with open("run.csv") as file:
        assert not [cell for row in list(csv.reader(file))[:3] for cell in row if cell[0] in "=@+-"]


def test_gaps_and_late_notes():
    with writer("run.csv") as out:
        out.append(0, ROWS[:10])
        assert len(plantfit.read("run.csv")) == 10
        out.note({"fault": "none"})
        out.append(15, ROWS[15:])
        out.note({"samples_lost": np.int64(5)})
    record = plantfit.read("run.csv")
    assert record.info == {"a": 1, "fault": "none", "samples_lost": 5}
    assert np.isnan(record.u[10:15]).all()
    assert_array_equal(record.extras["setpoint"][15:], ROWS[15:, 2])


@pytest.mark.parametrize("lost", [1, 3, 12, 25, 40])
def test_a_crash_costs_only_the_cut_line(tmp_path, lost):
    with writer("run.csv") as out:
        out.append(0, ROWS)
    (tmp_path / "cut.csv").write_bytes((tmp_path / "run.csv").read_bytes()[:-lost])
    assert_array_equal(plantfit.read("cut.csv").y, ROWS[:-1, 1])


def test_saved_again_by_a_european_spreadsheet():
    with writer("run.csv") as out:
        out.append(0, ROWS)
    with open("run.csv") as old, open("new.csv", "w", encoding="utf-8-sig", newline="") as new:
        for i, row in enumerate(csv.reader(old)):
            cells = [f"{float(cell):.8G}".replace(".", ",") if i > 2 else cell for cell in row]
            csv.writer(new, delimiter=";").writerow([*cells, "", ""][:4])
    record = plantfit.read("new.csv")
    assert (record.period, record.input.unit) == (pytest.approx(1 / 30_000), "V")
    assert record.y == pytest.approx(ROWS[:, 1])


def test_versions(tmp_path):
    (tmp_path / "old.csv").write_text(FIRST_VERSION)
    assert_array_equal(plantfit.read("old.csv").y, [2, np.nan, np.nan, 6])
    (tmp_path / "new.csv").write_text(FIRST_VERSION.replace("record,1", "record,3"))
    with pytest.raises(DataError, match="Upgrade"):
        plantfit.read("new.csv")
