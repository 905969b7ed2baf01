"""Named settings, each with binning that suits its data."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from bsgi.errors import InputError
from bsgi.features.catalogue import PYRADIOMICS_FAMILIES, STANDARD_FAMILIES
from bsgi.features.settings import FeatureSettings, require_known

Preset = str | Path | FeatureSettings

# Counts, echoes and MR signal have no fixed scale, so all but PyRadiomics' own defaults fix the number of bins.
PRESETS = {
    "bsgi": FeatureSettings(bin_count=16, families=(*STANDARD_FAMILIES, "tbr")),
    "ultrasound": FeatureSettings(bin_count=64, square_pixels=True),
    "mri": FeatureSettings(bin_count=32, resample_mm=(1,)),
    "ibsi": FeatureSettings(bin_count=32, families=(*STANDARD_FAMILIES, "spatial")),
    "pyradiomics": FeatureSettings(
        conventions="pyradiomics", bin_width=25, interpolation="cubic", families=PYRADIOMICS_FAMILIES
    ),
}
_BY_MODALITY = {"NM": "bsgi", "US": "ultrasound", "MR": "mri"}
# Giving one of these takes the place of the preset's other way to do the same.
_ALTERNATIVES: dict[str, dict[str, Any]] = {
    "bin_count": {"bin_width": None},
    "bin_width": {"bin_count": None},
    "resample_mm": {"square_pixels": False},
}


def preset_for(modality: str) -> str | None:
    """The preset for a DICOM modality code, or None if the user must choose."""
    return _BY_MODALITY.get(modality)


@cache
def modality_of(settings: FeatureSettings) -> str:
    """The DICOM code of the modality whose preset these settings are, whatever their bins; else blank."""
    for modality, preset in _BY_MODALITY.items():
        if replace(PRESETS[preset], bin_count=settings.bin_count, bin_width=settings.bin_width) == settings:
            return modality
    return ""


def preset_settings(preset: Preset, **changes: Any) -> FeatureSettings:
    """The settings of a preset or a PyRadiomics parameter file, with `changes`."""
    if isinstance(preset, FeatureSettings):
        settings = preset
    elif preset in PRESETS:
        settings = PRESETS[str(preset)]
    elif Path(preset).is_file():
        from bsgi.features.parameter_file import read_parameter_file

        settings = read_parameter_file(Path(preset))
    else:
        raise InputError(f"{preset} is neither a preset ({', '.join(PRESETS)}) nor a PyRadiomics parameter file.")
    require_known(changes)
    for name, displaced in _ALTERNATIVES.items():
        if changes.get(name):
            changes = displaced | changes
    return replace(settings, **changes) if changes else settings
