"""Every choice that decides a feature's value, and the record of them that models and tables keep."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, get_args

from bsgi.core.files import plain
from bsgi.errors import InputError
from bsgi.features.catalogue import FAMILIES, STANDARD_FAMILIES, selectable

SETTINGS_FORMAT = 1
MAX_LEVELS = 2048
SETTINGS_COLUMN = "feature_settings"


_Rule = tuple[Callable[[Any], Any], str]  # gives a value in its one stored form or raises, and what it expects


def _one_of(*choices: Any) -> _Rule:
    return lambda value: choices[choices.index(value)], "one of " + ", ".join(map(str, choices))


def _number(low: float = -math.inf, high: float = math.inf, kind: type = float, expected: str = "") -> _Rule:
    def convert(value: Any) -> float:
        if isinstance(value, bool | str) or not (
            low <= value <= high and math.isfinite(value) and kind(value) == value
        ):
            raise ValueError
        return kind(value)

    return convert, expected or f"a whole number from {low} to {high}"


def _optional(rule: _Rule) -> _Rule:
    return lambda value: None if value is None else rule[0](value), rule[1]


def _several(rule: _Rule, tidy: Callable[[list], Any] = list, counts: range = range(1000)) -> _Rule:
    def convert(value: Any) -> tuple:
        items = plain(() if value is None else value)
        converted = tuple(tidy([rule[0](item) for item in (items if isinstance(items, list) else [items])]))
        if len(converted) not in counts:
            raise ValueError
        return converted

    return convert, f"one or more values, each {rule[1]}"


def _limits(limits: list) -> list:
    if limits and (len(limits) != 2 or limits == [None, None] or (None not in limits and limits[0] > limits[1])):
        raise ValueError
    return limits


def _distinct(items: list) -> list:
    return sorted(set(items))


def _in_family_order(chosen: list) -> list:
    return [family for family in FAMILIES if family in chosen]


_TEXT = (str.strip, "text")
_NAMES = _several(_TEXT, _distinct)
_ANY = _number(expected="a number")
_SIZES = _several(_number(0, expected="a size in mm, or 0"), counts=range(4))
_POSITIVE = _number(1e-12, expected="a number above 0")
_RANGE = (_several(_optional(_ANY), _limits)[0], "(low, high), with None for no limit on one side")
_Limits = Annotated[tuple[float | None, ...], _RANGE]
_Positive = Annotated[float | None, _optional(_POSITIVE)]


@dataclass(frozen=True)
class FeatureSettings:
    """How features are measured, in the order of the work. Give any field to `extract_features` or `preset_settings`.

    Attributes:
        extractor: `bsgi`, or `slicerradiomics` for features that were made by that extension.
        foreign_parameters: For SlicerRadiomics only: a parameter file that asks for what BSGI lacks, as JSON.
        conventions: Whose names and definitions are used: `ibsi` or `pyradiomics`.
        minimum_pixels: The size of the smallest lesion.
        minimum_dimensions: In how many directions a lesion must be at least 2 pixels across.
        normalise_scale: Use z-scores of the whole image, times this.
        clip_sigma: Clip those z-scores here, before they are scaled.
        resample_mm: One pixel size, or one for each axis in array order. 0 keeps an axis as it is.
        square_pixels: Resample to the finest of the present sizes.
        interpolation: `nearest`, `linear` or `cubic`.
        round_resampled: Round to whole numbers, as the IBSI asks for CT.
        crop_margin: PyRadiomics' `padDistance`.
        crop_first: PyRadiomics' `preCrop`.
        intensity_range: Keep only the pixels within (low, high). None is no limit.
        relative_range: The same, in shares of the lesion's maximum.
        sigma_range: The same, in standard deviations from its mean.
        resegment_shape: Measure shape on what those ranges leave.
        original: Measure the unfiltered image.
        log_sigmas_mm: Also measure a Laplacian of Gaussian at each of these scales.
        wavelet: Also measure this wavelet's images. Names are then like `wavelet-LH_glcm_contrast`.
        wavelet_levels: How many times the wavelet is applied.
        bin_count: Divide the lesion's range into this many grey levels.
        bin_width: Or use bins of this width, from the low end of `intensity_range` or else the lesion's minimum.
        families: The families to measure, by prefix, such as `glcm`.
        only: Single features, such as `glcm_contrast`. A family with none here gives all of its features.
        energy_shift: PyRadiomics' `voxelArrayShift`.
        distances: PyRadiomics' `distances`.
        dependence_tolerance: PyRadiomics' `gldm_a`.
        slice_axis: Take neighbours only within slices along this axis. This is the IBSI's 2.5D.
        per_slice: With `slice_axis`, measure each slice and take the mean. This is the IBSI's 2D.
        merge_directions: Add up the directions' matrices, instead of taking the mean of their features.
        planar_shape: Give 2D shape for a mask on one slice of a volume.
    """

    # Records leave out what equals these defaults, so a default must never change.
    extractor: Annotated[str, _one_of("bsgi", "slicerradiomics")] = "bsgi"
    foreign_parameters: str = ""
    conventions: Annotated[str, _one_of("ibsi", "pyradiomics")] = "ibsi"
    minimum_pixels: Annotated[int, _number(2, 10**9, int)] = 4
    minimum_dimensions: Annotated[int, _number(1, 3, int)] = 2

    normalise_scale: _Positive = None
    clip_sigma: _Positive = None
    resample_mm: Annotated[tuple[float, ...], _SIZES] = ()
    square_pixels: bool = False
    interpolation: Annotated[str, _one_of("nearest", "linear", "cubic")] = "linear"
    round_resampled: bool = False
    crop_margin: Annotated[int, _number(0, 1000, int)] = 5
    crop_first: bool = False

    intensity_range: _Limits = ()
    relative_range: _Limits = ()
    sigma_range: _Limits = ()
    resegment_shape: bool = False

    original: bool = True
    log_sigmas_mm: Annotated[tuple[float, ...], _several(_POSITIVE, _distinct)] = ()
    wavelet: str = ""
    wavelet_levels: Annotated[int, _number(1, 8, int)] = 1

    bin_count: Annotated[int | None, _optional(_number(2, MAX_LEVELS, int))] = None
    bin_width: _Positive = None

    families: Annotated[tuple[str, ...], _several(_one_of(*FAMILIES), _in_family_order)] = STANDARD_FAMILIES
    only: Annotated[tuple[str, ...], _NAMES] = ()
    energy_shift: Annotated[float, _ANY] = 0.0
    distances: Annotated[tuple[int, ...], _several(_number(1, 5, int), _distinct, range(1, 6))] = (1,)
    dependence_tolerance: Annotated[int, _number(0, 255, int)] = 0
    slice_axis: Annotated[int | None, _optional(_number(0, 2, int))] = None
    per_slice: bool = False
    merge_directions: bool = False
    planar_shape: bool = False

    def __post_init__(self) -> None:
        for name, (convert, expected) in _RULES.items():
            try:
                object.__setattr__(self, name, convert(getattr(self, name)))
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"The setting {name} is {getattr(self, name)!r}, and must be {expected}.") from None
        for broken, problem in self._conflicts():
            if broken:
                raise InputError(f"Feature settings: {problem}.")

    def _conflicts(self) -> list[tuple[bool, str]]:
        unknown = [name for name in self.only if not selectable(name)]
        return [
            ((self.bin_count is None) == (self.bin_width is None), "give either bin_count or bin_width"),
            (bool(self.resample_mm) and self.square_pixels, "give either resample_mm or square_pixels"),
            (self.clip_sigma is not None and self.normalise_scale is None, "clip_sigma needs normalise_scale"),
            (self.per_slice and self.slice_axis is None, "per_slice needs slice_axis"),
            (self.planar_shape and self.slice_axis is None, "planar_shape needs slice_axis"),
            (not (self.original or self.filtered), "no image is left without the original or a filter"),
            (bool(self.foreign_parameters) and self.extractor == "bsgi", "foreign_parameters are for SlicerRadiomics"),
            (not self.families, "no family is chosen"),
            (bool(unknown), f"there is no feature {', '.join(unknown)}"),
        ]

    @property
    def like_pyradiomics(self) -> bool:
        return self.conventions == "pyradiomics"

    @property
    def filtered(self) -> bool:
        return bool(self.log_sigmas_mm or self.wavelet)

    def to_record(self) -> dict[str, Any]:
        """A JSON-ready record, for a model's card or a table."""
        chosen = {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
        return {"format_version": SETTINGS_FORMAT, "extractor": self.extractor, **plain(chosen)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "FeatureSettings":
        values = dict(record)
        if (version := values.pop("format_version", None)) not in range(1, SETTINGS_FORMAT + 1):
            raise InputError(f"The feature settings have format {version!r}. Update BSGI to use them.")
        require_known(values)
        return cls(**values)


_PLAIN_RULES: dict[Any, _Rule] = {bool: _one_of(False, True), str: _TEXT}
_RULES = {field.name: _PLAIN_RULES.get(field.type) or get_args(field.type)[1] for field in fields(FeatureSettings)}


def require_known(values: Mapping[str, Any]) -> None:
    if unknown := sorted(set(values) - set(_RULES)):
        raise InputError(f"There is no feature setting {', '.join(unknown)}. The settings are {', '.join(_RULES)}.")


def differences(expected: FeatureSettings, found: FeatureSettings) -> str:
    """The settings that differ, in words; blank if none does."""
    pairs = ((name, getattr(found, name), value) for name, value in vars(expected).items())
    return "; ".join(f"{name} is {actual!r}, not {value!r}" for name, actual, value in pairs if actual != value)


def require_same_settings(trained: Mapping[str, Any], given: Mapping[str, Any], source: str) -> None:
    """Refuse features from `source` whose record differs from the one that a model was trained with."""
    if changed := differences(FeatureSettings.from_record(trained), FeatureSettings.from_record(given)):
        raise InputError(
            f"{source}: these features were not made as the model's were ({changed}). "
            "Extract them again with the model's settings."
        )


@cache
def settings_cell(settings: FeatureSettings) -> str:
    return json.dumps(settings.to_record(), separators=(",", ":"))


def parse_settings_cell(text: str) -> FeatureSettings:
    try:
        record = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{text[:60]!r} is not a record of feature settings.") from None
    return FeatureSettings.from_record(record)
