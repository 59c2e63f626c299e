"""Tebbens's three checks on the rotating arm, and his two methods beside the default under noise.

H. G. L. Tebbens, Polytopic Linear Modeling of nonlinear mechanical systems, DCT report 1999.030,
Technische Universiteit Eindhoven. Run it as `python examples/tebbens.py`.
"""

import numpy as np

import plantfit
from plantfit.arrays import Floats
from plantfit.emulator.plants import arm
from plantfit.models.boxes import boxes, format_boxes
from plantfit.models.model import Model

PERIOD = 0.001
COUNT = 2 * np.pi / 8192


def multisine(seed: int) -> Floats:
    """Ten seconds of thirty sines between 0.15 and 15 Hz, at up to half the drive."""
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 30)
    angles = 2 * np.pi * np.outer(np.arange(10_000) * PERIOD, np.geomspace(0.15, 15, 30))
    u = np.sin(angles + phases).sum(axis=1)
    return np.array(0.5 * u / np.abs(u).max())


def counted(angle: Floats) -> Floats:
    return np.array(np.round(angle / COUNT) * COUNT)


def from_exact_states(drag: float, friction: float) -> Model:
    u = multisine(1)
    angle, speed = arm(drag, friction).states(u, PERIOD).T
    record = plantfit.Record(u, angle, PERIOD, extras={"speed": speed})
    model: Model = plantfit.fit(record, "segregate-ls", states=["speed"], accuracy=2)
    return model


def linear_arm() -> None:
    print("1. The linear arm is one region, with A22 = -3.7143 and B2 = 594.2797.")
    u = multisine(1)
    record = plantfit.Record(u, counted(arm(0, 0).respond(u, PERIOD)), PERIOD)
    for name, model in (
        ("least squares, exact states", from_exact_states(0, 0)),
        ("Kalman filter, encoder", plantfit.fit(record, "segregate-ekf")),
    ):
        box = boxes(model)[0]
        error = max(abs(box.A[1, 1] / -3.7143 - 1), abs(box.B[1] / 594.2797 - 1))
        print(f"   {name}: {len(model.regions)} region, relative error {error:.1e}")


def show_edges(model: Model) -> None:
    edges = np.unique([box.bounds[1] for box in boxes(model)])
    print(f"   {len(model.regions)} regions, with edges at", *(f"{edge:.3g}" for edge in edges))


def under_noise() -> None:
    print("4. The full arm from its encoder: free-run RMS error in rad, on a fresh 10 s multisine.")
    methods = "linear", "segregate-ls", "segregate-ekf", "auto"
    print("   noise in counts", *(f"{method:>14}" for method in methods))
    u, fresh = multisine(1), multisine(2)
    angle, wanted = arm().respond(u, PERIOD), arm().respond(fresh, PERIOD)
    for counts in (0, 1, 4):
        noise = np.random.default_rng(3).normal(0, counts * COUNT, len(u))
        record = plantfit.Record(u, counted(angle + noise), PERIOD)
        runs = (plantfit.fit(record, method).simulate(fresh, wanted[:50]) for method in methods)
        print(f"{counts:18}", *(f"{np.sqrt(np.mean((run - wanted) ** 2)):14.3g}" for run in runs))


if __name__ == "__main__":
    linear_arm()
    print("2. For Coulomb friction the regions narrow toward zero speed.")
    show_edges(from_exact_states(0, 24))
    print("3. For quadratic drag they are about equally wide.")
    dragged = from_exact_states(0.5, 0)
    show_edges(dragged)
    print(format_boxes(dragged))
    under_noise()
