"""Dynamic contrast-enhanced MRI: finding an exam's phases, mapping its enhancement, and the per-breast 3D network."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.mri.examination import compact as compact, examine as examine
    from bsgi.mri.finding import find_exam as find_exam
    from bsgi.mri.learning.recipes import MRISettings as MRISettings
    from bsgi.mri.learning.training import train_mri as train_mri
    from bsgi.mri.loading import load_phases as load_phases
    from bsgi.mri.maps import KINETIC_COLOURS as KINETIC_COLOURS
    from bsgi.mri.simulation import simulate_exam as simulate_exam

__getattr__ = lazy_names(__name__, __file__)
