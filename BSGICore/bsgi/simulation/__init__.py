"""Simulated breast-specific gamma studies with known truth."""

from bsgi.simulation.cameras import CAMERAS
from bsgi.simulation.dataset import simulate
from bsgi.simulation.patient import LesionTruth, SimulatedView, simulate_patient
from bsgi.simulation.populations import POPULATIONS

__all__ = ["CAMERAS", "POPULATIONS", "LesionTruth", "SimulatedView", "simulate", "simulate_patient"]
