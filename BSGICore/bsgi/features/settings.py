"""Every choice that decides a feature's value, and the record of them that models and tables keep."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from bsgi.core.files import plain
from bsgi.errors import InputError
from bsgi.features.names import FAMILIES, STANDARD_FAMILIES, selectable

SETTINGS_FORMAT = 1
MAX_LEVELS = 2048
SETTINGS_COLUMN = "feature_settings"


@dataclass(frozen=True)
class FeatureSettings:
    """In the order of the work. Records leave out what equals these defaults, so a default must never change."""

    extractor: str = "bsgi"
    foreign_parameters: str = ""  # for SlicerRadiomics alone: a parameter file that asks for what we lack, as JSON
    conventions: str = "ibsi"  # whose names and definitions
    minimum_pixels: int = 4
    minimum_dimensions: int = 2

    normalise_scale: float | None = None  # z-scores of the whole image, times this
    clip_sigma: float | None = None  # limit of those z-scores
    resample_mm: tuple[float, ...] = ()  # one size, or one an axis in array order; 0 keeps an axis as it is
    square_pixels: bool = False  # resample to the finest spacing, unless all are equal
    interpolation: str = "linear"
    round_resampled: bool = False  # to whole numbers, as the IBSI asks for CT
    crop_margin: int = 5  # pixels that PyRadiomics keeps round a lesion when it resamples or crops first
    crop_first: bool = False

    intensity_range: tuple[float | None, ...] = ()  # keep (low, high); None is no limit
    relative_range: tuple[float | None, ...] = ()  # the same, in shares of the lesion's maximum
    sigma_range: tuple[float | None, ...] = ()  # the same, in standard deviations from its mean
    resegment_shape: bool = False

    original: bool = True
    log_sigmas_mm: tuple[float, ...] = ()
    wavelet: str = ""
    wavelet_levels: int = 1

    bin_count: int | None = None
    bin_width: float | None = None

    families: tuple[str, ...] = STANDARD_FAMILIES
    only: tuple[str, ...] = ()  # such as glcm_contrast; a family with none named here gives all of its features
    energy_shift: float = 0.0  # added to intensities for the energy and the root mean square
    distances: tuple[int, ...] = (1,)
    dependence_tolerance: int = 0
    slice_axis: int | None = None  # neighbours lie within the slices across this axis
    per_slice: bool = False  # a matrix for each slice, whose features are averaged
    merge_directions: bool = False
    planar_shape: bool = False  # 2D shape of a mask on one slice of a volume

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


_FLAG = _one_of(False, True)
_TEXT = (str.strip, "text")
_ANY = _number(expected="a number")
_POSITIVE = _number(1e-12, expected="a number above 0")
_RANGE = (_several(_optional(_ANY), _limits)[0], "(low, high), with None for no limit on one side")
_RULES: dict[str, _Rule] = {
    "extractor": _one_of("bsgi", "slicerradiomics"),
    "foreign_parameters": _TEXT,
    "conventions": _one_of("ibsi", "pyradiomics"),
    "minimum_pixels": _number(2, 10**9, int),
    "minimum_dimensions": _number(1, 3, int),
    "normalise_scale": _optional(_POSITIVE),
    "clip_sigma": _optional(_POSITIVE),
    "resample_mm": _several(_number(0, expected="a size in mm, or 0"), counts=range(4)),
    "square_pixels": _FLAG,
    "interpolation": _one_of("nearest", "linear", "cubic"),
    "round_resampled": _FLAG,
    "crop_margin": _number(0, 1000, int),
    "crop_first": _FLAG,
    "intensity_range": _RANGE,
    "relative_range": _RANGE,
    "sigma_range": _RANGE,
    "resegment_shape": _FLAG,
    "original": _FLAG,
    "log_sigmas_mm": _several(_POSITIVE, _distinct),
    "wavelet": _TEXT,
    "wavelet_levels": _number(1, 8, int),
    "bin_count": _optional(_number(2, MAX_LEVELS, int)),
    "bin_width": _optional(_POSITIVE),
    "families": _several(_one_of(*FAMILIES), lambda chosen: [family for family in FAMILIES if family in chosen]),
    "only": _several(_TEXT, _distinct),
    "energy_shift": _ANY,
    "distances": _several(_number(1, 5, int), _distinct, range(1, 6)),
    "dependence_tolerance": _number(0, 255, int),
    "slice_axis": _optional(_number(0, 2, int)),
    "per_slice": _FLAG,
    "merge_directions": _FLAG,
    "planar_shape": _FLAG,
}


def settings_cell(settings: FeatureSettings) -> str:
    return json.dumps(settings.to_record(), separators=(",", ":"))


def parse_settings_cell(text: str) -> FeatureSettings:
    try:
        record = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{text[:60]!r} is not a record of feature settings.") from None
    return FeatureSettings.from_record(record)
