"""Dynamic contrast-enhanced MRI: finding an exam's phases, mapping its enhancement, and the per-breast 3D network."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.mri.anatomy.breasts import Sides as Sides
    from bsgi.mri.examination import examine as examine
    from bsgi.mri.finding import find_exam as find_exam
    from bsgi.mri.learning.recipes import MRISettings as MRISettings
    from bsgi.mri.learning.training import train_mri as train_mri
    from bsgi.mri.loading import Phases as Phases, compact as compact, load_phases as load_phases
    from bsgi.mri.maps import KINETIC_COLOURS as KINETIC_COLOURS
    from bsgi.mri.measurements import (
        FTVThresholds as FTVThresholds,
        enhancement_curve as enhancement_curve,
        measure_region as measure_region,
    )
    from bsgi.mri.regions import (
        EnhancingRegion as EnhancingRegion,
        outline_at as outline_at,
        outline_in_box as outline_in_box,
    )
    from bsgi.mri.simulation import simulate_exam as simulate_exam

__getattr__ = lazy_names(__name__, __file__)
