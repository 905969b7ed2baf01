"""Outlining and measuring lesions in planar gamma images, with NumPy and SciPy alone."""

from bsgi.features.uptake.breast import Breast
from bsgi.segmentation.columns import COLUMN_HELP
from bsgi.segmentation.measurements import Measurements, measure
from bsgi.segmentation.outlining import Segmentation, segment
from bsgi.segmentation.relations import Related, breast_key, relate
from bsgi.segmentation.settings import METHODS, OutlineSettings

Settings = OutlineSettings  # the name in the manual of 0.2.0

__all__ = [
    "COLUMN_HELP",
    "METHODS",
    "Breast",
    "Measurements",
    "OutlineSettings",
    "Related",
    "Segmentation",
    "breast_key",
    "measure",
    "relate",
    "segment",
]
