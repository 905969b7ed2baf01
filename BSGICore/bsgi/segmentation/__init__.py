"""Outlining and measuring lesions in planar gamma images, with NumPy and SciPy alone."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.features.uptake.breast import Breast as Breast
    from bsgi.segmentation.candidates import Candidate as Candidate
    from bsgi.segmentation.columns import COLUMN_HELP as COLUMN_HELP
    from bsgi.segmentation.dicom_seg import write_dicom_seg as write_dicom_seg
    from bsgi.segmentation.lexicon import CHOICES as CHOICES
    from bsgi.segmentation.measurements import Measurements as Measurements, measure as measure
    from bsgi.segmentation.outlining import Segmentation as Segmentation, segment as segment
    from bsgi.segmentation.relations import Related as Related, breast_key as breast_key, relate as relate
    from bsgi.segmentation.seg_nrrd import COLOURS as COLOURS, write_seg_nrrd as write_seg_nrrd
    from bsgi.segmentation.settings import (
        LEVEL_RANGES as LEVEL_RANGES,
        METHODS as METHODS,
        RANGES as RANGES,
        USUAL_LEVELS as USUAL_LEVELS,
        OutlineSettings as OutlineSettings,
        OutlineSettings as Settings,  # noqa: F401 - the manual shows this name
    )

__getattr__ = lazy_names(__name__, __file__)
