"""Radiomic features of outlined lesions, in 2D and 3D, as the IBSI or as PyRadiomics defines them."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.features.cases import LesionRow as LesionRow, image_lesions as image_lesions, lesion_rows as lesion_rows
    from bsgi.features.catalogue import describe as describe, is_feature as is_feature, size_feature as size_feature
    from bsgi.features.contours import mask_contour as mask_contour
    from bsgi.features.extraction import (
        Features as Features,
        extract_features as extract_features,
        extract_many as extract_many,
        lesions_of as lesions_of,
    )
    from bsgi.features.lesion import Lesion as Lesion
    from bsgi.features.presets import (
        PRESETS as PRESETS,
        modality_of as modality_of,
        preset_for as preset_for,
        preset_settings as preset_settings,
    )
    from bsgi.features.settings import (
        SETTINGS_COLUMN as SETTINGS_COLUMN,
        FeatureSettings as FeatureSettings,
        differences as differences,
        require_same_settings as require_same_settings,
        settings_cell as settings_cell,
    )
    from bsgi.features.slicer_radiomics import (
        RegionTable as RegionTable,
        slicer_settings as slicer_settings,
        table_rows as table_rows,
        write_slicer_table as write_slicer_table,
    )
    from bsgi.features.uptake.grid import Point as Point, centre as centre

__getattr__ = lazy_names(__name__, __file__)
