"""Simulated breast-specific gamma studies with known truth."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.simulation.cameras import CAMERAS as CAMERAS
    from bsgi.simulation.dataset import simulate as simulate
    from bsgi.simulation.dicom import write_dicom as write_dicom
    from bsgi.simulation.patient import (
        LesionTruth as LesionTruth,
        SimulatedView as SimulatedView,
        simulate_patient as simulate_patient,
        simulate_visits as simulate_visits,
    )
    from bsgi.simulation.populations import POPULATIONS as POPULATIONS

__getattr__ = lazy_names(__name__, __file__)
