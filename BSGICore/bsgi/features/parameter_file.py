"""PyRadiomics' parameter files, to and from our settings. What we cannot honour is refused by name, never ignored."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bsgi.core.files import plain
from bsgi.errors import InputError
from bsgi.features.catalogue import ALL_FAMILIES
from bsgi.features.presets import PRESETS
from bsgi.features.settings import FeatureSettings

MAX_BYTES = 1_000_000
_RENAMED = {
    "binCount": "bin_count",
    "binWidth": "bin_width",
    "distances": "distances",
    "gldm_a": "dependence_tolerance",
    "minimumROIDimensions": "minimum_dimensions",
    "padDistance": "crop_margin",
    "preCrop": "crop_first",
    "resegmentShape": "resegment_shape",
    "voxelArrayShift": "energy_shift",
}
_RANGES = {"absolute": "intensity_range", "relative": "relative_range", "sigma": "sigma_range"}
_INTERPOLATORS = {"sitkNearestNeighbor": "nearest", "sitkLinear": "linear", "sitkBSpline": "cubic"}
# Settings of which we have some values only. Every segment of a mask gets a row, so no label has to be chosen.
_LIMITED: dict[str, tuple[Any, ...]] = {
    "interpolator": (*_INTERPOLATORS, 1, 2, 3),
    "label": (1, 255),
    "label_channel": (0,),
    "resegmentMode": tuple(_RANGES),
    "start_level": (0,),
    "symmetricalGLCM": (True,),
    "weightingNorm": ("no_weighting",),
    "force2D": (True, False),
    "normalize": (True, False),
}
_FILTERS = {"Original": (), "LoG": ("sigma",), "Wavelet": ("wavelet", "level", "start_level")}
_WITHOUT_EFFECT = ("additionalInfo", "correctMask", "geometryTolerance")  # on the values
_KNOWN = {*_RENAMED, *_LIMITED, *_WITHOUT_EFFECT, "sigma", "wavelet", "level", "force2Ddimension", "minimumROISize"}
_KNOWN |= {"normalizeScale", "removeOutliers", "resampledPixelSpacing", "resegmentRange"}
CLASSES = {
    kind: {
        entry.pyradiomics: f"{name}_{entry.key}"
        for name, family in ALL_FAMILIES
        for entry in family.entries
        if family.pyradiomics == kind and entry.pyradiomics
    }
    for kind in dict.fromkeys(family.pyradiomics for _, family in ALL_FAMILIES if family.pyradiomics)
}


class UnsupportedSettingError(InputError):
    """Valid parameters that ask for something which only PyRadiomics has."""


def read_parameter_file(path: Path) -> FeatureSettings:
    """The settings in a PyRadiomics parameter file, which is YAML or JSON."""
    return from_parameters(load_parameters(path), str(path))


def load_parameters(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, which is too large for a PyRadiomics parameter file.")
    errors: tuple[type[Exception], ...] = (ValueError, RecursionError)
    try:
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes())
        import yaml

        errors += (yaml.YAMLError,)

        class Loader(yaml.SafeLoader):
            """Reads 1e-3 as a number, as PyRadiomics does."""

        Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), None)
        return yaml.load(path.read_bytes(), Loader)
    except ImportError as error:
        raise InputError(f"{path}: reading YAML needs PyYAML. Install it, or save the parameters as JSON.") from error
    except errors as error:
        raise InputError(f"{path} is not a PyRadiomics parameter file: {error}") from error


def from_parameters(given: Any, source: str) -> FeatureSettings:
    """The settings that a parameter file's contents stand for."""
    try:
        sections = _mapping(given, "the file")
        if not sections:
            raise InputError("it has none of the sections setting, imageType and featureClass.")
        setting = _mapping(sections.get("setting"), "setting")
        if "interpolator" not in setting and "interpolator" in (sections.get("setting") or ()):
            setting.pop("resampledPixelSpacing", None)  # an interpolator left empty turns resampling off
        image_types = _mapping(sections.get("imageType") or {"Original": None}, "imageType", keep_empty=True)
        classes = _mapping(sections.get("featureClass"), "featureClass", keep_empty=True)
        options = {kind: _mapping(chosen, kind) for kind, chosen in image_types.items()}
        if names := "; ".join(_unsupported(sections, setting, options, classes)):
            raise UnsupportedSettingError(f"BSGI does not have {names}. Remove that, or use SlicerRadiomics.")
        changes = _general(setting) | _filters(setting, options) | _selection(classes, setting)
        return replace(PRESETS["pyradiomics"], **changes)
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: a setting has a value of the wrong kind ({error}).") from error


def _mapping(value: Any, name: str, keep_empty: bool = False) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name} must hold `name: value` lines, as a PyRadiomics parameter file does.")
    return {key: item for key, item in (value or {}).items() if keep_empty or item is not None}


def _unsupported(
    sections: dict[str, Any], setting: dict[str, Any], options: dict[str, dict[str, Any]], classes: dict[str, Any]
) -> list[str]:
    unsupported = [f"the section {name}" for name in sections if name not in ("setting", "imageType", "featureClass")]
    unsupported += [f"the setting {name}" for name in setting if name not in _KNOWN]
    for name, value in [*setting.items(), *options.get("Wavelet", {}).items()]:
        if name in _LIMITED and value not in _LIMITED[name]:
            unsupported.append(f"{name}: {value} (only {', '.join(map(str, _LIMITED[name]))})")
    for kind, chosen in options.items():
        if kind not in _FILTERS:
            unsupported.append(f"the image type {kind}")
        else:
            unsupported += [f"{name} for {kind} alone" for name in chosen if name not in _FILTERS[kind]]
    for kind, names in classes.items():
        if kind not in CLASSES:
            unsupported.append(f"the feature class {kind}")
        else:
            unsupported += [f"the {kind} feature {name}" for name in names or () if name not in CLASSES[kind]]
    return unsupported


def _general(setting: dict[str, Any]) -> dict[str, Any]:
    changes = {ours: setting[theirs] for theirs, ours in _RENAMED.items() if theirs in setting}
    changes["merge_directions"] = "weightingNorm" in setting
    if "binCount" in setting:
        changes["bin_width"] = None
    if "minimumROISize" in setting:
        changes["minimum_pixels"] = setting["minimumROISize"] + 1
    if setting.get("force2D"):
        changes["slice_axis"] = setting.get("force2Ddimension", 0)
    if setting.get("normalize"):
        changes |= {"normalise_scale": setting.get("normalizeScale", 1), "clip_sigma": setting.get("removeOutliers")}
    if "resampledPixelSpacing" in setting:
        interpolator = setting.get("interpolator", "sitkBSpline")
        changes["interpolation"] = _INTERPOLATORS.get(interpolator) or list(_INTERPOLATORS.values())[interpolator - 1]
        changes["resample_mm"] = setting["resampledPixelSpacing"][::-1]
    if limits := sorted(setting.get("resegmentRange", ())):
        changes[_RANGES[setting.get("resegmentMode", "absolute")]] = [limits[0], None] if len(limits) == 1 else limits
    return changes


def _filters(setting: dict[str, Any], options: dict[str, dict[str, Any]]) -> dict[str, Any]:
    changes: dict[str, Any] = {"original": "Original" in options}
    if "LoG" in options:
        changes["log_sigmas_mm"] = (setting | options["LoG"]).get("sigma")
        if not changes["log_sigmas_mm"]:
            raise InputError("the image type LoG needs sigma, a list of sizes in mm.")
    if "Wavelet" in options:
        chosen = setting | options["Wavelet"]
        changes |= {"wavelet": chosen.get("wavelet", "coif1"), "wavelet_levels": chosen.get("level", 1)}
    return changes


def _selection(classes: dict[str, Any], setting: dict[str, Any]) -> dict[str, Any]:
    if not classes:
        return {}
    chosen = {CLASSES[kind][name] for kind, names in classes.items() for name in names or CLASSES[kind]}
    listed = {_family(ours) for kind, names in classes.items() if names for ours in CLASSES[kind].values()}
    return {
        "families": sorted(set(map(_family, chosen))),
        "only": [ours for ours in chosen if _family(ours) in listed],
        "planar_shape": "shape2D" in classes and "shape" not in classes and bool(setting.get("force2D")),
    }


def _family(feature: str) -> str:
    return feature.partition("_")[0]


def to_parameters(settings: FeatureSettings) -> dict[str, Any]:
    """The contents of a parameter file with which PyRadiomics would make the same features."""
    setting: dict[str, Any] = {theirs: getattr(settings, ours) for theirs, ours in _RENAMED.items()}
    setting |= {
        "voxelArrayShift": int(settings.energy_shift),
        "minimumROISize": settings.minimum_pixels - 1,
        "normalize": settings.normalise_scale is not None,
        "normalizeScale": settings.normalise_scale,
        "removeOutliers": settings.clip_sigma,
        "resampledPixelSpacing": (settings.resample_mm * (3 if len(settings.resample_mm) == 1 else 1))[::-1] or None,
        "interpolator": {ours: theirs for theirs, ours in _INTERPOLATORS.items()}[settings.interpolation],
        "force2D": settings.slice_axis is not None,
        "force2Ddimension": settings.slice_axis,
        "weightingNorm": "no_weighting" if settings.merge_directions else None,
    }
    for mode, field in _RANGES.items():
        if limits := [limit for limit in getattr(settings, field) if limit is not None]:
            setting |= {"resegmentMode": mode, "resegmentRange": limits}
    image_types = {
        "Original": {} if settings.original else None,
        "LoG": {"sigma": settings.log_sigmas_mm} if settings.log_sigmas_mm else None,
        "Wavelet": {"wavelet": settings.wavelet, "level": settings.wavelet_levels} if settings.wavelet else None,
    }
    sections = {"setting": _mapping(setting, ""), "imageType": _mapping(image_types, "")}
    sections = plain(sections | {"featureClass": _classes(settings)})
    _require_round_trip(settings, sections)
    return sections


def _classes(settings: FeatureSettings) -> dict[str, list[str] | None]:
    classes: dict[str, list[str] | None] = {}
    listed = set(map(_family, settings.only))
    for kind, features in CLASSES.items():
        families = set(map(_family, features.values())) & set(settings.families)
        names = [name for name, ours in features.items() if ours in settings.only]
        if families and kind != ("shape" if settings.planar_shape else "shape2D"):
            classes[kind] = names if families & listed else None
    return classes


def _require_round_trip(settings: FeatureSettings, sections: dict[str, Any]) -> None:
    wanted, got = vars(settings), vars(from_parameters(sections, "The settings"))
    same = {"extractor"} | ({"resample_mm"} if len(settings.resample_mm) == 1 else set())
    same |= set() if settings.resample_mm else {"interpolation"}
    if lost := [name for name in wanted if wanted[name] != got[name] and name not in same]:
        raise InputError(f"PyRadiomics cannot follow these settings' {', '.join(lost)}. Start from its own preset.")
