import io
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hand_models
import plantfit
from plantfit.models.building import mass_spring_damper
from plantfit.models.tree import mapped
from plantfit.report.catalogue import sections_of
from plantfit.report.chart import thinned
from plantfit.report.figures import demo_figure, response_figure, sweep_figure
from plantfit.report.model_charts import static_chart
from plantfit.report.region_chart import region_chart
from plantfit.report.subjects import gather

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def lines(figure, panel=0):
    return {line.get_label(): line.get_xydata().T for line in figure.axes[panel].lines}


def only_line(figure, panel=0):
    return figure.axes[panel].lines[0].get_xydata().T


def words(figure):
    return [text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text"))]


@given(st.integers(1, 3000), st.integers(1, 50), st.integers(0, 2**32 - 1))
def test_thinning_keeps_true_samples_in_order_with_the_extremes(count, buckets, seed):
    y = np.random.default_rng(seed).standard_cauchy(count)
    at, kept = thinned(np.arange(count), y, buckets)
    assert np.array_equal(y[at], kept) and (np.diff(at) >= 0).all()
    assert (kept.min(), kept.max(), at[0], at[-1]) == (y.min(), y.max(), 0, count - 1)
    assert len(kept) <= 2 * buckets + 2


def test_a_million_samples_keep_a_spike_and_a_gap_and_zoom_to_single_samples():
    y = np.sin(np.arange(1_000_000) / 5e4)
    y[123_457], y[500_000:520_000] = 9.0, np.nan
    figure = plantfit.plot(plantfit.Record(0 * y, y, 1.0), chart="data")
    time, shown = only_line(figure)
    assert len(time) < 4000 and time[np.nanargmax(shown)] == 123_457 and np.isnan(shown).any()
    figure.axes[1].set_xlim(1000, 1100)
    assert np.array_equal(only_line(figure)[1], y[999:1101])


def test_the_free_run_and_its_residual_are_drawn_with_units(model, record):
    figure = plantfit.plot(record, model, chart="data")
    assert [axes.get_ylabel() for axes in figure.axes] == ["heat (K)", "residual (K)", "power (%)"]
    assert figure.axes[-1].get_xlabel() == "time (s)"
    assert only_line(figure, 1)[1].std() == pytest.approx(0.01, rel=0.1)


def test_a_linear_model_gives_its_exact_curves(model):
    time, step = only_line(plantfit.plot(model, chart="step"))
    assert step == pytest.approx(5 * (1 - 0.9**time)) and step[-1] > 4.99
    hertz, gain = lines(plantfit.plot(model, chart="bode"))["model"]
    assert gain == pytest.approx(abs(0.5 / (np.exp(2j * np.pi * hertz) - 0.9)))
    assert lines(plantfit.plot(model, chart="poles"))["poles"].ravel() == pytest.approx([0.9, 0])
    u, y = lines(plantfit.plot(model, chart="static"))["model"]
    assert y == pytest.approx(5 * u)


def test_long_holds_lie_on_the_static_curve(model, record_of):
    figure = plantfit.plot(model, record_of(model, hold=100), chart="static")
    u, y = lines(figure)["end of each long hold"]
    assert len(u) == 30 and y == pytest.approx(5 * u, abs=0.02)


def test_the_static_curve_of_a_motor_is_its_speed_with_the_dead_zone():
    figure = plantfit.plot(hand_models.motor(), chart="static")
    u, speed = lines(figure)["model"]
    assert "speed" in figure.axes[0].get_ylabel()
    assert speed == pytest.approx(2 * np.sign(u) * np.maximum(abs(u) - 1.2, 0), abs=0.01)


def test_measured_phase_stays_on_the_models_branch_through_a_delay(model, record_of):
    late = replace(model, input_lag=12)
    sines = [(f, complex(late.frequency_response(f))) for f in (0.2, 0.01, 0.1)]
    figure = response_figure(late, record_of(late, hold=1), sines)
    curve, *measured = (line.get_xydata().T for line in figure.axes[1].lines)
    assert len(measured) == 2
    for hertz, phase in measured:
        assert np.median(abs(phase - np.interp(hertz, *curve))) < 3


def test_a_missed_delay_shows_as_correlation_with_the_input(model, record_of):
    def excess(record):
        axes = plantfit.plot(record, model, chart="residuals").axes[1]
        cross, band = (line.get_ydata() for line in axes.lines)
        return abs(cross).max() / band[0]

    assert excess(record_of(model)) < 2 < 4 < excess(record_of(replace(model, input_lag=2)))


def test_regions_tile_the_plane_and_the_wrong_one_is_hottest(record_of):
    tanks = hand_models.tanks()
    wrong = tanks.regions[4]
    bent = mapped(tanks.tree, lambda r: replace(r, b=np.add(r.b, [0, 0.02])) if r is wrong else r)
    chart = region_chart(replace(tanks, tree=bent), record_of(tanks, 20_000, 500, 0.001))
    (panel,) = chart.panels
    area = sum(np.ptp(cell.x) * np.ptp(cell.y) for cell in panel.cells)
    assert len(panel.cells) == 9
    assert area == pytest.approx(np.ptp(chart.limits) * np.ptp(panel.limits))
    hottest = max(panel.cells, key=lambda cell: np.nan_to_num(cell.value))
    assert (hottest.label, hottest.x, hottest.y) == ("5", (1, 4), (1, 4))


def test_a_run_overlays_reference_prediction_and_measurement(run):
    figure = plantfit.plot(run)
    assert list(lines(figure)) == ["setpoint", "reference", "measured", "predicted"]
    assert lines(figure, 1)["measured - reference"][1] == pytest.approx(
        run.y - run.extras["reference"]
    )


def test_the_loop_chart_peaks_where_the_margins_say(controller):
    sensitivity = lines(plantfit.plot(controller, chart="loop"))["sensitivity"][1]
    assert sensitivity.max() == pytest.approx(controller.margins[0].sensitivity_peak, rel=0.01)


def test_an_unstable_plant_is_not_drawn_as_one_that_settles():
    ranges = {"input_range": (-5, 5), "output_range": (-1, 1)}
    model = plantfit.from_continuous([1], [1, 0, -1], 0.02, **ranges)
    time, change = only_line(plantfit.plot(model, chart="step"))
    assert change == pytest.approx(np.cosh(time) - 1, abs=1e-3)
    assert "Only feedback holds" in static_chart(model, None).caption
    loop = plantfit.plot(controller := plantfit.design(model), chart="loop")
    crossover = np.flatnonzero(lines(loop)["open loop"][1] >= 1)[-1]
    margin = only_line(loop, 1)[1][crossover] + 180
    assert margin == pytest.approx(controller.margins[0].phase, abs=3)


def test_a_run_whose_dither_stayed_at_zero_is_a_run(run):
    def kind(dither):
        subjects = gather([replace(run, extras={**run.extras, "dither": dither})])
        return sections_of(subjects)[0].kind

    assert (kind(np.zeros(len(run))), kind(np.ones(len(run)))) == ("run", "record")


def test_the_demo_compares_with_the_pid(record, model, run):
    ours, theirs = (replace(run, y=run.extras["reference"] + miss) for miss in (0.001, 0.025))
    said = words(demo_figure(record, model, ours, theirs, "Demo"))
    assert {"Demo", "PID: 0.025 K RMS", "plantfit: 0.001 K RMS"} <= set(said)
    assert "Control: 25 times less tracking error than a PID with the same feedback" in said
    assert not any("times less" in text for text in words(demo_figure(record, model, theirs, ours)))


def test_a_sweep_has_a_panel_an_amplitude_with_points_on_the_analytic_curves():
    def analytic(period):
        exact = mass_spring_damper(1, 1, 1, period)
        return exact.a, exact.b

    points = [
        SimpleNamespace(period=T, amplitude=size, a=analytic(T)[0], b=analytic(T)[1])
        for T in (0.5, 1, 2)
        for size in (0.25, 1)
    ]
    figure = sweep_figure(points, analytic)
    assert len(figure.axes) == 2
    curve, (periods, a1) = only_line(figure, 1), lines(figure, 1)["a1"]
    assert a1[0] == pytest.approx(-1.413844, abs=1e-6)
    assert a1 == pytest.approx(np.interp(periods, *curve), abs=1e-4)


@pytest.mark.parametrize(("kind", "mark"), [("png", b"PNG"), ("svg", b"<svg"), ("pdf", b"%PDF")])
def test_names_are_no_mathtext_in_any_format(record, model, kind, mark):
    name, saved = r"_cost $\frac{ in $", io.BytesIO()
    model.save("_$x^$.json")
    figure = plantfit.plot(replace(record, output=name), "_$x^$.json", chart="data", title=name)
    figure.savefig(saved, format=kind)
    assert mark in saved.getvalue()[:400] and {name, "_$x^$.json"} <= set(words(figure))


def test_figures_need_no_pyplot():
    code = (
        "import plantfit, sys; figure = plantfit.plot(plantfit.Record([0, 1], [0, 1], 1));"
        "assert figure._repr_png_()[1:4] == b'PNG' and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_mistakes_are_named(model, record):
    for things, chart, message in [
        ([], None, "nothing to draw"),
        ([np.zeros(3)], None, "Cannot draw a ndarray"),
        ([model], "nyquist", "Choose from: step, bode"),
        ([model], "regions", "polytopic"),
        ([model, replace(record, period=2)], None, "period"),
        ([plantfit.Record([], [], 1)], None, "no samples"),
    ]:
        with pytest.raises(plantfit.PlantfitError, match=message):
            plantfit.plot(*things, chart=chart)
