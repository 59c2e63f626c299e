"""Local models by least squares on the equation error."""

import numpy as np

from plantfit.identify.segregation.measurements import Measurements
from plantfit.identify.segregation.procedure import Estimate, Indices
from plantfit.models.boxes import continuous


class LeastSquares:
    """An area's error is the norm of each state's largest equation error, in its unit a second."""

    def __init__(self, data: Measurements) -> None:
        self._data = data
        self.states = data.states
        self.fewest = 5 * (data.states.shape[1] + data.u.shape[1] + 1)
        self.usual_accuracy = 0.02 * float(np.linalg.norm(data.rates.std(axis=0)))

    def estimate(self, samples: Indices, parent: Estimate | None = None) -> Estimate:
        data = self._data
        signals = np.column_stack([data.states[samples], data.drive[samples]])
        targets = data.rates[samples]
        centre, spread = signals.mean(axis=0), signals.std(axis=0)
        steady = spread <= 1e-12 * np.abs(centre)
        # A signal that stands still in this area says nothing of its effect: keep the parent's.
        known = (
            np.zeros((targets.shape[1], len(centre))) if parent is None else parent.rates[:, :-1]
        )
        spread[steady] = np.inf
        left = targets - signals @ known.T
        change = np.linalg.lstsq((signals - centre) / spread, left - left.mean(axis=0), rcond=1e-9)
        slopes = known + change[0].T / spread
        offsets = targets.mean(axis=0) - slopes @ centre
        errors = targets - signals @ slopes.T - offsets
        largest = np.linalg.norm(np.abs(errors).max(axis=0))
        rates = np.column_stack([slopes, offsets])
        if data.reconstructed:
            rates[0] = np.eye(1, rates.shape[1], 1)
        elif (exact := continuous(rates * data.period, data.period)) is not None:
            rates = exact
        return Estimate(rates, float(largest), float(np.sum(errors**2)))
