"""Radiomic features of outlined lesions, in 2D and 3D, as the IBSI or as PyRadiomics defines them."""

from bsgi.features.catalogue import describe, is_feature, size_feature
from bsgi.features.extraction import Features, extract_features, extract_many, lesions_of
from bsgi.features.lesion import Lesion
from bsgi.features.presets import PRESETS, modality_of, preset_for, preset_settings
from bsgi.features.settings import FeatureSettings, require_same_settings

__all__ = [
    "PRESETS",
    "FeatureSettings",
    "Features",
    "Lesion",
    "describe",
    "extract_features",
    "extract_many",
    "is_feature",
    "lesions_of",
    "modality_of",
    "preset_for",
    "preset_settings",
    "require_same_settings",
    "size_feature",
]
