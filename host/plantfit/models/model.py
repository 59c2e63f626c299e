"""The model as users meet it.

Each method imports its work when it is called, so that a command starts without numba or SciPy
unless it needs them.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

from numpy.typing import ArrayLike

from plantfit.arrays import Complexes, Floats
from plantfit.models import linear, physical, text
from plantfit.models.physical import Quantity
from plantfit.models.state_space import Region, RegionTree, StateSpace, require_siso
from plantfit.records.channels import Several
from plantfit.storage import PathLike

__all__ = ["Model", "Region", "RegionTree", "require_siso"]


@dataclass(frozen=True, eq=False)
class Model(StateSpace):
    """A polytopic linear model in increment form, for any number of inputs and outputs.

    With v_j(k) = u_j(k - input_lag_j), and the weights w that the tree gives:

        x(k+1) = clip(x(k) + sum_i w_i(x, v) (A_i x + B_i v + b_i), state_limits)
        y(k) = C x + D v + d

    A field has no axis for inputs or outputs where there is only one. Values are in the channels'
    own units. The methods from `a` on are for linear models, and refuse any other.

    Args:
        period: Seconds between samples.
        tree: A `Region`, for a linear model, or a tree of splits with regions as its leaves.
        C: Outputs by states.
        D: The direct term, outputs by inputs.
        d: Each output's offset.
        input_lag: How many samples late each input reaches the states.
        input: A name or a `Channel` for each drive and measured disturbance.
        output: The same for each output.
        input_range: (low, high) of each input in the data.
        output_range: The same for each output.
        state_range: The same for each state.
        state_limits: (low, high) for each state, which keep a nonlinear model bounded far from
            the data. An entry may be infinite.
        evidence: The scores and findings of the fit.
        predictor: The gain K, states by outputs, with which `predict` adds K (measured - y) to
            the next state.
        input_limits: (low, high) that each drive can give, if known.
        output_limits: (low, high) that each sensor is allowed to read, if known.
        resolution: Each sensor's smallest step; 0 if unknown.
        uncertainty: How far the data pin the frequency response down.

    >>> region = plantfit.Region(A=[[-0.1, 0], [0, -0.2]], B=[[0.1, 0.05], [0, 0.4]], b=[0, 0])
    >>> model = plantfit.Model(1.0, region, C=np.eye(2), input_lag=(0, 3))
    >>> model.gain().round(9).tolist(), model.delay
    ([[1.0, 0.5], [0.0, 2.0]], (1, 4))
    """

    def simulate(self, u: ArrayLike, y0: ArrayLike | None = None) -> Floats:
        """The free run.

        Args:
            u: Samples by inputs, the measured disturbances among them.
            y0: The first few measured outputs, which set the initial state. Without them the
                model starts from rest, with the inputs at zero before the first sample.

        Returns:
            Samples by outputs, as long as `u`; one-dimensional for one output.

        >>> plantfit.from_discrete([0, 0.5], [1, -0.9], 0.01).simulate([1, 1, 1]).round(9).tolist()
        [0.0, 0.5, 0.95]
        """
        from plantfit.models.dead_time import simulate_delayed
        from plantfit.models.simulation import simulate

        if any(self.lags) and y0 is not None:
            return simulate_delayed(self, u, y0)
        return simulate(self, u, y0)

    def predict(self, u: ArrayLike, y: ArrayLike, horizon: int = 1) -> Floats:
        """Each output as foreseen from the outputs measured up to `horizon` samples before it.

        Unlike a free run, this stays near the data for an unstable model. A model with no
        `predictor` gets a Kalman gain. The first two samples for each state also set the start.

        Args:
            u: Samples by inputs.
            y: The measured outputs, as many; NaN where one is missing.
            horizon: Samples ahead, from 1.

        Returns:
            The predictions, shaped as `y`.

        >>> unstable = plantfit.from_discrete([0, 1], [1, -2], 0.01)
        >>> unstable.predict([0, -3, 0, -4], [1, 2, 1, 2], horizon=2).round(6).tolist()
        [1.0, 2.0, 1.0, 2.0]
        """
        from plantfit.models.prediction import predict

        return predict(self, u, y, horizon)

    def channel(self, input: int | str = 0, output: int | str = 0) -> Self:
        """The model from one input to one output, with the other inputs held at zero.

        Args:
            input: A name, or an index from 0.
            output: Likewise.

        >>> region = plantfit.Region([[-0.1]], [[0.1, 0.3]], [0])
        >>> round(plantfit.Model(1.0, region, [1], input=["Q", "fan"]).channel("fan").gain(), 9)
        3.0
        """
        return linear.channel(self, input, output)

    def save(self, path: PathLike) -> None:
        """Write the model to `path` as JSON, which `plantfit.load` opens.

        >>> plantfit.from_continuous([2], [5, 1], 0.1).save("lag.model.json")
        """
        from plantfit.models.file_format import save

        save(self, path)

    def __str__(self) -> str:
        return text.describe(self)

    def _repr_html_(self) -> str:
        # By name, since the report is built on models and must not be imported by them.
        return str(import_module("plantfit").notebook_html(self))

    @property
    def a(self) -> Floats:
        """[1, a1, ...] of y(k) + a1 y(k-1) + ... = b0 u(k) + b1 u(k-1) + ... + offset."""
        return linear.difference_equation(self)[1]

    @property
    def b(self) -> Floats:
        """[b0, b1, ...] of the same equation; the delay shows as leading zeros."""
        return linear.difference_equation(self)[0]

    @property
    def offset(self) -> float:
        """The constant term of the same equation."""
        return linear.difference_equation(self)[2]

    def gain(self) -> float | Several:
        """The static gain, in output units per input unit; infinite through an integrator.

        With several channels it is a matrix, outputs by inputs.

        >>> plantfit.from_continuous([-1], [1, 0], 0.1).gain()
        -inf
        """
        return linear.gain(self)

    def poles(self) -> Complexes:
        """The poles in the z-plane, slowest first, without those of the delay.

        >>> plantfit.from_discrete([0, 1], [1, -1.4, 0.45], 1).poles().round(9).tolist()
        [0.9, 0.5]
        """
        return linear.poles(self)

    def zeros(self) -> Complexes:
        """The zeros in the z-plane, without those at the origin.

        With several channels they are the transmission zeros.

        >>> plantfit.from_discrete([0, 1, 0.5], [1, -1.4, 0.45], 1).zeros().round(9).tolist()
        [-0.5]
        """
        return linear.zeros(self)

    def frequency_response(self, hertz: ArrayLike) -> Complexes:
        """The complex gain at each frequency in `hertz`, the delay included.

        With several channels it is frequencies by outputs by inputs.

        >>> lag = plantfit.from_continuous([1], [1, 1], "1ms")
        >>> abs(lag.frequency_response([0, 1 / (2 * np.pi)])).round(3).tolist()
        [1.0, 0.707]
        """
        return linear.frequency_response(self, hertz)

    def physical(self) -> dict[str, Quantity]:
        """Gain, time constants, dead time and, at second order, m, c and k of a single loop.

        Returns:
            By name, each `value` with its `unit`, standard `error` and 95% `interval`. Times are
            in seconds, and natural frequencies in rad/s.

        >>> found = plantfit.from_continuous([1], [2, 3, 4], 0.1).physical()
        >>> [round(found[name].value, 6) for name in "mck"]
        [2.0, 3.0, 4.0]
        """
        return physical.physical(self)

    def to_scipy(self) -> Any:
        """A scipy.signal.dlti with the delay, and without the offset.

        It is a transfer function for a single loop, and in state-space form otherwise.

        >>> plantfit.from_discrete([0, 0.5], [1, -0.9], 0.01).to_scipy().den.round(9).tolist()
        [1.0, -0.9]
        """
        return linear.to_scipy(self)

    def to_control(self) -> Any:
        """The same as a system of python-control, which must be installed.

        >>> plantfit.from_discrete([0, 0.5], [1, -0.9], 0.01).to_control().dt
        0.01
        """
        return linear.to_control(self)
